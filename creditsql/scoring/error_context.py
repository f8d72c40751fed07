"""Finds the setting whose expression made a query fail. DuckDB describes a type error, but does not locate it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from creditsql.backends.duckdb.query_errors import TYPE_MISMATCH, UNKNOWN_NAME, QueryError
from creditsql.compiler.scoring_query import build_column_catalog
from creditsql.errors import CreditSQLError, DataError, ProjectError
from creditsql.features.catalog import ColumnCatalog
from creditsql.features.scope import ColumnScope
from creditsql.models.fitted_model import FittedModel
from creditsql.readers.source import ReadSchema, Source, TypedRelation
from creditsql.schema.data_type import DATA_TYPES, DataType
from creditsql.schema.names import find_name
from creditsql.sqlgen.templates import render_sql

_EXPRESSION_ERROR_CODES = (TYPE_MISMATCH, UNKNOWN_NAME)
_RESULT_TYPE_BY_SETTING: dict[str, DataType] = {
    "data.train_where": "boolean",
    "data.closed": "boolean",
    "data.in_default": "boolean",
    "pd.observed": "boolean",
    "data.weight": "number",
    "pd.given": "number",
    "lgd.given": "number",
    "lgd.recovered": "number",
    "ead.given": "number",
    "ead.amount": "number",
    "ead.at_default": "number",
    "ead.balance": "number",
    "ead.limit": "number",
    "ead.ccf": "number",
}


class _ExpressionSetting(NamedTuple):
    section: str
    key: str
    text: str
    result_type: DataType | None  # None if any type is valid


@contextmanager
def annotate_setting_errors(
    model: FittedModel, loans: Callable[[], Source], where: str | None = None
) -> Iterator[None]:
    """After a type error in the block, evaluate each expression alone, and raise an error that names the failing one.

    Args:
        model: The model whose settings hold the expressions.
        loans: Returns the source to evaluate them on. It is called only after an error.
        where: The value of `portfolio_where`, which a model does not store.
    """
    try:
        yield
    except QueryError as error:
        if error.code in _EXPRESSION_ERROR_CODES:
            source = loans()
            columns = build_column_catalog(model, source.names)
            for setting in _iter_expression_settings(model, where):
                if setting_error := _find_type_error(setting, columns, source):
                    raise setting_error from None
        raise


def _iter_expression_settings(model: FittedModel, portfolio_where: str | None) -> Iterator[_ExpressionSetting]:
    settings = model.settings
    for name, text in settings.columns.items():
        yield _ExpressionSetting("columns", name, text, None)
    if portfolio_where:
        yield _ExpressionSetting("data", "portfolio_where", portfolio_where, "boolean")
    if settings.pd.default:
        yield _ExpressionSetting("pd", "default", settings.pd.default, None)
    values = settings.to_flat_dict()
    for path, result_type in _RESULT_TYPE_BY_SETTING.items():
        if values.get(path):
            section, key = path.split(".")
            yield _ExpressionSetting(section, key, str(values[path]), result_type)
    for key, finance_input in settings.finance_inputs.items():
        yield _ExpressionSetting(finance_input.section, key, finance_input.text, finance_input.data_type)


def _find_type_error(setting: _ExpressionSetting, columns: ColumnCatalog, source: Source) -> CreditSQLError | None:
    untyped_scope = ColumnScope(columns)
    untyped_scope.bind_expression(setting.text)
    if not all(find_name(name, source.names) for name in untyped_scope.inputs):
        return None
    typed = source.read_typed(ReadSchema(untyped_scope.inputs))
    scope = ColumnScope(replace(columns, types={**columns.types, **typed.data_types}))
    term = scope.bind_expression(setting.text)
    query = render_sql(
        "scoring/evaluate_expression.sql",
        scope=scope,
        source=typed.relation,
        term=term,
        result_type=setting.result_type,
    )
    try:
        source.engine.run_query(query)
    except CreditSQLError as error:
        if isinstance(error, QueryError) and error.code in _EXPRESSION_ERROR_CODES:
            error_class = ProjectError if isinstance(error, ProjectError) else DataError
            return error_class(_describe_error(error, setting, typed, source.label))
    return None


def _describe_error(error: QueryError, setting: _ExpressionSetting, typed: TypedRelation, label: str) -> str:
    message = f"`{setting.key}` in [{setting.section}] ({setting.text}) cannot be computed"
    if error.code == UNKNOWN_NAME:
        return f"{message}: {error.cause}"
    if setting.result_type:
        message += f" as {DATA_TYPES[setting.result_type].description}"
    message += f": {error.cause}. "
    input_types = [
        f"{name!r} is {DATA_TYPES[data_type].description}" for name, data_type in typed.data_types.items() if data_type
    ]
    if input_types:
        message += f"In {label}, {', '.join(input_types)}. "
    return message + "Compare text with text in single quotes, or convert it, as in TRY_CAST(x AS DOUBLE)."
