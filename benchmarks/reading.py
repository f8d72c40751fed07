"""Scoring a CSV file, against the same SQL over DuckDB's typed `read_csv`, and the overhead of irregular files.

Work time covers loading the model, compiling, reading, checking, scoring and writing Parquet.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness import Workload, create_temporary_directory, measure_contender, print_timings
from benchmarks.synthetic import FEATURES, get_history_file

DEFAULT_LOAN_COUNT = 5_000_000
_TRAINING_LOAN_COUNT = 200_000
_SMALL_LOAN_COUNT = 1_000
_OUTPUTS: dict[str, Sequence[str] | None] = {"all outputs": None, "score and PD": ["loan_id", "score", "pd"]}
_FORMAT_AS_CURRENCY = """REPLACE (
    FORMAT('${:,.2f}', amount::DOUBLE) AS amount,
    FORMAT('${:,.2f}', annual_income::DOUBLE) AS annual_income
)"""


def run_benchmark(loan_count: int) -> None:
    import creditsql

    with create_temporary_directory() as directory:
        model, output = directory / "model.json", directory / "scores.parquet"
        training = get_history_file(_TRAINING_LOAN_COUNT, seed=1)
        creditsql.fit(training, default="defaulted", id="loan_id", features=FEATURES).save(model)
        clean = _write_csv(directory / "clean.csv", loan_count, loan_count)
        with_footer = Path(shutil.copy(clean, directory / "footer.csv"))
        with with_footer.open("a", encoding="utf-8") as file:
            file.write("\nTotal amount funded: 0\n")
        for title, columns in _OUTPUTS.items():
            print_timings(
                f"A CSV file, {title}: {loan_count:,} loans, {clean.stat().st_size / 1e6:,.0f} MB",
                [
                    measure_contender("The same SQL over read_csv", prepare_read_csv, model, clean, output, columns),
                    measure_contender("creditsql", prepare_creditsql, model, clean, output, columns),
                    measure_contender("With a totals footer", prepare_creditsql, model, with_footer, output, columns),
                ],
            )
        clean.unlink()
        with_footer.unlink()
        reduced_count = loan_count // 5
        files = {
            "Clean": _write_csv(directory / "fifth.csv", loan_count, reduced_count),
            "Amounts like $60,000.00": _write_csv(
                directory / "formatted.csv", loan_count, reduced_count, _FORMAT_AS_CURRENCY
            ),
            f"Clean, {_SMALL_LOAN_COUNT:,} loans": _write_csv(directory / "small.csv", loan_count, _SMALL_LOAN_COUNT),
        }
        print_timings(
            f"Other files, all outputs: {reduced_count:,} loans",
            [measure_contender(name, prepare_creditsql, model, path, output, None) for name, path in files.items()],
        )


def prepare_creditsql(model: Path, loans: Path, output: Path, columns: Sequence[str] | None) -> Workload:
    from creditsql.model import load

    return lambda: load(model).score_file(loans, output, columns)


def prepare_read_csv(model: Path, loans: Path, output: Path, columns: Sequence[str] | None) -> Workload:
    from creditsql.backends.duckdb.engine import DuckDBEngine, format_file_list
    from creditsql.compiler.outputs import select_outputs
    from creditsql.compiler.scoring_query import build_column_catalog, compile_scoring
    from creditsql.model import load

    def run_workload() -> None:
        spec = load(model).spec
        with DuckDBEngine() as engine:
            source = engine.create_view(f"FROM READ_CSV({format_file_list([loans])})")
            outputs = select_outputs(spec.settings, columns, None)
            engine.write_file(
                compile_scoring(spec, source, outputs, build_column_catalog(spec), "native").sql, output, "parquet"
            )

    return run_workload


def _write_csv(path: Path, history_size: int, row_count: int, replace_clause: str = "") -> Path:
    from creditsql.backends.duckdb.engine import DuckDBEngine, format_read_parquet

    with DuckDBEngine() as engine:
        history = format_read_parquet([get_history_file(history_size)])
        columns = f"SELECT loan_id, {', '.join(FEATURES)} FROM {history} LIMIT {row_count}"
        engine.write_file(f"SELECT * {replace_clause} FROM ({columns})", path, "csv")
    return path
