"""PostgreSQL's dialect."""

from creditsql.sqlgen.dialects import Dialect, RegexSyntax
from creditsql.sqlgen.functions import COMMON_FUNCTIONS
from creditsql.sqlgen.rewrites import add_optimization_fences, cast_divisions

_CATEGORY_KEY = 'LOWER(TRIM({0}) COLLATE "C")'

DIALECT = Dialect(
    name="postgres",
    sqlglot_name="postgres",
    functions={
        **COMMON_FUNCTIONS,
        "CATEGORY_KEY": _CATEGORY_KEY,
        "PLAIN_CATEGORY_KEY": _CATEGORY_KEY,
        "IS_NOT_A_NUMBER": "({0} = CAST('NaN' AS DOUBLE PRECISION))",
        "DECAY": "EXP(-LEAST({0}, 200))",  # EXP raises an error on underflow
        "TEXT_HASH": "CAST(CAST('x' || SUBSTRING(MD5({0}), 1, 7) AS BIT(28)) AS BIGINT)",
        "LOAN_HASH": "HASH_ARRAY_EXTENDED(ARRAY[{0}], 1)",
        "VALUE_HASH": "HASH_ARRAY_EXTENDED(ARRAY[{1}], {0})",
        "COMMON_LOG": "LOG({0})",
        "MATCHES_PATTERN": "({0} ~ {1})",
        "MATCHED_GROUP": "COALESCE((REGEXP_MATCH({0}, {1}))[{2}], LEFT({0}, 0))",
        # INT is the only numeric type that can be cast to BOOLEAN.
        "AS_FLAG": (
            "CASE WHEN CAST({0} AS TEXT) ~ '^-?[0-9]' THEN CAST(CAST({0} AS TEXT) AS NUMERIC) <> 0 "
            "ELSE CAST(CAST({0} AS TEXT) AS BOOLEAN) END"
        ),
        "IS_TEXT": "(PG_TYPEOF({0}) IN ('text'::REGTYPE, 'varchar'::REGTYPE, 'bpchar'::REGTYPE))",
        "TRY_NUMBER": (
            "CASE WHEN CAST({0} AS TEXT) ~ '^-?[0-9]+([.][0-9]+)?(e[-+][0-9]+)?$' "
            "THEN CAST(CAST({0} AS TEXT) AS DOUBLE PRECISION) END"
        ),
        "IS_DIGITS": "({0} ~ '^[0-9]{{1,18}}$')",
    },
    rewrites=(cast_divisions, add_optimization_fences),
    type_names={
        "bool": "BOOLEAN",
        "int2": "SMALLINT",
        "int4": "INTEGER",
        "int8": "BIGINT",
        "float4": "FLOAT",
        "float8": "DOUBLE",
        "text": "VARCHAR",
        "date": "DATE",
        "timestamp": "TIMESTAMP",
        "timestamptz": "TIMESTAMP WITH TIME ZONE",
    },
    max_tree_splits=100_000,
    binary_collation='"C"',
    regex_syntax=RegexSyntax(),
    # A timestamp's date must not depend on the host's time zone, and JIT-compiling a model is slower than running it.
    dbt_table_pre_hook="SET LOCAL TimeZone = 'UTC'; SET LOCAL jit = off",
)
