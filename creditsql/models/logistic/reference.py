"""The reference implementation of logistic regression: the sigmoid of the intercept plus each feature's effect."""

import math

from creditsql.models.logistic.spec import LogisticFeature, LogisticModel
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.verification.cases import CaseValue, VerificationCase
from creditsql.verification.printed_feature import PrintedFeature
from creditsql.verification.reference import PdReference, apply_calibration, clamp_value, compute_sigmoid

_MIN_MAGNITUDE = 1e-300  # PostgreSQL raises an error when a product underflows
_MAX_REASON_STRENGTH = 100_000


def build_reference(spec: ScoringSpec) -> PdReference:
    """Return the reference implementation of `spec.pd_model`, which must be a logistic regression."""
    assert isinstance(spec.pd_model, LogisticModel)
    return LogisticReference(spec, spec.pd_model)


class LogisticReference(PdReference):
    coverage = "They cover each coefficient, and each constant fill for a missing number."

    def __init__(self, spec: ScoringSpec, regression: LogisticModel) -> None:
        super().__init__(spec)
        self._regression = regression
        self._printed_features = {
            feature.name: PrintedFeature(feature, spec.get_column_type(feature.name)) for feature in regression.features
        }
        self.fill_rules = {feature.name: feature.fill_rule for feature in regression.features if feature.fill_rule}

    def compute_pd(self, case: VerificationCase) -> float:
        effects = [self._compute_effect(feature, case) for feature in self._regression.features]
        log_odds = math.fsum([self._regression.intercept, *effects])
        return apply_calibration(compute_sigmoid(log_odds), self._regression.calibration)

    def compute_reason_strengths(self, case: VerificationCase) -> dict[str, float]:
        strengths = {}
        for feature in self._regression.features:
            strength = self._compute_effect(feature, case) - feature.reference
            strengths[feature.name] = clamp_value(strength, -_MAX_REASON_STRENGTH, _MAX_REASON_STRENGTH)
        return strengths

    def adjust_case(self, case: VerificationCase) -> VerificationCase | None:
        """Drop a case that would execute a fill rule, and raise magnitudes that would underflow."""
        if any(_to_finite_number(case.values[name]) is None for name in self.fill_rules):
            return None
        adjusted_values = {}
        for feature in self._regression.features:
            number = _to_finite_number(case.values[feature.name])
            if number is not None and 0 < abs(number) < _MIN_MAGNITUDE:
                adjusted_values[feature.name] = math.copysign(_MIN_MAGNITUDE, number)
        return case.with_values(case.description, adjusted_values)

    def _compute_effect(self, feature: LogisticFeature, case: VerificationCase) -> float:
        """Return the log-odds that `feature` adds: coefficient x value for a number, else its bin's coefficient."""
        value = case.values[feature.name]
        number = _to_finite_number(value)
        if number is None:
            number = feature.fill
        if feature.coefficient is not None and number is not None:
            return feature.coefficient * number
        category = value if isinstance(value, str) else None
        return float(self._printed_features[feature.name].find_bin(category).coefficient)


def _to_finite_number(value: CaseValue) -> float | None:
    return value if isinstance(value, float) and math.isfinite(value) else None
