"""Builds a chain of common table expressions (CTEs), each of which adds columns to the previous one."""

from collections.abc import Set
from dataclasses import dataclass, field
from typing import NamedTuple

from creditsql.sqlgen.nodes import Constant, Sql, to_identifier
from creditsql.sqlgen.templates import Formula, FormulaLibrary

ColumnValue = Formula | Sql | Constant

_formulas = FormulaLibrary("macros/cte_chain.sql")


class ComputedColumn(NamedTuple):
    """`value AS name` in a SELECT list."""

    name: Sql
    value: ColumnValue


@dataclass
class Cte:
    """`name AS (SELECT *, columns FROM the previous CTE)`. A column cannot read another column of the same CTE."""

    name: Sql
    comment: str | None
    required: Set[str]
    columns: list[ComputedColumn] = field(default_factory=list)

    def add_column(self, name: str | Sql, value: ColumnValue) -> None:
        """Append a column. A `value` of type str is a string literal, never SQL."""
        identifier = name if isinstance(name, Sql) else to_identifier(name)
        self.columns.append(ComputedColumn(identifier, value))

    def add_if_required(self, name: str, value: ColumnValue) -> None:
        """Append a column only if a selected output depends on it."""
        if name in self.required:
            self.add_column(name, value)


class CteBuilder:
    """Collects CTEs in execution order. A CTE that receives no column is omitted from the query.

    Args:
        source: The name of the relation that the first CTE reads.
        required: The names of the columns and intermediate results that the selected outputs depend on.
    """

    def __init__(self, source: str, required: Set[str]) -> None:
        self.required = required
        self._source = to_identifier(source)
        self._ctes: list[Cte] = []

    def add_cte(self, name: str, comment: str | None = None) -> Cte:
        """Append an empty CTE and return it. `comment` is printed verbatim, so it must not contain user input."""
        cte = Cte(to_identifier(name), comment, self.required)
        self._ctes.append(cte)
        return cte

    def build_chain(self) -> CteChain:
        """Link each non-empty CTE to the previous one."""
        definitions = []
        source = self._source
        for cte in self._ctes:
            if cte.columns:
                definitions.append(_formulas.chained_cte(cte, source))
                source = cte.name
        return CteChain(definitions, source)


class CteChain(NamedTuple):
    """The entries of a WITH clause, and the relation that has all of their columns."""

    definitions: list[Formula]
    result: Sql
