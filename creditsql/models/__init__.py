"""The fitted model, the scoring spec, and one subpackage for each PD model family."""
