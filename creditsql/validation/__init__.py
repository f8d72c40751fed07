"""Measures a model on loans whose outcome is known. SQL adds the loans up, and Python finishes the arithmetic."""
