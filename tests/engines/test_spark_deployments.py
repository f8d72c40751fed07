"""Spark on separate executors and through Spark Connect, and its lease and error conditions."""

import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from engine_projects import EngineProject
from model_fixtures import assert_matches_oracle, build_model, build_scorecard_feature, generate_edge_loans
from servers import needs_spark, require_spark
from shared_files import ROOT

from creditsql.backends.registry import open_engine, open_store
from creditsql.errors import DataError, ProjectError
from creditsql.features.binning import CategoricalBinning, NumericBinning

pytestmark = needs_spark

_SCORING_SCRIPT = """
import json, pathlib, sys
import creditsql
from creditsql.backends.registry import open_engine

address, directory = sys.argv[1], pathlib.Path(sys.argv[2])
with open_engine(address, directory) as engine:
    engine.create_view(f"SELECT * FROM {engine.format_query(engine.find_table('portfolio/'))}", "loans")
    scores = engine.stream_query(creditsql.load(directory / "model.json").to_sql("loans", "spark")).read_all()
print(json.dumps(scores.sort_by("id").to_pylist()))
"""


def assert_scores_in_subprocess(address, directory):
    scorecard = [
        build_scorecard_feature("income", NumericBinning(cuts=(0.7, 30.0)), [1, 20, 300, 7]),
        build_scorecard_feature("home", CategoricalBinning(groups=(("RENT",), ("${x}",))), [5, 50, 9, 11]),
    ]
    model = build_model(scorecard, data={"id": "id"})
    loans = [loan | {"id": index} for index, loan in enumerate(generate_edge_loans(model))]
    model.save(directory / "model.json")
    pq.write_to_dataset(pa.Table.from_pylist(loans), directory / "portfolio", max_rows_per_file=10, row_group_size=10)
    process = subprocess.run(
        [sys.executable, "-c", _SCORING_SCRIPT, address, directory], cwd=ROOT, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert_matches_oracle(model, loans, json.loads(process.stdout))


def test_scores_on_separate_executors(tmp_path, monkeypatch):
    require_spark()
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
    assert_scores_in_subprocess("spark:local-cluster[2,1,1024]", tmp_path)
    assert (tmp_path / "metastore_db").is_dir()  # so the next process finds the tables


def test_scores_through_spark_connect(spark_connect_address, tmp_path):
    assert_scores_in_subprocess(spark_connect_address, tmp_path)


def test_lease_excludes_a_second_refresh_until_it_expires(spark_address, tmp_path, monkeypatch):
    schema = EngineProject(spark_address, tmp_path).output_schema
    with open_engine(spark_address, tmp_path) as engine:
        first, second = (open_store(engine, tmp_path / directory, schema) for directory in ("first", "second"))
        with first.acquire_lock():
            with pytest.raises(DataError, match="Another refresh"), second.acquire_lock():
                pass
            monkeypatch.setattr("creditsql.backends.spark.lease.EXPIRY_SECONDS", -1)
            with second.acquire_lock(), pytest.raises(DataError, match="another took over"):
                first.drop_partitions([])


def test_missing_objects_are_recognized_by_their_error_condition(spark_address, tmp_path):
    with open_engine(spark_address, tmp_path) as engine:
        with pytest.raises(ProjectError) as error:
            engine.run_query("SHOW TABLES IN no_such_schema")
        assert error.value.condition == "SCHEMA_NOT_FOUND"
        assert open_store(engine, tmp_path, "no_such_schema").list_partitions() == set()
        for name in ("no_such_table", "no_such_schema.loans", "no_such_directory/", "no_such_file.parquet"):
            with pytest.raises(DataError, match="Spark has no table"):
                engine.find_table(name)
