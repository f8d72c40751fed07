"""The mutable record of a refresh in progress."""

from dataclasses import dataclass, field
from datetime import date, datetime

from creditsql.backends.run_log import AuditResult, Fallback, PublishedRelation, Run, RunStatus, ScoredDate
from creditsql.schema.data_type import DataType

SummaryValue = bool | int | float | str | None


@dataclass
class RunBuilder:
    """Collects the results of a refresh, and creates immutable `Run`s from them."""

    run_id: int
    parent_run_id: int | None
    started_at: datetime
    model_fingerprint: str
    graph_fingerprint: str | None = None
    input_names: tuple[str, ...] = ()
    pending_dates: dict[date, str] = field(default_factory=dict)  # with the reason for scoring each
    row_count: int = 0
    timings: dict[str, float] = field(default_factory=dict)
    audit_results: list[AuditResult] = field(default_factory=list)
    fallbacks: list[Fallback] = field(default_factory=list)
    summary: dict[str, SummaryValue] = field(default_factory=dict)
    scored_dates: dict[date, ScoredDate] = field(default_factory=dict)
    partition_schemas: dict[str, dict[str, str]] = field(default_factory=dict)  # SQL types by partition and column
    relations: dict[str, PublishedRelation] = field(default_factory=dict)  # in topological order
    fixed_types: dict[str, DataType] = field(default_factory=dict)

    def build_run(self, status: RunStatus, *, seconds: float = 0) -> Run:
        """Return a snapshot. Later changes to the builder do not affect it."""
        return Run(
            run=self.run_id,
            status=status,
            started_at=self.started_at,
            seconds=seconds,
            parent=self.parent_run_id,
            model=self.model_fingerprint,
            inputs=self.input_names,
            due=self.pending_dates,
            rows=self.row_count,
            summary=self.summary,
            audits=tuple(self.audit_results),
            fallbacks=tuple(self.fallbacks),
            timings=self.timings,
            dates=self.scored_dates,
            parts=self.partition_schemas,
            relations=self.relations,
            types=self.fixed_types,
            graph=self.graph_fingerprint,
        )
