"""Runs each contender in a separate process, and prints the results.

A contender is a module-level function. It does its imports and setup, and returns the workload: a function of no
arguments. Only the workload counts as work time. If it returns a dictionary, the entries become extra columns.
"""

import json
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

Workload = Callable[[], object]
_ROOT = Path(__file__).parent.parent


@dataclass
class BenchmarkOptions:
    skip: str | None = None
    repeat: int = 1


options = BenchmarkOptions()


@dataclass(frozen=True)
class Timing:
    """The measurements of one contender.

    Attributes:
        name: Its label in the results.
        work: The seconds that the workload took.
        process: The seconds that the process took, including start-up and imports.
        peak_bytes: The peak resident memory of the process.
        extra_columns: Further results, by column heading.
    """

    name: str
    work: float
    process: float
    peak_bytes: int
    extra_columns: dict[str, object] = field(default_factory=dict)


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="creditsql-bench-") as directory:
        yield Path(directory)


def measure_contender(
    name: str, contender: Callable[..., Workload], *arguments: object, repeat: int | None = None
) -> Timing | None:
    """Time `contender(*arguments)()` in a new process. Return None if `--skip` matches `name`."""

    def measure_once() -> Timing:
        with create_temporary_directory() as directory:
            call_path, result_path = directory / "call.pickle", directory / "result.json"
            call_path.write_bytes(pickle.dumps((contender, arguments)))
            seconds, peak_bytes = _launch_process([sys.executable, "-m", "benchmarks.worker", call_path, result_path])
            work, extra_columns = json.loads(result_path.read_text())
        return Timing(name, work, seconds, peak_bytes, extra_columns)

    return _measure_best(name, measure_once, repeat)


def measure_command(name: str, *command: str | Path, repeat: int | None = None) -> Timing | None:
    """Time `command` as a whole process. Pass `repeat=1` if it is not idempotent."""

    def measure_once() -> Timing:
        seconds, peak_bytes = _launch_process(command)
        return Timing(name, seconds, seconds, peak_bytes)

    return _measure_best(name, measure_once, repeat)


def select_fastest(timings: Iterable[Timing | None]) -> Timing | None:
    return min(filter(None, timings), key=lambda timing: timing.work, default=None)


def is_skipped(name: str) -> bool:
    return bool(options.skip and re.search(options.skip, name))


def print_timings(title: str, timings: Iterable[Timing | None]) -> None:
    """Print a table of `timings`, with each work time also as a multiple of the first."""
    completed = [timing for timing in timings if timing]
    extra_headings = list(dict.fromkeys(key for timing in completed for key in timing.extra_columns))
    rows = [
        [
            timing.name,
            f"{timing.work:.3g}",
            f"{timing.work / completed[0].work:.2f}",
            f"{timing.process:.3g}",
            f"{timing.peak_bytes / 1e6:,.0f}",
            *(timing.extra_columns.get(key, "") for key in extra_headings),
        ]
        for timing in completed
    ]
    print_table(title, ["Contender", "Work (s)", "Relative", "Process (s)", "Peak (MB)", *extra_headings], rows)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---", *["---:"] * (len(header) - 1)], *rows):
        print("| " + " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row) + " |")
    sys.stdout.flush()


def _measure_best(name: str, measure_once: Callable[[], Timing], repeat: int | None = None) -> Timing | None:
    if is_skipped(name):
        return None
    print(f"running {name}", file=sys.stderr)
    return select_fastest(measure_once() for _ in range(repeat or options.repeat))


def _launch_process(command: Sequence[str | Path]) -> tuple[float, int]:
    launcher = [sys.executable, "-S", Path(__file__).with_name("launcher.py"), *command]
    process = subprocess.run(launcher, capture_output=True, text=True, cwd=_ROOT)
    if process.returncode:
        raise SystemExit(f"A contender failed with status {process.returncode}:\n{process.stderr}")
    seconds, peak_bytes = process.stdout.split()
    return float(seconds), int(peak_bytes)
