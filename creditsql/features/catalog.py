"""The names and types of the user's columns."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from creditsql.config.model_settings import ModelSettings
from creditsql.schema.data_type import DataType, generalize_type
from creditsql.schema.names import find_name, normalize_name
from creditsql.sqlgen.exact_comparisons import list_identity_operands, list_numeric_operands
from creditsql.sqlgen.expressions import Expression, parse_expression


@dataclass(frozen=True)
class ColumnCatalog:
    """What is known about the user's columns.

    Attributes:
        settings: The settings, whose `[columns]` defines the derived columns.
        types: The type of each input, or None where it is not known in advance.
        derived_types: The type of each derived column that a fit has evaluated.
        where: A filter on the rows that `settings` do not record.
    """

    settings: ModelSettings
    types: Mapping[str, DataType | None]
    derived_types: Mapping[str, DataType]
    where: str | None = None

    @property
    def ids(self) -> list[str]:
        """The names of the loan id and the borrower id, if they are set."""
        return [name for name in (self.settings.data.id, self.settings.data.borrower) if name]

    @cached_property
    def id_columns(self) -> list[str]:
        """The ids, and the columns from which `[columns]` derives them."""
        return self._add_components(self.ids)

    @cached_property
    def identity_columns(self) -> list[str]:
        """The columns in which every digit matters: ids, segments, and those that a condition identifies a loan by."""
        names = [*self.ids, *self.settings.data.segments]
        for expression in self._expressions:
            names += list_identity_operands(expression)
        return self._add_components(names)

    @cached_property
    def numeric_columns(self) -> list[str]:
        """The columns that an expression uses as numbers."""
        return [name for expression in self._expressions for name in list_numeric_operands(expression)]

    @cached_property
    def _expressions(self) -> list[Expression]:
        settings, data = self.settings, self.settings.data
        texts = [*settings.expressions, *settings.outcomes, *settings.columns.values()]
        texts += filter(None, [data.train_where, self.where])
        return [self.parse_expression(text) for text in texts if text not in (data.id, *data.segments)]

    def parse_expression(self, text: str) -> Expression:
        return parse_expression(text, [*self.settings.columns, *self.types])

    def get_type(self, name: str) -> DataType | None:
        """Return the type of the derived column `name`, or else that of the input. Every numeric type is "number"."""
        is_derived = find_name(name, self.settings.columns)
        return generalize_type(self.get_derived_type(name) if is_derived else self.get_input_type(name))

    def get_derived_type(self, name: str) -> DataType | None:
        """Return the type of the derived column `name`."""
        return self._get_exact_type(name, self.derived_types)

    def get_input_type(self, name: str) -> DataType | None:
        """Return the type of the input `name`, even if a derived column has the same name."""
        return self._get_exact_type(name, self.types)

    def list_referenced(self, texts: Iterable[str]) -> list[str]:
        """Return the columns that the expressions `texts` read, directly or through `[columns]`."""
        referenced: dict[str, str] = {}
        pending: deque[str] = deque()
        for text in texts:
            pending.extend(self.parse_expression(text).columns)
        while pending:
            name = pending.popleft()
            if normalize_name(name) in referenced:
                continue
            referenced[normalize_name(name)] = name
            derived_name = find_name(name, self.settings.columns)
            if derived_name:
                pending.extend(self.parse_expression(self.settings.columns[derived_name]).columns)
        return list(referenced.values())

    def _add_components(self, names: list[str]) -> list[str]:
        return [*names, *self.list_referenced(name for name in names if find_name(name, self.settings.columns))]

    def _get_exact_type(self, name: str, types: Mapping[str, DataType | None]) -> DataType | None:
        """A numeric id is an integer, unless `types` in `[data]` declares otherwise."""
        data_type = types.get(find_name(name, types) or name)
        if data_type == "number" and find_name(name, self.id_columns):
            return "number" if find_name(name, self.settings.data.types) else "integer"
        return data_type
