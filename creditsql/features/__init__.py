"""Binnings, features and derived columns."""
