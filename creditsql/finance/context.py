"""What the finance sections know about the scoring query under construction."""

from collections.abc import Set
from dataclasses import dataclass

from creditsql.config.loan import LoanSettings
from creditsql.config.model_settings import FinanceInput, ModelSettings
from creditsql.features.scope import BoundExpression, ColumnScope
from creditsql.models.default_curve import HazardInterval, build_hazard_intervals
from creditsql.models.scoring_spec import ScoringSpec

# The user's SQL for these inputs may read the computed columns `pd` and `lgd`.
INPUTS_READING_RESULTS = ("stage_2", "stage_3", "downturn_lgd")
READABLE_RESULTS = ("pd", "lgd")
_SEASONING_INPUTS = ("term", "months_on_book", "remaining_term")


@dataclass(frozen=True)
class FinanceContext:
    """The inputs of the finance sections.

    Attributes:
        settings: The model's settings.
        loan: `[loan]`, completed from `[strategy]` and `[ead]`.
        inputs: The per-loan inputs that the selected outputs require, by their key in the project file.
        expressions: The SQL of each of those inputs, bound to the query's columns.
        terms: The columns of the CTE `loan_terms`, such as "closed" and "in_default".
        repayment: The repayment type, if it is a constant. Otherwise the column `repayment` holds it.
        curve: The default curve, as intervals of constant hazard.
        pd_ends_at_maturity: Whether the PD of a loan that matures before the horizon covers only its term.
    """

    settings: ModelSettings
    loan: LoanSettings
    inputs: dict[str, FinanceInput]
    expressions: dict[str, BoundExpression]
    terms: Set[str]
    repayment: str | None
    curve: list[HazardInterval]
    pd_ends_at_maturity: bool

    @property
    def seasoning_terms(self) -> dict[str, str]:
        """The user's SQL for each column that the seasoned PD reads."""
        if not self.loan.is_seasoned:
            return {}
        return {f"given_{key}": self.inputs[key].text for key in _SEASONING_INPUTS if key in self.inputs}


def build_finance_context(spec: ScoringSpec, required: Set[str], terms: Set[str], scope: ColumnScope) -> FinanceContext:
    """Collect the finance inputs that are among the `required` names, and bind their columns in `scope`."""
    inputs, expressions = {}, {}
    for key, finance_input in spec.settings.finance_inputs.items():
        if key not in required:
            continue
        # A bare `pd` or `lgd` is the user's own column.
        reads_results = (
            key in INPUTS_READING_RESULTS and not scope.columns.parse_expression(finance_input.text).bare_column
        )
        inputs[key] = finance_input
        expressions[key] = scope.bind_expression(finance_input.text, READABLE_RESULTS if reads_results else ())

    loan = spec.settings.loan_terms
    return FinanceContext(
        settings=spec.settings,
        loan=loan,
        inputs=inputs,
        expressions=expressions,
        terms=terms,
        repayment=loan.limits["repayment"].parse_constant(loan.repayment or ""),
        curve=build_hazard_intervals(spec.curve_points),
        pd_ends_at_maturity=spec.pd_ends_at_maturity and loan.term is not None,
    )
