"""Points scorecards."""
