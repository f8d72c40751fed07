"""The DuckDB backend: an in-process engine, and a store of Parquet files."""
