"""Writes the plan as SQL files, or as a dbt project that runs without creditsql."""
