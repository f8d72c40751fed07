"""`fit` and `refresh` as whole processes, with DuckDB limited to 2 GB, against a dataset a tenth of the size.

The larger dataset takes 3 GB of disk, and its warehouse 4 GB.
"""

from benchmarks.harness import create_temporary_directory, measure_command, print_timings
from benchmarks.projects import build_command, write_project
from benchmarks.synthetic import get_history_file

DEFAULT_LOAN_COUNT = 100_000_000


def run_benchmark(loan_count: int) -> None:
    timings_by_command = {"fit": [], "refresh": []}
    for size in (loan_count // 10, loan_count):
        with create_temporary_directory() as directory:
            write_project(directory, get_history_file(size), extra_settings='[resources]\nmemory_limit = "2GB"\n')
            for name, timings in timings_by_command.items():
                timings.append(measure_command(f"{name}, {size:,} loans", *build_command(directory, name), repeat=1))
    for name, timings in timings_by_command.items():
        print_timings(f"`{name}` with PD, LGD and EAD, and DuckDB limited to 2 GB", timings)
