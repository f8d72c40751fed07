"""Opens the engine and the store of the backend that a project file selects."""

from pathlib import Path
from typing import TYPE_CHECKING

from creditsql.backends.engine import Engine
from creditsql.config.backends import get_address_backend, get_backend
from creditsql.config.settings import ResourceSettings
from creditsql.errors import ProjectError

if TYPE_CHECKING:
    from creditsql.backends.store import Store


def open_engine(address: str | None, directory: Path, resources: ResourceSettings | None = None) -> Engine:
    """Open a session, which the caller closes by using it as a context manager.

    Args:
        address: The value of `engine` in `[data]`. None selects DuckDB.
        directory: The project directory, against which relative paths are resolved.
        resources: The `[resources]` settings. None means the defaults.

    Raises:
        ProjectError: If `address` selects no backend, or the backend's driver is not installed.
        DataError: If the connection fails.
    """
    backend = get_address_backend(address)
    try:
        engine: Engine = backend.load_module("factory").open_engine(address, directory, resources or ResourceSettings())
    except ImportError as error:
        address_format = backend.find_address_format(address) if address else None
        if address_format is None:  # the default backend's driver is not optional
            raise
        reason = str(error).splitlines()[0].rstrip(".")
        raise ProjectError(
            f'This engine needs an extra ({reason}). Run: pip install "creditsql[{address_format.extra}]"'
        ) from None
    return engine


def open_store(engine: Engine, directory: Path, schema: str | None) -> Store:
    """Open the store in which a project's results are published.

    Args:
        engine: A session from `open_engine`.
        directory: The project directory.
        schema: The value of `schema` in `[data]`.

    Raises:
        ProjectError: If `engine` belongs to no backend with a store, or the store needs a `schema` and has none.
    """
    store: Store = get_backend(engine.dialect).load_module("factory").open_store(engine, directory, schema)
    return store
