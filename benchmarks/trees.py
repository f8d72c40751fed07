"""One forest of 100 trees of depth 6, compiled to SQL by creditsql and by orbital, against scikit-learn.

The targets are to compile ten times as fast as orbital, and to run twice as fast. Both queries run on DuckDB, from
Parquet to Parquet. creditsql's compile time includes reading the forest. Its parity check is timed separately.
"""

import pickle
from pathlib import Path

from benchmarks.harness import Workload, create_temporary_directory, measure_contender, print_timings
from benchmarks.synthetic import NUMERIC_FEATURES, get_history_file

DEFAULT_LOAN_COUNT = 1_000_000
_TRAINING_LOAN_COUNT = 50_000
_CHECKED_LOAN_COUNT = 10_000


def write_inputs(directory: Path, loan_count: int) -> None:
    """Write the loans, the forest and its PDs. Missing values are filled, because orbital does not support them."""
    import pandas as pd
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline

    frame = pd.read_parquet(get_history_file(loan_count), columns=[*NUMERIC_FEATURES, "defaulted"])
    features = frame[NUMERIC_FEATURES].astype(float).fillna(-1)
    features.to_parquet(directory / "loans.parquet", row_group_size=122_880)
    forest = RandomForestClassifier(100, max_depth=6, random_state=0, n_jobs=-1)
    pipeline = make_pipeline(forest).fit(features[:_TRAINING_LOAN_COUNT], frame["defaulted"][:_TRAINING_LOAN_COUNT])
    (directory / "forest.pickle").write_bytes(pickle.dumps((pipeline, features[:_CHECKED_LOAN_COUNT])))
    pd.DataFrame({"pd": pipeline.predict_proba(features)[:, 1]}).to_parquet(directory / "expected.parquet")


def _save_sql(directory: Path, name: str, sql: str) -> dict[str, float]:
    (directory / f"{name}.sql").write_text(sql, encoding="utf-8")
    return {"SQL (kB)": round(len(sql) / 1e3)}


def prepare_creditsql_compilation(directory: Path) -> Workload:
    from creditsql.config.settings import Settings
    from creditsql.diagnostics import DiagnosticLog
    from creditsql.importers.conversion import translate_model
    from creditsql.importers.external_model import ExternalModel
    from creditsql.model import Model

    pipeline, loans = pickle.loads((directory / "forest.pickle").read_bytes())

    def run_workload() -> object:
        model = Model(
            translate_model(
                ExternalModel.from_fitted(pipeline, loans, None), Settings.from_keywords({}), DiagnosticLog()
            )
        )
        return _save_sql(directory, "creditsql", model.to_sql("loans", columns=["pd"]))

    return run_workload


def prepare_creditsql_conversion(directory: Path) -> Workload:
    from creditsql import convert

    pipeline, loans = pickle.loads((directory / "forest.pickle").read_bytes())
    return lambda: _save_sql(directory, "creditsql", convert(pipeline, loans).to_sql("loans", columns=["pd"]))


def prepare_orbital_compilation(directory: Path) -> Workload:
    from sklearn import linear_model

    # orbital's skl2onnx imports two classes that scikit-learn has removed. A forest needs neither.
    for name in ("PassiveAggressiveClassifier", "PassiveAggressiveRegressor"):
        setattr(linear_model, name, type(name, (), {}))
    import orbital
    import orbital.types

    pipeline, _ = pickle.loads((directory / "forest.pickle").read_bytes())

    def run_workload() -> object:
        parsed = orbital.parse_pipeline(
            pipeline, features=dict.fromkeys(NUMERIC_FEATURES, orbital.types.DoubleColumnType())
        )
        sql = orbital.export_sql("loans", parsed, dialect="duckdb")
        return _save_sql(directory, "orbital", f'SELECT "output_probability.1" AS pd FROM ({sql})')

    return run_workload


def prepare_sql_scoring(directory: Path, name: str) -> Workload:
    import duckdb

    sql = (directory / f"{name}.sql").read_text(encoding="utf-8")
    connection = duckdb.connect()
    connection.execute(f"CREATE VIEW loans AS FROM '{directory / 'loans.parquet'}'")
    return lambda: connection.execute(f"COPY ({sql}\n) TO '{directory / name}.parquet'").fetchall()


def prepare_sklearn_scoring(directory: Path) -> Workload:
    import pandas as pd

    pipeline, _ = pickle.loads((directory / "forest.pickle").read_bytes())

    def run_workload() -> None:
        pds = pipeline.predict_proba(pd.read_parquet(directory / "loans.parquet"))[:, 1]
        pd.DataFrame({"pd": pds}).to_parquet(directory / "scikit-learn.parquet")

    return run_workload


def run_benchmark(loan_count: int) -> None:
    import pandas as pd

    with create_temporary_directory() as directory:
        write_inputs(directory, loan_count)
        compiled = [
            measure_contender("creditsql", prepare_creditsql_compilation, directory),
            measure_contender(
                f"creditsql, with its check on {_CHECKED_LOAN_COUNT:,} loans", prepare_creditsql_conversion, directory
            ),
            measure_contender("orbital", prepare_orbital_compilation, directory),
        ]
        print_timings("Compiling 100 trees of depth 6", compiled)
        names = [name for name in ("creditsql", "orbital") if (directory / f"{name}.sql").exists()]
        timings = [
            *(measure_contender(name, prepare_sql_scoring, directory, name) for name in names),
            measure_contender("scikit-learn", prepare_sklearn_scoring, directory),
        ]
        expected = pd.read_parquet(directory / "expected.parquet")["pd"]
        for timing in filter(None, timings):
            actual = pd.read_parquet(directory / f"{timing.name}.parquet")["pd"].astype(float)
            timing.extra_columns["Largest error"] = float((actual - expected).abs().max())
        print_timings(f"Scoring {loan_count:,} loans with them", timings)
