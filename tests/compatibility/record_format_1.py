"""Record the format 1 fixtures. It was run once, with commit eeb6937 on PYTHONPATH. See README.md."""

import json
import lzma
import re
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from format_1_support import (
    FIXTURE_DIRECTORY,
    LEDGER_RELATIONS,
    MODEL_NAMES,
    NEW_DATE,
    RECORDED_DATES,
    REPORT_MODEL_NAMES,
    SOURCE_SCHEMA,
    WAREHOUSE_SCHEMA,
    connect_postgres,
    convert_frame,
    copy_model_project,
    count_notices_in_report,
    read_relations,
    read_snapshot,
    write_project_file,
    write_snapshot,
)
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import creditsql
from benchmarks.postgres import find_postgres, start_temporary_postgres

DATA_DIRECTORY = FIXTURE_DIRECTORY / "data"
# A DuckDB warehouse stores its own absolute path, so it is recorded at one that identifies no host or user.
RECORDING_DIRECTORY = Path("/tmp/format_1")
PORTFOLIO_TYPES = {
    "id": "BIGINT",
    "month_end": "DATE",
    "issued": "DATE",
    "first_credit": "DATE",
    "secured": "BOOLEAN",
    **dict.fromkeys(["purpose", "region", "status"], "TEXT"),
    **dict.fromkeys(["term", "age", "days_late"], "INTEGER"),
    **dict.fromkeys(["bureau", "income", "amount", "balance", "utilisation", "rate", "first_risk"], "DOUBLE PRECISION"),
}


def generate_loans(loan_count, seed):
    random = np.random.default_rng(seed)
    bureau = random.normal(680, 55, loan_count).round()
    income = random.lognormal(10.7, 0.5, loan_count).round(-3)
    amount = random.lognormal(9, 0.6, loan_count).round(-2)
    utilisation = random.beta(2, 3, loan_count).round(2)
    purpose = random.choice(["car", "home", "debt", "business"], loan_count)
    secured = random.random(loan_count) < 0.3
    term = random.choice([36, 60], loan_count)
    age = random.integers(0, 30, loan_count)
    issued = pd.Timestamp("2019-01-01") + pd.to_timedelta(random.integers(0, 48, loan_count) * 30, "D")
    log_odds = -2.8 - (bureau - 680) / 55 + 3 * utilisation + 1.5 * amount / income - secured + (purpose == "business")
    risk = 1 / (1 + np.exp(-log_odds))
    bad = random.random(loan_count) < risk
    at_default = (amount * random.normal(0.4 + term / 200, 0.08, loan_count)).round()
    has_recovery = random.random(loan_count) < 0.5 + 0.4 * secured
    recovery_rate = has_recovery * random.normal(0.25 + 0.3 * secured, 0.1, loan_count).clip(0, 1)
    columns = {
        "id": np.arange(loan_count) + seed * 10_000,
        "issued": issued.date,
        "first_credit": (issued - pd.to_timedelta(random.integers(10, 200, loan_count) * 30, "D")).date,
        "bureau": bureau,
        "income": np.where(random.random(loan_count) < 0.05, np.nan, income),
        "amount": amount,
        "utilisation": np.where(random.random(loan_count) < 0.05, -1, utilisation),
        "purpose": purpose,
        "secured": secured,
        "region": random.choice(["north", "south"], loan_count),
        "term": term,
        "age": age,
        "balance": (amount * (1 - age / term)).round(-1),
        "rate": (0.05 + risk / 4).round(2),
        "risk": risk.round(3),
        "first_risk": (risk * random.uniform(0.3, 1, loan_count)).round(3),
        "days_late": random.choice([0, 45, 120], loan_count, p=[0.85, 0.1, 0.05]),
        "status": random.choice(["open", "paid", "default"], loan_count, p=[0.86, 0.07, 0.07]),
        "equity": random.uniform(2, 20, loan_count).round(),
        "debt": random.uniform(5, 20, loan_count).round(),
        "volatility": random.uniform(0.4, 0.9, loan_count).round(2),
        "spread": (risk * 0.3 + 0.002).round(3),
        "price": (1 - risk * 0.4).round(2),
        # `warning_signal` and `recoveries` leak the outcome.
        "warning_signal": random.normal(2.0 * bad, 1).round(1),
        "recoveries": np.where(bad, (recovery_rate * at_default).round(), 0),
        "bad": bad.astype(int),
        "at_default": np.where(bad, at_default, np.nan),
        "recovered": np.where(bad, (recovery_rate * at_default).round(), np.nan),
        "observed_months": np.where(bad, random.integers(1, 13, loan_count), random.integers(12, 37, loan_count)),
    }
    return pd.DataFrame(columns)


def write_input_data():
    DATA_DIRECTORY.mkdir()
    generate_loans(1500, seed=1).to_parquet(DATA_DIRECTORY / "train.parquet", compression="zstd")
    rejects = generate_loans(500, seed=2).query("bureau < 670").drop(columns="bad")
    rejects.to_parquet(DATA_DIRECTORY / "rejects.parquet", compression="zstd", index=False)

    loans = generate_loans(32, seed=3)
    loans.loc[8, "purpose"] = "boat"  # a category that is not in the training data
    loans.loc[9, "purpose"] = None
    loans.loc[10, "bureau"] = np.nan
    loans.to_csv(DATA_DIRECTORY / "applicants.csv", index=False)

    snapshots = []
    for index, as_of in enumerate([*RECORDED_DATES, NEW_DATE]):
        snapshot = loans.assign(
            month_end=as_of,
            age=loans["age"] + index,
            bureau=loans["bureau"] - 8 * index,
            days_late=np.roll(loans["days_late"], index),
        )
        snapshots.append(snapshot.iloc[2 * index : 2 * index + 24][list(PORTFOLIO_TYPES)])
    pd.concat(snapshots).to_csv(DATA_DIRECTORY / "portfolio.csv", index=False)


def convert_forest(loans):
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["purpose"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, RandomForestClassifier(4, max_depth=4, random_state=0))
    pipeline.fit(loans[["purpose", "bureau", "income"]], loans["bad"])
    return creditsql.convert(pipeline, loans, id="id", default="bad", horizon=12)


def record_model(model_name, directory):
    copy_model_project(model_name, directory)
    project = creditsql.Project(directory)
    model_path = directory / "model.json"
    if model_name == "imported":
        project.import_card(directory / "card.csv")
    elif model_name == "converted":
        convert_forest(pd.read_parquet(directory / "train.parquet")).save(model_path)
    else:
        project.fit()
    model = creditsql.load(model_path)
    expected = {
        "fingerprint": model.fingerprint,
        "project_fingerprint": project.model().fingerprint,
        "scores": convert_frame(model.score(directory / "applicants.csv")),
    }
    if model_name in REPORT_MODEL_NAMES:
        expected["notice_counts"] = count_notices_in_report(project.report(refits=False), model_path)
        expected["metrics"] = convert_frame(project.validate().metrics())
    output_directory = FIXTURE_DIRECTORY / "models" / model_name
    shutil.copy(model_path, output_directory)
    (output_directory / "expected.json").write_text(json.dumps(expected) + "\n")


def build_warehouse(directory, postgres_url=None):
    """Make the seven runs that README.md lists."""
    shutil.copytree(FIXTURE_DIRECTORY / "warehouse_project", directory)
    write_project_file(directory, postgres_url)
    (directory / "portfolio").mkdir()
    project = creditsql.Project(directory)
    january, february, march, april = map(read_snapshot, RECORDED_DATES)

    shutil.copy(FIXTURE_DIRECTORY / "models" / "scorecard" / "model.json", directory)
    final_settings = (directory / "creditsql.toml").read_text()
    # The first model has no finance sections, so its dates have fewer columns than the later ones.
    (directory / "creditsql.toml").write_text(final_settings.partition("[loan]")[0])
    first_project = creditsql.Project(directory)
    write_snapshot(january, directory, postgres_url)
    write_snapshot(february, directory, postgres_url)
    first_project.refresh()
    write_snapshot(march, directory, postgres_url)
    first_project.refresh()
    write_snapshot(pd.concat([march, march.head(1)]), directory, postgres_url)
    with suppress(creditsql.AuditError):
        first_project.refresh()
    write_snapshot(march, directory, postgres_url)

    (directory / "creditsql.toml").write_text(final_settings)
    shutil.copy(FIXTURE_DIRECTORY / "models" / "finance" / "model.json", directory)
    project.refresh()
    write_snapshot(april, directory, postgres_url)
    project.refresh()
    project.rollback()
    project.refresh()
    return project


def record_states(project, directory, output_path, postgres_url=None):
    """Write the rows of the warehouse as archived, after a new date, and as runs 4 and 2 published them."""
    relation_names = [*project.relations(), *LEDGER_RELATIONS]
    states = {"recorded": read_relations(project.query, relation_names)}
    write_snapshot(read_snapshot(NEW_DATE), directory, postgres_url)
    project.refresh()
    states["new_date"] = read_relations(project.query, relation_names)
    project.rollback()
    project.rollback()
    states["run_4"] = read_relations(project.query, project.relations())
    project.rollback()
    states["run_2"] = read_relations(project.query, project.relations())
    output_path.write_bytes(lzma.compress(json.dumps(states).encode()))


def remove_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def record_duckdb():
    project = build_warehouse(RECORDING_DIRECTORY)
    with tarfile.open(FIXTURE_DIRECTORY / "duckdb_warehouse.tar.xz", "w:xz") as archive:
        for name in ("portfolio", "warehouse.duckdb", "warehouse.store"):
            archive.add(RECORDING_DIRECTORY / name, name, filter=remove_owner)
    record_states(project, RECORDING_DIRECTORY, FIXTURE_DIRECTORY / "duckdb_expected.json.xz")
    shutil.rmtree(RECORDING_DIRECTORY)


def record_postgres(directory, postgres_url):
    columns = ", ".join(f"{name} {sql_type}" for name, sql_type in PORTFOLIO_TYPES.items())
    with connect_postgres(postgres_url) as connection:
        connection.execute(f"CREATE SCHEMA {SOURCE_SCHEMA}; CREATE TABLE {SOURCE_SCHEMA}.loans ({columns})")
    project = build_warehouse(directory, postgres_url)
    options = ["--no-owner", "--no-privileges", "--rows-per-insert=1000", "-n", WAREHOUSE_SCHEMA, "-n", SOURCE_SCHEMA]
    dump = subprocess.check_output([find_postgres() / "pg_dump", *options, postgres_url], text=True)
    # Without psql's meta-commands, any client can run the dump.
    dump = re.sub(r"(?m)^\\(un)?restrict .*\n", "", dump)
    (FIXTURE_DIRECTORY / "postgres_warehouse.sql.xz").write_bytes(lzma.compress(dump.encode()))
    record_states(project, directory, FIXTURE_DIRECTORY / "postgres_expected.json.xz", postgres_url)


def main():
    if DATA_DIRECTORY.exists():
        raise SystemExit(f"{DATA_DIRECTORY} exists. The format 1 fixtures must not be regenerated.")
    write_input_data()
    with tempfile.TemporaryDirectory() as directory:
        for model_name in MODEL_NAMES:
            record_model(model_name, Path(directory, model_name))
        record_duckdb()
        with start_temporary_postgres() as postgres_url:
            record_postgres(Path(directory, "postgres"), postgres_url)


if __name__ == "__main__":
    main()
