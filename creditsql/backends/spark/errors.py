"""Translates PySpark's errors into creditsql's."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JError
from pyspark.errors import AnalysisException, PySparkException

from creditsql.errors import CreditSQLError, DataError, ProjectError

_JSON_ERROR_LOGGERS = ("SQLQueryContextLogger", "DataFrameQueryContextLogger")
_MAX_MESSAGE_LENGTH = 300


class SparkAnalysisError(ProjectError):
    """Spark rejected a query before running it.

    Attributes:
        condition: Spark's error condition, such as "SCHEMA_NOT_FOUND". Empty if it reported none.
    """

    def __init__(self, message: str, condition: str = "") -> None:
        super().__init__(message)
        self.condition = condition


@contextmanager
def translate_errors() -> Iterator[None]:
    """Raise PySpark's errors as creditsql's, with Spark's message but without its plan and stack trace."""
    for name in _JSON_ERROR_LOGGERS:
        logging.getLogger(name).disabled = True
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pyspark")  # about pandas, which this backend does not use
            yield
    except ImportError:  # PySparkImportError is also a PySparkException, but means that an extra is missing
        raise
    except (PySparkException, Py4JError) as error:
        raise _convert_error(error) from error


def _convert_error(error: Exception) -> CreditSQLError:
    text = str(error)
    # These two are plain Java exceptions, which have no error condition or SQLSTATE.
    if "Unable to instantiate" in text and "MetaStoreClient" in text:
        return DataError(
            "Spark cannot open its catalog. Only one process at a time can use a metastore_db directory, "
            "so try again when the other has ended. If it is a shared metastore, check that it is running."
        )
    if "StackOverflowError" in text:
        return ProjectError("The query is too deep for Spark's stack. Use fewer features or trees.")
    message = f"Spark: {_extract_message(text)}"
    if isinstance(error, AnalysisException):
        return SparkAnalysisError(message, error.getCondition() or "")
    return DataError(message)


def _extract_message(text: str) -> str:
    """Return the line that starts with an error condition, or else Java's message, or else the first line."""
    match = re.search(r"\[[A-Z_.]{6,}\] .*", text) or re.search(r"(?m)^: .*|\A(?!An error occurred).+", text)
    message = match[0].removeprefix(": ") if match else text[:_MAX_MESSAGE_LENGTH]
    return re.sub(r" SQLSTATE: .*", "", message)
