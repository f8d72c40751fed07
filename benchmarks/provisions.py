"""Lifetime ECL under three scenarios, Parquet to Parquet, against NumPy vectorised over the loans.

Terms run from 12 to 360 months. NumPy steps through the months. The tuned variant sorts the loans by remaining
term, processes blocks that fit in the CPU cache, and skips the loans that have matured.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.harness import Timing, Workload, create_temporary_directory, measure_contender, print_timings

DEFAULT_LOAN_COUNT = 1_000_000
_CORRELATION = 0.15
_SCENARIOS = {
    "upside": {"weight": 0.2, "z": 1.0, "lgd_multiplier": 0.9},
    "base": {"weight": 0.5, "z": 0.0, "lgd_multiplier": 1.0},
    "downside": {"weight": 0.3, "z": -1.5, "lgd_multiplier": 1.2},
}
_CURVES = {
    "a constant hazard": None,
    "a default curve of five stretches": {12: 0.01, 24: 0.03, 60: 0.08, 120: 0.12, 360: 0.2},
}
_BLOCK_SIZE = 16_384

Curve = dict[int, float] | None


def run_benchmark(loan_count: int) -> None:
    with create_temporary_directory() as directory:
        portfolio, output = directory / "book.parquet", directory / "ecl.parquet"
        _write_portfolio(portfolio, loan_count)

        def time_contender(name: str, *arguments: Any) -> Timing | None:
            timing = measure_contender(name, *arguments)
            if timing is None:
                return None
            return replace(timing, extra_columns={"Total ECL": f"{_read_total_ecl(output):,.2f}"})

        for title, curve in _CURVES.items():
            print_timings(
                f"Lifetime ECL under three scenarios, with {title}: {loan_count:,} loans",
                [
                    time_contender("creditsql", prepare_creditsql, portfolio, output, curve),
                    time_contender("NumPy, tuned", prepare_numpy, portfolio, output, curve, True),
                    time_contender("NumPy, plain", prepare_numpy, portfolio, output, curve, False),
                ],
            )


def prepare_creditsql(portfolio: Path, output: Path, curve: Curve) -> Workload:
    from creditsql import Model
    from creditsql.config.settings import Settings
    from creditsql.models.fitted_model import FittedModel

    keywords = {
        "id": "loan_id",
        "given": "p",
        "horizon": 12,
        "lgd": {"given": "severity"},
        "ead": {"balance": "balance"},
        "loan": {"interest_rate": "rate", "term": "term", "months_on_book": "age"},
        "default_curve": {"cumulative": curve},
        "provision": {"standard": "cecl", "correlation": _CORRELATION},
        "scenarios": _SCENARIOS,
    }
    spec = FittedModel.from_settings(Settings.from_keywords(keywords))
    return lambda: Model(spec).score_file(
        portfolio, output, ["loan_id", "ecl", *(f"ecl_{name}" for name in _SCENARIOS)]
    )


def prepare_numpy(portfolio: Path, output: Path, curve: Curve, is_tuned: bool) -> Workload:
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq
    from scipy.special import ndtr, ndtri

    curve_points = {0: 0.0, **(curve or {360: 0.5})}
    cumulative_hazard = np.interp(np.arange(361), list(curve_points), -np.log1p(-np.array(list(curve_points.values()))))
    monthly_hazard = np.pad(np.diff(cumulative_hazard), (0, 360), mode="edge")
    cumulative_hazard = np.concatenate([[0], np.cumsum(monthly_hazard)])

    def compute_default_shares(p: Any, rate: Any, remaining_months: Any, age: Any) -> Any:
        """Return the present value of the defaulting balance per unit of exposure, by scenario and loan."""
        annual_hazard = cumulative_hazard[age + 12] - cumulative_hazard[age]
        threshold = ndtri(-np.expm1(np.log1p(-p) / cumulative_hazard[12] * annual_hazard))
        shifts = np.array([[scenario["z"]] for scenario in _SCENARIOS.values()]) * np.sqrt(
            _CORRELATION / (1 - _CORRELATION)
        )
        scale = np.log1p(-ndtr(threshold - shifts)) / annual_hazard
        growth = 1 + rate / 12
        payment = np.where(
            rate > 0, rate / 12 / np.maximum(1 - growth**-remaining_months, 1e-300), 1 / remaining_months
        )
        survival, total = np.ones_like(scale), np.zeros_like(scale)
        balance = np.ones_like(rate)
        discount = np.ones_like(rate)
        constant_monthly_pd = -np.expm1(scale * monthly_hazard[0])
        first_active_rows = (
            np.searchsorted(remaining_months, np.arange(remaining_months.max()), "right")
            if is_tuned
            else np.zeros(remaining_months.max(), int)
        )
        for month, first_active_row in enumerate(first_active_rows):
            active = np.s_[..., first_active_row:]
            discount[active] /= growth[active]
            defaults = survival[active] * (
                -np.expm1(scale[active] * monthly_hazard[age[active] + month]) if curve else constant_monthly_pd[active]
            )
            total[active] += defaults * (
                balance[active] * discount[active] * (1 if is_tuned else month < remaining_months)
            )
            survival[active] -= defaults
            balance[active] = balance[active] * growth[active] - payment[active]
        return total

    def run_workload() -> None:
        table = pq.read_table(portfolio)
        loans = {name: table[name].to_numpy() for name in table.column_names}
        remaining_months = loans["term"] - loans["age"]
        shares = np.empty((len(_SCENARIOS), len(table)))
        blocks = (
            np.array_split(np.argsort(remaining_months), len(table) // _BLOCK_SIZE + 1) if is_tuned else [slice(None)]
        )
        for rows in blocks:
            shares[:, rows] = compute_default_shares(
                loans["p"][rows], loans["rate"][rows], remaining_months[rows], loans["age"][rows]
            )
        ecls = {
            f"ecl_{name}": share * loans["balance"] * np.minimum(loans["severity"] * scenario["lgd_multiplier"], 1)
            for share, (name, scenario) in zip(shares, _SCENARIOS.items(), strict=True)
        }
        weighted = sum(scenario["weight"] * ecls[f"ecl_{name}"] for name, scenario in _SCENARIOS.items())
        pq.write_table(pa.table({"loan_id": loans["loan_id"], "ecl": weighted, **ecls}), output)

    return run_workload


def _write_portfolio(path: Path, loan_count: int) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    random = np.random.default_rng(0)
    term = 12 * random.integers(1, 31, loan_count)
    columns = {
        "loan_id": np.arange(loan_count),
        "p": 1 / (1 + np.exp(random.normal(4, 1, loan_count))),
        "severity": random.uniform(0.1, 0.9, loan_count),
        "balance": random.uniform(1e3, 5e5, loan_count).round(2),
        "rate": np.where(random.random(loan_count) < 0.02, 0, random.uniform(0.01, 0.15, loan_count).round(4)),
        "term": term,
        "age": (term * random.triangular(0, 0, 1, loan_count)).astype(int),
    }
    pq.write_table(pa.table(columns), path, row_group_size=122_880)


def _read_total_ecl(output: Path) -> float:
    import pyarrow.parquet as pq

    return float(pq.read_table(output)["ecl"].to_numpy().sum())
