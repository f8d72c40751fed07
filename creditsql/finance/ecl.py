"""Expected credit loss (ECL) in each scenario, and its probability-weighted mean: `sql/finance/ecl.sql`."""

from dataclasses import dataclass

from creditsql.config.finance import ProvisionSettings, Scenario
from creditsql.config.model_settings import ModelSettings
from creditsql.finance.context import FinanceContext
from creditsql.finance.schedule import LIFE_WINDOW, DiscountedSum, MonthWindow, PaymentSchedule, RateColumns
from creditsql.finance.section import FinanceRelation, FinanceSection
from creditsql.schema.output_column import Dependencies, OutputColumn
from creditsql.sqlgen.cte_builder import ColumnValue, Cte, CteBuilder
from creditsql.sqlgen.nodes import Sql, to_identifier
from creditsql.sqlgen.templates import FormulaLibrary

_formulas = FormulaLibrary("finance/ecl.sql")
_normal = FormulaLibrary("macros/normal.sql")
_staging = FormulaLibrary("finance/staging.sql")
_RATES = RateColumns.from_prefix("provision")
_YEAR_WINDOW = MonthWindow("year", 0, 12)
_BASE_SCALE = to_identifier("hazard_scale")

COLUMNS = (
    OutputColumn(
        "ecl_12m",
        "Discounted expected credit loss from defaults within 12 months",
        dependencies=("discounted_losses",),
        number_format="money",
        aggregation="sum",
    ),
    OutputColumn(
        "ecl_lifetime",
        "Discounted expected credit loss from defaults within the remaining term",
        dependencies=("discounted_losses", "lifetime_windows"),
        number_format="money",
        aggregation="sum",
    ),
    OutputColumn(
        "ecl",
        "The provision: the expected credit loss that applies to the loan's stage",
        dependencies=("booked_horizons",),
        number_format="money",
        aggregation="sum",
        is_headline=True,
    ),
)
MART_COLUMNS = (
    OutputColumn("coverage", "ECL over exposure, for the loans that have both", number_format="percent"),
    OutputColumn("standard", "IFRS 9 or CECL", data_type="text"),
    OutputColumn("scenario", "The economic scenario's name", data_type="text"),
    OutputColumn("weight", "The scenario's weight", number_format="share"),
    OutputColumn("z", "The systematic factor, in standard deviations. A downturn is negative.", number_format="plain"),
    OutputColumn("lgd_multiplier", "What the scenario multiplies LGD by", number_format="plain"),
    OutputColumn("lgd_shift", "What the scenario adds to LGD", number_format="plain"),
    OutputColumn("weighted_ecl", "The scenario's ECL times its weight", number_format="money"),
    OutputColumn("movement", "New loans, closed loans, stage transfers or remeasurement", data_type="text"),
    OutputColumn("from_stage", "The stage at the previous date"),
    OutputColumn("opening", "The provision at the previous date"),
    OutputColumn("closing", "The provision at this date"),
    OutputColumn("ecl_change", "The closing provision less the opening one"),
    OutputColumn("new_loans", "The provision on loans that joined the portfolio"),
    OutputColumn("stage_transfers", "The change in the provision on loans whose stage changed"),
    OutputColumn("remeasurement", "The change in the provision on loans that stayed in their stage"),
)


def _has_scenarios(settings: ModelSettings) -> bool:
    return bool(settings.scenarios)


RELATIONS = (
    FinanceRelation("provision_totals", "dated", "Sums of ECL for each stage and reason"),
    FinanceRelation("all_provisioned", "audit", "Loans have no provision, because a value that it needs is missing"),
    FinanceRelation("provision_summary", "summary", "The provision at each date"),
    FinanceRelation("provision_by_stage", "summary", "The provision for each date and stage"),
    FinanceRelation("provision_by_reason", "summary", "The provision for each date and reason for the stage"),
    FinanceRelation("stage_migration", "view", "Loans and their provision by stage, at one date and at the next"),
    FinanceRelation("provision_movement", "view", "Why the provision changed from one date to the next"),
    FinanceRelation("scenario_totals", "dated", "Sums of ECL in each scenario", _has_scenarios),
    FinanceRelation("provision_by_scenario", "summary", "The provision for each date and scenario", _has_scenarios),
)


def list_scenario_columns(settings: ModelSettings) -> list[OutputColumn]:
    pd_columns, ecl_columns = [], []
    for name in settings.scenarios:
        description = f"The 12-month PD in the scenario {name}"
        pd_columns.append(OutputColumn(f"pd_{name}", description, dependencies=("scenario_scales", "impaired")))
        ecl_columns.append(OutputColumn(f"ecl_{name}", f"The provision in the scenario {name}", dependencies=("ecl",)))
    return pd_columns + ecl_columns


def list_intermediates(settings: ModelSettings) -> Dependencies:
    provision = settings.provision
    assert provision is not None
    discounting = ("schedule", "interest_rate", "effective_rate")
    return {
        "scenario_scales": ("year_pd", "correlation"),
        "scenario_lgds": ("valid_lgd", "recovery_cost", "recovery_months", "current_exposure"),
        "discounted_losses": (*discounting, "scenario_scales", "scenario_lgds", "impaired"),
        "lifetime_windows": () if provision.forecast_months else ("life_window",),
        "booked_horizons": ("ecl_lifetime",) if provision.standard == "cecl" else ("ecl_lifetime", "ecl_12m", "stage"),
    }


@dataclass(frozen=True)
class _ScenarioColumns:
    """A scenario, and the names of its columns. `shifts_pd` is whether its PD differs from the model's."""

    name: str
    parameters: Scenario
    shifts_pd: bool

    @property
    def scale(self) -> Sql:
        return self.get_column("scale_in") if self.shifts_pd else _BASE_SCALE

    @property
    def year_pd(self) -> Sql:
        return self.get_column("year_pd_in") if self.shifts_pd else to_identifier("year_pd")

    def get_column(self, prefix: str) -> Sql:
        return to_identifier(f"{prefix}_{self.name}")


class _EclBuilder:
    """Adds the CTEs of ECL to a scoring query. A horizon is "12m" or "lifetime"."""

    def __init__(self, query: CteBuilder, context: FinanceContext, provision: ProvisionSettings) -> None:
        self._query = query
        self._context = context
        self._provision = provision
        self._schedule = PaymentSchedule.from_context(context)
        self._horizons = [horizon for horizon in ("12m", "lifetime") if f"ecl_{horizon}" in query.required]
        discount_input = context.inputs.get("effective_rate") or context.inputs.get("interest_rate")
        self._allows_negative_discount = bool(discount_input and discount_input.limit and discount_input.limit.low < 0)

        self._scenarios = []
        for name, scenario in (context.settings.scenarios or {"base": Scenario(weight=1)}).items():
            shifts_pd = "scenario_scales" in query.required and bool(scenario.z or provision.through_the_cycle)
            self._scenarios.append(_ScenarioColumns(name, scenario, shifts_pd))
        self._shifted_scenarios = [scenario for scenario in self._scenarios if scenario.shifts_pd]

        # With `forecast_months`, a scenario applies only until then, and the hazard reverts to the model's.
        self._windows = {"12m": _YEAR_WINDOW, "lifetime": LIFE_WINDOW}
        self._reversion_window = None
        if provision.forecast_months and "lifetime" in self._horizons:
            self._windows["lifetime"] = MonthWindow("forecast", 0, provision.forecast_months)
            self._reversion_window = MonthWindow("later", provision.forecast_months)

    def add_ctes(self) -> None:
        cte = self._query.add_cte("provision_terms")
        if self._shifted_scenarios:
            cte.add_column("year_tail", _formulas.year_tail())
        if self._horizons:
            self._add_discounting_and_lgd(cte)
        if self._shifted_scenarios:
            self._add_scenario_hazards()
        self._add_default_shares()
        self._add_scenario_losses()
        self._add_provisions()

    def _add_discounting_and_lgd(self, cte: Cte) -> None:
        inputs = self._context.inputs
        contract_rate = self._schedule.build_monthly_rate(to_identifier("interest_rate"))
        effective_rate = _formulas.monthly_effective_rate() if "effective_rate" in inputs else contract_rate
        growth_rate = contract_rate if "interest_rate" in inputs else effective_rate
        self._schedule.add_rate_columns(cte, _RATES, growth_rate, effective_rate)

        if "12m" in self._horizons:
            self._schedule.add_window_columns(cte, _YEAR_WINDOW)
        if self._reversion_window:
            self._schedule.add_window_columns(cte, self._windows["lifetime"])
            self._schedule.add_window_columns(cte, self._reversion_window)

        has_cost, has_delay = "recovery_cost" in inputs, "recovery_months" in inputs
        cte.add_column("net_recovery_factor", _formulas.net_recovery_factor(effective_rate, has_cost, has_delay))
        for scenario in self._scenarios:
            changes_lgd = scenario.parameters.lgd_multiplier != 1 or scenario.parameters.lgd_shift
            lgd = _formulas.scenario_lgd(scenario.parameters) if changes_lgd else to_identifier("valid_lgd")
            cte.add_column(scenario.get_column("lgd_in"), lgd)

    def _add_scenario_hazards(self) -> None:
        query = self._query
        query.add_cte("default_root").add_column("year_root", _normal.normal_root(to_identifier("year_tail")))
        query.add_cte("default_threshold").add_column("year_threshold", _formulas.year_threshold())
        thresholds = query.add_cte("scenario_thresholds", "The single-factor model. A negative z is a downturn.")
        tails = query.add_cte("scenario_tails")
        scales = query.add_cte("scenario_scales", "A scenario scales every month's hazard as it does the next year's.")
        for scenario in self._shifted_scenarios:
            threshold, tail = scenario.get_column("threshold_in"), scenario.get_column("tail_in")
            shifted_threshold = _formulas.scenario_threshold(scenario.parameters.z, self._provision.through_the_cycle)
            thresholds.add_column(threshold, shifted_threshold)
            tails.add_column(tail, _normal.normal_tail(threshold))
            scales.add_column(scenario.year_pd, _formulas.scenario_year_pd(threshold, tail))
            scales.add_column(scenario.scale, _formulas.scenario_hazard_scale(threshold, tail))

    def _add_default_shares(self) -> None:
        terms = self._query.add_cte("default_terms", "One geometric series for each interval of the default curve.")
        shares = self._query.add_cte(
            "default_shares", "The present value of the balance that defaults, per unit of current exposure."
        )
        inputs = self._context.inputs
        has_one_rate = not ("effective_rate" in inputs and "interest_rate" in inputs)

        def add_share(name: str, window: MonthWindow, scale: Sql) -> None:
            series = DiscountedSum(
                f"sum_{name}",
                window,
                _RATES,
                scale,
                is_at_contract_rate=has_one_rate,
                allows_negative_discount=self._allows_negative_discount,
            )
            self._schedule.add_term_columns(terms, series)
            shares.add_column(f"share_{name}", self._schedule.build_present_value(series))

        if self._reversion_window:
            add_share("after_forecast", self._reversion_window, _BASE_SCALE)
        for scenario in self._scenarios:
            for horizon in self._horizons:
                add_share(f"{horizon}_{scenario.name}", self._windows[horizon], scenario.scale)

    def _add_scenario_losses(self) -> None:
        cte = self._query.add_cte("scenario_losses")
        for scenario in self._scenarios:
            for horizon in self._horizons:
                share: ColumnValue = scenario.get_column(f"share_{horizon}")
                if horizon == "lifetime" and self._reversion_window:
                    share = _formulas.share_with_reversion(share, scenario.scale)
                loss = _formulas.scenario_loss(scenario.get_column("lgd_in"), share, self._allows_negative_discount)
                cte.add_column(scenario.get_column(f"loss_{horizon}"), loss)

    def _add_provisions(self) -> None:
        cte = self._query.add_cte("provisions")
        year_loss = self._build_weighted_loss("12m")
        lifetime_loss = self._build_weighted_loss("lifetime")
        cte.add_if_required("ecl_12m", year_loss)
        cte.add_if_required("ecl_lifetime", lifetime_loss)
        cte.add_if_required("ecl", self._build_booked_loss(year_loss, lifetime_loss))
        if not self._context.settings.scenarios:
            return
        for scenario in self._scenarios:
            booked_loss = self._build_booked_loss(scenario.get_column("loss_12m"), scenario.get_column("loss_lifetime"))
            cte.add_if_required(f"pd_{scenario.name}", _staging.one_if_impaired(scenario.year_pd))
            cte.add_if_required(f"ecl_{scenario.name}", booked_loss)

    def _build_weighted_loss(self, horizon: str) -> ColumnValue:
        losses = [(scenario.parameters.weight, scenario.get_column(f"loss_{horizon}")) for scenario in self._scenarios]
        return _formulas.weighted_loss(losses)

    def _build_booked_loss(self, year_loss: ColumnValue, lifetime_loss: ColumnValue) -> ColumnValue:
        match self._provision.standard:
            case "cecl":
                return lifetime_loss
            case "ifrs9":
                return _formulas.loss_for_stage(year_loss, lifetime_loss)


def add_ctes(query: CteBuilder, context: FinanceContext) -> None:
    assert context.settings.provision is not None
    _EclBuilder(query, context, context.settings.provision).add_ctes()


SECTION = FinanceSection(
    is_enabled=lambda settings: settings.provision,
    add_ctes=add_ctes,
    columns=COLUMNS,
    list_scenario_columns=list_scenario_columns,
    list_intermediates=list_intermediates,
    relations=RELATIONS,
    mart_columns=MART_COLUMNS,
    run_summary={"provision_summary": {"ecl": "ecl", "standard": "standard", "unscored_loans": "unprovisioned_loans"}},
)
