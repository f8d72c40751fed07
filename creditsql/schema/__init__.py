"""Data types, column name matching, and the base class of validated values."""
