"""The table of backends: the databases that creditsql runs on, and those that it only generates SQL for.

A backend is a subpackage of `creditsql.backends` with the same name as its row, and these modules:

- `dialect` defines `DIALECT`, a `creditsql.sqlgen.dialects.Dialect`: its SQL functions, rewrites, limits and flags.
- `factory` defines `open_engine(address, directory, resources)` and `open_store(engine, directory, schema)`.
  An export-only backend omits this module.

The modules are imported on first use, so that this table loads neither a database driver nor sqlglot.
"""

import re
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Literal

from creditsql.errors import ProjectError, suggest_closest


@dataclass(frozen=True)
class AddressFormat:
    """One form that `engine` in `[data]` can take.

    Attributes:
        pattern: A regular expression that matches the whole address.
        examples: Addresses of this form, for error messages.
        extra: The extra of the creditsql distribution that installs the driver.
    """

    pattern: str
    examples: tuple[str, ...]
    extra: str


@dataclass(frozen=True)
class Backend:
    """One database: its dialect and, unless it is export-only, its engine and store.

    Attributes:
        name: The name of its dialect and of its subpackage.
        address_formats: The values of `engine` that select it.
        password_variable: The environment variable from which its driver reads a password or token.
        is_export_only: Whether creditsql generates SQL for it but cannot connect to it.
    """

    name: str
    address_formats: tuple[AddressFormat, ...] = ()
    password_variable: str | None = None
    is_export_only: bool = False

    def load_module(self, role: Literal["dialect", "factory"]) -> ModuleType:
        """Import one module of the backend's subpackage.

        Raises:
            ProjectError: If `role` is "factory" and the backend is export-only.
        """
        if role == "factory" and self.is_export_only:
            raise ProjectError(f"creditsql cannot connect to {self.name}. Use `creditsql compile` to export its SQL.")
        return import_module(f"creditsql.backends.{self.name}.{role}")

    def find_address_format(self, address: str) -> AddressFormat | None:
        """Return the format that `address` has, or None if it does not select this backend."""
        for address_format in self.address_formats:
            if re.fullmatch(address_format.pattern, address):
                return address_format
        return None


DEFAULT_BACKEND = Backend("duckdb")  # selected by omitting `engine`

BACKENDS = (
    DEFAULT_BACKEND,
    Backend(
        "postgres",
        address_formats=(AddressFormat(r"postgres(ql)?://.*", ("postgresql://user@host/database",), "postgres"),),
        password_variable="PGPASSWORD",
    ),
    Backend(
        "spark",
        address_formats=(
            AddressFormat(r"spark|spark:\S+", ("spark", "spark://host:7077"), "spark"),
            AddressFormat(r"sc://\S+", ("sc://host",), "spark-connect"),
        ),
        password_variable="SPARK_CONNECT_AUTHENTICATE_TOKEN",
    ),
    Backend("databricks", is_export_only=True),
    Backend("snowflake", is_export_only=True),
    Backend("bigquery", is_export_only=True),
)

DIALECT_NAMES = tuple(backend.name for backend in BACKENDS)


def get_backend(dialect: str) -> Backend:
    """Return the backend whose dialect is named `dialect`.

    Raises:
        ProjectError: If there is none.
    """
    for backend in BACKENDS:
        if backend.name == dialect:
            return backend
    hint = suggest_closest(dialect, DIALECT_NAMES) or f" Choose from {', '.join(DIALECT_NAMES)}."
    raise ProjectError(f"Unknown dialect {dialect!r}.{hint}")


def get_address_backend(address: str | None) -> Backend:
    """Return the backend that `address`, the value of `engine` in `[data]`, selects. None selects DuckDB.

    Raises:
        ProjectError: If `address` matches no backend. The message omits `address`, which may contain a password.
    """
    if address is None:
        return DEFAULT_BACKEND
    examples = []
    for backend in BACKENDS:
        if backend.find_address_format(address):
            return backend
        for address_format in backend.address_formats:
            examples += [f'"{example}"' for example in address_format.examples]
    raise ProjectError(f"unknown engine. Write {', '.join(examples[:-1])} or {examples[-1]}. For DuckDB, omit `engine`")
