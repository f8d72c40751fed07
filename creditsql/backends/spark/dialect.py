"""Spark's dialect."""

from functools import partial

from creditsql.sqlgen.dialects import Dialect, RegexSyntax
from creditsql.sqlgen.functions import ASCII_LOWER_TRIMMED, COMMON_FUNCTIONS
from creditsql.sqlgen.rewrites import cast_divisions, nest_ctes, order_row_numbers

_CATEGORY_KEY = f"IF(OCTET_LENGTH({{0}}) = LENGTH({{0}}), LOWER(TRIM({{0}})), {ASCII_LOWER_TRIMMED})"


def _escape_variables(literal: str) -> str:
    """Spark substitutes ${name} even inside a string literal."""
    return literal.replace("${", "\\u0024{")


DIALECT = Dialect(
    name="spark",
    sqlglot_name="spark",
    functions={
        **COMMON_FUNCTIONS,
        "CATEGORY_KEY": _CATEGORY_KEY,
        "PLAIN_CATEGORY_KEY": _CATEGORY_KEY,
        "TEXT_HASH": "CAST(CONV(SUBSTRING(MD5({0}), 1, 7), 16, 10) AS BIGINT)",
        "LOAN_HASH": "XXHASH64({0})",
        "VALUE_HASH": "SHIFTRIGHT(XXHASH64({0}, {1}), 24)",  # shifted so that the sum does not overflow
        "MATCHES_PATTERN": "({0} RLIKE {1})",
        "MATCHED_GROUP": "REGEXP_EXTRACT({0}, {1}, {2})",
        "AS_TEXT": "CAST({0} AS STRING)",
        "IS_TEXT": "STARTSWITH(TYPEOF({0}), 'string')",
        "IS_DIGITS": "({0} RLIKE '^[0-9]{{1,18}}$')",
    },
    rewrites=(cast_divisions, partial(order_row_numbers, order="MONOTONICALLY_INCREASING_ID()")),
    execution_rewrites=(nest_ctes,),
    escape_literal=_escape_variables,
    type_names={"INT": "INTEGER", "STRING": "VARCHAR", "VOID": "NULL"},
    max_tree_splits=10_000,  # the driver plans and generates code for each split
    supports_double_modulo=True,
    regex_syntax=RegexSyntax(end_anchor=r"\z", always_replaces_all=True),
    dbt_file_format="delta",  # plain Parquet tables do not support DELETE
)
