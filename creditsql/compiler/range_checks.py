"""Range checks on user-supplied values, which, unlike fitted ones, can be in the wrong unit, such as 45 for 45%.

The scoring query can report each loan's first violation. `score` stops at one, and a refresh audits them all.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from creditsql.compiler.loan_terms import list_loan_terms
from creditsql.config.limits import Limit
from creditsql.config.model_settings import ModelSettings
from creditsql.schema.output_column import OutputColumn
from creditsql.sqlgen.cte_builder import Cte
from creditsql.sqlgen.templates import FormulaLibrary

VIOLATION_COLUMNS = (
    OutputColumn("violation_index", "The index of the first range check that fails", stored_as="creditsql_fault"),
    OutputColumn("violation_value", "The value that fails it", data_type="text", stored_as="creditsql_fault_value"),
)

_formulas = FormulaLibrary("macros/limits.sql")


@dataclass(frozen=True)
class RangeCheck:
    """The check of one user-supplied value.

    Attributes:
        measure: The name to select so that the scoring query computes `column`.
        column: The column of the scoring query that holds the value.
        label: The value's name in a message.
        text: The user's SQL for the value.
        limit: The allowed range.
    """

    measure: str
    column: str
    label: str
    text: str
    limit: Limit

    def describe_violation(self, value: str) -> str:
        return self.limit.describe_violation(f"{self.label} ({self.text})", value)


def list_range_checks(settings: ModelSettings, required: Set[str]) -> list[RangeCheck]:
    """Return the checks on the values that the `required` columns read. The settings validate constant inputs."""
    checks = []
    for term in list_loan_terms(settings):
        if term.limit and term.is_required(required):
            checks.append(RangeCheck(term.name, term.name, term.label, term.text, term.limit))
    for key, (section, text, limit) in settings.finance_inputs.items():
        if key in required and limit and limit.parse_constant(text) is None:
            checks.append(RangeCheck(key, f"given_{key}", f"`{key}` in [{section}]", text, limit))
    return checks


def add_violation_columns(cte: Cte, checks: Sequence[RangeCheck]) -> None:
    cte.add_if_required("violation_index", _formulas.violation_index(checks))
    cte.add_if_required("violation_value", _formulas.violation_value(checks))
