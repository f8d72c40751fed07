"""A model goes in; named queries, their dependencies and their audits come out."""
