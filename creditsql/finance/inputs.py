"""The validated per-loan inputs that all finance sections read: `sql/finance/inputs.sql`."""

from creditsql.config.finance_rules import uses_term_ccf
from creditsql.config.model_settings import ModelSettings
from creditsql.finance.context import INPUTS_READING_RESULTS, READABLE_RESULTS, FinanceContext
from creditsql.finance.section import FinanceSection
from creditsql.schema.output_column import Dependencies, OutputColumn
from creditsql.sqlgen.cte_builder import CteBuilder
from creditsql.sqlgen.nodes import to_identifier
from creditsql.sqlgen.templates import FormulaLibrary

_formulas = FormulaLibrary("finance/inputs.sql")
_values = FormulaLibrary("macros/values.sql")
_CONVERSIONS = {"boolean": _values.flag, "text": _formulas.choice, "number": _values.number}

COLUMNS = (
    OutputColumn(
        "current_exposure",
        "What the loan owes today, with the part of the undrawn limit that would be drawn by default",
        dependencies=("ead",),
        stored_as="creditsql_owed_today",
        condition=lambda settings: settings.provision or settings.capital,
    ),
)
MART_COLUMNS = (
    OutputColumn(
        "exposure",
        "What open loans owe today, with the undrawn part that would be drawn by default",
        number_format="money",
    ),
    OutputColumn("unscored_exposure", "The exposure of the unscored loans", number_format="money"),
)


def list_intermediates(settings: ModelSettings) -> Dependencies:
    dependencies: Dependencies = {"valid_pd": ("pd",), "valid_lgd": ("lgd",)}
    for key, finance_input in settings.finance_inputs.items():
        if key in INPUTS_READING_RESULTS:
            dependencies[key] = tuple(name for name in READABLE_RESULTS if name in finance_input.text.lower())
    return dependencies


def add_ctes(query: CteBuilder, context: FinanceContext) -> None:
    """Add `given_<key>` for each input, and `<key>` for each that has a range."""
    raw_inputs = query.add_cte("raw_finance_inputs")
    valid_inputs = query.add_cte("finance_inputs", "A value that is out of range becomes NULL.")
    for key, finance_input in context.inputs.items():
        raw_column = to_identifier(f"given_{key}")
        raw_inputs.add_column(raw_column, _CONVERSIONS[finance_input.data_type](context.expressions[key]))
        if finance_input.limit:
            valid_inputs.add_column(key, _formulas.valid_input(raw_column, finance_input.limit))

    valid_inputs.add_if_required("valid_pd", _formulas.valid_pd())
    valid_inputs.add_if_required("valid_lgd", _formulas.valid_lgd())
    if uses_term_ccf(context.settings):
        valid_inputs.add_if_required("current_exposure", _formulas.drawn_exposure("closed" in context.terms))
    else:
        valid_inputs.add_if_required("current_exposure", to_identifier("ead"))


SECTION = FinanceSection(
    is_enabled=lambda settings: True,
    add_ctes=add_ctes,
    columns=COLUMNS,
    list_intermediates=list_intermediates,
    mart_columns=MART_COLUMNS,
)
