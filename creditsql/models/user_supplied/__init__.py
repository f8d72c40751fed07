"""A PD that the user supplies as a SQL expression."""
