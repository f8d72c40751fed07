"""Matplotlib charts and their shared style."""
