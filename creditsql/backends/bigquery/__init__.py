"""The BigQuery backend, which is export-only."""
