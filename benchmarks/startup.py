"""The start-up time of short commands, against the time to import pandas and scikit-learn."""

import sys

from benchmarks.harness import create_temporary_directory, measure_command, print_timings
from benchmarks.projects import build_command, write_project
from benchmarks.synthetic import get_history_file

DEFAULT_LOAN_COUNT = 1_000
_TRAINING_LOAN_COUNT = 200_000


def run_benchmark(loan_count: int) -> None:
    import pandas as pd

    from creditsql import Project

    with create_temporary_directory() as directory:
        write_project(directory, get_history_file(_TRAINING_LOAN_COUNT, seed=1))
        Project(directory).fit()
        csv_path, output = directory / "loans.csv", directory / "scores.csv"
        pd.read_parquet(get_history_file(loan_count)).to_csv(csv_path, index=False)
        print_timings(
            "Start-up",
            [
                measure_command("import pandas, sklearn", sys.executable, "-c", "import pandas, sklearn"),
                measure_command("creditsql --help", *build_command(directory, "--help")),
                measure_command(
                    f"score, {loan_count:,} loans, CSV", *build_command(directory, "score", csv_path, "-o", output)
                ),
                measure_command(
                    f"score, {loan_count:,} loans, Parquet",
                    *build_command(directory, "score", get_history_file(loan_count), "-o", output),
                ),
            ],
        )
