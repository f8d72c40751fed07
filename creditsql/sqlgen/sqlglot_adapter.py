"""The only module that uses a private attribute of sqlglot. `test_library_adapters.py` fails if that changes."""

from collections.abc import Callable, Mapping

from sqlglot import exp
from sqlglot.generator import Generator

NodeHandler = Callable[..., str]  # takes the generator and a node, and returns the node's SQL


def override_handlers(generator: Generator, handlers: Mapping[type[exp.Expr], NodeHandler]) -> None:
    """Make `generator`, and no other instance, use `handlers` for their node types.

    A subclass is not an option: sqlglot's compiled build, which another package may have installed, allows none.
    """
    generator._dispatch = {**generator._dispatch, **handlers}
