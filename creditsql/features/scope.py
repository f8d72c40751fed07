"""Gives each of the user's columns a safe name inside a query, and collects the CTEs that compute them.

Every generated name has a prefix, so no column of the user's can collide with `score`, `pd` or another output.
Fitting, scoring and monitoring all read their columns through `ColumnScope`, so they cannot disagree.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from creditsql.errors import ProjectError
from creditsql.features.binning import Binning, CategoricalBinning
from creditsql.features.catalog import ColumnCatalog
from creditsql.schema.data_type import DataType, generalize_type, is_exact, is_numeric
from creditsql.schema.names import find_name, normalize_name
from creditsql.schema.text_values import (
    AMBIGUOUS_MARKERS,
    MISSING_MARKERS,
    UNAMBIGUOUS_MARKERS,
    list_missing_markers,
    normalize_category,
)
from creditsql.sqlgen.column_usage import ColumnReference
from creditsql.sqlgen.exact_comparisons import (
    DECIMAL_PREFIX,
    OperandKind,
    add_exact_comparisons,
    build_decimal_form,
    has_arithmetic,
)
from creditsql.sqlgen.expressions import Expression
from creditsql.sqlgen.nodes import Sql, quote_identifier, to_identifier
from creditsql.sqlgen.templates import Formula, FormulaLibrary

FEATURES_CTE = "loan_features"  # the last of the input CTEs, which has all of their columns
_MAX_SLUG_LENGTH = 40  # PostgreSQL truncates names at 63 bytes
_PREFIX_BY_MARKERS: dict[tuple[str, ...], str] = {
    MISSING_MARKERS: "text",
    UNAMBIGUOUS_MARKERS: "word",
    AMBIGUOUS_MARKERS: "text",
}

_transforms = FormulaLibrary("macros/transforms.sql")
_values = FormulaLibrary("macros/values.sql")
_exact = FormulaLibrary("schema/exact.sql")
_casts = FormulaLibrary("schema/casts.sql")


@dataclass(frozen=True)
class ColumnDefinition:
    """`value AS name` in the input CTE with the index `depth`. Depth 0 reads the source."""

    name: Sql
    value: Sql | Formula
    depth: int
    data_type: DataType | None


class InputCte(NamedTuple):
    """One of the CTEs with which a query starts. `previous` is None for the first, which reads the source."""

    name: Sql
    previous: Sql | None
    columns: list[ColumnDefinition]


@dataclass(frozen=True)
class BoundExpression:
    """A user's expression over the columns of a scope.

    Attributes:
        sql: The expression.
        data_type: Its type, if it is a bare column or a condition.
        depth: The greatest depth among the columns that it reads.
        is_constant: Whether it reads no column.
    """

    sql: Sql
    data_type: DataType | None
    depth: int = 0
    is_constant: bool = False


class ColumnScope:
    """The columns of one query. Each `bind_*` method defines what it needs, once, and returns a reference to it.

    Attributes:
        columns: The catalog of the user's columns.
        inputs: The columns that the query reads from its source, with the types that it casts them to.
        markers: The spellings of a missing text value.
    """

    markers = MISSING_MARKERS

    def __init__(self, columns: ColumnCatalog) -> None:
        self.columns = columns
        self.inputs: dict[str, DataType | None] = {}
        self._definitions: dict[tuple[str, str], ColumnDefinition] = {}
        self._slugs: dict[str, str] = {}
        self._derivation_stack: list[str] = []  # the entries of [columns] that are being bound

    @property
    def definitions_by_depth(self) -> list[list[ColumnDefinition]]:
        """The definitions, grouped by depth."""
        max_depth = max((definition.depth for definition in self._definitions.values()), default=0)
        groups: list[list[ColumnDefinition]] = [[] for _ in range(max_depth + 1)]
        for definition in self._definitions.values():
            groups[definition.depth].append(definition)
        return groups

    @property
    def ctes(self) -> list[InputCte]:
        """The CTEs that compute everything bound so far. The macro `input_ctes` prints them."""
        groups = self.definitions_by_depth
        names = ["typed_inputs", *(f"derived_step{depth}" for depth in range(1, len(groups)))]
        names[-1] = FEATURES_CTE
        ctes: list[InputCte] = []
        for name, definitions in zip(names, groups, strict=True):
            previous = ctes[-1].name if ctes else None
            ctes.append(InputCte(to_identifier(name), previous, definitions))
        return ctes

    def get_slug(self, name: str) -> str:
        """Return a spelling of `name` that needs no quotes and that no other column has."""
        key = normalize_name(name)
        if key not in self._slugs:
            base = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:_MAX_SLUG_LENGTH] or "column"
            slug = base
            while slug in self._slugs.values():
                slug = f"{base}_{len(self._slugs)}" if slug == base else f"{slug}x"
            self._slugs[key] = slug
        return self._slugs[key]

    def bind_raw(self, name: str) -> Sql:
        """Bind an entry of `[columns]`, or else an input without a cast, to be passed through."""
        if find_name(name, self.columns.settings.columns):
            return self._define_value(name).name
        return self.bind_raw_input(name)

    def bind_raw_input(self, name: str) -> Sql:
        """Bind an input without a cast, even if an entry of `[columns]` has the same name."""
        data_type = self.columns.types.get(find_name(name, self.columns.types) or name)
        column = self._register_input(name, data_type if data_type == "text" or is_exact(data_type) else None)
        return self._define_column("raw", name, column, 0).name

    def bind_value(self, name: str) -> Sql:
        """Bind a column, cast to the type that the model records for it.

        Raises:
            ProjectError: If it depends on a circular reference in `[columns]`.
        """
        return self._define_value(name).name

    def bind_non_missing(self, name: str) -> Sql:
        """Bind an input, cast to its type, with NULL for each missing-value marker."""
        column = self._define_typed_input(name)
        if column.data_type != "text":
            return column.name
        return self._define_column("text", name, _transforms.without_markers(column.name, self.markers), 1, "text").name

    def bind_feature(self, name: str, binning: Binning | None = None, *, native: bool = False) -> Sql:
        """Bind the value that a feature's bins are compared with: a number, an age in months, or a category key.

        Args:
            name: The feature.
            binning: Its bins, which determine how a category is matched.
            native: Whether to return a category's text. The native lookup computes a key only for an unseen spelling.

        Raises:
            ProjectError: If the feature is a date and `[data]` has no `date`.
        """
        column = self._define_double(name)
        if is_numeric(column.data_type):
            return column.name
        if column.data_type == "date":
            return self._define_age(name, column).name
        if column.data_type != "text":
            column = self._define_column("label", name, _casts.cast_to(column.name, "text"), column.depth + 1, "text")
        if native or (isinstance(binning, CategoricalBinning) and binning.exact):
            return column.name
        if isinstance(binning, CategoricalBinning) and binning.is_plain:
            return self._define_column("key", name, _transforms.plain_key(column.name), column.depth + 1).name
        return self._define_column("anykey", name, _transforms.key(column.name), column.depth + 1).name

    def bind_expression(self, text: str, computed_columns: Collection[str] = ()) -> BoundExpression:
        """Bind a user's SQL expression. A name in `computed_columns` refers to the query's column, not the user's.

        Raises:
            ProjectError: If `text` is not a valid expression.
        """

        def classify_operand(name: str) -> OperandKind:
            return "other" if normalize_name(name) in computed_columns else self._classify_operand(name)

        expression = self.columns.parse_expression(text)
        bound = self._bind_parsed(add_exact_comparisons(expression, classify_operand), text, computed_columns)
        return replace(bound, data_type="boolean") if expression.is_condition else bound

    def _bind_parsed(self, expression: Expression, text: str, computed_columns: Collection[str]) -> BoundExpression:
        bare_column = expression.bare_column
        is_setting = bool(bare_column) and not self._derivation_stack
        operands = {}
        for name in expression.columns:
            if normalize_name(name) not in computed_columns:
                operands[name] = self._define_operand(name, is_setting=is_setting)
        operand_types: dict[str, DataType | None] = dict.fromkeys(expression.columns, "number")
        operand_types |= {name: operand.data_type for name, operand in operands.items()}
        markers = self._choose_markers(expression, text)
        depths = [0]

        def bind_reference(reference: ColumnReference) -> tuple[Sql, DataType | None]:
            if reference.name not in operands:
                return to_identifier(normalize_name(reference.name)), "number"
            column = self._define_reference(reference, operands[reference.name], markers)
            depths.append(column.depth)
            return column.name, column.data_type

        data_type = operand_types[bare_column] if bare_column else None
        sql = expression.bind_columns(bind_reference, operand_types)
        return BoundExpression(sql, data_type, max(depths), is_constant=not expression.columns)

    def bind_optional(self, text: str | None) -> BoundExpression | None:
        return None if text is None else self.bind_expression(text)

    def _define_value(self, name: str) -> ColumnDefinition:
        derived_name = find_name(name, self.columns.settings.columns)
        if derived_name is None or not self._is_derived(name):
            return self._define_typed_input(name)
        definition = self._definitions.get(("derived", normalize_name(name)))
        if definition:
            return definition
        with self._enter_definition(derived_name):
            expression = self.bind_expression(self.columns.settings.columns[derived_name])
        data_type = self.columns.get_derived_type(derived_name)
        value = expression.sql if data_type == "integer" else _cast_if_typed(expression.sql, data_type)
        depth = expression.depth + 1
        if self._is_decimal_sum(name, "decimal"):
            decimal = self._define_decimal(name)
            value, depth = _exact.prefer_decimal(decimal.name, value), max(depth, decimal.depth + 1)
        return self._define_column("derived", name, value, depth, data_type)

    def _define_double(self, name: str) -> ColumnDefinition:
        """Define a column as `_define_value` does, but as a double if it is a derived integer."""
        column = self._define_value(name)
        if column.data_type != "integer":
            return column
        return self._define_column("double", name, _casts.cast_to(column.name, "number"), column.depth + 1, "number")

    def _define_operand(self, name: str, *, is_setting: bool) -> ColumnDefinition:
        """Define a column that an expression reads. One that is a whole setting, such as an amount, is no integer."""
        if name.startswith(DECIMAL_PREFIX):
            return self._define_decimal(name.removeprefix(DECIMAL_PREFIX))
        if is_setting or self._get_operand_type(name) != "integer":
            return self._replace_nan(name, self._define_double(name))
        if self._is_derived(name):
            return self._define_value(name)
        value = _exact.checked_integer(self._register_input(name, "integer"), name)
        return self._define_column("integer", name, value, 0, "integer")

    def _define_decimal(self, name: str) -> ColumnDefinition:
        """Define the decimal copy of a column, which `exact_comparisons.py` describes."""
        is_derived = self._is_derived(name)
        prefix = "decimalderived" if is_derived else "decimal"
        if definition := self._definitions.get((prefix, normalize_name(name))):
            return definition
        if is_derived and (decimal_form := build_decimal_form(self._parse_definition(name))):
            with self._enter_definition(name):
                expression = self._bind_parsed(decimal_form, decimal_form.text, ())
            return self._define_column(prefix, name, expression.sql, expression.depth + 1, "decimal")
        if is_derived:
            stored = self._define_value(name)
        else:
            stored = self._define_column("raw", name, self._register_input(name, self._get_operand_type(name)), 0)
        number = self._define_variant("trynumber", name, stored, _exact.try_number(stored.name), "number")
        return self._define_column(
            prefix, name, _exact.decimal_copy(stored.name, number.name), number.depth + 1, "decimal"
        )

    def _get_operand_type(self, name: str) -> DataType | None:
        return self.columns.get_derived_type(name) if self._is_derived(name) else self.columns.get_input_type(name)

    def _classify_operand(self, name: str) -> OperandKind:
        data_type = self._get_operand_type(name)
        if data_type is not None and not is_numeric(data_type):
            return "other"
        if data_type == "decimal" or self._is_decimal_sum(name):
            return "decimal"
        return "double" if data_type == "number" else "native"

    def _is_decimal_sum(self, name: str, required_type: DataType | None = None) -> bool:
        """Whether `name` is derived by arithmetic that decimals compute exactly, from inputs of any `required_type`."""
        if not self._is_derived(name):
            return False
        definition = self._parse_definition(name)
        if build_decimal_form(definition) is None:
            return False
        with self._enter_definition(name):
            if required_type and set(map(self._get_operand_type, definition.columns)) != {required_type}:
                return False
            kinds = list(map(self._classify_operand, definition.columns))
        return "other" not in kinds and (has_arithmetic(definition) or "decimal" in kinds)

    def _parse_definition(self, name: str) -> Expression:
        definitions = self.columns.settings.columns
        return self.columns.parse_expression(definitions[find_name(name, definitions) or name])

    @contextmanager
    def _enter_definition(self, name: str) -> Iterator[None]:
        """Resolve names as the entry `name` of `[columns]` does."""
        derived_name = find_name(name, self.columns.settings.columns) or name
        if derived_name in self._derivation_stack:
            cycle = " -> ".join([*self._derivation_stack, derived_name])
            raise ProjectError(f"Circular reference in [columns]: {cycle}.")
        self._derivation_stack.append(derived_name)
        try:
            yield
        finally:
            self._derivation_stack.pop()

    def _define_typed_input(self, name: str) -> ColumnDefinition:
        """Define an input, cast to its type. Every numeric type becomes a double."""
        data_type = self.columns.get_input_type(name)
        column = self._register_input(name, data_type)
        value = _cast_if_typed(column, generalize_type(data_type))
        if data_type == "boolean":
            value = self._parse_flag(column)
        elif data_type == "decimal":
            value = _exact.decimal_to_double(column)
        return self._define_column("x", name, value, 0, generalize_type(data_type))

    def _define_age(self, name: str, date_column: ColumnDefinition) -> ColumnDefinition:
        origination_name = self.columns.settings.data.date
        if origination_name is None:
            raise ProjectError(f"{name!r} is a date. Set `date` in [data], and it becomes an age at that date.")
        origination = self._define_value(origination_name)
        age = _transforms.age_in_months(date_column.name, origination.name)
        return self._define_column("age", name, age, max(date_column.depth, origination.depth) + 1)

    def _replace_nan(self, name: str, column: ColumnDefinition) -> ColumnDefinition:
        """NaN compares greater than every number, so an expression would treat it as large, not as missing."""
        if not is_numeric(column.data_type):
            return column
        prefix = "known" if column.depth else "num"
        return self._define_column(prefix, name, _values.without_nan(column.name), column.depth + 1, column.data_type)

    def _choose_markers(self, expression: Expression, text: str) -> tuple[str, ...]:
        """Return the markers that are missing even where `expression` compares or returns text."""
        if _contains_marker(expression):
            return ()
        if expression.bare_column and not self._derivation_stack:  # a setting, which is a number or a flag
            return MISSING_MARKERS
        # A loan whose status is NA has an unknown outcome, and must not be counted as a good loan.
        default = self.columns.settings.pd.default
        if default and self._derivation_stack:
            is_outcome = find_name(self._derivation_stack[-1], self.columns.list_referenced([default])) is not None
        else:
            is_outcome = text == default
        return MISSING_MARKERS if is_outcome else UNAMBIGUOUS_MARKERS

    def _define_reference(
        self, reference: ColumnReference, column: ColumnDefinition, markers: tuple[str, ...]
    ) -> ColumnDefinition:
        """Define what one occurrence of `column` reads. If `markers` is empty, every word is a value."""
        name, usage, is_key = reference
        if column.data_type not in ("text", None):
            return column
        if usage == "flag":
            return self._define_variant("flag", name, column, self._parse_flag(column.name), "boolean")
        needs_null = bool(markers) and usage in ("nullable", "other")
        if self._is_derived(name):  # its inputs have had every other marker replaced
            definition = self.columns.settings.columns[find_name(name, self.columns.settings.columns) or name]
            needs_null = needs_null or (markers == MISSING_MARKERS and column.data_type == "text")
            needs_null = needs_null and not _contains_marker(self.columns.parse_expression(definition))
            markers = AMBIGUOUS_MARKERS if needs_null else ()
        elif needs_null:
            markers = MISSING_MARKERS
        if is_key:
            key = _transforms.key(column.name) if column.data_type else _transforms.untyped_key(column.name)
            column = self._define_variant("folded", name, column, key, "text")
            if not markers:
                return column
            value = _transforms.key_without_markers(column.name, markers)
            return self._define_variant(f"{_PREFIX_BY_MARKERS[markers]}key", name, column, value, "text")
        if not markers or (column.data_type is None and usage in ("returned", "other")):
            return column
        return self._replace_markers(name, column, markers)

    def _replace_markers(self, name: str, column: ColumnDefinition, markers: tuple[str, ...]) -> ColumnDefinition:
        replace_markers = _transforms.without_markers if column.data_type else _transforms.untyped_without_markers
        value = replace_markers(column.name, markers)
        return self._define_variant(_PREFIX_BY_MARKERS[markers], name, column, value, column.data_type)

    def _define_variant(
        self, prefix: str, name: str, column: ColumnDefinition, value: Sql | Formula, data_type: DataType | None
    ) -> ColumnDefinition:
        """Define `value`, a function of `column`. An input and a derived column of one name get distinct aliases."""
        if self._is_derived(name):
            prefix += "derived"
        return self._define_column(prefix, name, value, column.depth + 1, data_type)

    def _is_derived(self, name: str) -> bool:
        """Inside its own definition, a derived column's name refers to the input that it replaces."""
        derived_name = find_name(name, self.columns.settings.columns)
        return derived_name is not None and self._derivation_stack[-1:] != [derived_name]

    def _parse_flag(self, value: Sql) -> Formula:
        """A flag may be stored as text in a table that no reader has converted."""
        return _transforms.parse_flag(value, list_missing_markers(self.columns.settings.data.missing))

    def _register_input(self, name: str, data_type: DataType | None) -> Sql:
        spelling = find_name(name, self.inputs) or find_name(name, self.columns.types) or name
        self.inputs[spelling] = self.inputs.get(spelling) or data_type
        return quote_identifier(spelling)

    def _define_column(
        self, prefix: str, name: str, value: Sql | Formula, depth: int, data_type: DataType | None = None
    ) -> ColumnDefinition:
        definition = ColumnDefinition(to_identifier(f"{prefix}_{self.get_slug(name)}"), value, depth, data_type)
        return self._definitions.setdefault((prefix, normalize_name(name)), definition)


def _contains_marker(expression: Expression) -> bool:
    return any(normalize_category(string) in MISSING_MARKERS for string in expression.strings)


def _cast_if_typed(value: Sql, data_type: DataType | None) -> Sql | Formula:
    return _casts.cast_to(value, data_type) if data_type else value
