"""The run log as tables that users can query."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from creditsql.backends.run_log import Run, RunLog

_MAX_LISTED_INPUTS = 3

_RUNS_COLUMNS = {
    "run": "BIGINT",
    "as_of": "DATE",
    "model": "TEXT",
    "rows": "BIGINT",
    "status": "TEXT",
    "is_current": "BOOLEAN",
    "started_at": "TIMESTAMP",
    "seconds": "DOUBLE PRECISION",
    "dates": "BIGINT",
    "fallbacks": "BIGINT",
    "inputs": "TEXT",
    "failed_audits": "TEXT",
    "note": "TEXT",
}
_AUDITS_COLUMNS = {
    "run": "BIGINT",
    "as_of": "DATE",
    "audit": "TEXT",
    "severity": "TEXT",
    "passed": "BOOLEAN",
    "failures": "BIGINT",
    "detail": "TEXT",
}
_FALLBACKS_COLUMNS = {
    "run": "BIGINT",
    "as_of": "DATE",
    "model": "TEXT",
    "feature": "TEXT",
    "bin": "TEXT",
    "loans": "BIGINT",
}
_SCORED_DATES_COLUMNS = {"as_of": "DATE", "run": "BIGINT", "model": "TEXT", "loans": "BIGINT"}

_Rows = Iterator[Sequence[object]]


class RunLogTable(NamedTuple):
    name: str
    types: dict[str, str]  # the SQL type of each column, by name
    rows: Sequence[Sequence[object]]


def iter_run_log_tables(run_log: RunLog) -> Iterator[RunLogTable]:
    """Yield one table for each name in `RUN_LOG_TABLES`."""
    for name, (types, iter_rows) in _TABLES.items():
        yield RunLogTable(name, types, list(iter_rows(run_log)))


def _iter_run_rows(run_log: RunLog) -> _Rows:
    current_run = run_log.get_state().run
    for run in run_log.runs.values():
        yield (
            run.run,
            max(run.due, default=None),
            run.model,
            run.rows,
            run.status,
            run is current_run,
            run.started_at.replace(tzinfo=None),
            run.seconds,
            len(run.due),
            sum(fallback.loans for fallback in run.fallbacks),
            _format_inputs(run),
            ", ".join(result.audit for result in run.audits if result.failures),
            f"Restored run {run.parent}" if run.status == "rollback" else run.error,
        )


def _iter_audit_rows(run_log: RunLog) -> _Rows:
    for run in run_log.runs.values():
        as_of = max(run.due, default=None)
        for result in run.audits:
            yield run.run, as_of, result.audit, result.severity, not result.failures, result.failures, result.detail


def _iter_fallback_rows(run_log: RunLog) -> _Rows:
    for run in run_log.runs.values():
        for fallback in run.fallbacks:
            yield run.run, fallback.as_of, fallback.model, fallback.feature, fallback.bin, fallback.loans


def _iter_scored_date_rows(run_log: RunLog) -> _Rows:
    for as_of, scored_date in run_log.get_state().dates.items():
        yield as_of, scored_date.run, scored_date.model, scored_date.digest.loans


def _format_inputs(run: Run) -> str:
    text = ", ".join(run.inputs[:_MAX_LISTED_INPUTS])
    if len(run.inputs) > _MAX_LISTED_INPUTS:
        text += f" and {len(run.inputs) - _MAX_LISTED_INPUTS} more"
    return text


_TABLES: dict[str, tuple[dict[str, str], Callable[[RunLog], _Rows]]] = {
    "runs": (_RUNS_COLUMNS, _iter_run_rows),
    "audits": (_AUDITS_COLUMNS, _iter_audit_rows),
    "fallbacks": (_FALLBACKS_COLUMNS, _iter_fallback_rows),
    "scored_dates": (_SCORED_DATES_COLUMNS, _iter_scored_date_rows),
}
RUN_LOG_TABLES = tuple(_TABLES)
