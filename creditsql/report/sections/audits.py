"""The audit results of the published run, and whether its figures come from this model."""

from collections.abc import Iterator

import pandas as pd

from creditsql.backends.run_log import Run
from creditsql.report.content import Finding, Section, join_names
from creditsql.report.context import ReportContext
from creditsql.report.table import Table


def build_section(context: ReportContext) -> Section | None:
    warehouse = context.warehouse
    if not warehouse.exists:
        return None
    run = warehouse.get_scoring_run()
    audit_results = pd.DataFrame(
        [(result.audit, result.severity, not result.failures, result.failures) for result in run.audits],
        columns=["audit", "severity", "passed", "failures"],
    )
    fallbacks = [fallback.model_dump() for fallback in run.fallbacks if fallback.as_of == warehouse.latest_date]
    blocks = [
        Table(
            "Audit results",
            audit_results,
            highlight=~audit_results["passed"],
            note="Example rows can identify borrowers, so they are only in the warehouse, in `audits`.",
        ),
        Table(
            "Bins without training loans",
            pd.DataFrame(fallbacks),
            note="These bins had no training loans, so loans in them are scored at the feature's average.",
        ),
    ]
    summary = f"The audits of run {run.run}, which scored the latest reporting date on {run.started_at:%Y-%m-%d}."
    return Section("Audits", summary, blocks, [_check_audits(run), *_check_published_run(context)])


def _check_audits(run: Run) -> Finding:
    failed_audits = [result.audit for result in run.audits if result.failures]
    if failed_audits:
        text = f"The refresh was published with warnings from {join_names(failed_audits)}."
        return Finding("attention", "Audits", text)
    return Finding("healthy", "Audits", f"The refresh passed all {len(run.audits)} of its audits.")


def _check_published_run(context: ReportContext) -> Iterator[Finding]:
    last_run = context.warehouse.runs[-1]
    if last_run.status not in ("published", "rollback"):
        text = (
            f"The last refresh, run {last_run.run}, ended with status {last_run.status}, so the portfolio figures "
            "come from an earlier run."
        )
        yield Finding("attention", "Last refresh", text)
    published_fingerprint = context.warehouse.read_latest_date("portfolio_summary")["model"].iloc[0]
    if published_fingerprint != context.spec.fingerprint:
        text = f"The portfolio was scored by model {published_fingerprint}, not by this one. Run `creditsql refresh`."
        yield Finding("attention", "Published model", text)
