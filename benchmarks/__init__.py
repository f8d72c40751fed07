"""Benchmarks of creditsql against other tools. Run `python -m benchmarks --help`."""
