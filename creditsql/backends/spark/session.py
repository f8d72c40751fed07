"""Opens a Spark session: locally, on a cluster, or through Spark Connect."""

import os
import sys
from contextlib import chdir
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from creditsql.backends.spark.errors import translate_errors
from creditsql.backends.spark.pyspark_adapter import find_running_session
from creditsql.errors import DataError

_MAX_CONNECT_RETRIES = 3  # with the default policy, a wrong address takes ten minutes to fail


def start_session(address: str, directory: Path) -> SparkSession:
    """Return a new session in this process's Spark application, which is started if there is none.

    Args:
        address: "spark" for the configured master, a "spark://" URL, or "spark:" followed by any other master.
        directory: Holds a new application's tables and catalog, unless Spark's own settings locate them.

    Raises:
        DataError: If Spark cannot start.
    """
    if running_session := find_running_session():
        return running_session.newSession()
    builder = SparkSession.builder.appName("creditsql").enableHiveSupport()  # the default catalog is not persistent
    builder = builder.config(map={"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false"})
    if address.startswith("spark://"):
        builder = builder.master(address)
    elif address != "spark":
        builder = builder.master(address.removeprefix("spark:"))
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    try:
        with chdir(directory), translate_errors():
            return builder.getOrCreate().newSession()
    except DataError as error:
        raise DataError(f"Cannot start Spark. It needs Java 17 or later, and a reachable master. {error}") from None


def connect_session(address: str) -> SparkSession:
    """Return a new session on the Spark Connect server at `address`.

    Raises:
        DataError: If the server is unreachable.
    """
    with translate_errors():
        from pyspark.sql.connect.client.retries import DefaultPolicy

        session = SparkSession.builder.remote(address).create()
    client: Any = session.client
    default_policies = client.get_retry_policies()
    try:
        client.set_retry_policies([DefaultPolicy(max_retries=_MAX_CONNECT_RETRIES)])
        with translate_errors():
            _ = session.version  # the first request to the server
    except DataError as error:
        client.close()
        raise DataError(f"Cannot connect to {address}. Check `engine`, and that the server is running.") from error
    client.set_retry_policies(default_policies)
    return session
