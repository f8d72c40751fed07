"""Scores a file or a data frame, with the same SQL that the refresh runs."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from creditsql.backends.duckdb.engine import DuckDBEngine, format_read_parquet
from creditsql.backends.duckdb.query_errors import QueryError, tag_message
from creditsql.backends.engine import Engine
from creditsql.compiler.outputs import (
    SelectedColumn,
    list_output_checks,
    select_id,
    select_outputs,
    select_violation_columns,
)
from creditsql.compiler.scoring_query import ScoringQuery, build_column_catalog, compile_scoring, get_fastest_style
from creditsql.config.audits import Severity
from creditsql.config.settings import ResourceSettings
from creditsql.diagnostics import log
from creditsql.errors import DataError, ProjectError
from creditsql.features.catalog import ColumnCatalog
from creditsql.files import detect_modification, write_atomically
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.readers.files import find_files
from creditsql.readers.source import Source
from creditsql.schema.names import find_name
from creditsql.scoring.csv_output import build_csv_query
from creditsql.scoring.error_context import annotate_setting_errors
from creditsql.scoring.read_schema import build_read_schema
from creditsql.scoring.summary import ScoreSummary, summarize_scores
from creditsql.scoring.unique_ids import check_unique_ids, has_increasing_ids
from creditsql.scoring.unit_checks import MIN_ROWS_TO_WARN, check_units
from creditsql.sqlgen.nodes import Sql, quote_identifier, to_table
from creditsql.sqlgen.templates import render_sql

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_INPUT_VIEW = "creditsql_input"
_OUTPUT_FORMAT_BY_SUFFIX = {".parquet": "parquet", ".pq": "parquet", ".csv": "csv"}
_OUT_OF_RANGE = "out_of_range"
_VIOLATION_PREFIX = "checked "

SourceOpener = Callable[[DuckDBEngine, Any], Source]


class _CompiledQuery(NamedTuple):
    scoring: ScoringQuery
    outputs: list[SelectedColumn]
    text: str  # the scoring query, with the range checks


class Scorer:
    """Caches its compiled SQL, since one model often scores many inputs with the same columns.

    Args:
        spec: The model.
        resources: The limits of the DuckDB engine.
        unique_ids: The severity of a repeated id.
    """

    def __init__(self, spec: ScoringSpec, resources: ResourceSettings | None, unique_ids: Severity = "block") -> None:
        self._spec = spec
        self._resources = resources
        self._unique_ids = unique_ids
        self._cache: dict[tuple[object, ...], _CompiledQuery] = {}

    def fetch_scores(
        self, data: Any, open_data: SourceOpener, selected: Sequence[str] | None
    ) -> tuple[pa.Table, ScoreSummary]:
        """Score loans in memory.

        Args:
            data: A path, a glob, a list of paths or a data frame.
            open_data: Opens `data` on an engine.
            selected: The output columns, or None for the default ones.

        Raises:
            DataError: A column is absent or has changed units, a value is unparseable or out of range, an id is
                repeated, or an input file is modified.
        """
        with detect_modification(_list_input_files(data)), DuckDBEngine(self._resources) as engine:
            source = open_data(engine, data)
            with self._prepare_query(source, selected) as query:
                scores = engine.fetch_arrow(query.text)
            return scores, self._check_scores(source, query, engine.register_table(scores))

    def write_scores(
        self, data: Any, open_data: SourceOpener, selected: Sequence[str] | None, path: Path
    ) -> ScoreSummary:
        """Score loans into `path`, which is unchanged after an error. Otherwise the same as `fetch_scores`.

        Raises:
            ProjectError: `path` is an input file, or its extension is not that of an output format.
        """
        input_files = _list_input_files(data)
        if path.exists() and any(map(path.samefile, input_files)):
            raise ProjectError(f"The output would overwrite the input, {path.name}. Give it another name.")
        file_format = _detect_output_format(path)
        with (
            write_atomically(path) as temporary_path,
            detect_modification(input_files),
            DuckDBEngine(self._resources) as engine,
        ):
            source = open_data(engine, data)
            # The checks read the scores as Parquet, which is much faster than parsing the input or a CSV output again.
            parquet_path = temporary_path if file_format == "parquet" else engine.scratch_directory / "scores.parquet"
            with self._prepare_query(source, selected) as query:
                engine.write_file(query.text, parquet_path, "parquet")
            scores = engine.create_view(f"FROM {format_read_parquet([parquet_path])}")
            summary = self._check_scores(source, query, scores)
            if file_format != "parquet":
                engine.write_file(build_csv_query(engine, scores), temporary_path, file_format)
            return summary

    @contextmanager
    def _prepare_query(self, source: Source, selected: Sequence[str] | None) -> Iterator[_CompiledQuery]:
        """Create the typed view of `source`, and yield its query. An error in the block gets the setting's name."""
        spec = self._spec
        with annotate_setting_errors(spec, lambda: source):
            cache_key = (
                tuple(source.names),
                selected if selected is None or isinstance(selected, str) else tuple(selected),
            )
            if cache_key not in self._cache:
                self._cache[cache_key] = self._compile_query(source.names, selected)
            query = self._cache[cache_key]
            loans = self._create_input_view(source, query)
            try:
                yield query
            except QueryError as error:
                if error.code == _OUT_OF_RANGE:
                    check_ranges(source.engine, spec, loans, query.outputs, build_column_catalog(spec, source.names))
                raise

    def _compile_query(self, names: list[str], selected: Sequence[str] | None) -> _CompiledQuery:
        spec = self._spec
        outputs = select_outputs(spec.settings, selected, names)
        has_checks = bool(list_output_checks(spec.settings, outputs))
        violations = select_violation_columns(_VIOLATION_PREFIX)[:1] if has_checks else []
        columns = build_column_catalog(spec, names)
        scoring = compile_scoring(spec, to_table(_INPUT_VIEW), [*outputs, *violations], columns, "native")
        if not has_checks:
            return _CompiledQuery(scoring, outputs, scoring.sql.to_text())
        checked = render_sql(
            "scoring/checked_scores.sql",
            scores=scoring.sql,
            violation=quote_identifier(violations[0].name),
            column=quote_identifier(next(output.name for output in outputs if output.origin == "measure")),
            error_message=tag_message(_OUT_OF_RANGE, "A user-supplied value is out of range."),
        )
        return _CompiledQuery(scoring, outputs, checked.to_text())

    def _create_input_view(self, source: Source, query: _CompiledQuery) -> Sql:
        spec = self._spec
        typed = source.read_typed(build_read_schema(spec, query.scoring.inputs, provisional=True))
        if source.row_count is None or source.row_count >= MIN_ROWS_TO_WARN:
            unseen = check_units(source.engine, spec, typed, source.label, accepted=source.settings.accept_changes)
            for name, example in unseen.items():
                log.warning(f"{name!r} has new or rare categories, such as {example!r}. They are scored as Unseen.")
        return source.engine.create_view(f"FROM {typed.relation.to_text()}", _INPUT_VIEW)

    def _check_scores(self, source: Source, query: _CompiledQuery, scores: Sql) -> ScoreSummary:
        """Like any other input, the id is checked only if the result depends on it."""
        settings = self._spec.settings
        id_output = select_id(settings)
        if settings.data.id and id_output in query.outputs and self._unique_ids != "skip":
            self._check_ids(source, scores, id_output.name)
        return summarize_scores(source.engine, settings, scores, query.outputs)

    def _check_ids(self, source: Source, scores: Sql, id_name: str) -> None:
        spec, engine = self._spec, source.engine
        if has_increasing_ids(engine, scores, id_name):
            return
        snapshot = spec.settings.data.snapshot
        if not (snapshot and find_name(snapshot, [*source.names, *spec.settings.columns])):
            check_unique_ids(engine, scores, [id_name], source.label, self._unique_ids)
            return
        # An id is unique within each date, which the scores need not include.
        keys = [select_id(spec.settings), SelectedColumn("as_of", "column", snapshot)]
        columns = build_column_catalog(spec, source.names)
        inputs = compile_scoring(spec, to_table(_INPUT_VIEW), keys, columns, "native").inputs
        typed = source.read_typed(build_read_schema(spec, inputs))
        dated_ids = compile_scoring(spec, typed.relation, keys, columns, "native").sql
        check_unique_ids(engine, dated_ids, [key.name for key in keys], source.label, self._unique_ids)


def check_ranges(
    engine: Engine, spec: ScoringSpec, loans: Sql, outputs: list[SelectedColumn], columns: ColumnCatalog
) -> None:
    """Raise DataError if a user-supplied value on which `outputs` depend is out of range for a row of `loans`."""
    checked_outputs = [
        SelectedColumn(check.measure, "measure", check.measure) for check in list_output_checks(spec.settings, outputs)
    ]
    if not checked_outputs:
        return
    style = get_fastest_style(engine.dialect)
    scores = compile_scoring(spec, loans, [*checked_outputs, *select_violation_columns()], columns, style).sql
    violations = engine.run_query(render_sql("scoring/out_of_range.sql", scores=scores))
    if violations:
        check_index, value = violations[0]
        raise DataError(list_output_checks(spec.settings, checked_outputs)[check_index].describe_violation(value))


def to_data_frame(table: pa.Table) -> pd.DataFrame:
    """Convert to pandas, with strings for dictionary columns and floats for decimals. An integer id stays exact."""
    import pyarrow as pa

    def simplify_field(field: pa.Field) -> pa.Field:
        if pa.types.is_decimal(field.type) and field.type.scale > 0:
            return field.with_type(pa.float64())
        if pa.types.is_dictionary(field.type):
            return field.with_type(pa.large_string())
        return field

    frame: pd.DataFrame = table.cast(pa.schema(map(simplify_field, table.schema))).to_pandas(date_as_object=False)
    return frame


def _list_input_files(data: object) -> list[Path]:
    """Return the files that `data` denotes. A data frame has none."""
    files = []
    for pattern in data if isinstance(data, list) else [data]:
        if isinstance(pattern, str | os.PathLike):
            files += find_files(os.fspath(pattern))
    return files


def _detect_output_format(path: Path) -> str:
    suffixes = Path(path.name.lower()).suffixes
    if suffixes[-2:] == [".csv", ".gz"]:
        return "csv.gz"
    if path.suffix.lower() not in _OUTPUT_FORMAT_BY_SUFFIX:
        raise ProjectError(f"The output must end in .csv, .csv.gz or .parquet, which {path.name} does not.")
    return _OUTPUT_FORMAT_BY_SUFFIX[path.suffix.lower()]
