"""Counts the scored loans, and those that have no value for an output."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from creditsql.backends.engine import Engine
from creditsql.compiler.loan_columns import list_loan_columns
from creditsql.compiler.outputs import SelectedColumn, select_id
from creditsql.config.model_settings import ModelSettings
from creditsql.diagnostics import log
from creditsql.schema.data_type import is_numeric
from creditsql.sqlgen.nodes import Sql
from creditsql.sqlgen.templates import render_sql


@dataclass(frozen=True)
class ScoreSummary:
    """The counts of one scoring run.

    Attributes:
        row_count: The number of loans.
        missing_counts: The number of NULLs in the id and in each numeric output, for those that have any.
    """

    row_count: int
    missing_counts: Mapping[str, int]

    def describe_missing(self) -> str:
        """Return text such as "940 with no ecl or stage; 2 with no pd", which is empty if no value is missing."""
        names_by_count: dict[int, list[str]] = {}
        for name, count in self.missing_counts.items():
            names_by_count.setdefault(count, []).append(name)
        counts = sorted(names_by_count, reverse=True)
        return "; ".join(f"{count:,} with no {' or '.join(names_by_count[count])}" for count in counts)

    def log_missing(self) -> None:
        """Log a warning if any value is missing."""
        if self.missing_counts:
            log.warning(f"Scored {self.row_count:,} loans, of which {self.describe_missing()}.")


def list_figure_names(settings: ModelSettings, outputs: Iterable[SelectedColumn]) -> list[str]:
    """Return the names of the numeric computed columns in `outputs`, without those that `settings` leave NULL."""
    names = {column.name for column in list_loan_columns(settings) if is_numeric(column.data_type)}
    if not settings.lgd:
        names -= {"lgd", "el"}
    if not settings.ead:
        names -= {"ead", "el"}
    return [output.name for output in outputs if output.origin == "measure" and output.source_name in names]


def summarize_scores(
    engine: Engine, settings: ModelSettings, scores: Sql, outputs: list[SelectedColumn]
) -> ScoreSummary:
    """Count the rows and the NULLs of `scores`, whose columns are `outputs`. Parquet's statistics save the scan."""
    names = [output.name for output in outputs if output == select_id(settings)]
    names += list_figure_names(settings, outputs)
    ((row_count, *counts),) = engine.run_query(render_sql("scoring/missing_counts.sql", scores=scores, names=names))
    return ScoreSummary(row_count, {name: count for name, count in zip(names, counts, strict=True) if count})
