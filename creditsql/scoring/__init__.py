"""Scores a file, a data frame or one applicant, in the types and units that the model knows."""
