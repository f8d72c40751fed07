"""The interface of a finance section. `sections.py` lists the sections."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from creditsql.config.model_settings import ModelSettings
from creditsql.finance.context import FinanceContext
from creditsql.schema.output_column import Dependencies, OutputColumn
from creditsql.sqlgen.cte_builder import CteBuilder

_TEMPLATE_DIRECTORIES = {"dated": "totals", "audit": "audits", "summary": "marts", "view": "marts"}


@dataclass(frozen=True)
class FinanceRelation:
    """A query that a section adds to the plan of a refresh. A failed audit is a warning by default."""

    name: str
    node_type: Literal["dated", "audit", "summary", "view"]
    description: str
    condition: Callable[[ModelSettings], object] = lambda settings: True

    @property
    def template(self) -> str:
        return f"finance/{_TEMPLATE_DIRECTORIES[self.node_type]}/{self.name}.sql"


@dataclass(frozen=True)
class FinanceSection:
    """Everything that one section adds to scoring and to the warehouse.

    Attributes:
        is_enabled: Whether the settings switch the section on.
        add_ctes: Appends its CTEs to the scoring query.
        columns: Its per-loan columns, in output order.
        list_scenario_columns: Returns further per-loan columns, whose names depend on the settings.
        list_intermediates: Returns the dependencies of its intermediate results: unpublished columns, groups of
            columns, and choices that depend on the settings. A finance input that is not set is ignored.
        relations: Its totals, audits and marts.
        mart_columns: The columns that only its marts have.
        run_summary: For a mart, the columns that the summary of a run copies, and their keys in that summary.
    """

    is_enabled: Callable[[ModelSettings], object]
    add_ctes: Callable[[CteBuilder, FinanceContext], None]
    columns: Sequence[OutputColumn]
    list_intermediates: Callable[[ModelSettings], Dependencies] = lambda settings: {}
    list_scenario_columns: Callable[[ModelSettings], Sequence[OutputColumn]] = lambda settings: ()
    relations: Sequence[FinanceRelation] = ()
    mart_columns: Sequence[OutputColumn] = ()
    run_summary: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def summed_columns(self) -> list[OutputColumn]:
        """The columns that its totals and summaries sum, apart from the headline amount."""
        return [column for column in self.columns if column.aggregation == "sum" and not column.is_headline]
