"""Executes the nodes of a plan for one run. Readers see none of its writes until the run is committed."""

import math
from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from itertools import islice
from typing import Any

from creditsql.backends.run_log import AuditResult, Fallback, Partition, PublishedRelation, RunLog
from creditsql.backends.store import Store, build_relation_query, select_all
from creditsql.compiler.dag import Node
from creditsql.datasets.project_sources import annotate_node_errors
from creditsql.diagnostics import log, log_step
from creditsql.errors import AuditError
from creditsql.finance.sections import RUN_SUMMARY_COLUMNS
from creditsql.refresh.run_builder import RunBuilder, SummaryValue
from creditsql.schema.names import AUDIT_PREFIX
from creditsql.sqlgen.nodes import quote_identifier, to_identifier
from creditsql.sqlgen.templates import render_sql

# Limits on the offending rows that an audit's message quotes.
_MAX_EXAMPLE_ROWS = 3
_MAX_EXAMPLE_COLUMNS = 8
_MAX_EXAMPLE_VALUE_LENGTH = 40


class NodeExecutor:
    """Executes nodes on the store's engine, and records their results in `builder`."""

    def __init__(self, store: Store, run_log: RunLog, builder: RunBuilder) -> None:
        self._store = store
        self._engine = store.engine
        self._run_log = run_log
        self._builder = builder

    def register_relation(self, name: str, relation: PublishedRelation) -> None:
        """Register `relation` under `name` for this run, and create its view for later nodes to read."""
        self._builder.relations[name] = relation
        run_log = self._run_log.with_run(self._builder.build_run("published"))
        self._engine.create_view(build_relation_query(self._store, run_log, name, relation), name)

    def execute_node(self, node: Node) -> None:
        """Store, audit or register `node`, according to its type. A "step" node is not executable."""
        with log_step(node.name, self._builder.timings), annotate_node_errors(node):
            match node.node_type:
                case "dated":
                    self._write_partition(node)
                case "audit":
                    self._run_audit(node)
                case "table":
                    self._write_partition(node)
                    self._builder.relations[node.name] = PublishedRelation(table_from_run=self._builder.run_id)
                case "history":
                    relation = PublishedRelation(dates_of=node.dependencies[0], public=node.public)
                    self.register_relation(node.name, relation)
                case "summary" | "view":
                    is_small = node.node_type == "summary"
                    relation = PublishedRelation(view=node.text, reads=node.dependencies, small=is_small)
                    self.register_relation(node.name, relation)
                case _:
                    raise ValueError(f"Cannot execute node {node.name!r} of type {node.node_type!r}.")

    def raise_if_blocked(self) -> None:
        """Raise `AuditError` if an audit with the severity "block" has failed."""
        failures = [_format_audit_failure(result) for result in self._builder.audit_results if result.blocks]
        if failures:
            raise AuditError("\n".join(["Nothing was published, because an audit failed.", *failures]))

    def count_fallbacks(self) -> None:
        """Record the loans that fell in a bin with no training loans."""
        fallbacks = self._builder.fallbacks
        for row in self._engine.run_query(render_sql("monitoring/fallbacks.sql")):
            fallbacks.append(Fallback(**dict(zip(Fallback.model_fields, row, strict=True))))
        if fallbacks:
            features = ", ".join(dict.fromkeys(fallback.feature for fallback in fallbacks))
            use_count = sum(fallback.loans for fallback in fallbacks)
            log.info(f"Bins with no training loans were used {use_count:,} times: {features}")

    def record_summary(self) -> None:
        """Record the totals of the latest date that this run scored, or else of the latest published date."""
        summary = self._fetch_summary_row("portfolio_summary", max(self._builder.pending_dates, default=None))
        if not summary:
            return
        for relation, key_by_column in RUN_SUMMARY_COLUMNS.items():
            if relation in self._builder.relations:
                row = self._fetch_summary_row(relation, summary["as_of"])
                summary |= {key: row.get(column) for column, key in key_by_column.items()}
        self._builder.summary = {key: _to_summary_value(value) for key, value in summary.items()}

    def _fetch_summary_row(self, relation: str, as_of: date | None) -> dict[str, Any]:
        query = render_sql("refresh/summary_row.sql", relation=to_identifier(relation), as_of=as_of)
        rows = self._engine.run_query(query)
        if not rows:
            return {}
        return dict(zip(self._engine.describe_columns(query), rows[0], strict=True))

    def _write_partition(self, node: Node) -> int:
        """Store the node's rows, create a view of them, and return the row count."""
        partition = Partition(self._builder.run_id, node.name)
        row_count = self._store.write_partition(partition, node.text)
        query = select_all(self._store, partition)
        self._engine.create_view(query, node.name)
        self._builder.partition_schemas[node.name] = self._engine.describe_columns(query)
        return row_count

    def _run_audit(self, node: Node) -> None:
        failure_count = self._write_partition(node)
        result = AuditResult(
            audit=node.name.removeprefix(AUDIT_PREFIX),
            severity=node.severity,
            failures=failure_count,
            detail=self._describe_offending_rows(node) if failure_count else None,
        )
        self._builder.audit_results.append(result)
        if failure_count and not result.blocks:
            log.warning(_format_audit_failure(result))

    def _describe_offending_rows(self, node: Node) -> str:
        column_names = self._builder.partition_schemas[node.name]
        view = quote_identifier(node.name).to_text(node.dialect)
        rows = self._engine.run_query(f"SELECT * FROM {view} LIMIT {_MAX_EXAMPLE_ROWS}")
        examples = "; ".join(_format_example_row(column_names, row) for row in rows)
        return f"{node.description}: {examples}"


def _to_summary_value(value: SummaryValue | Decimal | date) -> SummaryValue:
    """Convert a value from the engine to one that JSON can hold."""
    if isinstance(value, date):
        return str(value)
    if isinstance(value, Decimal):
        is_integer = value.is_finite() and value == value.to_integral_value()
        value = int(value) if is_integer else float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def _format_example_row(column_names: Iterable[str], row: Iterable[object]) -> str:
    fields = islice(zip(column_names, row, strict=True), _MAX_EXAMPLE_COLUMNS)
    return ", ".join(f"{name} {_format_example_value(value)}" for name, value in fields)


def _format_example_value(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, float):
        return f"{value:.6g}"
    return str(value)[:_MAX_EXAMPLE_VALUE_LENGTH]


def _format_audit_failure(result: AuditResult) -> str:
    rows = "1 row" if result.failures == 1 else f"{result.failures:,} rows"
    return f'{result.audit}, {rows}. {result.detail}. See: creditsql query "SELECT * FROM {AUDIT_PREFIX}{result.audit}"'
