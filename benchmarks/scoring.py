"""Scoring, Parquet to Parquet, against optbinning, textbook SQL, hand-written Polars and a pass-through query.

Every model is fitted beforehand, on a separate dataset, with at most ten bins per feature. Work time covers loading
the model, compiling, reading, scoring and writing. The last column is read back from each contender's output.
"""

import json
import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from benchmarks.harness import Timing, Workload, create_temporary_directory, measure_contender, print_timings
from benchmarks.models import TRAINING_LOAN_COUNT, Json, build_textbook_sql, fit_models, list_regressions
from benchmarks.synthetic import FEATURES, NUMERIC_FEATURES, TEXT_FEATURES, get_history_file

DEFAULT_LOAN_COUNT = 10_000_000
_APPLICANT_COUNT = 300
_SCORE_AND_PD = ["loan_id", "score", "pd"]
_EXPECTED_LOSS_COLUMNS = [*_SCORE_AND_PD, "lgd", "ead", "el"]
_COLUMNS_WITH_REASONS = [*_EXPECTED_LOSS_COLUMNS, "reason_1", "reason_2", "reason_3", "reason_4"]


def run_benchmark(loan_count: int) -> None:
    portfolio = get_history_file(loan_count)
    with create_temporary_directory() as directory:
        fitted, dense, optbinning_path = _fit_models(directory)
        output = directory / "scores.parquet"

        def time_contender(
            name: str, contender: Callable[..., Workload], model: Path, *arguments: object
        ) -> Timing | None:
            timing = measure_contender(name, contender, model, portfolio, output, *arguments)
            if timing is None:
                return None
            return replace(timing, extra_columns=_read_totals(output))

        print_timings(
            f"Score and PD: {loan_count:,} loans, 16 features",
            [
                time_contender("creditsql", prepare_creditsql, fitted, _SCORE_AND_PD),
                measure_contender("Floor: read 16 columns, write 3", prepare_pass_through, portfolio, output),
                time_contender("Hand-written Polars", prepare_polars, fitted),
                time_contender("optbinning: score and predict_proba", prepare_optbinning, optbinning_path, True),
                time_contender("optbinning: predict_proba, then scaled", prepare_optbinning, optbinning_path, False),
            ],
        )
        for title, model in (("all four models on all 16 features", dense), ("as fitted", fitted)):
            print_timings(
                f"The EL chain, {title} ({_count_bin_tables(model)} tables of bins): {loan_count:,} loans",
                [
                    time_contender("creditsql", prepare_creditsql, model, _EXPECTED_LOSS_COLUMNS),
                    time_contender("creditsql, with four reasons", prepare_creditsql, model, _COLUMNS_WITH_REASONS),
                    time_contender("Textbook SQL", prepare_textbook_sql, model),
                ],
            )
        applicants = get_history_file(TRAINING_LOAN_COUNT, seed=1)
        print_timings(
            f"{_APPLICANT_COUNT} applicants, one data frame each, through a loaded model",
            [
                measure_contender(
                    "creditsql: score and PD", prepare_creditsql_single_row, fitted, applicants, ["score", "pd"]
                ),
                measure_contender("creditsql: every output", prepare_creditsql_single_row, fitted, applicants, None),
                measure_contender(
                    "optbinning: score and predict_proba",
                    prepare_optbinning_single_row,
                    optbinning_path,
                    applicants,
                    True,
                ),
                measure_contender(
                    "optbinning: predict_proba, then scaled",
                    prepare_optbinning_single_row,
                    optbinning_path,
                    applicants,
                    False,
                ),
            ],
        )


def prepare_creditsql(model: Path, portfolio: Path, output: Path, columns: list[str]) -> Workload:
    import pyarrow.parquet  # noqa: F401  (imports count as process time, for every contender)

    from creditsql import load

    return lambda: load(model).score_file(portfolio, output, columns)


def prepare_pass_through(portfolio: Path, output: Path) -> Workload:
    lengths = " + ".join(f"COALESCE(STRLEN({name}), 0)" for name in TEXT_FEATURES)
    numbers = " + ".join(f"COALESCE({name}, 0)" for name in NUMERIC_FEATURES)
    return _prepare_query(
        lambda: f"SELECT loan_id, CAST({lengths} AS INT) score, {numbers} pd FROM loans", portfolio, output
    )


def prepare_textbook_sql(model: Path, portfolio: Path, output: Path) -> Workload:
    return _prepare_query(lambda: build_textbook_sql(json.loads(model.read_text())), portfolio, output)


def prepare_polars(model: Path, portfolio: Path, output: Path) -> Workload:
    import polars as pl

    def build_points_expression(feature: Json) -> pl.Expr:
        column, binning = pl.col(feature["name"]), feature["binning"]
        values = [pl.lit(feature_bin["points"], pl.Int16) for feature_bin in feature["bins"]]
        if binning["type"] == "ranges":
            branches = [
                (column.is_null(), values[-1]),
                *zip((column < cut for cut in binning["cuts"]), values, strict=False),
            ]
            otherwise = values[-2]
        else:
            matches = (pl.any_horizontal(column == name for name in group) for group in binning["groups"])
            branches = [(column.is_null(), values[-2]), *zip(matches, values, strict=False)]
            otherwise = values[-1]
        return reduce(lambda chain, branch: chain.when(branch[0]).then(branch[1]), branches, pl).otherwise(otherwise)

    def run_workload() -> None:
        scorecard = json.loads(model.read_text())["scorecard"]
        scored = pl.scan_parquet(portfolio).select(
            "loan_id", score=sum(map(build_points_expression, scorecard["features"]))
        )
        odds = ((pl.col("score") - scorecard["link"]["offset"]) / scorecard["link"]["factor"]).exp()
        scored.with_columns(pd=1 / (1 + odds)).sink_parquet(output, compression="snappy")

    return run_workload


def prepare_optbinning(model: Path, portfolio: Path, output: Path, uses_both_calls: bool) -> Workload:
    import optbinning  # noqa: F401
    import pandas as pd

    def run_workload() -> None:
        loans = pd.read_parquet(portfolio, columns=["loan_id", *FEATURES])
        scores = _score_with_optbinning(pickle.loads(model.read_bytes()), loans, uses_both_calls)
        pd.DataFrame({"loan_id": loans["loan_id"], **scores}).to_parquet(output)

    return run_workload


def prepare_creditsql_single_row(model: Path, applicants: Path, columns: list[str] | None) -> Workload:
    from creditsql import load

    loaded = load(model)
    return _prepare_single_row_scoring(lambda applicant: loaded.score(applicant, columns), applicants)


def prepare_optbinning_single_row(model: Path, applicants: Path, uses_both_calls: bool) -> Workload:
    scorecard = pickle.loads(model.read_bytes())
    return _prepare_single_row_scoring(
        lambda applicant: _score_with_optbinning(scorecard, applicant, uses_both_calls), applicants
    )


def _prepare_single_row_scoring(score_applicant: Callable[[Any], object], applicants: Path) -> Workload:
    import pandas as pd

    loans = pd.read_parquet(applicants, columns=FEATURES)
    first, *others = (loans.iloc[[row]] for row in range(_APPLICANT_COUNT + 1))
    score_applicant(first)  # warm up, as a running service would be
    return lambda: [score_applicant(applicant) for applicant in others]


def _score_with_optbinning(scorecard: Any, loans: Any, uses_both_calls: bool) -> Json:
    """`score` and `predict_proba` each bin the loans, so it is faster to call one and scale its log-odds."""
    import numpy as np

    pd = scorecard.predict_proba(loans)[:, 1]
    return {"score": scorecard.score(loans) if uses_both_calls else 487 + 29 * np.log(1 / pd - 1), "pd": pd}


def _prepare_query(build_query: Callable[[], str], portfolio: Path, output: Path) -> Workload:
    import duckdb

    def run_workload() -> None:
        with duckdb.connect() as connection:
            connection.read_parquet(str(portfolio)).create_view("loans")
            connection.sql(build_query()).write_parquet(str(output))

    return run_workload


def _fit_models(directory: Path) -> tuple[Path, Path, Path]:
    import pandas as pd
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    history = pd.read_parquet(get_history_file(TRAINING_LOAN_COUNT, seed=1))
    optbinning_path = directory / "optbinning.pickle"
    binning = BinningProcess(FEATURES, categorical_variables=TEXT_FEATURES, max_n_bins=10)
    scorecard = Scorecard(binning, LogisticRegression(), "min_max", {"min": 300, "max": 850})
    optbinning_path.write_bytes(
        pickle.dumps(scorecard.fit(history[FEATURES], history["defaulted"], metric_missing="empirical"))
    )
    return *fit_models(directory), optbinning_path


def _count_bin_tables(path: Path) -> int:
    model = json.loads(path.read_text())
    return sum(len(component["features"]) for component in (model["scorecard"], *list_regressions(model)))


def _read_totals(output: Path) -> dict[str, object]:
    import duckdb

    scores = duckdb.read_parquet(str(output))
    label, total = ("Total EL", "SUM(el)") if "el" in scores.columns else ("Expected defaults", "SUM(pd)")
    return {label: f"{scores.aggregate(total).fetchall()[0][0]:,.0f}"}
