"""The Snowflake backend, which is export-only."""
