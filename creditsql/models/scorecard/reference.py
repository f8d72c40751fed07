"""The reference implementation of a scorecard: the sum of the printed points, and the PD of that score."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from creditsql.models.scorecard.spec import Scorecard
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.verification.additive_component import AdditiveComponent
from creditsql.verification.cases import CaseValue, VerificationCase
from creditsql.verification.reference import ARITHMETIC_TOLERANCE, PdReference, compute_sigmoid, interpolate_line

_MAX_DISTINCT_SCORES = 2_000


def build_reference(spec: ScoringSpec) -> PdReference:
    """Return the reference implementation of `spec.pd_model`, which must be a scorecard."""
    assert isinstance(spec.pd_model, Scorecard)
    return ScorecardReference(spec, spec.pd_model)


class ScorecardReference(PdReference):
    coverage = "They cover the nearest scores on both sides of each rating cut."
    tolerance = ARITHMETIC_TOLERANCE

    def __init__(self, spec: ScoringSpec, scorecard: Scorecard) -> None:
        super().__init__(spec)
        self._scorecard = scorecard
        self._points = AdditiveComponent(spec, scorecard.features, "points", scorecard.base or 0)

    def compute_pd(self, case: VerificationCase) -> float:
        return self._convert_score_to_pd(self._points.compute_total(case))

    def compute_score(self, case: VerificationCase, pd: float | None) -> float:
        return self._points.compute_total(case)

    def compute_reason_strengths(self, case: VerificationCase) -> dict[str, float]:
        return {
            feature.name: feature.reference - points
            for feature, points in zip(self._scorecard.features, self._points.list_contributions(case), strict=True)
        }

    def generate_cases(self, typical_case: VerificationCase) -> Iterator[VerificationCase]:
        """Yield cases with the nearest attainable scores on both sides of each boundary on the score scale."""
        cases = [typical_case.with_values("", values) for values in self._list_distinct_score_inputs()]
        cases.sort(key=self._points.compute_total)
        scores = [self._points.compute_total(case) for case in cases]
        for boundary_index, description in sorted(self._locate_boundaries(scores).items()):
            for index in range(max(boundary_index - 1, 0), min(boundary_index + 2, len(cases))):
                yield cases[index].with_values(f"score = {scores[index]:.10g}, {description}")

    def _convert_score_to_pd(self, score: float) -> float:
        link = self._scorecard.link
        return compute_sigmoid(interpolate_line(link.knots or [(link.offset, 0.0)], -1 / link.factor, score))

    def _locate_boundaries(self, sorted_scores: Sequence[float]) -> dict[int, str]:
        """Return the description of each boundary, by its insertion index in `sorted_scores`."""
        strategy = self._spec.settings.strategy
        boundaries = {0: "the lowest score", len(sorted_scores): "the highest score"}
        for knot_score, _ in self._scorecard.link.knots:
            boundaries[bisect_left(sorted_scores, knot_score)] = "at a bend of the PD curve"
        if strategy.cutoff is not None:
            boundaries[bisect_left(sorted_scores, strategy.cutoff)] = "at the cut-off"
        for pd_cut in self._list_pd_cuts():
            # PD decreases with the score, so the search is on its negation.
            index = bisect_left(sorted_scores, -pd_cut, key=lambda score: -self._convert_score_to_pd(score))
            boundaries[index] = "at the cut-off" if pd_cut == strategy.cutoff_pd else "at a rating's cut"
        return boundaries

    def _list_distinct_score_inputs(self) -> list[dict[str, CaseValue]]:
        """Return feature values for each attainable score, or for each small interval if there are too many scores."""
        options_by_feature: dict[str, list[tuple[CaseValue, float]]] = {}
        point_ranges = []
        for feature in self._points.features:
            values = [example.value for example in feature.examples]
            bin_points = [self._points.get_contribution(example.bin) for example in feature.examples]
            options_by_feature[feature.name] = list(zip(values, bin_points, strict=True))
            point_ranges.append(max(bin_points) - min(bin_points))
        bucket_width = sum(point_ranges) / _MAX_DISTINCT_SCORES or 1

        # Dynamic programming over the features: each bucket keeps one partial sum, and the values that produce it.
        buckets: dict[int, tuple[float, tuple[CaseValue, ...]]] = {0: (0.0, ())}
        for options in options_by_feature.values():
            next_buckets = {}
            for partial_sum, previous_values in buckets.values():
                for value, points in options:
                    total = partial_sum + points
                    next_buckets[round(total / bucket_width)] = (total, (*previous_values, value))
            buckets = next_buckets
        return [dict(zip(options_by_feature, inputs, strict=True)) for _, inputs in buckets.values()]
