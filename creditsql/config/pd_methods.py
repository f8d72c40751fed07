"""The sections under `[pd]` for methods other than the scorecard."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from creditsql.schema.frozen_model import FrozenModel, SqlText

NEEDS_CALIBRATION = (
    "a market-implied PD includes a risk premium, so it is not a default rate. Calibrate it first: set `calibration` "
    "in [pd] to fit it to the defaults in `train`, or give `intercept` and `slope` in [pd.real_world]"
)
SearchValues = PositiveInt | Annotated[tuple[PositiveInt, ...], Field(min_length=1)]


class TreeSettings(FrozenModel):
    """The keys that `[pd.forest]` and `[pd.boosting]` share.

    If `trees` or `depth` is a list, cross-validation selects one of its values.
    """

    trees: SearchValues = 100
    depth: SearchValues
    min_leaf: PositiveInt = 20
    folds: Annotated[int, Field(ge=2)] = 3
    sample: Annotated[int, Field(ge=100)] = 250_000


class ForestSettings(TreeSettings):
    """The `[pd.forest]` section."""

    depth: SearchValues = 6


class BoostingSettings(TreeSettings):
    """The `[pd.boosting]` section."""

    depth: SearchValues = 4
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.07


class RealWorldCalibration(FrozenModel):
    """The `[pd.real_world]` section: log-odds of default = intercept + slope * market-implied log-odds."""

    intercept: float
    slope: PositiveFloat = 1.0


class MarketSettings(FrozenModel):
    """The base class of `[pd.merton]` and `[pd.cds]`, whose keys are SQL over one company's row.

    Attributes:
        outputs: The columns that the method adds to the scores.
        ranges: The valid range of each input that is often supplied in the wrong unit.
    """

    outputs: ClassVar[tuple[str, ...]]
    ranges: ClassVar[dict[str, tuple[int, int]]]

    @property
    def terms(self) -> dict[str, str]:
        """The SQL of each input that is set, by its name in the scoring query."""
        return {f"market_{key}": text for key, text in self if isinstance(text, str)}


class MertonSettings(MarketSettings):
    """The `[pd.merton]` section: the inputs of the structural model."""

    equity: SqlText
    debt: SqlText
    rate: SqlText
    equity_volatility: SqlText | None = None
    asset_volatility: SqlText | None = None
    drift: SqlText | None = None

    outputs = ("asset_value", "asset_volatility", "distance_to_default", "converged", "pd_basis")
    ranges: ClassVar = {"equity_volatility": (0, 8), "asset_volatility": (0, 8), "rate": (-1, 1), "drift": (-2, 2)}

    @model_validator(mode="after")
    def _check_volatility(self) -> Self:
        if (self.equity_volatility is None) == (self.asset_volatility is None):
            raise ValueError(
                "set exactly one of `equity_volatility` and `asset_volatility` (estimated from a price history)"
            )
        return self


class CdsSettings(MarketSettings):
    """The `[pd.cds]` section: a credit default swap's spread, or a bond's price and terms."""

    recovery: SqlText
    spread: SqlText | None = None
    price: SqlText | None = None
    coupon: SqlText | None = None
    maturity: SqlText | None = None
    rate: SqlText | None = None
    coupons_a_year: PositiveInt = 2

    outputs = ("hazard", "converged", "pd_basis")
    ranges: ClassVar = {"recovery": (0, 1), "spread": (0, 2), "price": (0, 3), "coupon": (0, 1), "rate": (-1, 1)}

    @model_validator(mode="after")
    def _check_instrument(self) -> Self:
        bond_keys = ["price", "coupon", "maturity", "rate"]
        supplied_keys = [key for key in ("spread", *bond_keys) if getattr(self, key)]
        if supplied_keys not in (["spread"], bond_keys):
            raise ValueError(
                "set either a swap's `spread`, or a bond's `price`, `coupon`, `maturity` and `rate`, "
                f"got {supplied_keys}"
            )
        return self
