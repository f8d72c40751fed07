"""Progress messages and diagnostics. Both go to the `creditsql` logger, which the command line prints to stderr."""

import logging
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Final, Literal, Self

from creditsql.errors import escape_control_characters


def _escape_record(record: logging.LogRecord) -> bool:
    """A message can quote a column name or a value, and any handler may print it to a terminal."""
    record.msg = escape_control_characters(str(record.msg))
    return True


log = logging.getLogger("creditsql")
log.addFilter(_escape_record)

# The codes that other modules test for. Every other code appears only where its diagnostic is created.
EXCLUDED_COLUMNS: Final = "excluded_columns"
REJECTS_INFERRED: Final = "rejects_inferred"

_WARNING_PREFIX = "Warning: "
_STORED_TEXT = re.compile(r"(?s)(?P<message>.*) \[(?P<code>[a-z_]+)\]")
# Release 0.1.0 stored no codes. These are the prefixes of its messages that have a tested code.
_CODE_BY_FORMAT_1_PREFIX = {"Left out ": EXCLUDED_COLUMNS, "Reject inference ": REJECTS_INFERRED}
_UNCLASSIFIED = "unclassified"


@dataclass(frozen=True)
class Diagnostic:
    """One finding of a fit or an import.

    Attributes:
        code: A stable snake_case identifier. Programs branch on it, never on `message`.
        severity: "warning" if the modeller should act on it, otherwise "info".
        message: The text for people.
    """

    code: str
    severity: Literal["info", "warning"]
    message: str

    def __str__(self) -> str:
        return _WARNING_PREFIX + self.message if self.severity == "warning" else self.message

    def serialize(self) -> str:
        """Return the entry of `development.notices` in a model file: `Warning: message [code]`."""
        text = str(self)
        # The code is omitted where the text implies it, so that an entry that has none is saved unchanged.
        return text if Diagnostic.deserialize(text) == self else f"{text} [{self.code}]"

    @classmethod
    def deserialize(cls, text: str) -> Self:
        """Parse an entry of `development.notices`, with or without a code."""
        is_warning = text.startswith(_WARNING_PREFIX)
        message = text.removeprefix(_WARNING_PREFIX)
        code = _infer_code(message)
        if match := _STORED_TEXT.fullmatch(message):
            code, message = match["code"], match["message"]
        return cls(code, "warning" if is_warning else "info", message)


class DiagnosticLog:
    """Collects the diagnostics of one fit or import, and logs each. The model file stores them for the validator."""

    def __init__(self, inherited: Iterable[Diagnostic] = ()) -> None:
        self.diagnostics = list(inherited)

    def add_info(self, code: str, message: str) -> None:
        self.diagnostics.append(Diagnostic(code, "info", message))
        log.info(message)

    def add_warning(self, code: str, message: str) -> None:
        self.diagnostics.append(Diagnostic(code, "warning", message))
        log.warning(message)


@contextmanager
def log_step(name: str, timings: dict[str, float] | None = None) -> Iterator[None]:
    """Log the start and the duration of a block.

    Args:
        name: The label of the step.
        timings: If given, the duration in seconds is added to its entry for `name`.
    """
    log.debug(name, extra={"started": True})
    start = time.perf_counter()
    yield
    seconds = time.perf_counter() - start
    log.info(f"{name} ({seconds:.2f} s)")
    if timings is not None:
        timings[name] = round(timings.get(name, 0) + seconds, 3)


def _infer_code(message: str) -> str:
    for prefix, code in _CODE_BY_FORMAT_1_PREFIX.items():
        if message.startswith(prefix):
            return code
    return _UNCLASSIFIED


@contextmanager
def suppress_logging() -> Iterator[None]:
    """Drop all messages in a block, such as a refit, whose diagnostics would repeat those of the real fit."""

    def reject_record(_: logging.LogRecord) -> bool:
        return False

    log.addFilter(reject_record)
    try:
        yield
    finally:
        log.removeFilter(reject_record)
