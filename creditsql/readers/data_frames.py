"""Converts a pandas, Polars or Arrow data frame to an Arrow table that DuckDB can scan."""

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from creditsql.errors import ProjectError
from creditsql.readers.time_zones import choose_time_zone


def to_arrow_table(frame: Any, time_zone: str | None = None) -> pa.Table:
    """Return the columns of `frame`, followed by the named index levels of a pandas frame.

    Timestamps become local to their own zone. Those in UTC become local to `time_zone`, if it is set.

    Raises:
        ProjectError: `frame` is not a data frame.
    """
    if isinstance(frame, pd.DataFrame):
        table = _convert_pandas_frame(frame)
    elif hasattr(frame, "__arrow_c_stream__"):
        table = pa.table(frame)
    else:
        raise ProjectError(f"Loans must be a path or a pandas, Polars or Arrow table, not {type(frame).__name__}.")
    for index, field in enumerate(table.schema):
        if pa.types.is_float16(field.type):  # DuckDB would reject the whole table
            table = table.set_column(index, field.name, table.column(index).cast(pa.float32()))
        elif pa.types.is_timestamp(field.type) and field.type.tz:
            zoned_type = pa.timestamp(field.type.unit, choose_time_zone(field.type.tz, time_zone))
            table = table.set_column(index, field.name, pc.local_timestamp(table.column(index).cast(zoned_type)))
    return table


def _convert_pandas_frame(frame: pd.DataFrame) -> pa.Table:
    columns: list[tuple[str, Any]] = [(str(name), column) for name, column in frame.items()]
    level_names: list[Any] = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns += [(str(name), frame.index.get_level_values(name)) for name in level_names]
    return pa.table([_convert_pandas_column(column) for _, column in columns], names=[name for name, _ in columns])


def _convert_pandas_column(column: Any) -> Any:
    dtype = column.dtype.categories.dtype if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype
    if isinstance(dtype, pd.PeriodDtype):  # Arrow would give the number of periods since 1970
        column = pd.PeriodIndex(column, dtype=dtype).to_timestamp()
    elif isinstance(dtype, pd.IntervalDtype):  # bands from pd.cut
        column = pd.Categorical(column).rename_categories(str)
    elif _has_several_time_zones(column):  # Arrow would convert every value to the zone of the first
        column = column.map(lambda value: value.replace(tzinfo=None), na_action="ignore")
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowException, OverflowError:  # numbers and text in one column
        return pa.array(column.astype("string"), from_pandas=True)


def _has_several_time_zones(column: Any) -> bool:
    return pd.api.types.infer_dtype(column) == "datetime" and len({value.tzinfo for value in column.dropna()}) > 1
