"""Every command as a whole process, and every Python entry point after its imports, on datasets of three sizes.

The methods of `Project` are the commands. `--skip` also matches a dataset's name, such as "wide 10,000,000".
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import (
    Timing,
    Workload,
    create_temporary_directory,
    is_skipped,
    measure_command,
    measure_contender,
    print_table,
)
from benchmarks.projects import build_command, write_project
from benchmarks.synthetic import Shape, get_history_file, list_features

DEFAULT_LOAN_COUNT = 10_000_000
_MAX_FRAME_CELLS = 200_000_000
_FILE_ENTRY_POINTS = ("creditsql.fit", "model.score_file", "model.to_sql, and running it", "model.validate")
_FRAME_ENTRY_POINTS = ("model.score", "ScorecardClassifier.fit", "WoETransformer.fit_transform")


def run_benchmark(loan_count: int) -> None:
    timings_by_dataset: dict[str, dict[str, Timing]] = {}
    for shape in ("narrow", "wide"):
        for size in sorted({1_000, min(loan_count, 1_000_000), loan_count}):
            dataset_name = f"{shape} {size:,}"
            if not is_skipped(dataset_name):
                with create_temporary_directory() as directory:
                    timings = filter(None, _iter_timings(directory, shape, size))
                    timings_by_dataset[dataset_name] = {timing.name: timing for timing in timings}
    columns = list(timings_by_dataset.values())
    rows = []
    for name in dict.fromkeys(name for column in columns for name in column):
        rows.append([name, *(f"{column[name].work:.1f}" if name in column else "" for column in columns)])
    peak_row = ["Largest peak, frames apart (MB)"]
    for column in columns:
        peak_bytes = max(timing.peak_bytes for timing in column.values() if timing.name not in _FRAME_ENTRY_POINTS)
        peak_row.append(f"{peak_bytes / 1e6:,.0f}")
    print_table("Seconds for each command and entry point", ["Work", *timings_by_dataset], [*rows, peak_row])


def _iter_timings(directory: Path, shape: Shape, size: int) -> Iterator[Timing | None]:
    from creditsql import load

    loans = get_history_file(size, shape)
    model = directory / "model.json"
    scorecard_path = directory / "card.csv"

    def time_command(name: str, *arguments: str | Path, project_directory: Path = directory) -> Timing | None:
        return measure_command(name, *build_command(project_directory, *(arguments or name.split())), repeat=1)

    write_project(directory, loans, shape)
    empty_directory = directory / "fresh"
    empty_directory.mkdir()
    yield time_command(
        "init", "init", loans, "--default", "defaulted", "--id", "loan_id", project_directory=empty_directory
    )
    yield time_command("fit")
    yield time_command("score", "score", loans, "-o", directory / "scores.parquet")
    yield time_command("compile")
    yield time_command("refresh", "refresh", "--as-of", "2025-01-31")
    yield time_command("refresh, nothing changed", "refresh", "--as-of", "2025-01-31")
    yield time_command("query", "query", "SELECT rating, SUM(el) FROM loan_scores GROUP BY ALL")
    yield time_command("report --no-refits")
    yield time_command("report")
    yield time_command(
        "buckets", "buckets", loans, "bureau_score", "-n", "10", "--by", "likelihood", "--default", "defaulted"
    )
    yield time_command("stress", "stress", "--set", "annual_income = annual_income * 0.9")
    yield time_command("verify")
    yield time_command("export dbt")
    yield time_command("compare woe")
    for name in (
        *_FILE_ENTRY_POINTS,
        *(_FRAME_ENTRY_POINTS if size * len(list_features(shape)) <= _MAX_FRAME_CELLS else ()),
    ):
        yield measure_contender(name, prepare_entry_point, name, model, loans, list_features(shape))
    previous_model = directory / "before.json"
    shutil.copy(model, previous_model)
    load(model).scorecard().to_csv(scorecard_path, index=False)
    yield time_command("import", "import", scorecard_path)
    yield time_command("diff", "diff", previous_model, model)
    yield time_command("refresh, a second date", "refresh", "--as-of", "2025-02-28")
    yield time_command("runs")
    yield time_command("rollback")
    yield time_command("prune", "prune", "--keep", "1")


def prepare_entry_point(name: str, model_path: Path, loans: Path, feature_names: list[str]) -> Workload:
    import duckdb
    import pandas as pd

    import creditsql.estimators
    import creditsql.validation.validate

    model, output = creditsql.load(model_path), model_path.with_name("scores.parquet")
    frame = pd.read_parquet(loans, columns=[*feature_names, "defaulted"]) if name in _FRAME_ENTRY_POINTS else None
    duckdb.read_parquet(str(loans)).create_view("loans")
    workloads: tuple[Workload, ...] = (
        lambda: creditsql.fit(loans, default="defaulted", id="loan_id", features=feature_names),
        lambda: model.score_file(loans, output),
        lambda: duckdb.sql(model.to_sql("loans")).to_parquet(str(output)),
        lambda: model.validate(loans).metrics(),
        lambda: model.score(frame),
        lambda: creditsql.ScorecardClassifier().fit(frame[feature_names], frame["defaulted"]),
        lambda: creditsql.WoETransformer().fit_transform(frame[feature_names], frame["defaulted"]),
    )
    return dict(zip((*_FILE_ENTRY_POINTS, *_FRAME_ENTRY_POINTS), workloads, strict=True))[name]
