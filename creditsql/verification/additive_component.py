"""An additive component of a model, evaluated from its printed table: a scorecard, or an LGD or CCF regression."""

from collections.abc import Iterable
from math import fsum
from typing import Any

from creditsql.features.feature import Bin, Feature
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.verification.cases import VerificationCase
from creditsql.verification.printed_feature import PrintedFeature


class AdditiveComponent:
    """A constant plus one contribution for each feature.

    Args:
        spec: Supplies the data type of each feature.
        features: The features of the component.
        bin_field: The field of a bin that holds its contribution, such as "points" or "coefficient".
        constant: The base points or the intercept.
    """

    def __init__(self, spec: ScoringSpec, features: Iterable[Feature[Any]], bin_field: str, constant: float) -> None:
        self.features = [PrintedFeature(feature, spec.get_column_type(feature.name)) for feature in features]
        self._bin_field = bin_field
        self._constant = constant

    def get_contribution(self, feature_bin: Bin) -> float:
        return float(getattr(feature_bin, self._bin_field))

    def list_contributions(self, case: VerificationCase) -> list[float]:
        """Return the contribution of each of `features` for `case`."""
        return [self.get_contribution(feature.find_bin(case.values[feature.name])) for feature in self.features]

    def compute_total(self, case: VerificationCase) -> float:
        return fsum([self._constant, *self.list_contributions(case)])


def build_loss_components(spec: ScoringSpec) -> dict[str, AdditiveComponent]:
    """Return the fitted LGD and CCF regressions, keyed as in `spec.regressions`."""
    return {
        name: AdditiveComponent(spec, regression.features, "coefficient", regression.intercept)
        for name, regression in spec.regressions.items()
    }
