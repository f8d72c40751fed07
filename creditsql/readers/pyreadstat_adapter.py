"""The one use of pyreadstat's private parser: its public `read_xport` drops special missing values."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pyreadstat._readstat_parser import parser_entry_point  # type: ignore[import-not-found]


def create_reader(parser_format: str, encoding: str | None) -> Callable[..., Any]:
    """Return a function like pyreadstat's `read_*`, which keeps special missing values and leaves dates as numbers."""
    return partial(
        parser_entry_point,
        parser_format=parser_format,
        encoding=encoding,
        output_format="dict",
        user_missing=True,
        disable_datetime_conversion=True,
    )
