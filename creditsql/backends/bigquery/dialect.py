"""BigQuery's dialect."""

from creditsql.sqlgen.dialects import Dialect
from creditsql.sqlgen.functions import ASCII_LOWER_TRIMMED, COMMON_FUNCTIONS
from creditsql.sqlgen.rewrites import cast_divisions

_CATEGORY_KEY = ASCII_LOWER_TRIMMED.replace("TRIM({0})", "TRIM({0}, ' ')")  # TRIM alone removes all whitespace

DIALECT = Dialect(
    name="bigquery",
    sqlglot_name="bigquery",
    functions={
        **COMMON_FUNCTIONS,
        "CATEGORY_KEY": _CATEGORY_KEY,
        "PLAIN_CATEGORY_KEY": _CATEGORY_KEY,
        "IS_NOT_A_NUMBER": "IS_NAN({0})",
        "TEXT_HASH": "CAST('0x' || SUBSTRING(TO_HEX(MD5({0})), 1, 7) AS INT64)",
        "LOAN_HASH": "FARM_FINGERPRINT(TO_JSON_STRING({0}))",
        "VALUE_HASH": "(FARM_FINGERPRINT(TO_JSON_STRING(STRUCT({0}, {1}))) >> 32)",
        "MATCHES_PATTERN": "REGEXP_CONTAINS({0}, {1})",
        "AS_FLAG": "CAST({0} AS BOOL)",
        "AS_TEXT": "CAST({0} AS STRING)",
        "IS_TEXT": "(TYPEOF({0}) = 'STRING')",
        "TRY_NUMBER": "SAFE_CAST(CAST({0} AS STRING) AS FLOAT64)",
        "IS_DIGITS": "REGEXP_CONTAINS({0}, '^[0-9]{{1,18}}$')",
    },
    rewrites=(cast_divisions,),
    max_tree_splits=10_000,  # a query's text is limited to 1 MB, and a split takes about 90 bytes
    supports_values=False,
)
