"""The declaration of a column that creditsql computes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from creditsql.schema.data_type import DataType

NumberFormat = Literal[
    "text", "plain", "count", "money", "millions", "share", "percent", "ratio", "coarse", "fine", "p_value", "date"
]
# For each column or intermediate result, the names of those that it is computed from.
Dependencies = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class OutputColumn:
    """A column of the scoring query or of a summary. Everything that handles the column reads this declaration.

    Attributes:
        name: Its name in SQL.
        description: Its documentation in the exported dbt project.
        data_type: The type of its values.
        dependencies: The columns, intermediate results and finance inputs that its formula reads. The scoring query
            computes only the transitive dependencies of the selected columns.
        number_format: How the report prints it. None selects the default for its values.
        aggregation: "sum" adds it to the totals and summaries of its finance section.
        is_headline: Whether it is the main amount of its section. A stress test reports these amounts, and the
            templates of the totals position them explicitly, because ratios are derived from them.
        stored_as: For a column that the totals read but `loan_scores` does not publish, its name in `scored_loans`.
        condition: A predicate on the `ModelSettings`. The column exists only if it holds.
    """

    name: str
    description: str
    _: KW_ONLY
    data_type: DataType = "number"
    dependencies: tuple[str, ...] = ()
    number_format: NumberFormat | None = None
    aggregation: Literal["sum"] | None = None
    is_headline: bool = False
    stored_as: str | None = None
    condition: Callable[[Any], object] | None = None

    def __post_init__(self) -> None:
        if self.aggregation and self.data_type != "number":
            raise ValueError(f"Column {self.name!r} has data_type {self.data_type!r}, so it cannot be summed.")
        if self.is_headline and not self.aggregation:
            raise ValueError(f"Column {self.name!r} is a headline amount, so it needs aggregation='sum'.")

    @property
    def is_published(self) -> bool:
        return self.stored_as is None

    def is_enabled(self, settings: object) -> bool:
        """Return whether the column exists under the given `ModelSettings`."""
        return self.condition is None or bool(self.condition(settings))


def find_transitive_dependencies(names: Iterable[str], dependencies: Mapping[str, Iterable[str]]) -> set[str]:
    """Return `names` and everything that they depend on. A name that is not a key of `dependencies` is a leaf."""
    required = set(names)
    pending = list(required)
    while pending:
        for dependency in dependencies.get(pending.pop(), ()):
            if dependency not in required:
                required.add(dependency)
                pending.append(dependency)
    return required
