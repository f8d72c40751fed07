"""Fixtures for the three engines. `engine` runs a test on each, and `engine.register_table` loads its data."""

import os
import shutil
import socket
import sys
from importlib.util import find_spec

import pytest
from shared_files import skip_or_fail

from benchmarks.postgres import find_postgres, start_temporary_postgres
from creditsql.backends.registry import open_engine

# Spark is slow to start, so under pytest-xdist one worker runs all of its tests.
needs_spark = pytest.mark.xdist_group("spark")
SERVER_ENGINES = ["postgres", pytest.param("spark", marks=needs_spark)]
ENGINES = ["duckdb", *SERVER_ENGINES]
_ADDRESS_FIXTURES = {"postgres": "postgres_url", "spark": "spark_address"}


def get_address(request, backend_name):
    """Return the address of the test server of a backend, starting it if necessary. None for DuckDB."""
    if backend_name == "duckdb":
        return None
    return request.getfixturevalue(_ADDRESS_FIXTURES[backend_name])


@pytest.fixture(scope="session")
def postgres_url():
    if find_postgres() is None:
        skip_or_fail("needs PostgreSQL's server and psycopg")
    with start_temporary_postgres() as url:
        yield url


def _find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def require_spark():
    if find_spec("pyspark") is None or not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        skip_or_fail("needs PySpark and Java")


@pytest.fixture(scope="session")
def spark_address(tmp_path_factory):
    """One local Spark for the whole run. CREDITSQL_TEST_SPARK=sc://... names a running server to use instead."""
    require_spark()
    if address := os.environ.get("CREDITSQL_TEST_SPARK"):
        yield address
        return
    from pyspark.sql import SparkSession

    os.environ["PYSPARK_PYTHON"] = sys.executable
    settings = {
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("spark")),
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",  # on a few rows, it costs more than it saves
        "spark.hadoop.mapreduce.fileoutputcommitter.marksuccessfuljobs": "false",
        # The same Spark also serves Spark Connect, on a free port.
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(_find_free_port()),
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield "spark"
    session.stop()


@pytest.fixture(scope="session")
def spark_connect_address(spark_address):
    if find_spec("grpc") is None:
        skip_or_fail("needs PySpark's connect extra")
    if spark_address.startswith("sc://"):
        return spark_address
    from pyspark.sql import SparkSession

    port = SparkSession.builder.getOrCreate().sparkContext.getConf().get("spark.connect.grpc.binding.port")
    return f"sc://127.0.0.1:{port}"


@pytest.fixture(scope="session", params=ENGINES)
def engine_address(request):
    """The value of `engine` in a project file: None for DuckDB."""
    return get_address(request, request.param)


@pytest.fixture
def engine(engine_address, tmp_path):
    with open_engine(engine_address, tmp_path) as engine:
        yield engine
