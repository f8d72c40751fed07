"""Runs benchmarks and prints their results as Markdown. A benchmark is a module with `run_benchmark(loan_count)`."""

import argparse
import os
import platform
import re
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from benchmarks import harness


def list_benchmarks() -> list[str]:
    """Return the names of the benchmark modules, without importing them."""
    names = []
    for path in sorted(Path(__file__).parent.glob("*.py")):
        if re.search(r"^def run_benchmark\(", path.read_text(encoding="utf-8"), re.MULTILINE):
            names.append(path.stem)
    return names


def main() -> None:
    names = list_benchmarks()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("name", nargs="?", choices=names, help="default: all of them")
    parser.add_argument("--loans", type=int, help="default: depends on the benchmark")
    parser.add_argument("--skip", metavar="REGEX", help="skip the contenders whose names match")
    parser.add_argument(
        "--repeat", type=int, default=1, help="run each contender this many times, and keep its best time"
    )
    arguments = parser.parse_args()
    harness.options.skip, harness.options.repeat = arguments.skip, arguments.repeat
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, DuckDB {version('duckdb')}"
    )
    for name in [arguments.name] if arguments.name else names:
        benchmark = import_module(f"benchmarks.{name}")
        benchmark.run_benchmark(arguments.loans or getattr(benchmark, "DEFAULT_LOAN_COUNT", 1_000_000))


if __name__ == "__main__":
    main()
