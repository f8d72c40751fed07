"""Opens loans for fitting and analysis: column roles, outcomes, splits and samples."""
