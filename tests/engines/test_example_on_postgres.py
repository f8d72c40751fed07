"""The example project uses nearly every feature. On PostgreSQL it must publish what it publishes on DuckDB."""

import re
import shutil

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from engine_projects import EngineProject
from project_fixtures import generate_loans

import creditsql
from creditsql.demo.example import write_demo


@pytest.fixture(scope="module")
def duckdb_project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("example")
    write_demo(directory, 4_000)
    project = creditsql.Project(directory)
    project.fit()
    project.refresh()
    return project


@pytest.fixture(scope="module")
def deployment(duckdb_project, postgres_url, tmp_path_factory):
    deployment = EngineProject(postgres_url, tmp_path_factory.mktemp("postgres"))
    deployment.load_table("history", pq.read_table(duckdb_project.directory / "data/history.parquet"))
    deployment.load_table("portfolio", pq.read_table(duckdb_project.directory / "data/portfolio"))
    text = (duckdb_project.directory / "creditsql.toml").read_text()
    deployment.write_project(re.sub(r'"data/(history|portfolio)[^"]*"', r'"$bank.\1"', text))
    return deployment


def sort_rows(frame):
    return frame.sort_values(list(frame.select_dtypes(exclude="float")), ignore_index=True)


def test_published_relations_match_duckdb(duckdb_project, deployment):
    shutil.copy(duckdb_project.model_file, deployment.directory)
    postgres_project = creditsql.Project(deployment.directory)
    run = postgres_project.refresh()
    assert (run.audits, run.fallbacks) == (duckdb_project.runs()[0].audits, duckdb_project.runs()[0].fallbacks)
    public_names = [name for name, relation in run.relations.items() if relation.public]
    for name in public_names:
        expected = sort_rows(duckdb_project.query(f"SELECT * FROM {name}"))
        for reference in (name, f"{deployment.output_schema}.{name}"):
            actual = sort_rows(postgres_project.query(f"SELECT * FROM {reference}"))
            pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-11, atol=1e-12, obj=reference)


def test_fit_and_validation_match_duckdb(duckdb_project, deployment):
    postgres_project = creditsql.Project(deployment.directory)
    model = postgres_project.fit()
    pd.testing.assert_frame_equal(model.scorecard(), duckdb_project.model().scorecard())
    assert model.fingerprint == duckdb_project.model().fingerprint
    pd.testing.assert_frame_equal(
        postgres_project.validate().metrics(), duckdb_project.validate().metrics(), check_dtype=False
    )


def test_holdout_split_without_an_id_matches_duckdb(deployment):
    history = generate_loans(1500).drop(columns=["id", "risk"])
    history = history.round({"income": -1}).assign(lent=100.0)  # creates many duplicate rows
    deployment.load_table("anonymous", pa.table(history))
    model = creditsql.fit(f"{deployment.source_schema}.anonymous", engine=deployment.address, default="bad")
    assert model.spec.development.holdout == creditsql.fit(history, default="bad").spec.development.holdout
