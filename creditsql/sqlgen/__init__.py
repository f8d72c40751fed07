"""Generates SQL text from templates and users' expressions. No other package imports sqlglot."""
