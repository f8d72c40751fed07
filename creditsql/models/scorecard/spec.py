"""A points scorecard, as the model file stores it."""

from itertools import chain
from math import erfc, inf, sqrt
from typing import Annotated

from pydantic import AfterValidator, Field

from creditsql.config.scales import ScoreLink
from creditsql.features.feature import MAX_BIN_VALUE, CountedBin, Feature, check_unique_names
from creditsql.models.families import PdFamily, get_family
from creditsql.models.pd_model import Coefficient, PdModel

Points = Annotated[int | float, Field(ge=-MAX_BIN_VALUE, le=MAX_BIN_VALUE)]  # fractional only if imported
_MAX_EXACT_DECIMALS = 6


class ScorecardBin(CountedBin):
    points: Points


class ScorecardFeature(Feature[ScorecardBin]):
    reference: Annotated[float, Field(ge=-MAX_BIN_VALUE, le=MAX_BIN_VALUE)]  # the points that reasons compare with
    coefficient: float | None = None  # on the weight of evidence, if the method has one
    std_error: float | None = None
    p_value: float | None = None


class Scorecard(PdModel):
    """The score is `base` plus the points of one bin of each feature, and `link` maps it to a PD."""

    features: Annotated[tuple[ScorecardFeature, ...], Field(min_length=1), AfterValidator(check_unique_names)]
    link: ScoreLink
    base: Points | None = None  # the base row of an imported scorecard
    intercept: float | None = None
    intercept_std_error: float | None = None

    @property
    def family(self) -> PdFamily:
        return get_family("scorecard")

    @property
    def description(self) -> str:
        return f"a scorecard of {len(self.features)} features"

    @property
    def score_range(self) -> tuple[float, float]:
        """The lowest and the highest possible score."""
        return sum(map(min, self._points_by_term)), sum(map(max, self._points_by_term))

    @property
    def decimals(self) -> int | None:
        """The number of decimals in the points: 0 if fitted by creditsql, and None if too many to sum exactly."""
        all_points = list(chain.from_iterable(self._points_by_term))
        for decimals in range(_MAX_EXACT_DECIMALS + 1):
            if all(round(points, decimals) == points for points in all_points):
                return decimals
        return None

    @property
    def _points_by_term(self) -> list[list[float]]:
        return [[self.base or 0], *([entry.points for entry in feature.bins] for feature in self.features)]

    def list_coefficients(self) -> list[Coefficient]:
        rows = []
        if self.intercept is not None:
            z_value = abs(self.intercept) / (self.intercept_std_error or inf)
            rows.append(Coefficient("intercept", self.intercept, self.intercept_std_error, erfc(z_value / sqrt(2))))
        for feature in self.features:
            rows.append(Coefficient(feature.name, feature.coefficient, feature.std_error, feature.p_value))
        return rows


MODEL_CLASS = Scorecard
