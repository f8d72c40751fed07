"""Opens a project's inputs: its loans, the entries of `[sources]`, and the user's SQL models and audits."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from creditsql.backends.engine import Engine
from creditsql.backends.registry import open_engine, open_store
from creditsql.compiler.dag import (
    Node,
    NodeType,
    build_user_node,
    check_relation_name,
    index_by_name,
    list_upstream,
    sort_topologically,
)
from creditsql.compiler.plan import LOANS, PREPARED_WHOLE
from creditsql.config.data import ReaderOptions
from creditsql.config.settings import Settings
from creditsql.diagnostics import log, log_step
from creditsql.errors import CreditSQLError, DataError, ProjectError, suggest_closest
from creditsql.readers.files import find_files
from creditsql.readers.opening import open_source, upload_file
from creditsql.readers.source import ReadSchema, Source
from creditsql.schema.data_type import DataType
from creditsql.schema.names import find_name
from creditsql.sqlgen.dialects import get_dialect
from creditsql.sqlgen.nodes import Sql, quote_identifier
from creditsql.sqlgen.templates import render_sql

SourceRole = Literal["train", "portfolio", "rejects"]
_NODE_TYPE_BY_DIRECTORY: dict[str, NodeType] = {"models": "table", "audits": "audit"}


def load_user_nodes(project_directory: Path, dialect: str) -> Iterator[Node]:
    """Yield a node for each SQL file under `models/` and `audits/`.

    Raises:
        ProjectError: If a file is not UTF-8, or is not a valid model or audit in `dialect`.
    """
    for directory_name, node_type in _NODE_TYPE_BY_DIRECTORY.items():
        for path in sorted((project_directory / directory_name).rglob("[!.]*.[sS][qQ][lL]")):
            relative_path = path.relative_to(project_directory).as_posix()
            try:
                text = path.read_text(encoding="utf-8-sig")
            except UnicodeDecodeError:
                raise ProjectError(f"{relative_path} is not UTF-8 text. Save it as UTF-8.") from None
            yield build_user_node(relative_path, text, node_type, dialect)


@contextmanager
def annotate_node_errors(node: Node) -> Iterator[None]:
    """Re-raise an error as a DataError that names the file of `node`, unless the node is built in."""
    try:
        yield
    except CreditSQLError as error:
        if node.file is None:
            raise
        raise DataError(f"{node.file} failed: {error}") from error


@contextmanager
def open_project_sources(directory: Path, settings: Settings) -> Iterator[ProjectSources]:
    """Open the project's engine, and yield the sources on it."""
    with open_engine(settings.data.engine, directory, settings.resources) as engine:
        yield ProjectSources(directory, settings, engine)


class ProjectSources:
    """A project's inputs on one engine.

    Args:
        directory: The project directory, against which relative paths are resolved.
        settings: The project file.
        engine: The engine that reads the sources.

    Raises:
        ProjectError: If an entry of `[sources]` has an invalid or reserved name.
    """

    def __init__(self, directory: Path, settings: Settings, engine: Engine) -> None:
        self.directory = directory
        self.settings = settings
        self.engine = engine
        self._bound_names: set[str] = set()
        self._reads_files = get_dialect(engine.dialect).reads_files
        for name in settings.sources:
            if check_relation_name(name, "[sources]") == LOANS:
                raise ProjectError(f"[sources]: the name {LOANS!r} is reserved for `train` or `portfolio`. Rename it.")

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """The user's models and audits, by name."""
        return index_by_name(load_user_nodes(self.directory, self.engine.dialect))

    def get_source_name(self, role: SourceRole) -> str:
        """Return the path or table that `[data]` sets for `role`. The portfolio defaults to the training data.

        Raises:
            ProjectError: If it is unset.
        """
        name: str | None = getattr(self.settings.data, role)
        if not name and role == "portfolio":
            name = self.settings.data.train
        if not name:
            raise ProjectError(f"Set `{role}` in [data] of creditsql.toml to the file or table with the loans.")
        return name

    def list_files(self, role: SourceRole) -> list[Path]:
        """Return the files of `role`, or an empty list if the loans are in a database."""
        if self.settings.data.database or not self._reads_files:
            return []
        return find_files(os.fspath(self._resolve_path(self.get_source_name(role))))

    def open_role(self, role: SourceRole) -> Source:
        """Open and prepare the loans that `[data]` sets for `role`."""
        loans = self.open_named(self.get_source_name(role))
        return replace(loans, fixed_types=self._fixed_types) if role == "portfolio" else loans

    def open_named(self, name: str) -> Source:
        """Open and prepare the loans in the file or table `name`."""
        return self.prepare_loans(self._open_source(name, self.settings.data))

    def open_file(self, data: Any) -> Source:
        """Open and prepare loans from outside the project, preserving their row order."""
        loans = self.prepare_loans(open_source(self.engine, data, self.settings.data), preserve_order=True)
        # Applications need not be numbered as the portfolio's loans are.
        id_name = find_name(self.settings.data.id or "", self._fixed_types)
        fixed_types = {name: data_type for name, data_type in self._fixed_types.items() if name != id_name}
        return replace(loans, fixed_types=fixed_types)

    def bind_sources(self, names: Iterable[str]) -> None:
        """Create a view for each of `names` that is `loans` or an entry of `[sources]`, and has no view yet."""
        for name in sorted(set(names) - self._bound_names):
            if name == LOANS or name in self.settings.sources:
                self._bind_source(name, self.open_unprepared(name))

    def open_unprepared(self, name: str) -> Source:
        """Open `loans`, which is the portfolio, or an entry of `[sources]`, without applying `prepare`."""
        if name == LOANS:
            return self._open_source(self.get_source_name("portfolio"), self.settings.data)
        # Number and date formats apply to all of a project's files, but the layout is specific to the loan file.
        options = self.settings.data.replace(
            encoding=None, delimiter=None, sheet=None, header_row=None, column_names=None
        )
        return self._open_source(self.settings.sources[name], options, allow_file=True)

    def build_full_schema(self, source: Source) -> ReadSchema:
        """Return the schema that reads every column of `source`, inferring the types."""
        data = self.settings.data
        id_columns = [name for name in (data.id, data.borrower) if name and find_name(name, source.names)]
        return ReadSchema(dict.fromkeys(source.names), id_columns)

    def prepare_loans(self, loans: Source, *, preserve_order: bool = False) -> Source:
        """Run the model that `prepare` names, and the models that it depends on.

        Args:
            loans: The relation that the models read as `loans`.
            preserve_order: Sort the result in the row order of `loans`.

        Returns:
            The model's output, or `loans` if `prepare` is unset.

        Raises:
            ProjectError: If the model does not exist or does not depend on `loans`.
            DataError: If a model fails, or the row count changes and the audit `prepared_whole` blocks.
        """
        name = self.settings.data.prepare
        if name is None:
            return loans
        if name not in self.nodes:
            raise ProjectError(
                f"`prepare` names {name!r}, but there is no models/{name}.sql.{suggest_closest(name, self.nodes)}"
            )
        upstream_names = list_upstream(self.nodes, [name])
        upstream_nodes = [self.nodes[upstream] for upstream in upstream_names if upstream in self.nodes]
        models = sort_topologically(upstream_nodes, [LOANS, *self.settings.sources])
        if LOANS not in upstream_names:
            raise ProjectError(f"{self.nodes[name].file} must read the loans, as {{{{ ref('{LOANS}') }}}}.")
        self._bind_source(LOANS, loans)
        self.bind_sources(upstream_names)
        for node in models.values():  # the last is the model `name`
            with log_step(node.name), annotate_node_errors(node):
                relation = self.engine.stage_query(node.text)
                self.engine.create_view(self._select_all(relation), node.name)
        if preserve_order:
            relation = self.engine.stage_query(self._build_ordered_query(name))
        self._check_row_count(name, loans.label)
        sql_types = self.engine.describe_columns(self._select_all(relation))
        label = f"{loans.label} (as {name})"
        # Timestamps are already in local time. An instant that the model computes from one must not shift again.
        options = loans.settings.replace(time_zone=loans.settings.time_zone and "UTC")
        return Source(self.engine, label, relation, sql_types, options, "reworked" if loans.raw_tables else "typed")

    @cached_property
    def _fixed_types(self) -> dict[str, DataType]:
        """The types that earlier refreshes fixed. Empty if the warehouse is not on this engine."""
        data = self.settings.data
        if data.engine and (self._reads_files or not data.schema_name):
            return {}
        return open_store(self.engine, self.directory, data.schema_name).read_run_log().get_state().types

    def _resolve_path(self, name: str) -> Path:
        return self.directory / Path(name).expanduser()

    def _select_all(self, relation: Sql) -> str:
        return f"SELECT * FROM {relation.to_text(self.engine.dialect)}"

    def _open_source(self, name: str, options: ReaderOptions, *, allow_file: bool = False) -> Source:
        """Open `name`. With `allow_file`, an existing file takes precedence over a table of the project's database."""
        data = self.settings.data
        path = self._resolve_path(name)
        prefers_file = allow_file and path.is_file()
        if not self._reads_files:
            if prefers_file:
                return upload_file(self.engine, path, options)
            return open_source(self.engine, name, options)
        if data.engine and not path.is_file():  # the project uses a server, but a file is being scored on DuckDB
            raise ProjectError(f"`score` reads only files, but `prepare` needs the table {name!r}. Use `refresh`.")
        if data.database and not prefers_file:
            return open_source(self.engine, name, options, os.fspath(self._resolve_path(data.database)))
        return open_source(self.engine, path, options)

    def _bind_source(self, name: str, source: Source) -> None:
        typed = source.read_typed(self.build_full_schema(source))
        self.engine.create_view(self._select_all(typed.relation), name)
        self._bound_names.add(name)

    def _build_ordered_query(self, model_name: str) -> Sql:
        """Return the model's rows in the order of `loans`. A join can reorder them, so they are matched by id."""
        id_column = self.settings.data.id or ""
        for relation_name in (LOANS, model_name):
            columns = self.engine.describe_columns(f"FROM {quote_identifier(relation_name).to_text()}")
            if not find_name(id_column, columns):
                raise ProjectError(
                    f"To score through `prepare`, set `id` in [data] to an input column that {model_name} selects."
                )
        return render_sql(
            "datasets/restore_input_order.sql", prepared=quote_identifier(model_name), id=quote_identifier(id_column)
        )

    def _check_row_count(self, model_name: str, input_label: str) -> None:
        severity = self.settings.audits.get_severity(PREPARED_WHOLE, "block")
        query = render_sql("datasets/prepared_rows.sql", prepared=quote_identifier(model_name))
        ((input_count, output_count),) = self.engine.run_query(query)
        if input_count == output_count or severity == "skip":
            return
        message = (
            f"{self.nodes[model_name].file} turns the {input_count:,} rows of {input_label} into {output_count:,}. "
            "A join may have no match or several matches for a loan. "
            f'If the change is intended, set skip = ["{PREPARED_WHOLE}"] in [audits].'
        )
        if severity == "block":
            raise DataError(message)
        log.warning(message)
