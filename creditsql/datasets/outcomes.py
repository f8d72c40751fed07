"""Validates the outcome and the weights of the training loans, and reports which loans count as good and as bad."""

import re
from collections import Counter
from typing import NamedTuple

from creditsql.datasets.training_data import TrainingData
from creditsql.diagnostics import DiagnosticLog
from creditsql.errors import DataError
from creditsql.stats.rare_values import MIN_SHARED_LOANS

# The values of the column `defaulted`: see sql/datasets/outcome.sql. An unknown outcome is None.
_GOOD = 0
_BAD = 1
_INVALID = -1
_OUTCOME_LABELS = {_BAD: "Counted as bad", _GOOD: "Counted as good", None: "Excluded, outcome unknown"}

_OPEN_STATUS = re.compile(r"(?i)\b(current|open|active|late|grace|arrears|delinquent|ongoing|issued|running|live)\b")
_MAX_LISTED_STATUSES = 12
_MIN_MEAN_WEIGHT = 0.5


class _OutcomeGroup(NamedTuple):
    """One row of sql/datasets/outcome_counts.sql."""

    outcome: int | None
    vintage: int | None  # in months since January of year 0
    status: str | None
    loan_count: int
    invalid_weight_count: int
    invalid_outcome_example: str | None
    total_weight: float | None


def check_outcomes(training: TrainingData, diagnostics: DiagnosticLog) -> int:
    """Validate the outcome and the weights of `training`.

    Args:
        training: The loans. Their roles define the outcome, the filter, the weight and the origination date.
        diagnostics: Receives the count of each outcome, and warnings about open loans, weights and recent vintages.

    Returns:
        The number of loans whose outcome is known.

    Raises:
        DataError: If there are no loans, an outcome or a weight is invalid, or a class has no loans or no weight.
    """
    status_column = _find_status_column(training)
    groups = _fetch_groups(training, status_column)
    known_groups = [group for group in groups if group.outcome is not None]
    _check_outcome_values(training, groups)
    _check_weight_values(training, known_groups)
    _check_classes(training, groups, status_column)
    _check_weight_totals(training, known_groups, diagnostics)
    _report_outcome_counts(training, groups, status_column, diagnostics)
    _warn_of_immature_vintages(training, known_groups, diagnostics)
    return _count_loans(known_groups)


def _find_status_column(training: TrainingData) -> str | None:
    """Return the first text column that the outcome reads."""
    for name in training.columns.list_referenced([training.roles.default or ""]):
        if training.columns.get_type(name) == "text":
            return name
    return None


def _fetch_groups(training: TrainingData, status_column: str | None) -> list[_OutcomeGroup]:
    roles = training.roles
    query = training.create_query()
    sql = query.render_template(
        "datasets/outcome_counts.sql",
        date=query.scope.bind_value(roles.date) if roles.date else None,
        status=query.scope.bind_value(status_column) if status_column else None,
    )
    groups = [_OutcomeGroup(*row) for row in training.engine.run_query(sql)]
    if not groups:
        condition = f" that meet train_where ({roles.where})" if roles.where else ""
        raise DataError(f"{training.source.label} has no loans{condition}.")
    return groups


def _check_outcome_values(training: TrainingData, groups: list[_OutcomeGroup]) -> None:
    invalid_groups = _select_groups(groups, _INVALID)
    if not invalid_groups:
        return
    default = training.roles.default
    example = min(group.invalid_outcome_example or "" for group in invalid_groups)
    raise DataError(
        f"`default` ({default}) must be true or false, or 0 or 1, but has other values, such as {example!r}, for "
        f'{_count_loans(invalid_groups):,} loans. Write a condition, such as "{default} = {example!r}".'
    )


def _check_weight_values(training: TrainingData, groups: list[_OutcomeGroup]) -> None:
    invalid_count = sum(group.invalid_weight_count for group in groups)
    if invalid_count:
        raise DataError(
            f"`weight` ({training.roles.weight}) is missing, negative or infinite for {invalid_count:,} loans."
        )


def _check_classes(training: TrainingData, groups: list[_OutcomeGroup], status_column: str | None) -> None:
    bad_count = _count_loans(_select_groups(groups, _BAD))
    good_count = _count_loans(_select_groups(groups, _GOOD))
    needs_good_loans = training.settings.pd.given is None  # LGD and EAD are fitted on defaults alone
    if bad_count and (good_count or not needs_good_loans):
        return
    unknown_count = _count_loans(_select_groups(groups, None))
    message = (
        f"`default` ({training.roles.default or ''}) gives one class: {bad_count:,} bad loans, {good_count:,} good and "
        f"{unknown_count:,} unknown. A fit needs both good and bad loans."
    )
    if status_column:
        message += f" Values of {status_column}: {_format_status_counts(groups)}."
    raise DataError(message)


def _check_weight_totals(training: TrainingData, groups: list[_OutcomeGroup], diagnostics: DiagnosticLog) -> None:
    weights: dict[int | None, float] = {}
    for group in groups:
        weights[group.outcome] = weights.get(group.outcome, 0) + (group.total_weight or 0)
    if not all(weights.values()):
        raise DataError(f"`weight` ({training.roles.weight}) is zero for all loans of one class. A fit needs both.")
    mean_weight = sum(weights.values()) / _count_loans(groups)
    if mean_weight < _MIN_MEAN_WEIGHT:
        diagnostics.add_warning(
            "small_weights",
            f"`weight` averages {mean_weight:.2g}. A row counts as that many loans, so few bins and features will be "
            "statistically significant. Scale the weights to average 1.",
        )


def _report_outcome_counts(
    training: TrainingData, groups: list[_OutcomeGroup], status_column: str | None, diagnostics: DiagnosticLog
) -> None:
    for outcome, label in _OUTCOME_LABELS.items():
        outcome_groups = _select_groups(groups, outcome)
        if not outcome_groups:
            continue
        message = f"{label}: {_count_loans(outcome_groups):,} loans"
        if status_column:
            message += f" ({_format_status_counts(outcome_groups)})"
        elif outcome is not None:
            message += f" ({training.roles.default or ''} is {bool(outcome)})".lower()
        diagnostics.add_info("outcome_counts", message)
        if outcome == _GOOD:
            _warn_of_open_loans(training, outcome_groups, diagnostics)


def _warn_of_open_loans(training: TrainingData, groups: list[_OutcomeGroup], diagnostics: DiagnosticLog) -> None:
    open_groups = _select_open_groups(groups)
    has_fixed_horizon = isinstance(training.settings.pd.horizon, int)
    if open_groups and not has_fixed_horizon:
        diagnostics.add_warning(
            "open_loans_as_good",
            f"Loans that look open are counted as good, which makes PD too low: {_format_status_counts(open_groups)}. "
            "Set `observed` in [pd] to the vintages whose outcome is known.",
        )


def _warn_of_immature_vintages(training: TrainingData, groups: list[_OutcomeGroup], diagnostics: DiagnosticLog) -> None:
    vintages = {group.vintage for group in groups if group.vintage is not None}
    if not vintages:
        return
    horizon = training.settings.pd.horizon
    if isinstance(horizon, int):
        latest_month = _fetch_latest_month(training, default=max(vintages))
        immature = {vintage for vintage in vintages if vintage + horizon > latest_month}
        reason = (
            f"were under {training.settings.horizon} old in {_format_month(latest_month)}, the latest date in the data"
        )
    else:
        immature = {group.vintage for group in _select_open_groups(groups) if group.vintage}
        reason = "still have open loans, so their lifetime outcome is not known"
    if not immature:
        return
    loan_count = _count_loans([group for group in groups if group.vintage in immature])
    diagnostics.add_warning(
        "immature_vintages",
        f"The vintages from {_format_month(min(immature))} to {_format_month(max(immature))} ({loan_count:,} loans) "
        f"{reason}. If they are too recent to have defaulted, exclude them with `observed` in [pd].",
    )


def _fetch_latest_month(training: TrainingData, default: int) -> int:
    """Return the month of the latest past date in any column, or `default` if there is none."""
    columns = training.columns
    query = training.create_query()
    names = [*columns.types, *columns.derived_types]
    dates = [query.scope.bind_value(name) for name in names if columns.get_type(name) == "date"]
    (latest_dates,) = training.engine.run_query(query.render_template("datasets/latest_date.sql", dates=dates))
    return max((date.year * 12 + date.month - 1 for date in latest_dates if date), default=default)


def _select_groups(groups: list[_OutcomeGroup], outcome: int | None) -> list[_OutcomeGroup]:
    return [group for group in groups if group.outcome == outcome]


def _select_open_groups(groups: list[_OutcomeGroup]) -> list[_OutcomeGroup]:
    """Return the good loans whose status suggests that they can still default."""
    return [group for group in _select_groups(groups, _GOOD) if _OPEN_STATUS.search(group.status or "")]


def _count_loans(groups: list[_OutcomeGroup]) -> int:
    return sum(group.loan_count for group in groups)


def _format_status_counts(groups: list[_OutcomeGroup]) -> str:
    """List the most frequent statuses with their loan counts. The text is stored, so it names no rare status."""
    counts: Counter[str | None] = Counter()
    for group in groups:
        counts[group.status] += group.loan_count
    statuses = sorted(counts, key=lambda status: (-counts[status], str(status)))
    listed = [status for status in statuses[:_MAX_LISTED_STATUSES] if counts[status] >= MIN_SHARED_LOANS]
    entries = [f"{status!r}: {counts[status]:,}" for status in listed]
    if other_count := counts.total() - sum(counts[status] for status in listed):
        entries.append(f"other statuses: {other_count:,}")
    return ", ".join(entries)


def _format_month(months: int) -> str:
    return f"{months // 12}-{months % 12 + 1:02}"
