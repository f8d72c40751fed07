"""The Databricks backend, which is export-only."""
