"""Binning, regression and statistical tests: arrays in, numbers out. No SQL."""
