"""The data types of loan columns, and the one table of their properties.

To add a type, extend `DataType` and `DATA_TYPES` here, and choose its parser in `readers/format_inference.py`
(for text) and `readers/column_formats.py` (for typed columns). Other modules cast with `sql/schema/casts.sql`, and test
a property (`is_numeric`, `is_categorical`) instead of the name of a type.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Final, Literal

# The strings that model files, project files and run logs store.
DataType = Literal["number", "integer", "decimal", "text", "boolean", "date"]


@dataclass(frozen=True, kw_only=True)
class DataTypeProperties:
    """What the rest of creditsql needs to know about one data type.

    Attributes:
        description: The type in a message, as in "'income' is a number".
        sql_type: The SQL type that values are cast to, in DuckDB's dialect.
        sql_type_pattern: A regular expression for the stored SQL types that map to this type. Every engine reports
            its column types under DuckDB's names.
        python_types: The exact Python types that map to this type.
        is_numeric: Whether values support arithmetic.
        is_exact: Whether a numeric value keeps all of its digits. A feature is still binned as a double.
        is_categorical: Whether a feature of this type is binned by category. Otherwise it is binned by interval: a
            date as its age in months.
        literal_pattern: A regular expression, valid on every engine, for text that a plain cast converts to the same
            value everywhere. None if the type is not parsed by a cast.
        literal_length: How many leading characters of such text hold the value. None for all of them.
    """

    description: str
    sql_type: str
    sql_type_pattern: str
    python_types: tuple[type, ...]
    is_numeric: bool = False
    is_exact: bool = False
    is_categorical: bool = False
    literal_pattern: str | None = None
    literal_length: int | None = None


MAX_EXACT_INTEGER: Final = 2**53  # above it, consecutive integers share a double
_INTEGER_SQL_TYPES = r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DECIMAL\(\d+, ?0\)"

# Where several types match a SQL or Python type, the first is inferred. The others apply only where they are declared.
DATA_TYPES: Final[Mapping[DataType, DataTypeProperties]] = {
    "number": DataTypeProperties(
        description="a number",
        sql_type="DOUBLE",
        sql_type_pattern=r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)",
        python_types=(int, float),
        is_numeric=True,
        literal_pattern=r"^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?$",
    ),
    "integer": DataTypeProperties(
        description="an integer",
        sql_type="BIGINT",
        sql_type_pattern=_INTEGER_SQL_TYPES,
        python_types=(int,),
        is_numeric=True,
        is_exact=True,
        literal_pattern=r"^[-+]?[0-9]{1,19}([.]0*)?$",
    ),
    "decimal": DataTypeProperties(
        description="a decimal of up to 20 digits and 8 decimal places",
        sql_type="DECIMAL(28, 8)",
        sql_type_pattern=r"DECIMAL\(.*\)",
        python_types=(),
        is_numeric=True,
        is_exact=True,
        literal_pattern=r"^[-+]?[0-9]{1,20}([.][0-9]{0,8}0*)?$",
    ),
    "text": DataTypeProperties(
        description="text",
        sql_type="TEXT",
        sql_type_pattern=r"VARCHAR|UUID|ENUM\(.*\)|\"?NULL\"?",
        python_types=(str,),
        is_categorical=True,
    ),
    "boolean": DataTypeProperties(
        description="true or false",
        sql_type="BOOLEAN",
        sql_type_pattern="BOOLEAN",
        python_types=(bool,),
        is_categorical=True,
    ),
    "date": DataTypeProperties(
        description="a date",
        sql_type="DATE",
        sql_type_pattern=r"DATE|TIMESTAMP[ \w]*",
        python_types=(date,),
        literal_pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}($|[ T])",
        literal_length=len("YYYY-MM-DD"),
    ),
}


def map_sql_type(sql_type: str) -> DataType | None:
    """Return the data type of a stored SQL type, or None for lists, structs and other types that no model reads."""
    for data_type, properties in DATA_TYPES.items():
        if re.fullmatch(properties.sql_type_pattern, sql_type, re.DOTALL):
            return data_type
    return None


def map_python_type(python_type: type) -> DataType | None:
    """Return the data type of exactly this Python type. A subclass, such as `datetime` of `date`, gives None."""
    for data_type, properties in DATA_TYPES.items():
        if python_type in properties.python_types:
            return data_type
    return None


def is_numeric(data_type: DataType | None) -> bool:
    """Return whether values of `data_type` support arithmetic. False for an unknown type."""
    return data_type is not None and DATA_TYPES[data_type].is_numeric


def is_exact(data_type: DataType | None) -> bool:
    """Return whether `data_type` is a numeric type that keeps every digit. False for an unknown type."""
    return data_type is not None and DATA_TYPES[data_type].is_exact


def is_integer_sql_type(sql_type: str) -> bool:
    """Return whether a column of `sql_type` can hold only whole numbers."""
    return re.fullmatch(_INTEGER_SQL_TYPES, sql_type) is not None


def generalize_type(data_type: DataType | None) -> DataType | None:
    """Return "number" for every numeric type, and any other type unchanged."""
    return "number" if is_numeric(data_type) else data_type


def is_categorical(data_type: DataType | None) -> bool:
    """Return whether a feature of `data_type` is binned by category. False for an unknown type."""
    return data_type is not None and DATA_TYPES[data_type].is_categorical
