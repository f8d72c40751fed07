"""Logistic regression on raw features."""
