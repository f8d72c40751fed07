"""The CTE `loan_terms`: the amounts, flags and user-supplied values that PD, LGD and EAD read."""

from collections.abc import Iterable

from creditsql.compiler.pd_compiler import LoanTerm, load_configured_pd_compiler
from creditsql.config.limits import SHARE, Limit
from creditsql.config.losses import EadSettings
from creditsql.config.model_settings import ModelSettings
from creditsql.features.scope import ColumnScope
from creditsql.sqlgen.cte_builder import Cte
from creditsql.sqlgen.templates import FormulaLibrary

_CCF_LIMIT = Limit(high=2)  # fees can take the credit conversion factor (CCF) above 1
_AMOUNT_LIMIT = Limit(
    low=-1e300,  # a margin below the largest double, so that no sum overflows
    high=1e300,
    advice="The loan's exposure is infinite. Correct its amount, or use NULLIF where [ead] divides by zero.",
    requirement="be finite",
)

_values = FormulaLibrary("macros/values.sql")


def list_loan_terms(settings: ModelSettings) -> list[LoanTerm]:
    """Return every term that the settings define, whether or not an output requires it."""
    terms = list(load_configured_pd_compiler(settings).list_terms(settings))
    if settings.lgd and settings.lgd.given:
        terms.append(LoanTerm("given_lgd", settings.lgd.given, "lgd", limit=SHARE, label="The given LGD"))
    if settings.data.closed:
        terms.append(LoanTerm("closed", settings.data.closed, "closed", "boolean"))
    if settings.data.in_default:
        terms.append(LoanTerm("in_default", settings.data.in_default, "in_default", "boolean"))
    if settings.ead:
        terms += _list_ead_terms(settings.ead)
    return terms


def uses_ccf(ead: EadSettings) -> bool:
    """Return whether EAD applies a credit conversion factor. The current balance of a term loan needs none."""
    if ead.given or not (ead.fitted or ead.ccf):
        return False
    return bool(ead.limit or not ead.balance)


def add_term_columns(cte: Cte, terms: Iterable[LoanTerm], scope: ColumnScope) -> None:
    for term in terms:
        expression = scope.bind_expression(term.text)
        value = _values.flag(expression) if term.data_type == "boolean" else _values.number(expression)
        cte.add_column(term.name, value)


def _list_ead_terms(ead: EadSettings) -> list[LoanTerm]:
    terms = []
    amount = ead.amount or ead.balance or ead.given
    if amount:
        terms.append(LoanTerm("amount", amount, "amount"))
    if ead.given:
        return [*terms, _build_amount_term("given_ead", "given", ead.given)]
    drawn = ead.balance or ead.amount
    if drawn:
        terms.append(_build_amount_term("drawn", "balance" if ead.balance else "amount", drawn))
    if ead.limit:
        terms.append(_build_amount_term("credit_limit", "limit", ead.limit))
    if ead.ccf and uses_ccf(ead):
        terms.append(LoanTerm("given_ccf", ead.ccf, "ead", limit=_CCF_LIMIT, label="The given CCF"))
    return terms


def _build_amount_term(name: str, key: str, text: str) -> LoanTerm:
    return LoanTerm(name, text, "ead", limit=_AMOUNT_LIMIT, label=f"`{key}` in [ead]")
