"""The append-only record of every refresh. The published state is derived from it.

The field names of these models are a stored format.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Final, Literal, NamedTuple, Self

from pydantic import Field

from creditsql.config.audits import Severity
from creditsql.errors import ProjectError
from creditsql.schema.data_type import DataType
from creditsql.schema.frozen_model import FrozenModel
from creditsql.schema.names import normalize_name

FORMAT: Final = 2  # 2 added `Run.types`, and the types "integer" and "decimal"
# "unchanged" and "planned" are only returned to the caller. The run log stores the others.
RunStatus = Literal["published", "rollback", "blocked", "failed", "interrupted", "unchanged", "planned"]


class Partition(NamedTuple):
    """One immutable result that one run stored."""

    run_id: int
    name: str


class Digest(FrozenModel):
    """A checksum of one date's loans, independent of their order and file format."""

    loans: int
    method: str  # digests with different methods cannot be compared
    columns: dict[str, int]  # a sum of hashes for each "name:type", and for each "name:exact" that a double would round

    def differs_from(self, other: Digest) -> bool:
        """Return whether the loan counts differ, or the hashes of a column that can be compared."""
        if self.loans != other.loans:
            return True
        if self.method != other.method:
            return False
        return any(self.columns[key] != other.columns[key] for key in self.columns.keys() & other.columns.keys())

    def can_compare(self, other: Digest) -> bool:
        """Return whether both digests have the same method and the same keys."""
        return self.method == other.method and self.columns.keys() == other.columns.keys()

    def merge_with(self, other: Digest) -> Digest:
        """Return the digest of both sets of loans, which must have been hashed with the same settings."""
        sums = {key: self.columns.get(key, 0) + other.columns.get(key, 0) for key in self.columns | other.columns}
        return self.replace(loans=self.loans + other.loans, columns=sums)

    def select_columns(self, names: Iterable[str]) -> Digest:
        """Return the digest of only the columns in `names`."""
        selected_names = {normalize_name(name) for name in names}
        sums = {key: total for key, total in self.columns.items() if key.rpartition(":")[0] in selected_names}
        return self.replace(columns=sums)


class ScoredDate(FrozenModel):
    """The run, model and inputs that produced the results of one date."""

    run: int
    model: str
    recipe: str  # the fingerprint of the SQL that scored and audited the date
    inputs: dict[str, DataType | None]
    digest: Digest


class PublishedRelation(FrozenModel):
    """A relation in the warehouse. One of `dates_of`, `table_from_run` and `view` defines it."""

    dates_of: str | None = None  # the incremental result of which it holds every date
    table_from_run: int | None = None  # the run that stored it as one partition
    view: str | None = None  # its query
    reads: tuple[str, ...] = ()  # the relations that `view` reads
    small: bool = False  # whether `warehouse.duckdb` holds it as a table
    public: bool = True  # whether users can query it


class AuditResult(FrozenModel):
    audit: str
    severity: Severity
    failures: int
    detail: str | None = None

    @property
    def blocks(self) -> bool:
        return self.severity == "block" and self.failures > 0


class Fallback(FrozenModel):
    """The loans in a bin that had no training loans, which were scored with the feature's average."""

    as_of: date
    model: str
    feature: str
    bin: str
    loans: int


class Run(FrozenModel):
    """One refresh or rollback."""

    format: Literal[1, 2] = FORMAT
    run: int
    status: RunStatus
    started_at: datetime
    seconds: float = 0
    parent: int | None = None  # the published run that this one extends, or that a rollback restores
    model: str | None = None
    inputs: tuple[str, ...] = ()
    due: dict[date, str] = Field(default_factory=dict)  # the pending dates, each with the reason to score it
    rows: int = 0
    summary: dict[str, bool | int | float | str | None] = Field(default_factory=dict)  # of the latest date
    audits: tuple[AuditResult, ...] = ()
    fallbacks: tuple[Fallback, ...] = ()
    timings: dict[str, float] = Field(default_factory=dict)
    steps: tuple[str, ...] = ()  # the nodes that a dry run would execute
    error: str | None = None

    dates: dict[date, ScoredDate] = Field(default_factory=dict)
    parts: dict[str, dict[str, str]] = Field(default_factory=dict)  # the columns and SQL types of each partition
    relations: dict[str, PublishedRelation] = Field(default_factory=dict)  # all relations, in topological order
    types: dict[str, DataType] = Field(
        default_factory=dict
    )  # the fixed type of each input that the model does not type
    graph: str | None = None  # the fingerprint of the SQL downstream of scoring, and of the other data that it read

    @property
    def changes_published_state(self) -> bool:
        return self.status in ("published", "rollback")

    @classmethod
    def from_json(cls, content: str | bytes, origin: str) -> Self:
        """Parse a stored run. `origin` names its location in error messages.

        Raises:
            ProjectError: If `content` is corrupt, or has a newer format.
        """
        try:
            document = json.loads(content)
        except ValueError as error:
            raise ProjectError(f"{origin} is corrupt: {error}. Restore it from a backup.") from None
        if isinstance(document, dict) and isinstance(document.get("format"), int) and document["format"] > FORMAT:
            raise ProjectError(f"{origin} was written by a newer release. Upgrade creditsql to open this warehouse.")
        return cls.parse_document(document, f"{origin} is corrupt")


@dataclass(frozen=True)
class WarehouseState:
    """The published content of the warehouse after `run`, which is None before the first published run."""

    run: Run | None = None
    dates: dict[date, ScoredDate] = field(default_factory=dict)

    @property
    def relations(self) -> dict[str, PublishedRelation]:
        return self.run.relations if self.run else {}

    @property
    def types(self) -> dict[str, DataType]:
        return self.run.types if self.run else {}

    @property
    def public_names(self) -> list[str]:
        return [name for name, relation in self.relations.items() if relation.public]


class RunLog:
    """The stored runs. `runs` maps each id to its run, in ascending order."""

    def __init__(self, runs: Iterable[Run]) -> None:
        self.runs = {run.run: run for run in sorted(runs, key=lambda run: run.run)}

    @property
    def next_run_id(self) -> int:
        return max(self.runs, default=0) + 1

    @property
    def lineage(self) -> list[Run]:
        """The published run, its parent, and so on: the runs that successive rollbacks restore."""
        runs = []
        run_id = self._find_published_run_id()
        while run_id:
            if run_id not in self.runs:
                raise ProjectError(f"The run log has lost run {run_id}. Restore the warehouse's store from a backup.")
            runs.append(self.runs[run_id])
            run_id = self.runs[run_id].parent
        return runs

    def with_run(self, run: Run) -> RunLog:
        """Return a copy with `run` appended."""
        return RunLog([*self.runs.values(), run])

    def truncate_after(self, run_id: int) -> RunLog:
        """Return a copy without the runs after `run_id`."""
        return RunLog(run for run in self.runs.values() if run.run <= run_id)

    def get_state(self, runs_back: int = 0) -> WarehouseState:
        """Return the published state, or the state that `runs_back` rollbacks would restore."""
        runs = self.lineage[runs_back:]
        dates: dict[date, ScoredDate] = {}
        for run in reversed(runs):
            dates.update(run.dates)
        return WarehouseState(runs[0] if runs else None, dict(sorted(dates.items())))

    def list_partitions(self, state: WarehouseState) -> set[Partition]:
        """Return the partitions that the relations of `state` read."""
        partitions = set()
        scoring_run_ids = {scored_date.run for scored_date in state.dates.values()}
        for name, relation in state.relations.items():
            if relation.table_from_run:
                partitions.add(Partition(relation.table_from_run, name))
            for run_id in scoring_run_ids:
                if relation.dates_of and relation.dates_of in self.runs[run_id].parts:
                    partitions.add(Partition(run_id, relation.dates_of))
        return partitions

    def _find_published_run_id(self) -> int | None:
        for run in reversed(self.runs.values()):
            if run.status == "published":
                return run.run
            if run.status == "rollback":
                return run.parent
        return None
