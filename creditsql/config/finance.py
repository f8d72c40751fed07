"""The `[provision]`, `[scenarios]`, `[capital]` and `[pricing]` sections of the project file."""

import re
from math import isclose
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from creditsql.config.limits import INTEREST_RATE, MONTHS, SHARE, YEARLY_RATE, BoundedSettings, Limit
from creditsql.config.pd import Rate, Share
from creditsql.schema.frozen_model import FrozenModel, SqlText

_MAX_SCENARIOS = 10
# The staging thresholds, and the input to which each applies.
_THRESHOLD_INPUTS = {
    "stage_2_days": "days_past_due",
    "stage_3_days": "days_past_due",
    "pd_ratio": "origination_pd",
    "min_pd_rise": "origination_pd",
}


class ProvisionSettings(BoundedSettings):
    """The `[provision]` section: staging and expected credit loss."""

    standard: Literal["ifrs9", "cecl"] = "ifrs9"
    effective_rate: SqlText | None = None

    days_past_due: SqlText | None = None
    stage_2_days: NonNegativeInt = 30  # exclusive lower bound
    stage_3_days: PositiveInt = 90  # inclusive lower bound
    origination_pd: SqlText | None = None
    pd_ratio: Annotated[float, Field(ge=1)] = 2.0
    min_pd_rise: Share = 0.0
    stage_2: SqlText | None = None
    stage_3: SqlText | None = None

    recovery_cost: SqlText | None = None
    recovery_months: SqlText | None = None

    correlation: SqlText | None = None
    through_the_cycle: bool = False
    forecast_months: Annotated[int, Field(ge=12)] | None = None

    limits = {  # noqa: RUF012
        "effective_rate": INTEREST_RATE,
        "days_past_due": Limit(0, 36_500, "It is a number of days, and 0 for a loan that is up to date."),
        "origination_pd": SHARE,
        "recovery_cost": Limit(advice="It is a share of the money recovered: write 0.1 for 10%."),
        "recovery_months": MONTHS,
        "correlation": Limit(high=0.99),
    }

    @model_validator(mode="after")
    def _check_staging_thresholds(self) -> Self:
        if self.stage_2_days >= self.stage_3_days:
            raise ValueError(
                f"`stage_2_days` must be less than `stage_3_days`, got {self.stage_2_days} and {self.stage_3_days}"
            )
        for key, input_key in _THRESHOLD_INPUTS.items():
            value = getattr(self, key)
            if value != ProvisionSettings.model_fields[key].default and not getattr(self, input_key):
                raise ValueError(f"`{key}` needs `{input_key}`, but only `{key}` is set, to {value:g}")
        return self


class Scenario(FrozenModel):
    """One entry of the `[scenarios]` section."""

    weight: Share
    z: Annotated[float, Field(ge=-6, le=6)] = 0.0  # in standard deviations; negative in a downturn
    lgd_multiplier: Annotated[float, Field(ge=0, le=10)] = 1.0
    lgd_shift: Annotated[float, Field(ge=-1, le=1)] = 0.0


def _check_scenarios(scenarios: dict[str, Scenario]) -> dict[str, Scenario]:
    for name in scenarios:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,29}", name) or name == "lifetime":
            raise ValueError(
                f"{name!r} cannot name the column ecl_{name}. Use up to 30 lower-case letters, digits and underscores, "
                "starting with a letter, and not 'lifetime'"
            )
    if len(scenarios) > _MAX_SCENARIOS:
        raise ValueError(f"there must be at most {_MAX_SCENARIOS} scenarios, got {len(scenarios)}")
    total = sum(scenario.weight for scenario in scenarios.values())
    if scenarios and not isclose(total, 1, abs_tol=1e-6):
        weights = " + ".join(f"{scenario.weight:g}" for scenario in scenarios.values())
        raise ValueError(f"the weights must sum to 1, but {weights} is {total:g}")
    return scenarios


Scenarios = Annotated[dict[str, Scenario], AfterValidator(_check_scenarios)]


class CapitalSettings(BoundedSettings):
    """The `[capital]` section: regulatory capital under the internal ratings-based approach."""

    asset_class: SqlText
    sales: SqlText | None = None
    maturity: SqlText = "2.5"
    downturn_lgd: SqlText | None = None
    floors: bool = True
    lgd_floor: SqlText | None = None
    transactor: SqlText | None = None
    ratio: Rate = 0.08

    limits = {  # noqa: RUF012
        "asset_class": Limit(choices=("residential_mortgage", "qrre", "other_retail", "corporate")),
        "sales": Limit(0, 1_000_000, "It is in millions of euros."),
        "maturity": Limit(0, 50, "It is in years."),
        "downturn_lgd": SHARE,
        "lgd_floor": SHARE,
    }

    @model_validator(mode="after")
    def _check_floors(self) -> Self:
        if not self.floors and (self.lgd_floor or self.transactor):
            raise ValueError("`lgd_floor` and `transactor` select regulatory floors, but `floors` is false")
        return self

    @property
    def basis(self) -> str:
        """The label that states which LGD the capital figures use."""
        return "downturn LGD" if self.downturn_lgd else "indicative"


class PricingSettings(BoundedSettings):
    """The `[pricing]` section: the costs that a risk-based interest rate must cover."""

    funding_rate: SqlText | None = None
    operating_cost: SqlText
    origination_cost: SqlText | None = None
    return_on_capital: SqlText
    capital_share: SqlText | None = None

    limits = {  # noqa: RUF012
        "funding_rate": Limit(-0.1, 1, YEARLY_RATE.advice),
        "operating_cost": Limit(advice="It is a yearly share of the balance: write 0.02 for 2%."),
        "origination_cost": Limit(0, 1e15, "It is an amount of money for each loan."),
        "return_on_capital": YEARLY_RATE,
        "capital_share": SHARE,
    }
