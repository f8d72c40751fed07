"""The base class of the stores that use a schema on a server: one table for each partition, and one for the run log."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence

from creditsql.backends.engine import Engine
from creditsql.backends.run_log import Partition, PublishedRelation, Run, RunLog
from creditsql.backends.union import UnionBranch, build_union_by_name, exclude_hidden_columns
from creditsql.errors import DataError, ProjectError
from creditsql.schema.names import HIDDEN_PREFIX
from creditsql.sqlgen.nodes import Sql, quote_identifier, to_table

RUN_LOG_TABLE = f"{HIDDEN_PREFIX}ledger"
_PARTITION_NAME = re.compile(rf"{HIDDEN_PREFIX}(?P<run_id>\d{{6}})_(?P<name>\w+)")


class SchemaStore(ABC):
    """Implements the reading methods of `Store`. A subclass adds locking, writing and publishing."""

    engine: Engine
    _INLINE_CTE_HINT = ""  # the keywords that make the engine inline a CTE at each reference

    def __init__(self, engine: Engine, schema: str) -> None:
        self.engine = engine
        self._schema = schema

    def read_run_log(self) -> RunLog:
        if RUN_LOG_TABLE not in self._list_relation_names():
            return RunLog([])
        return RunLog(
            Run.from_json(entry, f"Run {run_id} in {self._schema}.{RUN_LOG_TABLE}")
            for run_id, entry in self._read_run_log_rows()
        )

    def list_partitions(self) -> set[Partition]:
        partitions = set()
        for name in self._list_relation_names():
            if match := _PARTITION_NAME.fullmatch(name):
                partitions.add(Partition(int(match["run_id"]), match["name"]))
        return partitions

    def read_partitions(self, partitions: Sequence[Partition]) -> Sql:
        tables = [self._to_table(format_partition_name(partition)) for partition in partitions]
        if len(tables) == 1:
            return tables[0]
        types = self.engine.describe_columns(f"SELECT * FROM {tables[0].to_text(self.engine.dialect)}")
        columns = exclude_hidden_columns(types)
        return build_union_by_name([UnionBranch(table, columns) for table in tables])

    @abstractmethod
    def _list_relation_names(self) -> Collection[str]:
        """List every table and view in the schema, including the user's."""

    def _read_run_log_rows(self) -> list[tuple[int, str]]:
        return self.engine.run_query(f"SELECT run, entry FROM {self._qualify_name(RUN_LOG_TABLE)}")

    def _to_table(self, name: str) -> Sql:
        return to_table(*self._schema.split("."), name)

    def _qualify_name(self, name: str) -> str:
        return self._to_table(name).to_text(self.engine.dialect)

    def _build_standalone_query(
        self, name: str, relations: Mapping[str, PublishedRelation], queries: Mapping[str, str]
    ) -> str:
        """Return the query of `name` with its dependencies as CTEs, so that no published view depends on another."""
        dependencies = set(relations[name].reads)
        for other_name in reversed(list(relations)):  # each relation comes after those that it reads
            if other_name in dependencies:
                dependencies.update(relations[other_name].reads)
        ctes = []
        for other_name in relations:
            if other_name in dependencies:
                identifier = quote_identifier(other_name).to_text(self.engine.dialect)
                ctes.append(f"{identifier} AS {self._INLINE_CTE_HINT} ({queries[other_name]})")
        if not ctes:
            return queries[name]
        return f"WITH {', '.join(ctes)} SELECT * FROM ({queries[name]}) AS published"

    def _reject_name_conflicts(self, user_relations: Collection[str]) -> None:
        """Raise ProjectError if there are any `user_relations`, which publishing would replace."""
        if user_relations:
            raise ProjectError(
                f"{self._schema}.{min(user_relations)} was not created by creditsql, so it cannot be replaced. "
                "Rename it, or set `schema` in [data] to a schema that only creditsql uses."
            )


def create_lock_error(schema: str) -> DataError:
    """Return the error to raise when another session holds the writers' lock on `schema`."""
    return DataError(f"Another refresh of the schema {schema} is running. Try again when it has finished.")


def format_partition_name(partition: Partition) -> str:
    """Return the name of the table that stores `partition`."""
    return f"{HIDDEN_PREFIX}{partition.run_id:06}_{partition.name}"


def require_schema(schema: str | None) -> str:
    """Return `schema`, or raise ProjectError if it is None."""
    if schema is None:
        raise ProjectError('With `engine`, set `schema` in [data]: where creditsql may write, such as "credit_risk".')
    return schema
