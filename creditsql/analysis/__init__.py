"""Stress tests, model diffs and method comparisons. They publish nothing."""
