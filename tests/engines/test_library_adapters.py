"""These tests fail if a private attribute that an adapter module uses changes in a new release of its library."""

import pandas as pd
import pyreadstat
import pytest
import sqlglot
from servers import needs_spark
from sqlglot import exp

from creditsql.readers.pyreadstat_adapter import create_reader
from creditsql.sqlgen.sqlglot_adapter import override_handlers


def test_overridden_handler_applies_to_one_generator_only():
    dialect = sqlglot.Dialect.get_or_raise("duckdb")
    tree = sqlglot.parse_one("SELECT a + 1")
    generator = dialect.generator()
    override_handlers(generator, {exp.Literal: lambda _, literal: f"<{literal.name}>"})
    assert generator.generate(tree) == "SELECT a + <1>"
    assert dialect.generator().generate(tree) == "SELECT a + 1"


def test_pyreadstat_reader_keeps_special_missing_values(tmp_path):
    path = tmp_path / "loans.dta"
    pyreadstat.write_dta(pd.DataFrame({"income": [1.5, "a"]}), path, missing_user_values={"income": ["a"]})
    columns, _ = create_reader("dta", None)(path)
    assert columns == {"income": [1.5, "a"]}


@needs_spark
def test_spark_session_is_found_without_an_active_session(spark_address, monkeypatch):
    if spark_address != "spark":
        pytest.skip("CREDITSQL_TEST_SPARK names a remote server, so this process has no JVM")
    from pyspark.sql import SparkSession

    from creditsql.backends.spark.pyspark_adapter import find_running_session

    monkeypatch.setattr(SparkSession, "getActiveSession", lambda: None)
    assert isinstance(find_running_session(), SparkSession)
