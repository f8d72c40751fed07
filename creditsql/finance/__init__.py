"""Term structure, staging, expected credit loss, capital and pricing."""
