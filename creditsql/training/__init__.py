"""Fits a model to training loans. SQL counts and bins the loans; Python optimizes. Start at `fit_model.py`."""
