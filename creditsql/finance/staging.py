"""Each loan's IFRS 9 stage and the reason for it: `sql/finance/staging.sql`."""

from typing import NamedTuple

from creditsql.config.finance import ProvisionSettings
from creditsql.config.model_settings import ModelSettings
from creditsql.finance.context import FinanceContext
from creditsql.finance.section import FinanceSection
from creditsql.schema.output_column import Dependencies, OutputColumn
from creditsql.sqlgen.cte_builder import CteBuilder
from creditsql.sqlgen.nodes import Sql, to_identifier
from creditsql.sqlgen.templates import Formula, FormulaLibrary

_formulas = FormulaLibrary("finance/staging.sql")

COLUMNS = (
    OutputColumn(
        "pd_lifetime",
        "Probability of default within the remaining term",
        dependencies=("hazard_scale", "months_left", "impaired"),
    ),
    OutputColumn(
        "stage",
        "The IFRS 9 stage",
        dependencies=("impaired", "year_pd", "origination_pd", "stage_2"),
        number_format="plain",
    ),
    OutputColumn("stage_reason", "Why the loan is in its stage", data_type="text", dependencies=("stage",)),
)


class StageRule(NamedTuple):
    """A loan gets the `stage` and `reason` of the first rule whose `condition` holds."""

    condition: Sql | Formula
    stage: int | None
    reason: str


def list_intermediates(settings: ModelSettings) -> Dependencies:
    return {"impaired": ("in_default", "closed", "days_past_due", "stage_3"), "origination_pd": ("term",)}


def add_ctes(query: CteBuilder, context: FinanceContext) -> None:
    provision = context.settings.provision
    assert provision is not None
    rules = _list_rules(provision, context)
    tests_pd_increase = "stage" in query.required and "origination_pd" in context.inputs

    cte = query.add_cte("impairment")
    stage_3_conditions = [rule.condition for rule in rules if rule.stage == 3]
    cte.add_if_required("impaired", _formulas.impaired(stage_3_conditions, "closed" in context.terms))
    if tests_pd_increase:
        cte.add_column("origination_forward_hazard", _formulas.origination_forward_hazard())
    if "pd_lifetime" in query.required:
        cte.add_column("lifetime_hazard", _formulas.lifetime_hazard(context.curve))

    if tests_pd_increase:
        cte = query.add_cte("credit_change", "The PD of the next year, as it was expected at origination.")
        cte.add_column("origination_forward_pd", _formulas.origination_forward_pd())

    cte = query.add_cte("stages")
    cte.add_if_required("stage", _formulas.stage(rules))
    cte.add_if_required("stage_reason", _formulas.stage_reason(rules))
    cte.add_if_required("pd_12m", _formulas.one_if_impaired(to_identifier("year_pd")))
    cte.add_if_required("pd_lifetime", _formulas.pd_lifetime())


def _list_rules(provision: ProvisionSettings, context: FinanceContext) -> list[StageRule]:
    has_days_past_due = "days_past_due" in context.inputs
    has_origination_pd = "origination_pd" in context.inputs
    rules = []
    if "closed" in context.terms:
        rules.append(StageRule(to_identifier("closed"), None, "closed"))

    if "in_default" in context.terms:
        rules.append(StageRule(to_identifier("in_default"), 3, "in default"))
    if has_days_past_due:
        days = provision.stage_3_days
        rules.append(StageRule(_formulas.is_past_due_at_least(days), 3, f"{days} or more days past due"))
    if "stage_3" in context.inputs:
        rules.append(StageRule(to_identifier("given_stage_3"), 3, "stage 3 rule"))

    if has_days_past_due:
        days = provision.stage_2_days
        rules.append(StageRule(_formulas.is_days_past_due_missing(), None, "days past due missing"))
        rules.append(StageRule(_formulas.is_past_due_over(days), 2, f"over {days} days past due"))
    if has_origination_pd:
        rules.append(StageRule(_formulas.has_pd_increased(provision), 2, "PD rise since origination"))
    if "stage_2" in context.inputs:
        rules.append(StageRule(to_identifier("given_stage_2"), 2, "stage 2 rule"))
    if has_origination_pd:
        rules.append(StageRule(_formulas.is_pd_increase_unknown(), None, "PD rise unknown"))

    return [*rules, StageRule(_formulas.is_performing(), 1, "performing")]


SECTION = FinanceSection(
    is_enabled=lambda settings: settings.provision,
    add_ctes=add_ctes,
    columns=COLUMNS,
    list_intermediates=list_intermediates,
)
