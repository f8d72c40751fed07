"""The errors that a user can cause. Each message states the cause and the fix."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

# C0 and C1 control codes other than the line feed, and the characters that reorder bidirectional text.
CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class CreditSQLError(ValueError):
    """The base class of every error that creditsql raises deliberately.

    Attributes:
        exit_status: The exit status of the command line for this error.
    """

    exit_status = 1

    def __str__(self) -> str:
        return escape_control_characters(super().__str__())


class DataError(CreditSQLError):
    """The loans cannot be read, fitted or scored, or an audit failed."""


class ProjectError(CreditSQLError):
    """A setting, an argument or a model file is invalid."""

    exit_status = 2


class AuditError(DataError):
    """An audit blocked a refresh.

    Attributes:
        run: The blocked `Run`, as `Project.runs` returns it, or None if it was not recorded. Its type is `Any`
            because this module is the lowest layer and cannot import `Run`.
    """

    def __init__(self, message: str, run: Any = None) -> None:
        super().__init__(message)
        self.run = run


def escape_control_characters(text: str) -> str:
    """Return `text` with Python's escape sequence in place of each character that a terminal would interpret."""
    return CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)


def suggest_closest(unknown_name: str, choices: Iterable[str]) -> str:
    """Return " Did you mean 'choice'?" for the closest of `choices`, ignoring case, or "" if none is close."""
    choice_by_lowercase = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(unknown_name.lower(), choice_by_lowercase, n=1)
    return f" Did you mean {choice_by_lowercase[matches[0]]!r}?" if matches else ""
