"""The report against scoring the same loans. The targets are at most three times as long, and at most 5 MB."""

import sys
from pathlib import Path

from benchmarks.harness import Workload, create_temporary_directory, measure_contender, print_timings
from benchmarks.projects import write_project
from benchmarks.synthetic import Shape, get_history_file, list_features

DEFAULT_LOAN_COUNT = 10_000_000
_WIDE_SIZE_DIVISOR = 10  # the dataset with 200 features has this many times fewer loans


def prepare_scoring(directory: Path, loans: Path) -> Workload:
    from creditsql import Project

    return lambda: Project(directory).score(loans, directory / "scores.parquet")


def prepare_report(directory: Path, refits: bool) -> Workload:
    """Loading pandas, SciPy and Matplotlib counts as work time."""
    from creditsql import Project

    return lambda: {"Page (MB)": Project(directory).report(refits=refits).stat().st_size / 1e6}


def build_project(directory: Path, loans: Path, shape: Shape) -> None:
    from creditsql import Project

    print(f"fitting and refreshing the {shape} dataset", file=sys.stderr)
    write_project(directory, loans, shape)
    Project(directory).fit()
    Project(directory).refresh()


def run_benchmark(loan_count: int) -> None:
    size_by_shape: dict[Shape, int] = {"narrow": loan_count, "wide": loan_count // _WIDE_SIZE_DIVISOR}
    for shape, size in size_by_shape.items():
        with create_temporary_directory() as directory:
            path = get_history_file(size, shape)
            build_project(directory, path, shape)
            timings = [
                measure_contender("score", prepare_scoring, directory, path),
                measure_contender("report", prepare_report, directory, False),
                measure_contender("report with refits", prepare_report, directory, True) if shape == "narrow" else None,
            ]
        print_timings(f"The report on {size:,} loans with {len(list_features(shape))} features", timings)
