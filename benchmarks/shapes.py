"""Fit, then score and PD, against optbinning, for other dataset shapes and source formats.

Each contender reads the same source and writes Parquet, or a data frame if the source is one.
"""

import pickle
from pathlib import Path
from typing import Any

from benchmarks.harness import Workload, create_temporary_directory, measure_contender, print_table
from benchmarks.synthetic import Shape, get_history_file, list_features

DEFAULT_LOAN_COUNT = 1_000_000
_CASES: dict[str, tuple[Shape, str]] = {
    "16 text features of 28": ("text", "parquet"),
    "One feature with 10,000 categories": ("categories", "parquet"),
    "A default rate of 0.2%": ("rare", "parquet"),
    "CSV": ("narrow", "csv"),
    "A DuckDB table": ("narrow", "duckdb"),
    "A pandas frame": ("narrow", "frame"),
}


def run_benchmark(loan_count: int) -> None:
    rows = []
    for title, (shape, source_format) in _CASES.items():
        with create_temporary_directory() as directory:
            source = _convert_source(get_history_file(loan_count, shape), directory / f"loans.{source_format}")
            feature_names = list_features(shape)
            row: list[object] = [title]
            for step in ("fit", "score"):
                creditsql_timing, optbinning_timing = (
                    measure_contender(f"{name}: {step}, {title}", contender, step, source, feature_names)
                    for name, contender in (("creditsql", prepare_creditsql), ("optbinning", prepare_optbinning))
                )
                row += [f"{timing.work:.3g}" if timing else "" for timing in (creditsql_timing, optbinning_timing)]
                row.append(
                    f"{optbinning_timing.work / creditsql_timing.work:.1f}"
                    if creditsql_timing and optbinning_timing
                    else ""
                )
            rows.append(row)
    header = [heading for step in ("Fit", "Score") for heading in (f"{step} (s)", "optbinning (s)", "Times as fast")]
    print_table(f"Other shapes and sources: {loan_count:,} loans", ["Book", *header], rows)


def prepare_creditsql(step: str, source: Path, feature_names: list[str]) -> Workload:
    import duckdb

    import creditsql.models.scorecard.fit
    import creditsql.training.fit_model

    model_path = source.with_name("model.json")
    output = source.with_name("out.parquet")
    columns = ["loan_id", "score", "pd"]
    data = _read_source(source) if source.suffix == ".frame" else source
    source_arguments = {"data": "loans", "database": source} if source.suffix == ".duckdb" else {"data": data}

    def fit_model() -> None:
        creditsql.fit(**source_arguments, default="defaulted", id="loan_id", features=feature_names, holdout=0).save(
            model_path
        )

    def score_loans() -> None:
        model = creditsql.load(model_path)
        if source.suffix == ".duckdb":
            duckdb.connect(source, read_only=True).sql(model.to_sql("loans", columns=columns)).to_parquet(str(output))
        elif source.suffix == ".frame":
            model.score(data, columns)
        else:
            model.score_file(data, output, columns)

    return fit_model if step == "fit" else score_loans


def prepare_optbinning(step: str, source: Path, feature_names: list[str]) -> Workload:
    import optbinning  # noqa: F401
    import pandas as pd

    from benchmarks.accuracy import EMPIRICAL_WOE_OPTIONS, build_optbinning_scorecard

    model_path, is_frame = source.with_name("card.pickle"), source.suffix == ".frame"
    frame = _read_source(source) if is_frame else None

    def fit_model() -> None:
        loans = frame if is_frame else _read_source(source, [*feature_names, "defaulted"])
        scorecard = build_optbinning_scorecard(loans[feature_names]).fit(
            loans[feature_names], loans["defaulted"], **EMPIRICAL_WOE_OPTIONS
        )
        model_path.write_bytes(pickle.dumps(scorecard))

    def score_loans() -> None:
        scorecard = pickle.loads(model_path.read_bytes())
        loans = frame if is_frame else _read_source(source, ["loan_id", *feature_names])
        scores = pd.DataFrame({"loan_id": loans["loan_id"], "score": scorecard.score(loans)})
        scores["pd"] = scorecard.predict_proba(loans)[:, 1]
        if not is_frame:
            scores.to_parquet(source.with_name("out.parquet"))

    return fit_model if step == "fit" else score_loans


def _convert_source(original: Path, path: Path) -> Path:
    import duckdb

    if path.suffix == ".csv":
        duckdb.read_parquet(str(original)).to_csv(str(path))
    elif path.suffix == ".duckdb":
        with duckdb.connect(path) as connection:
            connection.read_parquet(str(original)).create("loans")
    else:
        path.symlink_to(original)
    return path


def _read_source(source: Path, columns: list[str] | None = None) -> Any:
    import duckdb
    import pandas as pd

    if source.suffix == ".duckdb":
        return duckdb.connect(source, read_only=True).table("loans").select(*columns).to_arrow_table().to_pandas()
    if source.suffix == ".csv":
        return pd.read_csv(source, usecols=columns, engine="pyarrow")
    return pd.read_parquet(source, columns=columns)
