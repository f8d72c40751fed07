"""Formats a run as summary lines or as a JSON object."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from creditsql.cli.printing import print_line

if TYPE_CHECKING:
    from creditsql.backends.run_log import Run

Totals = Mapping[str, Any]  # `Run.summary`

_STORE_INTERNAL_FIELDS = {"format", "dates", "parts", "relations", "graph"}


def serialize_run(run: Run) -> dict[str, Any]:
    """Return the fields of `run` that a scheduler or a validator needs, as JSON values."""
    return {"as_of": run.summary.get("as_of"), **run.model_dump(mode="json", exclude=_STORE_INTERNAL_FIELDS)}


def print_summary(run: Run, holdout_auc: float | None = None) -> None:
    """Print the plan of a dry run, or else the outcome of `run` and the totals of its latest date."""
    if run.status == "planned":
        _print_plan(run)
        return
    print_line(_format_heading(run))
    if run.summary:
        for label, text in (*_iter_loss_lines(run.summary, holdout_auc), *_iter_finance_lines(run.summary)):
            print_summary_line(label, text)


def print_summary_line(label: str, text: str) -> None:
    print_line(f"  {label:<16}{text}")


def _print_plan(run: Run) -> None:
    print_line("Dates to score:")
    for as_of, reason in run.due.items():
        print_line(f"  {as_of}: {reason}")
    if not run.due:
        print_line("  none")
    print_line("Steps:")
    for name in run.steps:
        print_line(f"  {name}")


def _format_heading(run: Run) -> str:
    date_count_suffix = f", with {len(run.due)} dates" if len(run.due) > 1 else ""
    heading_by_status = {
        "unchanged": f"Nothing to do: the data, the model and the SQL are unchanged since run {run.run}.",
        "rollback": f"Restored run {run.parent}.",
        "published": f"Published run {run.run}{date_count_suffix}.",
    }
    return heading_by_status[run.status]


def _iter_loss_lines(totals: Totals, holdout_auc: float | None) -> Iterator[tuple[str, str]]:
    horizon = f"horizon {totals['horizon'] or 'not stated'}"
    if "market-implied" in (totals["basis"] or ""):
        horizon += ", market-implied"

    backtest_note = " (a back-test: these are the training data)" if totals["is_backtest"] else ""
    yield "As of", totals["as_of"] + backtest_note
    breakdown = _format_breakdown(
        totals, closed_loans="closed", defaulted_loans="in default", unscored_loans="with no figure"
    )
    yield "Loans", f"{totals['loans']:,}{breakdown}"
    if holdout_auc:
        yield "Holdout AUC", f"{holdout_auc:.4f}"
    if totals["pd"] is not None:
        yield "Mean PD", f"{totals['pd']:.2%} ({horizon})"
    if totals["amount"] is not None:
        breakdown = _format_breakdown(totals, unscored_amount="with no figure")
        yield "Amount", f"{totals['amount']:,.0f}{breakdown}"
    if totals["ead"] is not None:
        yield "Exposure (EAD)", f"{totals['ead']:,.0f} ({totals['basis']})"
    if totals["el"] is not None:
        breakdown = _format_breakdown(totals, el_defaulted="on loans in default")
        yield "Expected loss", f"{totals['el']:,.0f} ({horizon}){breakdown}"
    if totals["el_rate"] is not None:
        yield "EL rate", f"{totals['el_rate']:.2%} of the amount"


def _iter_finance_lines(totals: Totals) -> Iterator[tuple[str, str]]:
    if totals.get("ecl") is not None:
        exclusions = _format_exclusions(totals["unprovisioned_loans"])
        yield "Provision (ECL)", f"{totals['ecl']:,.0f} ({totals['standard']}){exclusions}"
    if totals.get("rwa") is not None:
        exclusions = _format_exclusions(totals["unweighted_loans"])
        yield "RWA", f"{totals['rwa']:,.0f} ({totals['rwa_basis']}){exclusions}"
    if totals.get("target_rate") is not None:
        text = f"{totals['target_rate']:.2%}"
        if totals["interest_rate"] is not None:
            text += f", against {totals['interest_rate']:.2%} charged"
        yield "Target rate", text


def _format_exclusions(loan_count: int) -> str:
    return f", leaving out {loan_count:,} loans with no figure" if loan_count else ""


def _format_breakdown(totals: Totals, **label_by_key: str) -> str:
    """Return ", of which ..." for the totals that are not zero."""
    subtotals = [f"{totals[key]:,.0f} {label}" for key, label in label_by_key.items() if totals[key]]
    return f", of which {', '.join(subtotals)}" if subtotals else ""
