"""Loans as they are stored, and the typed view of them that fitting and scoring read."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, cast

from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.backends.duckdb.query_errors import TYPE_MISMATCH, tag_message
from creditsql.backends.engine import Engine
from creditsql.config.data import ReaderOptions, get_column_option
from creditsql.diagnostics import log
from creditsql.errors import DataError, suggest_closest
from creditsql.features.profile import ColumnProfile
from creditsql.readers.column_formats import (
    AmbiguousValue,
    ColumnFormat,
    ColumnRequest,
    Origin,
    Parser,
    derive_format_from_sql_type,
)
from creditsql.readers.format_inference import FormatInference
from creditsql.readers.missing_markers import build_missing_pattern, parse_missing_values
from creditsql.readers.parquet import ParquetFile
from creditsql.readers.raw_table_view import RawTableView
from creditsql.readers.sampling import (
    MIN_ROWS_TO_SAMPLE,
    SAMPLE_ROWS,
    sample_parquet,
    sample_raw_tables,
    sample_table,
)
from creditsql.readers.time_zones import (
    DUCKDB_INSTANT_TYPES,
    MISSING_ZONE_PROBLEM,
    choose_time_zone,
    read_parquet_time_zones,
)
from creditsql.schema.data_type import DATA_TYPES, DataType, is_exact, map_sql_type
from creditsql.schema.names import find_name, normalize_name
from creditsql.schema.text_values import list_missing_markers
from creditsql.sqlgen.dialects import get_dialect
from creditsql.sqlgen.nodes import Sql, quote_identifier
from creditsql.sqlgen.templates import render_sql

if TYPE_CHECKING:
    from creditsql.backends.server_engine import ServerEngine

_MAX_LISTED_COLUMNS = 30

type _Formats = dict[str, ColumnFormat]  # by column name


class _Conversion(NamedTuple):
    """One column of `sql/readers/typed.sql` or `sql/readers/typed_table.sql`."""

    name: str
    column: Sql
    stored_type: DataType | None
    is_floating_point: bool
    format: ColumnFormat
    missing_values: list[float | date]
    comparison_type: str  # the SQL type in which `missing_values` are compared
    error_message: str | None


@dataclass(frozen=True)
class ReadSchema:
    """The columns that a query needs from a source.

    Attributes:
        types: The data type of each column, or None to infer it.
        ids: Columns that are inferred to be integers or text, and to which `missing` does not apply.
        exact: Columns in which every digit matters. If they hold only integers, they are not read as doubles.
        numeric: Columns that are inferred to be numbers if they have no value.
        computed: Columns that an expression reads. An ambiguous value in one is an error, even if its type is inferred.
        categories: Columns to normalise, because their categories have no combining accents or no-break spaces.
        profiles: The training profile of each column, which determines its units.
        provisional: Whether a column inferred as integer may change type while a query runs. This saves a scan.
    """

    types: Mapping[str, DataType | None]
    ids: Collection[str] = ()
    exact: Collection[str] = ()
    numeric: Collection[str] = ()
    computed: Collection[str] = ()
    categories: Collection[str] = ()
    profiles: Mapping[str, ColumnProfile] = field(default_factory=dict)
    provisional: bool = False


@dataclass(frozen=True)
class TypedRelation:
    """A view whose columns have been converted to their data types.

    Attributes:
        ambiguities: The columns that are left as stored because a value is ambiguous or cannot be parsed.
        sample: Returns a view of rows from throughout a large source, or None if the source is small.
    """

    relation: Sql
    data_types: dict[str, DataType | None]
    ambiguities: dict[str, AmbiguousValue] = field(default_factory=dict)
    sample: Callable[[], Sql | None] = lambda: None


@dataclass(frozen=True)
class Source:
    """A file, table or data frame on an engine, with its columns as stored.

    Attributes:
        label: The source's name in messages.
        partition_columns: The columns that come from directory names.
        missing_columns: For each normalised column name that only some files have, a file without it.
        row_count: The number of rows, if it is known without a scan.
        fixed_types: The project's schema. It applies where neither a `ReadSchema` nor `settings` give a type.
    """

    engine: Engine
    label: str
    relation: Sql
    sql_types: dict[str, str]
    settings: ReaderOptions = field(default_factory=ReaderOptions)
    origin: Origin = "typed"
    raw_tables: tuple[RawTableView, ...] = ()
    parquet_files: tuple[ParquetFile, ...] = ()
    partition_columns: frozenset[str] = frozenset()
    missing_columns: Mapping[str, str] = field(default_factory=dict)
    row_count: int | None = None
    fixed_types: Mapping[str, DataType] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(self.sql_types)

    @property
    def is_text_file(self) -> bool:
        return self.origin not in ("typed", "reworked")

    def require_column(self, name: str) -> str:
        """Return the stored name that matches `name`, or raise DataError."""
        stored_name = name if name in self.sql_types else find_name(name, self.sql_types)
        if stored_name is None:
            listing = ", ".join(self.names[:_MAX_LISTED_COLUMNS])
            if len(self.names) > _MAX_LISTED_COLUMNS:
                listing += ", ..."
            hint = suggest_closest(name, self.names) or f" Its columns are: {listing}."
            raise DataError(f"{self.label} has no column {name!r}.{hint}")
        return stored_name

    def build_value_error(self, name: str, ambiguity: AmbiguousValue) -> DataError:
        """Return the error for a value of column `name` that cannot be parsed. Locating its line may take a scan."""
        name = self.require_column(name)
        location = ambiguity.location or self._locate_value(name, ambiguity.example)
        return DataError(f"Column {name!r} holds {ambiguity.example!r:.80} on {location}, {ambiguity.problem}")

    def read_typed(self, schema: ReadSchema) -> TypedRelation:
        """Create a view of the columns of `schema`, under its names and in its types.

        Where the types are known, the formats are inferred from the first rows. A later value in another format fails
        the query that reads it, which is retried with formats inferred from all rows.

        Raises:
            DataError: A column is absent, or holds a value that cannot be parsed.
        """
        self._check_missing_columns(schema)
        formats_by_file = self._resolve_formats(schema, scan_all_rows=False)
        formats = formats_by_file[0]
        data_types = {name: column_format.data_type for name, column_format in formats.items()}
        ambiguities = {name: formats[name].ambiguity for name in formats if formats[name].ambiguity}
        if self._reads_files:
            relation, create_sample = self._create_local_view(schema, formats_by_file)
        else:
            relation = self.engine.create_view(self._render_conversion(formats, self.relation))
            create_sample = partial(self._sample_server_table, formats)
        return TypedRelation(relation, data_types, cast("dict[str, AmbiguousValue]", ambiguities), create_sample)

    def build_conversion(self, schema: ReadSchema, relation: Sql) -> Sql:
        """Return the query of `read_typed`, to run elsewhere on a `relation` whose values have the same formats.

        Raises:
            DataError: The files differ in their formats, so that no single conversion reads them all.
        """
        formats, *other_formats = self._resolve_formats(schema, scan_all_rows=True)
        if other_formats:
            raise DataError(f"The files of {self.label} differ in their number formats, date formats or time zones.")
        return self._render_conversion(formats, relation)

    @property
    def _reads_files(self) -> bool:
        return get_dialect(self.engine.dialect).reads_files

    @cached_property
    def _file_relations(self) -> list[Sql]:
        """A view of each file, with all the columns of the source."""
        queries = [f"FROM {view.relation.to_text()}" for view in self.raw_tables]
        queries += [file.build_query() for file in self.parquet_files]
        all_columns = f"(FROM {self.relation.to_text()} LIMIT 0) UNION ALL BY NAME " if self.missing_columns else ""
        return [self.engine.create_view(all_columns + query) for query in queries]

    @cached_property
    def _parquet_time_zones(self) -> list[dict[str, str | None]]:
        return [read_parquet_time_zones(self.engine, file.path) for file in self.parquet_files]

    def _sample_server_table(self, formats: _Formats) -> Sql | None:
        ((row_count,),) = self.engine.run_query(f"SELECT COUNT(*) FROM {self.relation.to_text(self.engine.dialect)}")
        if row_count < MIN_ROWS_TO_SAMPLE:
            return None
        share = SAMPLE_ROWS / row_count
        return self.engine.create_view(self._render_conversion(formats, self.relation, sample_share=share))

    def _create_local_view(
        self, schema: ReadSchema, formats_by_file: list[_Formats]
    ) -> tuple[Sql, Callable[[], Sql | None]]:
        """Return the typed view on DuckDB, and the function that samples it."""
        engine = cast("DuckDBEngine", self.engine)
        view_name = engine.generate_name()
        error_code = f"parse_failed_in_{view_name}"

        def parse_from_text(error_code: str | None = error_code) -> Sql:
            relations = self._file_relations if len(formats_by_file) > 1 else [self.relation]
            queries = [
                self._render_conversion(formats, relation, error_code).to_text()
                for formats, relation in zip(formats_by_file, relations, strict=True)
            ]
            return engine.create_view(" UNION ALL ".join(queries), view_name)

        def reinfer_formats() -> None:
            formats_by_file[:] = self._resolve_formats(schema, scan_all_rows=True)
            parse_from_text(None)

        def create_sample() -> Sql | None:
            rows = self._sample_rows() if len(formats_by_file) == 1 else None
            if rows is None:
                return None
            return engine.create_view(self._render_conversion(formats_by_file[0], rows, null_on_error=True))

        relation = None
        if len(formats_by_file) == 1:
            relation = self._parse_in_csv_reader(formats_by_file[0], view_name, error_code)
        if relation is None:
            relation = parse_from_text()
        else:
            engine.add_error_handler(TYPE_MISMATCH, parse_from_text)
        engine.add_error_handler(error_code, reinfer_formats)
        return relation, create_sample

    def _parse_in_csv_reader(self, formats: dict[str, ColumnFormat], view_name: str, error_code: str) -> Sql | None:
        """The fast path, in which DuckDB's CSV reader parses the plain numbers. None if it does not apply."""
        plain_names = [
            name
            for name, column_format in formats.items()
            if column_format.parser == "plain" and not column_format.has_missing_markers
        ]
        if not plain_names or not self.raw_tables or self.settings.missing:
            return None
        query = " UNION ALL BY NAME ".join(view.build_query(plain_names) for view in self.raw_tables)
        rows = self.engine.create_view(query)
        sql_types = self.engine.describe_columns(f"FROM {rows.to_text()}")
        parsed = {
            name: ColumnFormat("number") for name in plain_names if sql_types.get(self.require_column(name)) == "DOUBLE"
        }
        return self.engine.create_view(self._render_conversion(formats | parsed, rows, error_code), view_name)

    def _resolve_formats(self, schema: ReadSchema, *, scan_all_rows: bool) -> list[_Formats]:
        """Return the formats of each file, or a list of one if all files have the same."""
        id_names = set(map(self.require_column, schema.ids))
        # The compiler turns NaN into NULL only in the columns that it knows to be numbers.
        nan_free_names = {name for name in schema.types if schema.types[name] is None and name in schema.computed}
        derived, requests, data_types = {}, {}, {}
        for name in schema.types:
            stored_name = self.require_column(name)
            sql_type = self.sql_types[stored_name]
            data_type = data_types[name] = self._get_declared_type(schema, name)
            column_format = derive_format_from_sql_type(sql_type, data_type)
            if not self._reads_files:  # a server's values are not profiled
                parser: Parser = "exact" if is_exact(data_type) and column_format is None else "identity"
                derived[name] = ColumnFormat(data_type or map_sql_type(sql_type), parser)
            elif column_format is None:
                digits_are_numbers = self.is_text_file or stored_name in self.partition_columns
                requests[name] = ColumnRequest(
                    stored_name,
                    data_type,
                    stored_name in id_names,
                    digits_are_numbers,
                    schema.profiles.get(name),
                    # A column that was inferred to hold integers is read as integers again.
                    keeps_integers=name in schema.exact
                    or (not schema.types[name] and bool(find_name(name, self.fixed_types))),
                    type_if_empty="number" if name in schema.numeric else "text",
                )
            elif self.is_text_file and column_format.data_type == "text" and name in schema.categories:
                derived[name] = replace(column_format, parser="category")
            elif name in nan_free_names and sql_type in ("FLOAT", "DOUBLE"):
                derived[name] = replace(column_format, parser="without_nan")
            else:
                derived[name] = column_format
        inferred = self._infer_formats(list(requests.values()), scan_all_rows, schema.provisional)
        file_count = max(len(self.raw_tables), len(self.parquet_files), 1)
        formats_by_file: list[_Formats] = [{} for _ in range(file_count)]
        for name in schema.types:
            stored_name = self.require_column(name)
            column_formats = [derived.get(name) or formats[stored_name] for formats in inferred]
            column_formats *= file_count // len(inferred)
            # Where Parquet files mix timestamps and text, the column's SQL type is that of the text.
            parsers = {column_format.parser for column_format in column_formats}
            if self.sql_types[stored_name].startswith("TIMESTAMP") or "formatted_date" in parsers:
                column_formats = self._resolve_time_zones(stored_name, column_formats)
            for formats, column_format in zip(formats_by_file, column_formats, strict=True):
                if column_format.ambiguity and (data_types[name] or name in schema.computed):
                    raise self.build_value_error(name, column_format.ambiguity)
                if column_format.parser == "plain" and name in nan_free_names:
                    column_format = replace(column_format, parser="plain_without_nan")
                if self.settings.missing and stored_name not in id_names:
                    column_format = replace(column_format, applies_user_markers=True)
                formats[name] = column_format
        has_one_format = all(formats == formats_by_file[0] for formats in formats_by_file)
        return formats_by_file[:1] if has_one_format else formats_by_file

    def _get_declared_type(self, schema: ReadSchema, name: str) -> DataType | None:
        """Return the type of the column `name`, or None if its SQL type or its values determine it."""
        declared_type = schema.types[name] or get_column_option(self.settings.types, name)
        declared_type = declared_type or get_column_option(self.fixed_types, name)
        sql_type = self.sql_types[self.require_column(name)]
        is_profiled = self._reads_files and sql_type == "VARCHAR"
        if declared_type is None and name in schema.numeric and map_sql_type(sql_type) == "text" and not is_profiled:
            return "number"
        return declared_type

    def _resolve_time_zones(self, name: str, column_formats: list[ColumnFormat]) -> list[ColumnFormat]:
        """Add a zone to each file's format of the timestamp column `name`, or an ambiguity if a date depends on one."""
        key = normalize_name(name)
        instant_types = DUCKDB_INSTANT_TYPES if self._reads_files else [cast("ServerEngine", self.engine).instant_type]
        table_zones: dict[str, str | None] = {key: None} if self.sql_types[name] in instant_types else {}
        resolved, unknown_indexes = list(column_formats), []
        for index, stored_zones in enumerate(self._parquet_time_zones or [table_zones]):
            if key in stored_zones:
                time_zone = choose_time_zone(stored_zones[key], self.settings.time_zone)
                resolved[index] = replace(resolved[index], time_zone=time_zone)
                if time_zone is None:
                    unknown_indexes.append(index)
        is_unknown_in_all = len(unknown_indexes) == len(resolved)
        for relation in [self.relation] if is_unknown_in_all else [self._file_relations[i] for i in unknown_indexes]:
            query = render_sql("readers/find_time_of_day.sql", column=quote_identifier(name), source=relation)
            ((example,),) = self.engine.run_query(query)
            if example:
                ambiguity = AmbiguousValue(f"{example} UTC", MISSING_ZONE_PROBLEM, f"a row of {self.label}")
                return [replace(column_format, ambiguity=ambiguity) for column_format in column_formats]
        return resolved

    def _infer_formats(self, columns: list[ColumnRequest], scan_all_rows: bool, provisional: bool) -> list[_Formats]:
        """Return the formats by stored name: of each file, or a list of one if no file can have its own convention."""
        inference = FormatInference(self.engine, self.settings, self.origin, columns, scan_all_rows, provisional)
        (formats,) = inference.infer_formats([self.relation])
        is_point_default = self.origin in ("comma_separated", "typed") and self.settings.decimal in (None, ".")
        depends_on_file = any(
            column_format.ambiguity
            or column_format.parser in ("formatted_number", "formatted_date")
            or (column_format.parser == "plain" and not is_point_default)
            for column_format in formats.values()
        )
        if depends_on_file and len(self.raw_tables or self.parquet_files) > 1:
            return inference.infer_formats(self._file_relations)
        return [formats]

    def _render_conversion(
        self,
        formats: _Formats,
        source: Sql,
        error_code: str | None = None,
        *,
        null_on_error: bool = False,
        sample_share: float | None = None,
    ) -> Sql:
        """On DuckDB, a value that cannot be parsed raises an error with `error_code`, unless `null_on_error` is set."""
        conversions = []
        for name, column_format in formats.items():
            stored_name = self.require_column(name)
            sql_type, data_type = self.sql_types[stored_name], column_format.data_type
            error_message = None
            if data_type is not None and not null_on_error:
                description = DATA_TYPES[data_type].description
                if is_exact(data_type):
                    description += " (correct it, or change the column's type with `types` in [data])"
                error_message = f"Column {stored_name!r} of {self.label} holds a value that is not {description}: "
                if error_code is not None:
                    error_message = tag_message(error_code, error_message)
            markers = self.settings.missing if column_format.applies_user_markers else ()
            conversions.append(
                _Conversion(
                    name,
                    quote_identifier(stored_name),
                    map_sql_type(sql_type),
                    sql_type in ("FLOAT", "DOUBLE"),
                    column_format,
                    parse_missing_values(markers, data_type),
                    "DATE" if data_type == "date" else "FLOAT" if sql_type == "FLOAT" else "DOUBLE",
                    error_message,
                )
            )
        return render_sql(
            "readers/typed.sql" if self._reads_files else "readers/typed_table.sql",
            conversions=conversions,
            source=source,
            missing_pattern=build_missing_pattern(self.settings.missing),
            missing_markers=list_missing_markers(self.settings.missing),
            time_zone=self.settings.time_zone,
            sample_share=sample_share,
        )

    def _check_missing_columns(self, schema: ReadSchema) -> None:
        for name, data_type in schema.types.items():
            file_label = self.missing_columns.get(normalize_name(name))
            if not file_label:
                continue
            if data_type or name in schema.computed:
                raise DataError(f"{file_label} has no column {name!r}, which other files of {self.label} have.")
            log.warning(f"{file_label} has no column {name!r}, so it is missing for that file's loans.")

    def _locate_value(self, name: str, value: str) -> str:
        for view in self.raw_tables:
            if location := view.table.locate_value(name, value):
                return location
        query = render_sql("readers/locate_value.sql", column=quote_identifier(name), value=value, source=self.relation)
        ((row_number,),) = self.engine.run_query(query)
        # Only a data frame has a known row count, and its label starts with "The".
        label = self.label[0].lower() + self.label[1:] if self.row_count else self.label
        return f"row {row_number:,} of {label}"

    def _sample_rows(self) -> Sql | None:
        if self.raw_tables:
            return sample_raw_tables(self.engine, self.relation, self.raw_tables)
        if self.parquet_files:
            return sample_parquet(self.engine, self.relation, self.parquet_files)
        return sample_table(self.engine, self.relation, self.row_count)
