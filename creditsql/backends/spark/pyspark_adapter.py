"""The only module that uses a private attribute of PySpark. `test_library_adapters.py` fails if that changes."""

from pyspark.sql import SparkSession


def find_running_session() -> SparkSession | None:
    """Return this thread's active session, or else the session of this process's JVM, if there is one.

    `SparkSession.active()` is not equivalent: once the process has used Spark Connect, it ignores the JVM's session.
    """
    return SparkSession.getActiveSession() or SparkSession._instantiatedSession
