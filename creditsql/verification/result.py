"""The result of a verification. The field names are the keys of `target/verify.json`."""

from datetime import datetime
from typing import Literal, Self

from creditsql.errors import DataError
from creditsql.schema.frozen_model import FrozenModel

VerificationStatus = Literal["passed", "failed", "not run"]

_MAX_REPORTED_MISMATCHES = 5  # for each query, in the error message


class Mismatch(FrozenModel):
    """One difference between a deployed query and the model.

    Attributes:
        probe: The number of the verification case, or 0 for a formula or a constant that was compared as text.
        about: The description of the case, or the location of the text.
        result: The output column that differs, or "rows", "formula" or "constant".
        expected: The model's value, or None for NULL.
        actual: The query's value, or None for NULL.
    """

    probe: int
    about: str
    result: str
    expected: str | None
    actual: str | None

    @classmethod
    def from_changed_formula(cls, label: str) -> Self:
        return cls(probe=0, about=label, result="formula", expected="as in the model", actual="changed or absent")

    @classmethod
    def from_changed_constant(cls, line_number: int, expected: str, actual: str) -> Self:
        return cls(probe=0, about=f"line {line_number}", result="constant", expected=expected, actual=actual)

    def __str__(self) -> str:
        return f"{self.about}: {self.result} is {self.actual or 'NULL'}, but should be {self.expected or 'NULL'}"


class CheckedSql(FrozenModel):
    """The result for one deployed query.

    Attributes:
        sql: The name of the query, which is its path if it is a file.
        sha256: The hash of its text.
        same_as_compiled: Whether it equals a fresh compilation, apart from layout, comments and the loan table's name.
        results: The output columns whose values were checked.
        formulas: The user's formulas, which were compared as text and not executed.
        compared: The output columns whose SQL was compared as text.
        mismatches: The differences from the model.
        error: Why the check could not be executed.
        note: A likely cause of a failure.
    """

    sql: str
    sha256: str
    same_as_compiled: bool
    results: tuple[str, ...]
    formulas: tuple[str, ...]
    compared: tuple[str, ...]
    mismatches: tuple[Mismatch, ...] = ()
    error: str | None = None
    note: str | None = None

    @property
    def passed(self) -> bool:
        return not (self.mismatches or self.error)

    def format_failure(self) -> str:
        """Return a heading, and a line for each of the first few mismatches."""
        mismatch_count = len(self.mismatches)
        noun = "mismatch" if mismatch_count == 1 else "mismatches"
        summary = self.error or f"{mismatch_count:,} {noun}."
        lines = [f"{self.sql}: {summary} {self.note or ''}".rstrip()]
        lines += [f"  {mismatch}" for mismatch in self.mismatches[:_MAX_REPORTED_MISMATCHES]]
        return "\n".join(lines)


class CaseRecord(FrozenModel):
    """One verification case.

    Attributes:
        probe: Its number, from 1.
        about: Its description.
        values: Its inputs. After the first case, only those that differ from the first.
        expected: The expected value of each checked output column.
    """

    probe: int
    about: str
    values: dict[str, str | None]
    expected: dict[str, str | None]


class VerificationResult(FrozenModel):
    """The result of `creditsql verify`.

    Attributes:
        status: "not run" if no engine for `dialect` was available, so that only the script was written.
        model: The model's fingerprint.
        dialect: The SQL dialect that was checked.
        checked_at: When, in UTC.
        script: The path of the standalone check, relative to the project directory.
        proven: What the verification establishes, in sentences.
        not_proven: What it does not establish.
        checked: The result for each query.
        probes: The verification cases.
    """

    status: VerificationStatus
    model: str
    dialect: str
    checked_at: datetime
    script: str
    proven: tuple[str, ...]
    not_proven: tuple[str, ...]
    checked: tuple[CheckedSql, ...]
    probes: tuple[CaseRecord, ...]


class VerificationError(DataError):
    """Deployed SQL does not return the model's results.

    Attributes:
        evidence: The full result, which has also been written to `result_path`.
    """

    def __init__(self, evidence: VerificationResult, result_path: str) -> None:
        lines = [f"The SQL does not match model {evidence.model}."]
        lines += [checked_sql.format_failure() for checked_sql in evidence.checked if not checked_sql.passed]
        lines.append(f"The full result is in {result_path}.")
        super().__init__("\n".join(lines))
        self.evidence = evidence
