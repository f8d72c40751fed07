"""Infers the data type and format of each text column from the notations of its values. It never guesses: a value that
can be parsed in two ways is reported as an `AmbiguousValue`."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from creditsql.backends.engine import Engine
from creditsql.config.data import Percent, ReaderOptions, YearDirection, get_column_option
from creditsql.readers.column_formats import AmbiguousValue, ColumnFormat, ColumnRequest, Origin
from creditsql.readers.format_profiler import (
    DATE_NOTATIONS,
    NUMBER_NOTATIONS,
    FormatProfiler,
    ValuePattern,
    get_ambiguous_year_range,
)
from creditsql.readers.missing_markers import build_missing_pattern
from creditsql.schema.data_type import DATA_TYPES, DataType, is_numeric
from creditsql.sqlgen.nodes import Sql

_PROFILED_HEAD_ROWS = 1_000
_NOTATIONS_BY_TYPE: dict[DataType, tuple[str, ...]] = {"number": NUMBER_NOTATIONS, "date": DATE_NOTATIONS}
_DECIMAL_MARK_BY_NOTATION = {"point": ".", "point_zero": ".", "comma": ","}
_DAY_FIRST_BY_NOTATION = {"day_first": True, "month_first": False}
_PAST_DATE_NAME = re.compile(r"earliest|oldest|first|last|birth|dob|open|issue|orig|cr_line|hist|since", re.IGNORECASE)
_FUTURE_DATE_NAME = re.compile(r"matur|expir|due|next", re.IGNORECASE)
_CURRENCY_BY_SYMBOL = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "₹": "INR", "zł": "PLN", "Kč": "CZK"}
_MAX_CATEGORY_COUNT = 10  # of numbers that may be categories, such as 0, 1, 2 and 3+, or 36 months and 60 months
_MIN_UNIT_SHARE = 0.3  # digits with many different suffixes are codes or addresses
_MAX_FRACTION_MEDIAN = 1.5
_MIN_VALUES_TO_INFER_UNITS = 20


class AmbiguousFormatError(Exception):
    """Aborts the inference for one column. `FormatInference` catches it."""

    def __init__(self, pattern: ValuePattern, problem: str) -> None:
        self.ambiguity = AmbiguousValue(pattern.example, problem)


@dataclass(frozen=True)
class FormatInference:
    """Infers the formats of some columns of one source.

    Attributes:
        settings: The user's options, which apply where the values are inconclusive.
        scan_all_rows: Whether to profile all rows even where a retry could correct a format inferred from the first.
        provisional: Whether a retry may also change the type of a column that is inferred as integer.
    """

    engine: Engine
    settings: ReaderOptions
    origin: Origin
    columns: Sequence[ColumnRequest]
    scan_all_rows: bool
    provisional: bool

    def infer_formats(self, files: Sequence[Sql]) -> list[dict[str, ColumnFormat]]:
        """Return the formats of each relation in `files`, by column name.

        A column has one data type and one unit in all files, but each file has its own decimal mark and date order. A
        column that cannot be parsed in some file is text in all of them, with its `ambiguity` set.
        """
        return self._resolve_formats(list(map(self._profile_file, files)))

    def _profile_file(self, relation: Sql) -> dict[str, list[ValuePattern]]:
        """Profile the first rows, and then all rows of each column for which a retry could not correct the format."""
        date_columns = frozenset(column.name for column in self.columns if column.data_type == "date")
        profiler = FormatProfiler(self.engine, relation, build_missing_pattern(self.settings.missing), date_columns)
        patterns = profiler.profile_columns([column.name for column in self.columns], _PROFILED_HEAD_ROWS)
        (formats,) = self._resolve_formats([patterns])
        tentative_parsers = {}
        for column in self.columns:
            column_format = formats[column.name]
            if _is_clearly_text(column, patterns[column.name]):
                continue
            can_retry = column.data_type is not None or (self.provisional and column_format.parser == "integer")
            if self.scan_all_rows or column_format.ambiguity or not can_retry:
                tentative_parsers[column.name] = column_format.parser
        if tentative_parsers and profiler.has_more_rows_than(_PROFILED_HEAD_ROWS):
            patterns |= profiler.profile_columns(profiler.find_unconfirmed_columns(tentative_parsers), None)
        return patterns

    def _resolve_formats(self, files: Sequence[Mapping[str, list[ValuePattern]]]) -> list[dict[str, ColumnFormat]]:
        all_patterns: dict[str, list[ValuePattern]] = {}
        data_types = {}
        for column in self.columns:
            all_patterns[column.name] = [pattern for patterns in files for pattern in patterns[column.name]]
            data_types[column] = column.data_type or _infer_data_type(column, all_patterns[column.name])
        formats_by_file = []
        unparseable: dict[str, ColumnFormat] = {}
        for patterns in files:
            # One program writes a whole file, so one column's notation holds for the others. People type in workbooks.
            file_notations: set[str] = set()
            for column, data_type in data_types.items():
                if data_type != "text" and self.origin != "workbook":
                    file_notations.update(pattern.notation for pattern in patterns[column.name])
            resolver = _FormatResolver(self.settings, self.origin, file_notations, all_patterns)
            formats = {}
            for column, data_type in data_types.items():
                non_missing = _drop_missing(patterns[column.name])
                try:
                    column_format = resolver.resolve_format(column, data_type, non_missing)
                except AmbiguousFormatError as error:
                    unparseable.setdefault(column.name, ColumnFormat("text", ambiguity=error.ambiguity))
                else:
                    has_markers = non_missing != patterns[column.name]
                    formats[column.name] = replace(column_format, has_missing_markers=has_markers)
            formats_by_file.append(formats)
        return [formats | unparseable for formats in formats_by_file]


def _is_clearly_text(column: ColumnRequest, patterns: list[ValuePattern]) -> bool:
    """Return whether a column that starts with these patterns is text, whatever its later rows hold."""
    if column.data_type is not None:
        return False
    text_count = _count_values(patterns, "text", "yes_no")
    text_count += _count_values(pattern for pattern in patterns if pattern.is_code)
    is_text_id = column.is_id and (text_count > 0 or not column.digits_are_numbers)
    text_count -= _count_values(_list_quantities(patterns))
    return is_text_id or text_count > 0.75 * _count_values(_drop_missing(patterns))


def _infer_data_type(column: ColumnRequest, patterns: list[ValuePattern]) -> DataType:
    non_missing = _drop_missing(patterns)
    value_count = _count_values(non_missing)
    if not value_count:
        return column.type_if_empty
    if any(pattern.is_code for pattern in non_missing):
        return "text"
    has_markers = _count_values(patterns, "marker") > 0
    if not column.digits_are_numbers and _uses_only(non_missing, "integer") and not has_markers:
        return "text"
    if column.is_id:
        return "number" if column.digits_are_numbers and _uses_only(non_missing, "integer", "point_zero") else "text"
    if _uses_only(non_missing, "boolean"):
        return "boolean"
    for data_type, notations in _NOTATIONS_BY_TYPE.items():
        matching = [pattern for pattern in non_missing if pattern.notation in notations]
        if _count_values(matching) >= 0.95 * value_count:
            return data_type
        if data_type == "number":
            matching += _list_quantities(non_missing)
        distinct_count = sum(pattern.distinct_count for pattern in matching)
        if _count_values(matching) > 0.5 * value_count and distinct_count > _MAX_CATEGORY_COUNT:
            return data_type
    return "text"


@dataclass(frozen=True)
class _FormatResolver:
    settings: ReaderOptions
    origin: Origin
    file_notations: set[str]  # of all columns that are not text
    all_patterns: Mapping[str, list[ValuePattern]]  # of each column, in all files of the source

    def resolve_format(self, column: ColumnRequest, data_type: DataType, patterns: list[ValuePattern]) -> ColumnFormat:
        match data_type:
            case "text":
                return ColumnFormat("text")
            case "boolean":
                for pattern in patterns:
                    if not _is_truth_value(pattern):
                        raise _build_parse_error(column, data_type, pattern)
                return ColumnFormat("boolean", "boolean")
            case "number":
                if _is_flag_written_as_words(column, patterns):
                    return ColumnFormat("number", "flag")
                _require_notations(column, data_type, patterns)
                return self._resolve_number_format(column, patterns)
            case "integer" | "decimal":
                _require_notations(column, data_type, patterns)
                column_format = self._resolve_number_format(column, patterns)
                is_formatted = column_format.parser == "formatted_number"
                return replace(
                    column_format, data_type=data_type, parser=column_format.parser if is_formatted else "exact"
                )
            case "date":
                _require_notations(column, data_type, patterns)
                return self._resolve_date_format(column, patterns)

    def _resolve_number_format(self, column: ColumnRequest, patterns: list[ValuePattern]) -> ColumnFormat:
        is_integer = _uses_only(patterns, "integer")
        is_inferred = column.data_type is None
        if (is_inferred and (column.is_id or is_integer)) or (column.is_id and is_integer):
            return ColumnFormat("number", "integer")
        if column.keeps_integers and is_integer:
            return ColumnFormat("number", "integer")
        decimal_mark = self._resolve_decimal_mark(column, patterns)
        if decimal_mark != "." and is_integer:
            return ColumnFormat("number", "integer")
        if decimal_mark == "." and not any(pattern.is_formatted for pattern in patterns):
            return ColumnFormat("number", "plain")
        all_patterns = _drop_missing(self.all_patterns[column.name])
        setting: Percent | None = get_column_option(self.settings.percent, column.name)
        return ColumnFormat(
            "number",
            "formatted_number",
            decimal_mark,
            percent=setting or _infer_percent_units(column, all_patterns),
            percent_sign_optional=setting is not None,
            currencies=_require_one_currency(column, all_patterns),
        )

    def _resolve_decimal_mark(self, column: ColumnRequest, patterns: list[ValuePattern]) -> str | None:
        ambiguous = [pattern for pattern in patterns if pattern.notation == "either_mark"]
        is_plain_typed_value = self.origin == "typed" and not any(pattern.is_formatted for pattern in ambiguous)
        default = "." if self.origin == "comma_separated" or is_plain_typed_value else None
        setting = self.settings.decimal
        decimal_mark = self._resolve_option(column, "decimal", setting, _DECIMAL_MARK_BY_NOTATION, patterns, default)
        if decimal_mark is None and ambiguous:
            hint = _format_option_hint(column, "decimal", setting, ('"."', '","'))
            raise AmbiguousFormatError(
                ambiguous[0], f"in which the mark may be a decimal mark or a thousands separator. {hint}"
            )
        return decimal_mark

    def _resolve_date_format(self, column: ColumnRequest, patterns: list[ValuePattern]) -> ColumnFormat:
        if _uses_only(patterns, "iso"):
            return ColumnFormat("date", "iso")
        setting = self.settings.day_first
        day_first = self._resolve_option(column, "day_first", setting, _DAY_FIRST_BY_NOTATION, patterns, None)
        ambiguous = [pattern for pattern in patterns if pattern.notation == "either_order"]
        if day_first is None and ambiguous:
            hint = _format_option_hint(column, "day_first", setting, ("true", "false"))
            raise AmbiguousFormatError(ambiguous[0], f"in which the day or the month may come first. {hint}")
        century_pivots = self._resolve_century_pivots(column, patterns)
        return ColumnFormat("date", "formatted_date", day_first=day_first, century_pivots=century_pivots)

    def _resolve_century_pivots(self, column: ColumnRequest, patterns: list[ValuePattern]) -> tuple[int, int]:
        current_year, last_ambiguous_year = get_ambiguous_year_range()
        tense = get_column_option(self.settings.two_digit_years, column.name) or _infer_tense(column.name)
        if tense is not None:
            pivot = current_year if tense == "past" else min(current_year + 50, 99)
            return pivot, pivot
        for pattern in patterns:
            if pattern.has_ambiguous_year:
                raise AmbiguousFormatError(
                    pattern,
                    "whose year may be in the near future or almost a century ago. "
                    f'Set two_digit_years = {{ "{column.name}" = "past" }} or "future" in [data].',
                )
        return current_year, last_ambiguous_year

    def _resolve_option[T](
        self,
        column: ColumnRequest,
        key: str,
        setting: T | Mapping[str, T] | None,
        value_by_notation: Mapping[str, T],
        patterns: list[ValuePattern],
        default: T | None,
    ) -> T | None:
        """Return the option `key`: from the column's values, its own setting, the other columns or the file's setting.

        The values take precedence, so that a setting left from last month's file cannot misread this one. None means
        that nothing determines the option, or that the other columns contradict the file's setting.
        """
        pattern_by_value = {}
        for pattern in patterns:
            if pattern.notation in value_by_notation:
                pattern_by_value[value_by_notation[pattern.notation]] = pattern
        if len(pattern_by_value) > 1:
            rare, common = sorted(pattern_by_value.values(), key=lambda pattern: pattern.value_count)
            raise AmbiguousFormatError(
                rare, f"but also {common.example!r}, and no value of `{key}` parses both. Use one format."
            )
        if pattern_by_value:
            return next(iter(pattern_by_value))
        configured = get_column_option(setting, column.name)
        if isinstance(setting, dict) and configured is not None:
            return configured
        file_values = {value_by_notation[notation] for notation in self.file_notations & value_by_notation.keys()}
        if len(file_values) == 1:
            (file_value,) = file_values
            return file_value if configured in (None, file_value) else None
        return default if configured is None else configured


def _infer_percent_units(column: ColumnRequest, patterns: list[ValuePattern]) -> Percent | None:
    """11.89% is 0.1189, unless the model was fitted on values such as 11.89. None if no value has a per cent sign."""
    with_sign = [pattern for pattern in patterns if pattern.has_percent]
    if not with_sign:
        return None
    for pattern in patterns:
        if not pattern.has_percent and not pattern.is_zero:
            raise AmbiguousFormatError(
                pattern, f"with no per cent sign, but also {with_sign[0].example!r}. {_format_percent_hint(column)}"
            )
    profile = column.profile
    if profile is None or profile.sizes is None or profile.range is None:
        return "fraction"
    first_percentile, _, median, _, _ = profile.sizes
    expected: Percent = "points" if median > _MAX_FRACTION_MEDIAN else "fraction"
    alternative: Percent = "fraction" if expected == "points" else "points"
    most_common = max(with_sign, key=lambda pattern: (pattern.geometric_mean is not None, pattern.value_count))
    magnitude = most_common.geometric_mean or 0
    lower, upper = first_percentile / 2, max(map(abs, profile.range)) * 2
    is_plausible = {"points": lower <= magnitude <= upper, "fraction": lower <= magnitude / 100 <= upper}
    if is_plausible[expected] or not is_plausible[alternative]:
        return expected
    if _count_values(with_sign) < _MIN_VALUES_TO_INFER_UNITS:
        raise AmbiguousFormatError(
            most_common, f"and the model's units for it cannot be inferred. {_format_percent_hint(column)}"
        )
    return alternative


def _require_one_currency(column: ColumnRequest, patterns: list[ValuePattern]) -> frozenset[str]:
    """Return the spellings of the column's currency."""
    with_currency = [pattern for pattern in patterns if pattern.currency]
    with_currency.sort(key=lambda pattern: -pattern.value_count)
    codes = [_CURRENCY_BY_SYMBOL.get(pattern.currency, pattern.currency.rstrip(".")) for pattern in with_currency]
    for pattern, code in zip(with_currency, codes, strict=True):
        if code != codes[0]:
            raise AmbiguousFormatError(
                pattern,
                f"but also {with_currency[0].example!r}, in another currency. Convert the amounts to one currency, "
                f'or set types = {{ "{column.name}" = "text" }} in [data] and convert them in [columns].',
            )
    return frozenset(pattern.currency for pattern in with_currency)


def _list_quantities(patterns: list[ValuePattern]) -> list[ValuePattern]:
    """Return the patterns of numbers with a unit that no parser reads, such as 45 kg."""
    counts: Counter[str] = Counter()
    for pattern in patterns:
        if pattern.unit.strip("x"):  # 100xx is a masked postal code
            counts[pattern.unit] += pattern.value_count
    return [pattern for pattern in patterns if counts[pattern.unit] > _MIN_UNIT_SHARE * counts.total()]


def _infer_tense(column_name: str) -> YearDirection | None:
    if _FUTURE_DATE_NAME.search(column_name):
        return "future"
    return "past" if _PAST_DATE_NAME.search(column_name) else None


def _is_flag_written_as_words(column: ColumnRequest, patterns: list[ValuePattern]) -> bool:
    """Whether a column that held 0 and 1 in training holds values such as yes and no."""
    if column.profile is None or column.profile.range != (0, 1):
        return False
    return all(map(_is_truth_value, patterns)) and _count_values(patterns, "boolean", "yes_no") > 0


def _require_notations(column: ColumnRequest, data_type: DataType, patterns: list[ValuePattern]) -> None:
    for pattern in patterns:
        if pattern.notation not in _NOTATIONS_BY_TYPE["number" if is_numeric(data_type) else data_type]:
            raise _build_parse_error(column, data_type, pattern)


def _build_parse_error(column: ColumnRequest, data_type: DataType, pattern: ValuePattern) -> AmbiguousFormatError:
    if data_type == "date" and re.fullmatch(r"\d{5}(\.\d+)?", pattern.example.strip()):
        return AmbiguousFormatError(
            pattern, "which is a serial day number, and Excel and SAS use different epochs. Save the column as dates."
        )
    problem = (
        f"which is not {DATA_TYPES[data_type].description}. "
        "Correct it, or if it means no value, list it under `missing` in [data]."
    )
    if pattern.unit and data_type == "number" and column.data_type is None:
        problem = f"which is a number with the unit {pattern.unit!r}. Remove the unit from the column."
    if column.data_type is None or column.profile is None:  # a feature's type changes only with a fit
        problem += f' If the column holds codes, set types = {{ "{column.name}" = "text" }}.'
    return AmbiguousFormatError(pattern, problem)


def _format_option_hint(column: ColumnRequest, key: str, setting: object, choices: Sequence[str]) -> str:
    first, second = choices
    if setting is None:
        return f"Set {key} = {first} or {second} in [data]."
    return (
        f"`{key}` in [data] does not cover it, or other columns contradict that setting. "
        f'Correct it, or set {key} = {{ "{column.name}" = {first} }} or {second}.'
    )


def _format_percent_hint(column: ColumnRequest) -> str:
    return f'In [data], set percent = {{ "{column.name}" = "fraction" }} if 5% is 0.05, or "points" if it is 5.'


def _is_truth_value(pattern: ValuePattern) -> bool:
    return pattern.is_zero_or_one or pattern.notation in ("boolean", "yes_no")


def _drop_missing(patterns: list[ValuePattern]) -> list[ValuePattern]:
    return [pattern for pattern in patterns if pattern.notation not in ("blank", "marker")]


def _uses_only(patterns: list[ValuePattern], *notations: str) -> bool:
    return all(pattern.notation in notations for pattern in patterns)


def _count_values(patterns: Iterable[ValuePattern], *notations: str) -> int:
    """Count the values in `notations`, or all values if none is given."""
    return sum(pattern.value_count for pattern in patterns if not notations or pattern.notation in notations)
