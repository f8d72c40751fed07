"""The SQL functions that creditsql defines. Templates call them, and each dialect gives their SQL.

In a function's template, `{0}`, `{1}` and `{2}` are the SQL of its arguments.
"""

import string

# Every dialect defines these.
REQUIRED_FUNCTIONS = (
    "CATEGORY_KEY",  # (text): without outer spaces, and with only the ASCII letters in lower case
    # (text): equal to CATEGORY_KEY wherever either is printable ASCII without quotes or backslashes
    "PLAIN_CATEGORY_KEY",
    # (double): a function, because DuckDB evaluates comparisons from Parquet's min/max statistics, which omit NaN
    "IS_NOT_A_NUMBER",
    "DECAY",  # (x): EXP(-x), without an underflow error
    "TEXT_HASH",  # (text): the first 28 bits of its MD5, equal on every engine
    "LOAN_HASH",  # (value): an integer hash, specific to the engine
    # (loan hash, value): the outer hash makes the sum over all loans change when two loans swap values
    "VALUE_HASH",
    "WITHOUT_ZERO_FRACTION",  # (text): without a final ".0"
    "COMMON_LOG",  # (x): the logarithm to base 10
    "MATCHES_PATTERN",  # (text, regular expression): whether any substring matches
    "AS_FLAG",  # (value of any type): as a BOOLEAN
    "AS_TEXT",  # (value of any type): as text, in the engine's own format
    "IS_TEXT",  # (value of any type): whether its SQL type is a string type
    "TRY_NUMBER",  # (value of any type): as a DOUBLE, or NULL if it is not a number
    "IS_DIGITS",  # (text): whether it consists of 1 to 18 digits
)

# A dialect with a `regex_syntax` defines these.
REGEX_FUNCTIONS = (
    "MATCHED_GROUP",  # (text, regular expression, group number): the group's text, or '' if there is no match
)

# A dialect that `supports_native_lookups` defines these.
NATIVE_LOOKUP_FUNCTIONS = (
    "AS_ENUM_LIST",  # (text, ...): a list of ENUM values
    "ENUM_POSITION",  # (text, choice, ...): the 1-based position of text among the choices, or NULL
)

ASCII_LOWER_TRIMMED = f"TRANSLATE(TRIM({{0}}), '{string.ascii_uppercase}', '{string.ascii_lowercase}')"

# The templates that are valid on most engines. A dialect includes them explicitly, and overrides the others.
COMMON_FUNCTIONS = {
    "CATEGORY_KEY": ASCII_LOWER_TRIMMED,
    "PLAIN_CATEGORY_KEY": ASCII_LOWER_TRIMMED,
    "IS_NOT_A_NUMBER": "ISNAN({0})",
    "DECAY": "EXP(-({0}))",
    "WITHOUT_ZERO_FRACTION": "REGEXP_REPLACE({0}, '[.]0+$', '')",
    "COMMON_LOG": "LOG10({0})",
    "AS_FLAG": "CAST({0} AS BOOLEAN)",
    "TRY_NUMBER": "TRY_CAST(CAST({0} AS STRING) AS DOUBLE)",
    "AS_TEXT": "CAST({0} AS TEXT)",
}
