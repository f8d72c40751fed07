"""Fits a scorecard to a Parquet file, against optbinning. Neither fit has a holdout."""

from pathlib import Path

from benchmarks.harness import Workload, measure_contender, print_timings
from benchmarks.synthetic import Shape, get_history_file, list_features

DEFAULT_LOAN_COUNT = 10_000_000
_MAX_WIDE_LOAN_COUNT = 1_000_000  # optbinning holds every feature in memory several times


def run_benchmark(loan_count: int) -> None:
    capped_count = min(loan_count, _MAX_WIDE_LOAN_COUNT)
    datasets: list[tuple[int, Shape]] = [(capped_count, "narrow"), (loan_count, "narrow"), (capped_count, "wide")]
    for size, shape in dict.fromkeys(datasets):
        path, feature_names = get_history_file(size, shape), list_features(shape)
        print_timings(
            f"Fit, {size:,} loans, {len(feature_names)} features ({shape})",
            [
                measure_contender(f"creditsql, {shape}", prepare_creditsql, path, feature_names, "scorecard"),
                measure_contender(f"creditsql by WoE, {shape}", prepare_creditsql, path, feature_names, "woe"),
                measure_contender(f"optbinning, {shape}", prepare_optbinning, path, feature_names),
            ],
        )


def prepare_creditsql(path: Path, feature_names: list[str], method: str) -> Workload:
    # Imported here, so that loading them does not count as work time.
    import creditsql.models.scorecard.fit
    import creditsql.training.fit_model

    def run_workload() -> dict[str, object]:
        model = creditsql.fit(path, default="defaulted", id="loan_id", features=feature_names, method=method, holdout=0)
        return {"Features kept": sum(candidate.kept for candidate in model.spec.development.candidates)}

    return run_workload


def prepare_optbinning(path: Path, feature_names: list[str]) -> Workload:
    import pandas as pd

    from benchmarks.accuracy import EMPIRICAL_WOE_OPTIONS, build_optbinning_scorecard

    build_optbinning_scorecard(pd.DataFrame())  # so that its imports do not count as work time

    def run_workload() -> dict[str, object]:
        loans = pd.read_parquet(path, columns=[*feature_names, "defaulted"])
        build_optbinning_scorecard(loans[feature_names]).fit(
            loans[feature_names], loans["defaulted"], **EMPIRICAL_WOE_OPTIONS
        )
        return {"Features kept": len(feature_names)}

    return run_workload
