"""The scoring query for a user's table, which no reader converts."""

from collections.abc import Mapping

from creditsql.compiler.bit_packing import SqlStyle
from creditsql.compiler.outputs import SelectedColumn
from creditsql.compiler.scoring_query import build_column_catalog, compile_scoring
from creditsql.config.data import get_column_option
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.readers.missing_markers import parse_missing_values
from creditsql.schema.data_type import DataType
from creditsql.schema.names import find_name
from creditsql.sqlgen.nodes import Sql, quote_identifier
from creditsql.sqlgen.templates import render_sql


def compile_table_query(spec: ScoringSpec, table: Sql, outputs: list[SelectedColumn], style: SqlStyle) -> Sql:
    """Return the query that computes `outputs` from `table`. It applies `missing` in `[data]`, as the readers do."""
    columns = build_column_catalog(spec)
    query = compile_scoring(spec, table, outputs, columns, style)
    if not (spec.settings.data.missing and query.inputs):
        return query.sql
    return compile_scoring(spec, _replace_missing_markers(spec, table, query.inputs), outputs, columns, style).sql


def _replace_missing_markers(spec: ScoringSpec, table: Sql, inputs: Mapping[str, DataType | None]) -> Sql:
    data = spec.settings.data
    id_names = build_column_catalog(spec).ids
    columns = []
    for name in inputs:
        data_type = inputs[name] or spec.get_column_type(name) or get_column_option(data.types, name)
        is_exempt = data_type in ("text", "boolean") or find_name(name, id_names) is not None
        columns.append((quote_identifier(name), data_type, is_exempt, parse_missing_values(data.missing, data_type)))
    markers = [marker.strip().lower() for marker in data.missing]
    return render_sql("scoring/without_markers.sql", source=table, columns=columns, markers=markers)
