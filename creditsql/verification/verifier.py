"""Runs one verification: finds the deployed SQL, checks it against the model, and writes the result."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from creditsql.backends.engine import Engine
from creditsql.backends.registry import open_engine
from creditsql.compiler.bit_packing import SqlStyle
from creditsql.compiler.plan import SCORED, build_plan
from creditsql.compiler.scoring_query import ScoringQuery, get_fastest_style
from creditsql.config.backends import DEFAULT_BACKEND, get_address_backend
from creditsql.config.settings import Settings
from creditsql.datasets.portfolio import describe_portfolio
from creditsql.datasets.project_sources import load_user_nodes
from creditsql.diagnostics import log_step
from creditsql.errors import CreditSQLError, ProjectError
from creditsql.files import write_text
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.refresh.warehouse import get_utc_now
from creditsql.sqlgen.deployed_query import DeployedQuery
from creditsql.sqlgen.dialects import check_dialect
from creditsql.verification.coverage import build_case_records, describe_not_proven, describe_proven
from creditsql.verification.query_check import QueryChecker, has_output
from creditsql.verification.result import (
    CheckedSql,
    Mismatch,
    VerificationError,
    VerificationResult,
    VerificationStatus,
)

RESULT_FILE = "target/verify.json"

_COMPILED_HEADER = re.compile(r"Compiled by creditsql from model (?P<fingerprint>\w+)")
_BYTE_ORDER_MARK = "\ufeff"


@dataclass(frozen=True)
class _DeployedSql:
    """A query to verify. `plan_query` is the model's version of it, if it is a node of the plan."""

    name: str
    text: str
    style: SqlStyle
    plan_query: ScoringQuery | None = None


def delete_verification_result(project_directory: Path) -> None:
    """Delete `target/verify.json`. Call it before loading the model, so that no error leaves an earlier pass there."""
    (project_directory / RESULT_FILE).unlink(missing_ok=True)


def verify_deployment(
    project_directory: Path, settings: Settings, spec: ScoringSpec, sql_path: Path | None, dialect: str | None
) -> VerificationResult:
    """Check deployed SQL against `spec`, and write `target/verify.json` and `target/<dialect>/verify.sql`.

    Args:
        project_directory: The directory that contains `creditsql.toml`.
        settings: The contents of that file.
        spec: The model that the SQL must match.
        sql_path: The absolute path of the SQL to check. If None, the compiled files and the SQL that a refresh runs.
        dialect: The dialect of the SQL, by default that of the project's engine. If neither that engine nor DuckDB
            runs it, the script is written but not executed.

    Returns:
        The result, with the status "passed" or "not run".

    Raises:
        VerificationError: If a query does not match the model, or fails on the verification cases.
        ProjectError: If `dialect` is unknown, or a file cannot be read or is not a scoring query.
    """
    project_dialect = get_address_backend(settings.data.engine).name
    dialect = dialect or project_dialect
    verifier = Verifier(project_directory, settings, spec, dialect)
    if dialect not in (project_dialect, DEFAULT_BACKEND.name):
        return verifier.verify_queries(None, sql_path)
    address = settings.data.engine if dialect == project_dialect else None  # the default backend has no address
    with open_engine(address, project_directory, settings.resources) as engine:
        return verifier.verify_queries(engine, sql_path)


class Verifier:
    """Verifies the SQL of one project in one dialect."""

    def __init__(self, project_directory: Path, settings: Settings, spec: ScoringSpec, dialect: str) -> None:
        check_dialect(dialect)
        self._project_directory = project_directory
        self._settings = settings
        self._spec = spec
        self._dialect = dialect
        self._script_name = f"target/{dialect}/verify.sql"
        self._checker = QueryChecker(spec)

    def verify_queries(self, engine: Engine | None, sql_path: Path | None) -> VerificationResult:
        """Verify as `verify_deployment` describes. If `engine` is None, write the script without executing it."""
        script_path = self._project_directory / self._script_name
        if sql_path and sql_path.resolve() == script_path.resolve():
            raise ProjectError(f"{self._script_name} is the verification script. Pass the SQL that scores the loans.")
        queries = [self._read_sql_file(sql_path)] if sql_path else list(self._iter_project_queries())
        if engine is None:
            queries = queries[:1]

        checked_queries, statements = [], []
        for query in queries:
            checked_sql, statement = self._check_query(query, engine)
            checked_queries.append(checked_sql)
            statements.append(statement)
        fingerprint = self._spec.fingerprint
        header = f"-- Checks a copy of the scoring SQL against model {fingerprint}. No rows means no mismatch."
        write_text(script_path, f"{header}\n{statements[0]}\n")

        result = self._build_result(checked_queries, was_executed=engine is not None)
        result_path = self._project_directory / RESULT_FILE
        write_text(result_path, result.model_dump_json(indent=2) + "\n")
        if result.status == "failed":
            raise VerificationError(result, os.fspath(result_path))
        return result

    def _iter_project_queries(self) -> Iterator[_DeployedSql]:
        """Yield the files that `compile` wrote, then the query that a refresh runs. The script checks the first."""
        dialect = self._dialect
        style = get_fastest_style(dialect)
        portfolio = describe_portfolio(self._settings, None)
        user_nodes = load_user_nodes(self._project_directory, dialect)
        plan = build_plan(self._spec, self._settings, portfolio, user_nodes, dialect)

        compiled_directory = self._project_directory / "target" / dialect
        if (compiled_directory / "loan_scores.sql").exists():
            yield self._read_sql_file(compiled_directory / "loan_scores.sql")
        else:
            text = self._checker.compile_query(None, style).sql.to_text(dialect, pretty=True)
            yield _DeployedSql("the SQL that compile would write", text, style)
        for path in compiled_directory.glob("loan_scores_plain.sql"):
            yield self._read_sql_file(path, "plain")
        for path in compiled_directory.glob(f"plan/[0-9]*_{SCORED}.sql"):
            yield self._read_sql_file(path, style, plan.scoring)
        yield _DeployedSql("the SQL that a refresh runs", plan.nodes[SCORED].text, style, plan.scoring)

    def _read_sql_file(
        self, path: Path, style: SqlStyle | None = None, plan_query: ScoringQuery | None = None
    ) -> _DeployedSql:
        name = os.fspath(path)
        if path.is_relative_to(self._project_directory):
            name = path.relative_to(self._project_directory).as_posix()
        try:
            text = path.read_bytes().decode()
        except OSError as error:
            raise ProjectError(f"Cannot read {name}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise ProjectError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
        return _DeployedSql(name, text, style or get_fastest_style(self._dialect), plan_query)

    def _check_query(self, query: _DeployedSql, engine: Engine | None) -> tuple[CheckedSql, str]:
        """Return the result for `query`, and the statement that checks it."""
        checker, dialect = self._checker, self._dialect
        deployed = DeployedQuery(query.text.removeprefix(_BYTE_ORDER_MARK), dialect, query.name)
        plain_scoring = query.plan_query or checker.compile_query(deployed.outputs)
        check = checker.build_check(deployed, plain_scoring, dialect, query.name)
        statement = check.build_statement(deployed)

        same_style_scoring = query.plan_query or checker.compile_query(deployed.outputs, query.style)
        recompiled = DeployedQuery(same_style_scoring.sql.to_text(dialect), dialect, query.name)
        checked_sql = CheckedSql(
            sql=query.name,
            sha256=hashlib.sha256(query.text.encode()).hexdigest(),
            same_as_compiled=deployed.is_same_as(recompiled),
            results=tuple(output.name for output in check.outputs),
            formulas=tuple(check.formula_labels),
            compared=tuple(name for name in checker.scorer.text_compared_outputs if has_output(deployed, name)),
            note=self._describe_stale_header(query.text),
        )
        try:
            with log_step(f"Checked {query.name}"):
                mismatches = _fetch_mismatches(engine, statement) if engine else list(check.text_mismatches)
        except CreditSQLError as error:
            return checked_sql.replace(error=f"it fails on the verification cases. {error}"), statement

        # No case can detect a changed cut between bins with equal points, or a constant of an unchecked output.
        for line_number, expected, actual in deployed.iter_changed_constants(recompiled):
            mismatches.append(Mismatch.from_changed_constant(line_number, expected, actual))
        mismatches.sort(key=lambda mismatch: mismatch.probe > 0)  # differences in the text come first
        return checked_sql.replace(mismatches=tuple(mismatches)), statement

    def _describe_stale_header(self, text: str) -> str | None:
        """Return a note if the header comment of `text` has the fingerprint of another model."""
        match = _COMPILED_HEADER.search(text)
        if match is None or match["fingerprint"] == self._spec.fingerprint:
            return None
        return f"It was compiled from model {match['fingerprint']}: run `creditsql compile`."

    def _build_result(self, checked_queries: list[CheckedSql], *, was_executed: bool) -> VerificationResult:
        status: VerificationStatus
        if not all(checked_sql.passed for checked_sql in checked_queries):
            status = "failed"
        elif was_executed:
            status = "passed"
        else:
            status = "not run"
        return VerificationResult(
            status=status,
            model=self._spec.fingerprint,
            dialect=self._dialect,
            checked_at=get_utc_now(),
            script=self._script_name,
            proven=tuple(describe_proven(self._checker, checked_queries[0])) if status == "passed" else (),
            not_proven=tuple(describe_not_proven(self._spec, checked_queries)),
            checked=tuple(checked_queries),
            probes=tuple(build_case_records(self._checker)),
        )


def _fetch_mismatches(engine: Engine, statement: str) -> list[Mismatch]:
    return [
        Mismatch(probe=case_number, about=description, result=output_name, expected=expected, actual=actual)
        for case_number, description, output_name, expected, actual in engine.run_query(statement)
    ]
