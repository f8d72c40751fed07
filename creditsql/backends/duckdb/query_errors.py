"""Translates DuckDB's exceptions into creditsql's, with a machine-readable code.

This is the only module that parses the text of a DuckDB error, and it does so only where the exception's class does not
identify the cause.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

import duckdb

from creditsql.errors import CreditSQLError, DataError, ProjectError

TYPE_MISMATCH: Final = "type_mismatch"  # an operand or a value has the wrong type
UNKNOWN_NAME: Final = "unknown_name"  # a function, type or table does not exist

_CODE_TAG = re.compile(r"\[creditsql:(\w+)\] ")
_SQL_CONTEXT = re.compile(r"\n\s*(?:LINE \d+:|Possible |Candidate |Stack Trace| file = )")
_ERROR_CLASS_PREFIX = re.compile(r"^\w+ Error: ")
_HINT = re.compile(r" when casting from| - an|\. You might")


class QueryError(CreditSQLError):
    """A query failed on DuckDB.

    Attributes:
        code: The code given to `tag_message`, one of this module's constants, or None for any other failure.
        cause: The message without DuckDB's error class and its hints about the generated SQL.
    """

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.cause = _HINT.split(_ERROR_CLASS_PREFIX.sub("", message))[0]


class InvalidQueryError(QueryError, ProjectError):
    """DuckDB could not parse or bind the query."""


class QueryExecutionError(QueryError, DataError):
    """The query failed while it ran."""


def tag_message(code: str, message: str) -> str:
    """Return an argument for SQL's ERROR() that the engine raises as `message`, with `code` as `QueryError.code`."""
    return f"[creditsql:{code}] {message}"


@contextmanager
def translate_errors() -> Iterator[None]:
    """Re-raise a DuckDB error as a `QueryError`, without the generated SQL that follows its message."""
    try:
        yield
    except (duckdb.Error, OSError) as error:  # an Arrow stream reports every failure as OSError
        lines = _SQL_CONTEXT.split(str(error))[0].splitlines()
        message = " ".join(line.strip() for line in lines if line.strip())
        message = _CODE_TAG.sub("", message.removeprefix("Invalid Input Error: "), count=1)
        if isinstance(error, duckdb.BinderException | duckdb.ParserException | duckdb.CatalogException):
            raise InvalidQueryError(message, _classify_error(error)) from error
        raise QueryExecutionError(message, _classify_error(error)) from error


def _classify_error(error: Exception) -> str | None:
    if isinstance(error, duckdb.CatalogException):
        return UNKNOWN_NAME
    if isinstance(error, duckdb.BinderException):
        return TYPE_MISMATCH
    if isinstance(error, duckdb.ParserException):
        return None
    text = str(error)
    if tag := _CODE_TAG.search(text):
        return tag[1]
    is_streamed_conversion_error = isinstance(error, OSError) and text.startswith("Conversion Error: ")
    return TYPE_MISMATCH if isinstance(error, duckdb.ConversionException) or is_streamed_conversion_error else None
