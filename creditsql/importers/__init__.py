"""Imports PD models that were built elsewhere: points tables, and scikit-learn and optbinning models."""
