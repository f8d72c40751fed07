"""The reference implementation of a PD model: its results in plain Python, and the cases that test it.

Each family defines `build_reference(spec) -> PdReference` in `creditsql/models/<family>/reference.py`. A reference
shares no code with the compiler, so that a defect in the SQL cannot also appear in the expected results.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence

from creditsql.config.pd import DEFAULT_RANGE
from creditsql.models.calibration import Calibration
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.verification.cases import Indeterminate, VerificationCase

ARITHMETIC_TOLERANCE = 1e-12  # relative, for a result that takes only a few floating-point operations

_MAX_LOG_ODDS = 200
_MIN_SCORED_PD = 1e-12  # a PD is clamped this far from 0 and 1 before it is converted to a score
_SCORE_ROUNDING_MARGIN = 1e-5  # an unrounded score this close to a half may round either way


class PdReference(ABC):
    """What verification needs from a PD model. A subclass must define `coverage` and `compute_pd`.

    Attributes:
        coverage: One sentence for `proven` in `verify.json`, which states what the cases cover.
        tolerance: The relative tolerance on PD and EL.
        term_values: The values to test for each term that the model adds to the scoring query. The first is typical.
        fill_rules: By feature, the user's SQL inside its effect. It is compared as text and not executed.
    """

    coverage: str
    tolerance = 1e-9
    term_values: Mapping[str, tuple[float | None, ...]] = {}
    fill_rules: Mapping[str, str] = {}

    def __init__(self, spec: ScoringSpec) -> None:
        self._spec = spec

    @property
    def cut_tolerance(self) -> float:
        """The relative distance from a cut on PD within which the rating or the decision is indeterminate."""
        return self.tolerance

    @abstractmethod
    def compute_pd(self, case: VerificationCase) -> float | None:
        """Return the final PD of `case`, after any calibration, or None if an input is missing."""

    def compute_score(self, case: VerificationCase, pd: float | None) -> float | Indeterminate | None:
        """Return the score of `case`, whose PD is `pd`. By default it is `pd` on the score scale, rounded."""
        if pd is None:
            return None
        scale = self._spec.settings.pd.scale
        clamped_pd = clamp_value(pd, _MIN_SCORED_PD, 1 - _MIN_SCORED_PD)
        unrounded_score = scale.default_link.offset + scale.default_link.factor * math.log(1 / clamped_pd - 1)
        if abs(unrounded_score % 1 - 0.5) < _SCORE_ROUNDING_MARGIN:
            return Indeterminate.ANY
        if scale.pdo:
            return round(unrounded_score)
        return clamp_value(round(unrounded_score), *(scale.range or DEFAULT_RANGE))

    def compute_reason_strengths(self, case: VerificationCase) -> dict[str, float]:
        """Return how much worse than its reference value each feature of `case` is. Empty if there are no reasons."""
        return {}

    def generate_cases(self, typical_case: VerificationCase) -> Iterable[VerificationCase]:
        """Return variations of `typical_case` to test, in addition to those at the boundaries of the bins."""
        return ()

    def adjust_case(self, case: VerificationCase) -> VerificationCase | None:
        """Return `case` as it can be tested, or None to drop it because its PD cannot be computed."""
        return case

    def _list_pd_cuts(self) -> list[float]:
        """Return the PDs at which the rating or the decision changes."""
        cuts = list(self._spec.ratings.cuts)
        if self._spec.settings.strategy.cutoff_pd:
            cuts.append(self._spec.settings.strategy.cutoff_pd)
        return cuts


def build_pd_reference(spec: ScoringSpec) -> PdReference:
    """Return the reference implementation of `spec.pd_model`, from the `reference` module of its family."""
    reference: PdReference = spec.pd_model.family.load_module("reference").build_reference(spec)
    return reference


def clamp_value(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def compute_sigmoid(log_odds: float) -> float:
    return 1 / (1 + math.exp(-clamp_value(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)))


def interpolate_line(knots: Sequence[tuple[float, float]], outer_slope: float, x: float) -> float:
    """Evaluate at `x` the piecewise-linear function through `knots`, which continues at `outer_slope` beyond them."""
    knots_below = [knot for knot in knots if knot[0] <= x]
    knots_above = [knot for knot in knots if knot[0] > x]
    knot_x, knot_y = knots_below[-1] if knots_below else knots_above[0]
    slope = outer_slope
    if knots_below and knots_above:
        next_x, next_y = knots_above[0]
        slope = (next_y - knot_y) / (next_x - knot_x)
    return knot_y + (x - knot_x) * slope


def apply_calibration(pd: float, calibration: Calibration | None) -> float:
    """Return `pd` after `calibration`, or unchanged if that is None."""
    if calibration is None:
        return pd
    log_odds = -math.log(1 / clamp_value(pd, calibration.floor, 1 - calibration.floor) - 1)
    knots = calibration.knots or [(0.0, calibration.intercept)]
    return compute_sigmoid(interpolate_line(knots, calibration.slope, log_odds))
