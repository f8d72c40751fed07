"""Simulates the synthetic loans: a history to fit on, and a live portfolio at several month ends.

Loans are generated in batches, each with its own seed, so memory use does not grow with the portfolio.
The order of the random draws determines the data: the manual's figures depend on it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from creditsql.demo.borrowers import Borrowers, MonthArray, draw_borrowers

BATCH_LOAN_COUNT = 245_760  # two of DuckDB's row groups
HORIZON_MONTHS = 12
_FIRST_VINTAGE, _HISTORY_END = np.datetime64("2019-01"), np.datetime64("2024-12")
_MONTH, _DAY = np.timedelta64(1, "M"), np.timedelta64(1, "D")
_FIRST_SNAPSHOT = _HISTORY_END + _MONTH
_MONTHLY_PREPAYMENT_RATE = 0.012
_MISSED_PAYMENTS_AT_DEFAULT = 3
_STATUSES = pa.array(["Current", "Late", "Default", "Paid"])
_CURRENT, _LATE, _DEFAULT, _PAID = range(len(_STATUSES))


@dataclass(frozen=True)
class _Termination:
    """Whether each loan ends in default or in repayment, and its months on book at that time."""

    is_default: NDArray[np.bool_]
    age: MonthArray


def generate_history(loan_count: int, seed: int = 0, base_log_odds: float = -3.5) -> Iterator[pa.Table]:
    """Yield batches of loans that are at least `HORIZON_MONTHS` old, with their outcomes at the end of the history.

    Args:
        loan_count: The total number of loans.
        seed: The random seed.
        base_log_odds: The intercept of the log-odds of default within 12 months.
    """
    vintage_count = int((_HISTORY_END - _FIRST_VINTAGE).astype(int)) - HORIZON_MONTHS + 1
    for ids, rng in _iter_batches(loan_count, 1, [seed, 0]):
        vintage = (ids - 1) * vintage_count // loan_count
        borrowers = draw_borrowers(rng, 0.3 * vintage / vintage_count, base_log_odds)
        termination = _draw_termination(rng, borrowers, np.zeros_like(ids))
        age = vintage_count + HORIZON_MONTHS - 1 - vintage
        ended = termination.age <= age
        in_default = ended & termination.is_default
        balance_at_default = borrowers.compute_balance(termination.age - _MISSED_PAYMENTS_AT_DEFAULT)
        has_recovery = rng.random(len(ids)) < 1 / (1 + np.exp(-0.9 - 0.7 * borrowers.recovery_capacity))
        mean_recovery_rate = 1 / (1 + np.exp(0.7 - 0.45 * borrowers.recovery_capacity))
        recovered = np.round(
            balance_at_default * has_recovery * rng.beta(5 * mean_recovery_rate, 5 * (1 - mean_recovery_rate)), 2
        )
        defaulted = in_default & (termination.age <= HORIZON_MONTHS)
        outcome_month = _FIRST_VINTAGE + (vintage + np.where(defaulted, termination.age, HORIZON_MONTHS)) * _MONTH
        in_workout = age - termination.age < 6
        yield pa.table(
            {
                "loan_id": ids,
                "issue_date": _draw_issue_dates(rng, _FIRST_VINTAGE + vintage * _MONTH),
                **borrowers.features,
                "status": _STATUSES.take(np.select([in_default, ended], [_DEFAULT, _PAID], _CURRENT)),
                "months_on_book": np.minimum(termination.age, age).astype(np.int32),
                "defaulted": defaulted.astype(np.int32),
                "outcome_date": (outcome_month + _MONTH).astype("datetime64[D]") - _DAY,
                "balance_at_default": pa.array(balance_at_default, mask=~in_default),
                "recovered": pa.array(recovered, mask=~in_default | in_workout),
            }
        )


def list_month_ends(month_count: int) -> list[np.datetime64]:
    """Return the as-of dates of the portfolio's first `month_count` snapshots."""
    return [
        (_FIRST_SNAPSHOT + (month_index + 1) * _MONTH).astype("datetime64[D]") - _DAY
        for month_index in range(month_count)
    ]


def generate_portfolio(loan_count: int, month_count: int, seed: int = 0) -> Iterator[tuple[int, pa.Table]]:
    """Yield `(month_index, table)` for each batch of loans at each month end.

    New loans are issued each month. A repaid loan appears one last time, as Paid. A defaulted loan is never removed.
    """
    first_id = 10 ** len(str(loan_count)) + 1  # above every id in the history
    for ids, rng in _iter_batches(loan_count, first_id, [seed, 1]):
        is_new = rng.random(len(ids)) < month_count / (month_count + 24)
        entry_month = np.where(is_new, rng.integers(0, month_count, len(ids)), -1)
        borrowers = draw_borrowers(rng, np.where(is_new, 0.5 + 0.1 * np.minimum(entry_month, 12), 0.3))
        initial_age = np.where(is_new, -entry_month, np.ceil(rng.triangular(0, 0, borrowers.term)).astype(int))
        termination = _draw_termination(rng, borrowers, np.maximum(initial_age - 1, 0))
        issue_dates = _draw_issue_dates(rng, _FIRST_SNAPSHOT - initial_age * _MONTH)
        credit_random_walk = np.zeros(len(ids))
        # The PD at origination came from an earlier model. Its deviation from the true PD grows with the loan's age.
        drift = np.random.default_rng(ids[0]).normal(0.1, 0.05 * np.sqrt(np.maximum(initial_age, 0)))
        origination_pd = np.round(1 - (1 - borrowers.hazard) ** (HORIZON_MONTHS * np.exp(drift)), 4)
        for month_index, month_end in enumerate(list_month_ends(month_count)):
            age = initial_age + month_index
            is_paid = ~termination.is_default & (age >= termination.age)
            is_temporarily_late = (rng.random(len(ids)) < 3 * borrowers.hazard) & (age > 0) & ~is_paid
            arrears = np.where(termination.is_default, age - termination.age + _MISSED_PAYMENTS_AT_DEFAULT, 0)
            missed_payments = np.clip(arrears, is_temporarily_late, None)
            days_past_due = np.where(
                missed_payments > 0, 30 * missed_payments + np.where(missed_payments > 1, 1, -15) + ids % 28, 0
            )
            credit_random_walk = (0.9 * credit_random_walk + rng.normal(0, 0.25, len(ids))) * (age > 0)
            deterioration = credit_random_walk + 0.5 * np.minimum(missed_payments, _MISSED_PAYMENTS_AT_DEFAULT)
            status_conditions = [is_paid, missed_payments >= _MISSED_PAYMENTS_AT_DEFAULT, missed_payments > 0]
            snapshot = {
                "loan_id": ids,
                "month_end": np.full(len(ids), month_end),
                "issue_date": issue_dates,
                **borrowers.update_features(deterioration),
                "status": _STATUSES.take(np.select(status_conditions, [_PAID, _DEFAULT, _LATE], _CURRENT)),
                "months_on_book": age.astype(np.int32),
                "days_past_due": days_past_due.astype(np.int32),
                "pd_at_origination": origination_pd,
                "balance": np.where(is_paid, 0, borrowers.compute_balance(age - missed_payments)),
            }
            is_in_portfolio = (age >= 0) & (termination.is_default | (age <= termination.age))
            yield month_index, pa.table(snapshot).filter(is_in_portfolio)


def _iter_batches(
    loan_count: int, first_id: int, seed: list[int]
) -> Iterator[tuple[NDArray[np.int64], np.random.Generator]]:
    for start in range(0, loan_count, BATCH_LOAN_COUNT):
        ids = first_id + np.arange(start, min(start + BATCH_LOAN_COUNT, loan_count))
        yield ids, np.random.default_rng([*seed, start])


def _draw_termination(rng: np.random.Generator, borrowers: Borrowers, months_survived: MonthArray) -> _Termination:
    default_age = np.maximum(months_survived + rng.geometric(borrowers.hazard), _MISSED_PAYMENTS_AT_DEFAULT)
    repayment_age = np.minimum(
        months_survived + rng.geometric(_MONTHLY_PREPAYMENT_RATE, len(months_survived)), borrowers.term
    )
    return _Termination(default_age <= repayment_age, np.minimum(default_age, repayment_age))


def _draw_issue_dates(rng: np.random.Generator, issue_months: NDArray[np.datetime64]) -> pa.Array:
    return pa.array(issue_months.astype("datetime64[D]") + rng.integers(0, 28, len(issue_months)) * _DAY)
