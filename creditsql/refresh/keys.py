"""Keeps loan ids and segment values in one form from date to date."""

from collections.abc import Collection
from datetime import date

from creditsql.backends.engine import Engine
from creditsql.backends.run_log import Partition, WarehouseState
from creditsql.backends.store import Store
from creditsql.compiler.outputs import select_id, select_segments
from creditsql.compiler.plan import SCORED
from creditsql.config.data import DataSettings
from creditsql.config.model_settings import ModelSettings
from creditsql.errors import DataError
from creditsql.readers.source import TypedRelation
from creditsql.schema.data_type import map_sql_type
from creditsql.schema.names import find_name
from creditsql.sqlgen.nodes import Sql, quote_identifier, to_identifier
from creditsql.sqlgen.templates import render_sql

_LOAN_HISTORY = "loan_scores_history"
_SEGMENT_SUMMARY = "segment_summary"


def trim_ids(store: Store, state: WarehouseState, settings: ModelSettings, loans: TypedRelation) -> Sql:
    """Return a query of `loans` whose text ids have no outer spaces, unless the published ids have them too."""
    id_name = find_name(settings.data.id or "", loans.data_types)
    trimmed_name = None
    if id_name and loans.data_types[id_name] == "text" and _has_padding(store.engine, loans.relation, id_name):
        trimmed_name = None if _has_padded_history(store, state, select_id(settings).name) else id_name
    return render_sql("refresh/trim_ids.sql", source=loans.relation, names=loans.data_types, trimmed_name=trimmed_name)


def check_key_forms(
    engine: Engine, settings: ModelSettings, data: DataSettings, pending_dates: Collection[date], state: WarehouseState
) -> None:
    """Raise DataError if an id or a segment value is spelled differently at two dates, such as `001` and `1`.

    Args:
        engine: The engine, on which the history includes `pending_dates`.
        settings: Names the id and the segments.
        data: Its `accept_changes` lists the columns that are not checked.
        pending_dates: The dates that this run scored. Each is compared with the dates next to it.
        state: The published state of the warehouse.
    """
    dates = _list_adjacent_dates(pending_dates, state.dates)
    if len(dates) < 2 or data.accept_changes is True:
        return
    history = to_identifier(_LOAN_HISTORY)
    sql_types = engine.describe_columns(f"SELECT * FROM {history.to_text(engine.dialect)}")
    loan_id = select_id(settings)
    for key in (loan_id, *select_segments(settings)):
        sql_type = sql_types[find_name(key.name, sql_types) or key.name]
        if map_sql_type(sql_type) != "text" or find_name(key.source_name, data.accept_changes or ()):
            continue
        query = render_sql(
            "refresh/changed_keys.sql",
            source=history if key is loan_id else to_identifier(_SEGMENT_SUMMARY),
            column=quote_identifier(key.name if key is loan_id else "value"),
            segment=None if key is loan_id else key.source_name,
            dates=dates,
        )
        for first_spelling, second_spelling, first_date, last_date in engine.run_query(query):
            raise DataError(
                f"Column {key.source_name!r} changes form between {first_date} and {last_date}: it holds "
                f"{first_spelling!r} at one date and {second_spelling!r} at another. Write it in one form at every "
                f'date, or if these are different values, set accept_changes = ["{key.source_name}"] in [data].'
            )


def _list_adjacent_dates(pending_dates: Collection[date], published_dates: Collection[date]) -> list[date]:
    """Return `pending_dates`, with the date before and the date after each."""
    dates = sorted({*pending_dates, *published_dates})
    adjacent_dates = set()
    for index, as_of in enumerate(dates):
        if as_of in pending_dates:
            adjacent_dates.update(dates[max(index - 1, 0) : index + 2])
    return sorted(adjacent_dates)


def _has_padded_history(store: Store, state: WarehouseState, id_name: str) -> bool:
    if not state.dates:
        return False
    engine = store.engine
    scores = store.read_partitions([Partition(state.dates[max(state.dates)].run, SCORED)])
    sql_types = engine.describe_columns(f"SELECT * FROM {scores.to_text(engine.dialect)}")
    return map_sql_type(sql_types.get(id_name, "")) == "text" and _has_padding(engine, scores, id_name)


def _has_padding(engine: Engine, relation: Sql, name: str) -> bool:
    query = render_sql("schema/find_value.sql", source=relation, column=quote_identifier(name), condition="is_padded")
    return bool(engine.run_query(query))
