"""The refresh against scoring the same columns to a file, and the 24th month against the first."""

import shutil
import sys
from pathlib import Path

from benchmarks.harness import (
    Timing,
    Workload,
    create_temporary_directory,
    measure_contender,
    options,
    print_timings,
    select_fastest,
)
from benchmarks.synthetic import get_history_file, get_snapshot_files, list_features

DEFAULT_LOAN_COUNT = 1_000_000
MONTH_COUNT = 24
PROJECT_TEMPLATE = """
[data]
train = '{train}'
portfolio = "book/*.parquet"
id = "loan_id"
snapshot = "month_end"
segments = ["purpose", "region"]
closed = "status = 'Paid'"
in_default = "status = 'Default'"
[pd]
default = "defaulted"
horizon = 12
features = {features}
[lgd]
recovered = "recovered"
[ead]
amount = "amount"
at_default = "balance_at_default"
balance = "balance"
"""


def prepare_refresh(directory: Path) -> Workload:
    import creditsql.refresh.runner

    return lambda: {"Loans": f"{creditsql.Project(directory).refresh().rows:,}"}


def prepare_scoring(directory: Path, snapshot_path: Path) -> Workload:
    import creditsql.project

    return lambda: {"Loans": f"{creditsql.Project(directory).score(snapshot_path, directory / 'scores.parquet'):,}"}


def run_benchmark(loan_count: int) -> None:
    import duckdb

    import creditsql

    snapshot_paths = get_snapshot_files(2 * loan_count, MONTH_COUNT)  # about half originate after the first month
    with create_temporary_directory() as mature_directory, create_temporary_directory() as new_directory:
        (mature_directory / "book").mkdir()
        (mature_directory / "creditsql.toml").write_text(
            PROJECT_TEMPLATE.format(train=get_history_file(200_000), features=list(list_features("narrow")))
        )
        project = creditsql.Project(mature_directory)
        change_cache_path = mature_directory / "warehouse.store" / "survey.json"
        project.fit()

        def write_snapshot(snapshot_path: Path) -> None:
            duckdb.read_parquet(str(snapshot_path)).limit(loan_count).to_parquet(
                str(mature_directory / "book" / snapshot_path.name)
            )

        write_snapshot(snapshot_paths[0])
        shutil.copytree(mature_directory, new_directory, dirs_exist_ok=True)
        for snapshot_path in snapshot_paths[:-1]:
            print(f"refreshing {snapshot_path.stem}", file=sys.stderr)
            write_snapshot(snapshot_path)
            project.refresh()
        change_cache = change_cache_path.read_bytes()
        unchanged = measure_contender("Nothing has changed", prepare_refresh, mature_directory)
        write_snapshot(snapshot_paths[-1])

        def measure_round() -> list[Timing | None]:
            """Undo each refresh, or the next is a no-op. Contenders alternate, because the machine's speed drifts."""
            timings = [
                measure_contender(
                    "Score the same columns to a file",
                    prepare_scoring,
                    new_directory,
                    new_directory / "book" / snapshot_paths[0].name,
                    repeat=1,
                ),
                measure_contender("First refresh", prepare_refresh, new_directory, repeat=1),
                measure_contender(f"Refresh of month {MONTH_COUNT}", prepare_refresh, mature_directory, repeat=1),
            ]
            shutil.rmtree(new_directory / "warehouse.store", ignore_errors=True)
            (new_directory / "warehouse.duckdb").unlink(missing_ok=True)
            project.rollback()
            change_cache_path.write_bytes(change_cache)
            return timings

        rounds = [measure_round() for _ in range(options.repeat)]
    print_timings(
        f"Refresh, {loan_count:,} loans a month", [*map(select_fastest, zip(*rounds, strict=True)), unchanged]
    )
