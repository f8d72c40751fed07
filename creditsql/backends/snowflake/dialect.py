"""Snowflake's dialect."""

from functools import partial

from creditsql.sqlgen.dialects import Dialect
from creditsql.sqlgen.functions import COMMON_FUNCTIONS
from creditsql.sqlgen.rewrites import cast_divisions, normalize_identifier_case, order_row_numbers

DIALECT = Dialect(
    name="snowflake",
    sqlglot_name="snowflake",
    functions={
        **COMMON_FUNCTIONS,
        "IS_NOT_A_NUMBER": "({0} = CAST('NaN' AS DOUBLE))",
        "TEXT_HASH": "TO_NUMBER(SUBSTRING(MD5({0}), 1, 7), 'XXXXXXX')",
        "LOAN_HASH": "HASH({0})",
        "VALUE_HASH": "HASH({0}, {1})",
        "COMMON_LOG": "LOG(10, {0})",
        "MATCHES_PATTERN": "(REGEXP_INSTR({0}, {1}) > 0)",
        "IS_TEXT": "STARTSWITH(SYSTEM$TYPEOF({0}), 'VARCHAR')",
        "IS_DIGITS": "REGEXP_LIKE({0}, '[0-9]{{1,18}}')",
    },
    rewrites=(cast_divisions, partial(order_row_numbers, order="SEQ8()"), normalize_identifier_case),
    max_tree_splits=10_000,  # a query's text is limited to 1 MB, and a split takes about 90 bytes
    like_escapes_backslash=False,
)
