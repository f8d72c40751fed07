"""The `[data]` section of the project file: the sources of the loans, and the roles of their columns."""

from collections.abc import Mapping
from operator import not_
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, FiniteFloat, PositiveInt, field_validator, model_validator

from creditsql.config.engine import Address, SchemaName
from creditsql.schema.data_type import DataType
from creditsql.schema.frozen_model import FrozenModel, SqlText
from creditsql.schema.names import find_name

DecimalMark = Literal[".", ","]
Percent = Literal["fraction", "points"]  # 5% is 0.05, or 5
SpecialMissingValue = Annotated[str, Field(pattern=r"^\.[A-Za-z_]$")]  # of SAS or Stata, such as .A
YearDirection = Literal["past", "future"]

# These options describe one file or one run. The next file's may differ, so the model file does not store them.
_FILE_OPTIONS = (
    "encoding",
    "delimiter",
    "sheet",
    "header_row",
    "column_names",
    "decimal",
    "day_first",
    "time_zone",
    "accept_changes",
)


class ReaderOptions(FrozenModel):
    """The keys of `[data]` that state what cannot be inferred from a file's values.

    `decimal`, `day_first`, `percent` and `two_digit_years` take one value, or a table with a value for each column.
    """

    encoding: str | None = None
    delimiter: Annotated[str, Field(pattern=r'^[^"\r\n]$')] | None = None
    sheet: str | None = None
    header_row: PositiveInt | None = None
    # With `exclude_if`, an unset key is not serialised, and so is no part of any fingerprint.
    column_names: Annotated[tuple[str, ...], Field(min_length=1)] | None = Field(default=None, exclude_if=not_)
    decimal: DecimalMark | dict[str, DecimalMark] | None = None
    day_first: bool | dict[str, bool] | None = None
    percent: Percent | dict[str, Percent] | None = None
    two_digit_years: YearDirection | dict[str, YearDirection] | None = None
    time_zone: str | None = Field(default=None, exclude_if=not_)
    missing: tuple[str, ...] = ()
    special_missing: dict[SpecialMissingValue, FiniteFloat] = Field(default_factory=dict, exclude_if=not_)
    types: dict[str, DataType] = Field(default_factory=dict)
    accept_changes: tuple[str, ...] | bool = ()

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f'`encoding` must be a name such as "cp1250" or "utf-16-le", got {name!r}') from None
        return name

    @field_validator("time_zone")
    @classmethod
    def _check_time_zone(cls, name: str | None) -> str | None:
        try:
            ZoneInfo("UTC" if name is None else name)
        except KeyError, ValueError, OSError:
            raise ValueError(f'`time_zone` must be an IANA name such as "Europe/Berlin", got {name!r}') from None
        return name

    def without_file_options(self) -> Self:
        """Return a copy in which the options that describe one file have their defaults."""
        return self.replace(**{key: ReaderOptions.model_fields[key].default for key in _FILE_OPTIONS})

    def with_keywords(self, keywords: Mapping[str, Any]) -> Self:
        """Return a copy with the reader options in `keywords` replaced.

        Raises:
            ProjectError: If a keyword is not a reader option, or its value is invalid.
        """
        overrides = ReaderOptions.parse_document(dict(keywords), "Wrong keyword")
        return self.replace(**{key: getattr(overrides, key) for key in keywords})


def get_column_option[T](setting: T | Mapping[str, T] | None, name: str) -> T | None:
    """Return the value of `setting` for the column `name`, or None if it has none."""
    if not isinstance(setting, Mapping):
        return setting
    key = find_name(name, setting)
    return None if key is None else setting[key]


class DataSettings(ReaderOptions):
    """The `[data]` section."""

    train: str | None = None
    portfolio: str | None = None
    rejects: str | None = None
    database: str | None = None
    engine: Address | None = Field(None, exclude=True)
    schema_name: SchemaName | None = Field(None, alias="schema", exclude=True)  # BaseModel defines `schema`
    prepare: str | None = None  # the name of the SQL model that transforms the loans
    train_where: SqlText | None = None
    portfolio_where: SqlText | None = None
    id: str | None = None
    date: str | None = None
    segments: tuple[str, ...] = ()
    snapshot: str | None = None
    outcome_date: str | None = None
    borrower: str | None = None
    weight: SqlText | None = None
    closed: SqlText | None = None
    in_default: SqlText | None = None

    @model_validator(mode="after")
    def _check_engine(self) -> Self:
        if self.engine and self.database:
            raise ValueError("set `engine` for a server or `database` for a DuckDB file, not both")
        if self.schema_name and not self.engine:
            raise ValueError(f"`schema` ({self.schema_name}) names the output schema on a server, so it needs `engine`")
        return self
