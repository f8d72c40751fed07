"""Fixes the type of each input that the model does not type, at the first refresh in which it has a value."""

from collections.abc import Mapping
from dataclasses import replace

from creditsql.compiler.scoring_query import build_column_catalog
from creditsql.datasets.integer_columns import list_long_integers
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.readers.source import ReadSchema, Source, TypedRelation
from creditsql.schema.data_type import DataType, is_integer_sql_type
from creditsql.schema.names import find_name
from creditsql.schema.text_values import MISSING_MARKERS
from creditsql.scoring.read_schema import build_read_schema
from creditsql.sqlgen.nodes import quote_identifier
from creditsql.sqlgen.templates import render_sql


def read_portfolio(
    source: Source,
    spec: ScoringSpec,
    inputs: Mapping[str, DataType | None],
    fixed_types: Mapping[str, DataType],
    *,
    where: str | None,
    has_history: bool,
) -> tuple[TypedRelation, dict[str, DataType]]:
    """Read the portfolio in the project's schema, and extend that schema to the inputs that it lacks.

    Args:
        source: The portfolio.
        spec: The model and its settings.
        inputs: The columns to read, each with the type that the model gives it, or None.
        fixed_types: The types that earlier refreshes fixed. `types` in `[data]` overrides them.
        where: The filter on the portfolio's rows.
        has_history: Whether any date is published. A published id that is stored as a double then keeps that type.

    Returns:
        The typed loans, and the project's schema.

    Raises:
        DataError: A column is absent, or holds a value that its type cannot represent.
    """
    schema = build_read_schema(spec, inputs, where=where)
    typed = _read_loans(replace(source, fixed_types=fixed_types), schema)
    project_types = dict(fixed_types)
    new_numbers = []
    for name, data_type in typed.data_types.items():
        if inputs[name] or data_type is None:
            continue
        fixed_name = find_name(name, fixed_types)
        if fixed_name or find_name(name, source.settings.types):
            project_types[fixed_name or name] = data_type
        elif _has_row(source, typed, name, "is_present"):
            project_types[name] = data_type
            if data_type == "number" and name in schema.exact:
                new_numbers.append(name)
    if not new_numbers:
        return typed, project_types

    sql_types = source.engine.describe_columns(f"SELECT * FROM {typed.relation.to_text(source.engine.dialect)}")
    integers = _list_integer_keys(source, spec, typed, new_numbers)
    converted = [name for name in integers if not is_integer_sql_type(sql_types[name])]
    for name in integers:
        if not (has_history and name in converted):
            project_types[name] = "integer"
    if converted and not has_history:
        typed = _read_loans(replace(source, fixed_types=project_types), schema)
    return typed, project_types


def _read_loans(source: Source, schema: ReadSchema) -> TypedRelation:
    typed = source.read_typed(schema)
    if source.is_text_file:  # parse it once, not once for each query
        return replace(typed, relation=source.engine.stage_query(f"FROM {typed.relation.to_text()}"))
    return typed


def _list_integer_keys(source: Source, spec: ScoringSpec, typed: TypedRelation, names: list[str]) -> list[str]:
    """Return those of `names` that are ids without fractions, or whole numbers that are too long for a double."""
    id_columns = build_column_catalog(spec).id_columns
    ids = [name for name in names if find_name(name, id_columns)]
    integers = list_long_integers(source.engine, typed.relation, [name for name in names if name not in ids])
    for name in ids:
        is_stored_as_integer = is_integer_sql_type(source.sql_types[source.require_column(name)])
        if is_stored_as_integer or not _has_row(source, typed, name, "has_fraction"):
            integers.append(name)
    return integers


def _has_row(source: Source, typed: TypedRelation, name: str, condition: str) -> bool:
    query = render_sql(
        "schema/find_value.sql",
        source=typed.relation,
        column=quote_identifier(name),
        condition=condition,
        markers=MISSING_MARKERS,
    )
    return bool(source.engine.run_query(query))
