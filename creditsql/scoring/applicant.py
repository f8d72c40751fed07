"""Scores one applicant at a time.

Planning the scoring query takes twenty times as long as running it on one row. So the plan is cached as a prepared
statement, on a connection that lives as long as the model. The SQL is the same as for a file.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from math import isnan
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import finalize

from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.compiler.outputs import SelectedColumn, select_outputs, select_violation_columns
from creditsql.compiler.scoring_query import build_column_catalog, compile_scoring
from creditsql.config.settings import ResourceSettings
from creditsql.errors import CreditSQLError, DataError
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.readers.missing_markers import parse_missing_values
from creditsql.schema.data_type import DataType, map_python_type
from creditsql.schema.names import normalize_name
from creditsql.sqlgen.nodes import to_literal, to_table
from creditsql.sqlgen.templates import render_sql

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_BIGINT_LIMIT = 2**63
_EXACT_DOUBLE_LIMIT = 2**53


@dataclass(frozen=True)
class _ApplicantInput:
    name: str
    position: int  # in the applicant's row
    data_type: DataType | None  # None if the model does not record it
    is_output: bool  # passed through to the result


class _ParameterType(NamedTuple):
    data_type: DataType
    is_exact_integer: bool = False  # BIGINT, so that an id is not rounded


class _Parameter(NamedTuple):
    parameter_type: _ParameterType
    text: str | None


@dataclass(frozen=True)
class _ApplicantPlan:
    inputs: list[_ApplicantInput]
    outputs: list[SelectedColumn]
    statement_names: dict[tuple[_ParameterType, ...], str] = field(default_factory=dict)


def build_applicant_frame(values: Mapping[Any, Any] | pd.Series[Any]) -> pd.DataFrame:
    """Return one applicant's values as one row. A mapping whose values are all lists is taken as columns.

    Raises:
        DataError: The lists differ in length.
    """
    import pandas as pd

    if not isinstance(values, Mapping):
        return pd.DataFrame([values.to_dict()], index=[0 if values.name is None else values.name])
    if not all(map(pd.api.types.is_list_like, values.values())):
        return pd.DataFrame([dict(values)])
    if len({len(column) for column in values.values()}) > 1:
        raise DataError("The dictionary's lists differ in length. Give each column one value for each loan.")
    return pd.DataFrame(dict(values))


class ApplicantScorer:
    """The fast path for a single row. Thread-safe."""

    def __init__(self, spec: ScoringSpec) -> None:
        self._spec = spec
        self._plans: dict[tuple[object, ...], _ApplicantPlan | None] = {}
        self._engine: DuckDBEngine | None = None
        self._lock = Lock()
        self._statement_ids = count(1)

    def score(self, names: Sequence[Any], row: Sequence[Any], selected: Sequence[str] | None) -> pa.Table | None:
        """Score one row with a prepared statement.

        Args:
            names: The column names.
            row: One value for each name.
            selected: The output columns, or None for the default ones.

        Returns:
            A table of one row, or None if a value needs parsing or is invalid. The caller then uses `Scorer`, which
            converts the value or reports the error.
        """
        cache_key = (tuple(names), selected if selected is None or isinstance(selected, str) else tuple(selected))
        with self._lock:
            if cache_key not in self._plans:
                self._plans[cache_key] = self._build_plan([str(name) for name in names], selected)
            plan = self._plans[cache_key]
            if plan is None:
                return None
            scores = self._execute_plan(plan, row)
        if scores is None:
            return None
        has_range_violation = scores.column(len(plan.outputs))[0].is_valid
        if has_range_violation:
            return None
        return scores.select(range(len(plan.outputs)))

    def _build_plan(self, names: list[str], selected: Sequence[str] | None) -> _ApplicantPlan | None:
        spec = self._spec
        positions = {normalize_name(name): position for position, name in enumerate(names)}
        outputs = select_outputs(spec.settings, selected, names)
        query = compile_scoring(spec, to_table("applicant"), outputs, build_column_catalog(spec, names), "native")
        has_duplicate_names = len(positions) < len(names)
        if has_duplicate_names or not query.inputs:
            return None
        output_keys = {normalize_name(output.source_name) for output in outputs if output.origin == "column"}
        declared_types = spec.settings.data.types | spec.types
        data_types = {normalize_name(name): data_type for name, data_type in declared_types.items()}
        inputs = []
        for name in query.inputs:
            key = normalize_name(name)
            if key not in positions:
                return None
            inputs.append(_ApplicantInput(name, positions[key], data_types.get(key), key in output_keys))
        return _ApplicantPlan(inputs, outputs)

    def _execute_plan(self, plan: _ApplicantPlan, row: Sequence[Any]) -> pa.Table | None:
        parameters = []
        for column in plan.inputs:
            parameter = _to_parameter(row[column.position], column)
            if parameter is None or self._is_missing_marker(parameter):
                return None
            parameters.append(parameter)
        signature = tuple(parameter.parameter_type for parameter in parameters)
        argument = to_literal(json.dumps([parameter.text for parameter in parameters])).to_text()
        try:
            if signature not in plan.statement_names:
                plan.statement_names[signature] = self._prepare_statement(plan, signature)
            return self._get_engine().fetch_arrow(f"EXECUTE {plan.statement_names[signature]}({argument})")
        except CreditSQLError:
            return None

    def _is_missing_marker(self, parameter: _Parameter) -> bool:
        data_type = parameter.parameter_type.data_type
        missing_values = parse_missing_values(self._spec.settings.data.missing, data_type)
        if not missing_values or parameter.text is None:
            return False
        return any(value in missing_values for value in parse_missing_values([parameter.text], data_type))

    def _prepare_statement(self, plan: _ApplicantPlan, signature: tuple[_ParameterType, ...]) -> str:
        names = [column.name for column in plan.inputs]
        columns = [(name, *parameter_type) for name, parameter_type in zip(names, signature, strict=True)]
        source = render_sql("scoring/applicant.sql", columns=columns)
        outputs = [*plan.outputs, *select_violation_columns("checked ")]
        query = compile_scoring(self._spec, source, outputs, build_column_catalog(self._spec, names), "native").sql
        statement_name = f"score_{next(self._statement_ids)}"
        self._get_engine().run_query(f"PREPARE {statement_name} AS {query.to_text()}")
        return statement_name

    def _get_engine(self) -> DuckDBEngine:
        if self._engine is None:
            stack = ExitStack()
            self._engine = stack.enter_context(DuckDBEngine(ResourceSettings(threads=1)))
            finalize(self, stack.close)
        return self._engine


def _to_parameter(value: Any, column: _ApplicantInput) -> _Parameter | None:
    """Return None unless `value` already has the data type that the model expects."""
    import pandas as pd

    expected_type = column.data_type
    if value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and isnan(value)):
        return None if expected_type is None else _Parameter(_ParameterType(expected_type), None)
    if isinstance(value, datetime) and value.tzinfo is None and not column.is_output and expected_type == "date":
        value = value.date()
    actual_type = map_python_type(type(value))
    if actual_type is None:
        return None
    if expected_type is None and actual_type == "text":  # the reader decides whether text holds a number or a date
        return None
    if expected_type is not None and actual_type != expected_type:
        return None
    is_exact_integer = type(value) is int and (
        column.is_output or expected_type is None or abs(value) >= _EXACT_DOUBLE_LIMIT
    )
    if is_exact_integer and abs(value) >= _BIGINT_LIMIT:
        return None
    return _Parameter(_ParameterType(actual_type, is_exact_integer), str(value))
