"""DuckDB's dialect, in which templates and users' expressions are written."""

from creditsql.sqlgen.dialects import Dialect, RegexSyntax
from creditsql.sqlgen.functions import COMMON_FUNCTIONS

# TRANSLATE is 100 times slower than LOWER. Escaping bytes as \xC3 hides non-ASCII letters from LOWER.
_ESCAPED_LOWER = "LOWER(CAST(ENCODE(TRIM({0}, ' ')) AS TEXT))"


def _format_enum_list(*values: str) -> str:
    distinct_values = dict.fromkeys(values)
    return f"CAST([{', '.join(values)}] AS ENUM({', '.join(distinct_values)})[])"


def _format_enum_position(value: str, *choices: str) -> str:
    return f"ENUM_CODE(TRY_CAST({value} AS ENUM({', '.join(choices)}))) + 1"


DIALECT = Dialect(
    name="duckdb",
    sqlglot_name="duckdb",
    functions={
        **COMMON_FUNCTIONS,
        "CATEGORY_KEY": f"DECODE(CAST({_ESCAPED_LOWER} AS BLOB))",
        "PLAIN_CATEGORY_KEY": _ESCAPED_LOWER,
        "TEXT_HASH": "CAST('0x' || SUBSTRING(MD5({0}), 1, 7) AS BIGINT)",
        "LOAN_HASH": "HASH({0})",
        "VALUE_HASH": "HASH(XOR({0}, HASH({1})))",
        "MATCHES_PATTERN": "REGEXP_MATCHES({0}, {1})",
        "MATCHED_GROUP": "REGEXP_EXTRACT({0}, {1}, {2})",
        "IS_TEXT": "REGEXP_MATCHES(TYPEOF({0}), '^(VARCHAR|ENUM)')",
        "TRY_NUMBER": "TRY_CAST({0} AS DOUBLE)",
        "IS_DIGITS": "REGEXP_FULL_MATCH({0}, '[0-9]{{1,18}}')",
        "AS_ENUM_LIST": _format_enum_list,
        "ENUM_POSITION": _format_enum_position,
    },
    max_tree_splits=100_000,  # each split takes about 20 kB of memory on each thread
    reads_files=True,
    supports_native_lookups=True,
    supports_double_modulo=True,
    like_escapes_backslash=False,
    regex_syntax=RegexSyntax(),
)
