"""Checks that deployed SQL computes the model's results.

`case_generation` builds synthetic loans, `expected` computes their results without the compiler, `query_check` builds
the SQL that compares the two, and `verifier` runs it and writes `target/verify.json`.
"""
