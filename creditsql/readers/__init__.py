"""Turns a file, a table or a data frame into a typed relation."""
