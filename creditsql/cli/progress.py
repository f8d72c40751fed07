"""Prints progress and warnings to standard error."""

import logging
import sys
from typing import TYPE_CHECKING

from creditsql.diagnostics import log

if TYPE_CHECKING:
    from rich.status import Status


class ProgressHandler(logging.Handler):
    """Prints a line for each finished step. On a terminal, a spinner names the step in progress."""

    _spinner: Status | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self._stop_spinner()
        if record.levelno >= logging.WARNING:
            print(f"Warning: {record.getMessage()}", file=sys.stderr)
        elif record.levelno >= logging.INFO:
            print(record.getMessage(), file=sys.stderr)
        elif sys.stderr.isatty():
            self._start_spinner(record.getMessage())

    def detach(self) -> None:
        """Remove this handler from the `creditsql` logger, and reset the logger's level."""
        self._stop_spinner()
        log.removeHandler(self)
        log.setLevel(logging.NOTSET)

    def _start_spinner(self, message: str) -> None:
        from rich.console import Console
        from rich.text import Text

        self._spinner = Console(stderr=True).status(Text(message))
        self._spinner.start()

    def _stop_spinner(self) -> None:
        if self._spinner:
            self._spinner.stop()
            self._spinner = None
