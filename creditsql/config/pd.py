"""The `[pd]` section of the project file, and its subsections for binning, selection, scaling and reason codes."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, WithJsonSchema, model_validator

from creditsql.config.pd_methods import (
    BoostingSettings,
    CdsSettings,
    ForestSettings,
    MarketSettings,
    MertonSettings,
    RealWorldCalibration,
)
from creditsql.config.scales import RatingScale, ScoreLink
from creditsql.models.families import FAMILY_BY_METHOD, USER_SUPPLIED, PdFamily, get_family
from creditsql.schema.frozen_model import FrozenModel, SqlText
from creditsql.schema.ordering import check_strictly_increasing

DEFAULT_RANGE = (300, 850)
# The default scale within DEFAULT_RANGE: a score of 600 at odds of 50 to 1, and 20 points to double the odds.
_DEFAULT_BASE_SCORE = 600
_DEFAULT_BASE_ODDS = 50
_DEFAULT_PDO = 20

Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(gt=0, lt=1)]
Trend = Literal["auto", "rising", "falling", "one_turn", "free"]
Direction = Literal["rising", "falling"]


def _check_method(method: str) -> str:
    get_family(method)
    return method


Method = Annotated[str, AfterValidator(_check_method), WithJsonSchema({"enum": list(FAMILY_BY_METHOD)})]


class BinRules(FrozenModel):
    """One entry of `[pd.bins]`: a feature's constraints or manual bins. Unset constraints come from `[pd]`."""

    max_bins: PositiveInt | None = None
    min_bin_share: Share | None = None
    trend: Trend | None = None
    special: tuple[float | str, ...] = ()
    cuts: tuple[float, ...] | None = None
    groups: tuple[Annotated[tuple[str | bool | float, ...], Field(min_length=1)], ...] | None = None

    @model_validator(mode="after")
    def _check_manual_bins(self) -> Self:
        if self.cuts is not None and self.groups is not None:
            raise ValueError("set `cuts` for a numeric feature or `groups` for a categorical one, not both")
        check_strictly_increasing(self.cuts or (), "`cuts`")
        return self

    @property
    def is_manual(self) -> bool:
        return self.cuts is not None or self.groups is not None


class BucketRules(FrozenModel):
    """The options of `creditsql buckets`."""

    n: Annotated[int, Field(ge=1, le=100)]
    by: Literal["likelihood", "mse"] | None = None
    min_share: Share = 0
    trend: Trend | Literal["monotone"] = "free"
    fixed: tuple[float, ...] = ()


class SelectionSettings(FrozenModel):
    """The `[pd.selection]` section: which candidate features enter the model."""

    keep: tuple[str, ...] = ()
    drop_weak: bool = True
    max_missing: Share | None = None
    min_iv: float | None = None
    min_chi2: float | None = None
    min_f: float | None = None
    min_auc: Share | None = None
    top_iv: PositiveInt | None = None
    top_chi2: PositiveInt | None = None
    top_f: PositiveInt | None = None
    top_auc: PositiveInt | None = None
    max_correlation: Share | None = None
    max_vif: Literal[False] | Annotated[float, Field(gt=1)] = 5.0
    max_p_value: Share | None = None
    signs: bool | None = None
    expected: dict[str, Direction] = Field(default_factory=dict)
    search: Literal["stepwise", "groups"] | None = None
    groups: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    per_group: tuple[Annotated[int, Field(ge=0)], PositiveInt] = (1, 2)

    @model_validator(mode="after")
    def _check_group_search(self) -> Self:
        if (self.search == "groups") != bool(self.groups):
            raise ValueError('`search = "groups"` and `groups` must be set together')
        minimum, maximum = self.per_group
        if minimum > maximum:
            raise ValueError(f"`per_group` must be [minimum, maximum], got [{minimum}, {maximum}]")
        return self


class ScaleSettings(FrozenModel):
    """The `[pd.scale]` section.

    Scores either span `range`, or equal `base_score` at `base_odds` (good to bad) with `pdo` points to double the odds.
    """

    range: tuple[int, int] | None = None
    base_score: float | None = None
    base_odds: PositiveFloat | None = None
    pdo: PositiveFloat | None = None

    @model_validator(mode="after")
    def _check_scale(self) -> Self:
        odds_keys = ["base_score", "base_odds", "pdo"]
        supplied_keys = [key for key in ("range", *odds_keys) if getattr(self, key) is not None]
        if supplied_keys not in ([], ["range"], odds_keys):
            raise ValueError(f"set either `range`, or all of `base_score`, `base_odds` and `pdo`, got {supplied_keys}")
        if self.range and not 20 <= self.range[1] - self.range[0] <= 100_000:
            raise ValueError(
                f"`range` must be [minimum, maximum] and span 20 to 100,000 points, got {list(self.range)}"
            )
        return self

    @property
    def fixed_link(self) -> ScoreLink | None:
        """The link that `base_score`, `base_odds` and `pdo` define, or None if they are unset."""
        if self.base_score is None or self.base_odds is None or self.pdo is None:
            return None
        return ScoreLink.from_odds(self.base_score, self.base_odds, self.pdo)

    @property
    def default_link(self) -> ScoreLink:
        """The link for a score that is derived from a PD: `fixed_link`, or the default scale mapped onto `range`."""
        low, high = self.range or DEFAULT_RANGE
        default_low, default_high = DEFAULT_RANGE
        width_ratio = (high - low) / (default_high - default_low)
        base_score = low + (_DEFAULT_BASE_SCORE - default_low) * width_ratio
        return self.fixed_link or ScoreLink.from_odds(base_score, _DEFAULT_BASE_ODDS, _DEFAULT_PDO * width_ratio)


class ReasonSettings(FrozenModel):
    """The `[pd.reasons]` section: the reference points and the text of adverse action reason codes."""

    reference: Literal["average", "cutoff"] = "average"
    wording: dict[str, str] = Field(default_factory=dict)


class RejectInferenceSettings(FrozenModel):
    """The `[pd.reject_inference]` section: how the outcomes of declined applications are inferred."""

    method: Literal["fuzzy", "parcelling"] = "fuzzy"
    odds_multiplier: PositiveFloat = 2.0


class CandidateSettings(FrozenModel):
    """The keys that `[pd]`, `[lgd]` and `[ead]` share."""

    given: SqlText | None = None
    features: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    exclude: tuple[str, ...] = ()


class PdSettings(CandidateSettings):
    """The `[pd]` section: the definition of default, and how the probability of default is modelled."""

    default: SqlText | None = None
    observed: SqlText | None = None
    horizon: Literal["lifetime"] | PositiveInt | None = None
    method: Method = "scorecard"
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.2

    max_bins: PositiveInt = 10
    min_bin_share: Share | None = None
    trend: Trend = "auto"
    bins: dict[str, BinRules] = Field(default_factory=dict)

    max_features: PositiveInt | None = None
    selection: SelectionSettings = SelectionSettings()

    rebalance: Literal["weights", "undersample", "smote"] | None = None
    reject_inference: RejectInferenceSettings | None = None
    calibration: Literal["platt", "curve"] | None = None
    long_run_rate: Rate | None = None

    scale: ScaleSettings = ScaleSettings()
    ratings: PositiveInt = 10
    master_scale: tuple[Share, ...] | dict[str, Share] | None = None
    reasons: ReasonSettings = ReasonSettings()

    fill: dict[str, SqlText] = Field(default_factory=dict)
    forest: ForestSettings | None = None
    boosting: BoostingSettings | None = None
    merton: MertonSettings | None = None
    cds: CdsSettings | None = None
    real_world: RealWorldCalibration | None = None

    @model_validator(mode="after")
    def _check_master_scale(self) -> Self:
        scale = self.master_scale
        if scale is None:
            return self
        bounds = list(scale.values() if isinstance(scale, dict) else scale)
        if not bounds or bounds[0] == 0:
            raise ValueError(f"`master_scale` must list each rating's upper PD, starting above 0, got {bounds}")
        check_strictly_increasing(bounds, "the upper PDs in `master_scale`")
        if isinstance(scale, dict) and bounds[-1] != 1:
            raise ValueError(
                f"the last PD in `master_scale` must be 1, so that every PD has a rating, got {bounds[-1]}"
            )
        return self

    @model_validator(mode="after")
    def _check_market_settings(self) -> Self:
        if self.method not in ("merton", "cds") or self.given:
            if self.merton or self.cds or self.real_world:
                raise ValueError(
                    '[pd.merton], [pd.cds] and [pd.real_world] need method = "merton" or "cds", and no `given`'
                )
        elif self.market is None:
            raise ValueError(f'method = "{self.method}" reads its prices from [pd.{self.method}], which is missing')
        elif not isinstance(self.horizon, int):
            raise ValueError(f'method = "{self.method}" needs a `horizon` in months, such as 12, got {self.horizon!r}')
        elif self.real_world and self.is_fitted:
            raise ValueError("set [pd.real_world], or fit it with `calibration` or `long_run_rate`, but not both")
        return self

    def with_source(self, *, method: str | None = None, given: str | None = None) -> Self:
        """Return these settings with the PD taken from another `method`, or from the SQL in `given`."""
        return self.replace(method=method or self.method, given=given, merton=None, cds=None, real_world=None)

    @property
    def family(self) -> PdFamily:
        """The model family that supplies the PD. `given` overrides `method`."""
        return USER_SUPPLIED if self.given else get_family(self.method)

    @property
    def awaits_import(self) -> bool:
        """Whether the PD can only be imported, because there is no `default` to fit it to."""
        return self.is_fitted and self.default is None

    @property
    def market(self) -> MarketSettings | None:
        """The section with the market inputs, or None if the PD does not come from market prices."""
        if self.given:
            return None
        return {"merton": self.merton, "cds": self.cds}.get(self.method)

    @property
    def is_fitted(self) -> bool:
        """Whether the PD needs a model file. A PD from market prices needs one only for its calibration."""
        if self.market:
            return bool(self.calibration or self.long_run_rate)
        return self.given is None

    @property
    def is_market_implied(self) -> bool:
        """Whether the PD comes from market prices with no calibration to real-world default rates."""
        return self.market is not None and not (self.is_fitted or self.real_world)

    @property
    def inference(self) -> RejectInferenceSettings:
        """The `[pd.reject_inference]` section, or its defaults if it is absent."""
        return self.reject_inference or RejectInferenceSettings()

    @property
    def user_supplied_ratings(self) -> RatingScale | None:
        """The rating scale that `master_scale` defines, or None if the ratings are fitted."""
        if not self.master_scale:
            return None
        if isinstance(self.master_scale, dict):
            return RatingScale(cuts=tuple(self.master_scale.values())[:-1], labels=tuple(self.master_scale))
        return RatingScale(cuts=tuple(cut for cut in self.master_scale if cut < 1))
