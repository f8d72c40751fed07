import pytest
from model_fixtures import STYLES, build_model, build_scorecard_feature, run_sql

from creditsql.features.binning import NumericBinning


def compute_reasons(style, points_above_reference, reason_texts=None):
    """Return the reasons of a loan that has 20 points on each feature."""
    features = [
        build_scorecard_feature(name, NumericBinning(cuts=()), [20, 0], 20 - gap)
        for name, gap in points_above_reference.items()
    ]
    model = build_model(features, pd={"reasons": {"wording": reason_texts or {}}})
    (row,) = run_sql(model, [dict.fromkeys(points_above_reference, 1.0)], style)
    return [row[f"reason_{rank}"] for rank in (1, 2, 3, 4)]


@pytest.mark.parametrize("style", STYLES)
class TestReasons:
    def test_only_points_below_reference_count_and_ties_follow_feature_order(self, style):
        assert compute_reasons(style, {"A": -12, "B": 4, "C": -12, "D": 0}) == ["A", "C", None, None]

    def test_fractional_points_determine_order(self, style):
        assert compute_reasons(style, {"A": -0.2, "B": -3.1, "C": -3.7, "D": 0.2, "E": -4}) == ["E", "C", "B", "A"]

    def test_four_largest_reasons_are_returned(self, style):
        assert compute_reasons(style, {"A": -1, "B": -2, "C": -3, "D": -4, "E": -5, "F": -6}) == ["F", "E", "D", "C"]

    def test_loan_above_every_reference_has_no_reasons(self, style):
        assert compute_reasons(style, {"A": 1, "B": 0}) == [None] * 4

    def test_features_with_same_reason_text_are_summed(self, style):
        reason_texts = {"A": "Late payments", "c": "Late payments", "D": "Income", "E": "Income"}
        actual = compute_reasons(style, {"A": -5, "B": -8, "C": -6, "D": -3, "E": 4}, reason_texts)
        assert actual == ["Late payments", "B", None, None]

    def test_reason_text_is_escaped(self, style):
        reason_texts = {"A": "It's {{ 1 + 1 }} */ ${x}", "B": "'); DROP TABLE loans; --"}
        assert compute_reasons(style, {"A": -2, "B": -1}, reason_texts) == [*reason_texts.values(), None, None]
