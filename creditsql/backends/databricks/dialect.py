"""Databricks' dialect, which has Spark's functions, rewrites and limits."""

from dataclasses import replace

from creditsql.backends.spark.dialect import DIALECT as SPARK_DIALECT

# Tables are Delta tables by default, so dbt needs no file format.
DIALECT = replace(SPARK_DIALECT, name="databricks", sqlglot_name="databricks", dbt_file_format=None)
