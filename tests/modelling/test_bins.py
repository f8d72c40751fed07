from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from factories import expand_counts, generate_applicants, get_ordinary_bins
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import xlogy

import creditsql
from creditsql.stats.binned_rows import EventCounts
from creditsql.stats.partition import PartitionCells, PartitionConstraints, find_best_partition
from creditsql.stats.point_scaling import scale_points_to_range
from creditsql.stats.prebins import compute_quantile_cuts, find_roundest_number

METHODS = pytest.mark.parametrize("method", ["scorecard", "woe"])


def fit_binned(loans, method, **rules):
    return creditsql.fit(loans, default="bad", features=["x"], holdout=0, method=method, bins={"x": rules})


@METHODS
def test_missing_bin_has_separate_woe_and_points(method):
    model = fit_binned(expand_counts((None, 100, 40), (1.0, 900, 60)), method)
    missing = model.scorecard().set_index("bin").loc["Missing"]
    assert missing.woe == pytest.approx(np.log(1 / 6))
    assert model.score(pd.DataFrame({"x": [np.nan, 1]})).score.tolist() == [missing.points, 850]


@METHODS
def test_empty_bin_gets_average_points(method):
    model = fit_binned(expand_counts(("RENT", 300, 90), ("OWN", 700, 70)), method)
    average = round(np.average(get_ordinary_bins(model).points, weights=get_ordinary_bins(model).loans))
    assert model.score(pd.DataFrame({"x": ["BOAT", None]})).score.tolist() == [average, average]


@METHODS
def test_unobserved_special_code_gets_empty_bin(method):
    scorecard = fit_binned(
        expand_counts((-7, 200, 80), (1, 400, 20), (2, 400, 60)), method, special=[-7, -8]
    ).scorecard()
    assert scorecard.set_index("bin").loans[["Special: -7", "Special: -8"]].tolist() == [200, 0]
    assert scorecard.bin[scorecard.points.idxmin()] == "Special: -7"


@METHODS
def test_manual_cuts_are_kept_regardless_of_default_rates(method):
    model = fit_binned(expand_counts((20, 200, 20), (40, 200, 40), (60, 200, 10)), method, cuts=[30, 50])
    assert get_ordinary_bins(model).bin.tolist() == ["[-inf, 30)", "[30, 50)", "[50, inf)"]
    assert get_ordinary_bins(model).points.rank().tolist() == [2, 1, 3]


@METHODS
def test_manual_group_without_defaults_has_finite_points(method):
    model = fit_binned(
        expand_counts(("a", 20, 0), ("b", 20, 0), ("c", 500, 100), ("d", 500, 50)), method, groups=[["a", "b"]]
    )
    group = model.scorecard().set_index("bin").loc["a, b"]
    assert (group.loans, group.defaults, group.points) == (40, 0, 850)
    assert np.isfinite(group.woe)


@METHODS
def test_rising_trend_merges_violating_bins(method):
    model = fit_binned(
        expand_counts((1, 1000, 20), (2, 1000, 50), (3, 1000, 40), (4, 1000, 90)), method, trend="rising"
    )
    assert get_ordinary_bins(model).bin.tolist() == ["[-inf, 2)", "[2, 4)", "[4, inf)"]


@METHODS
@pytest.mark.parametrize(("trend", "turns"), [("falling", 0), ("one_turn", 1), ("auto", 1), ("free", 3)])
def test_trend_limits_direction_changes(method, trend, turns):
    loans = expand_counts((1, 500, 200), (2, 500, 50), (3, 500, 150), (4, 500, 20), (5, 500, 120))
    signs = np.sign(np.diff(get_ordinary_bins(fit_binned(loans, method, trend=trend)).points))
    assert np.count_nonzero(np.diff(signs)) == turns


@METHODS
def test_max_bins_and_min_bin_share_are_enforced(method):
    bins = get_ordinary_bins(
        fit_binned(generate_applicants().rename(columns={"strong": "x"}), method, max_bins=4, min_bin_share=0.2)
    )
    assert 3 <= len(bins) <= 4
    assert bins.loans.min() >= 800


def test_rare_categories_are_pooled():
    loans = expand_counts(("a", 1000, 50), ("b", 1000, 200), *((f"rare {index}", 2, index % 2) for index in range(30)))
    bins = fit_binned(loans, "scorecard").spec.pd_features[0].bins
    assert {entry.bin: entry.loans for entry in bins} == {"a": 1000, "b": 1000, "Missing": 0, "Unseen": 60}


def test_high_cardinality_categories_get_points_of_their_bins():
    branches = [(f"branch {index}", 60, 30 if index % 3 == 0 else 3) for index in range(150)]
    model = fit_binned(expand_counts(*branches), "scorecard")
    scores = model.score(pd.DataFrame({"x": [name for name, _, _ in branches]})).score
    assert scores.tolist() == [300 if defaults == 30 else 850 for _, _, defaults in branches]


def test_date_feature_becomes_age_at_origination():
    loans = expand_counts(("2019-01-15", 500, 150), ("2010-01-15", 500, 25)).assign(made=pd.Timestamp("2020-01-20"))
    model = creditsql.fit(loans.assign(x=pd.to_datetime(loans.x)), default="bad", date="made", holdout=0)
    later = pd.DataFrame(
        {"x": pd.to_datetime(["2019-01-15"] * 2), "made": pd.to_datetime(["2020-01-01", "2030-01-01"])}
    )
    assert model.score(later).score.tolist() == [300, 850]


def test_cuts_adjacent_to_point_mass_are_round():
    rng = np.random.default_rng(0)
    amounts = np.where(rng.random(20_000) < 0.1, 10_000, 25 * rng.integers(40, 1400, 20_000)).astype(float)
    cuts = compute_quantile_cuts(amounts, np.ones(len(amounts)))
    assert 10_000 in cuts
    assert min(cut for cut in cuts if cut > 10_000) in (10_500, 11_000)


@given(st.floats(-1e300, 1e300), st.floats(-1e300, 1e300))
def test_roundest_number_lies_between_bounds(first, second):
    low, high = sorted([first, second])
    assert low == high or low < find_roundest_number(low, high) <= high


@given(st.lists(st.lists(st.sampled_from([0, 0.3, 0.31, 1, 2.5]), min_size=2, max_size=4), min_size=1, max_size=30))
def test_points_span_the_range_exactly(curves):
    points, _ = scale_points_to_range([np.array([0.0, 1.0]), *map(np.array, curves)], 300, 850)
    assert (sum(map(min, points)), sum(map(max, points))) == (300, 850)


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(1, 30)), min_size=2, max_size=7),
    st.integers(1, 4),
    st.sampled_from(["free", "rising", "falling", "one_turn"]),
    st.integers(0, 40),
)
def test_partition_matches_exhaustive_search(counts, max_bins, trend, min_loans):
    bads, goods = np.array(counts, dtype=float).T
    loans = bads + goods

    def compute_gain(edges):
        bin_loans, bin_bads = (np.add.reduceat(values, edges[:-1]) for values in (loans, bads))
        rates = bin_bads / bin_loans
        signs = np.sign(np.diff(rates))
        turns = sum(before != after for before, after in pairwise(signs))
        allowed = {
            "free": True,
            "rising": all(signs > 0),
            "falling": all(signs < 0),
            "one_turn": all(signs) and turns < 2,
        }
        if not allowed[trend] or bin_loans.min() < min_loans:
            return -np.inf
        return 2 * np.sum(xlogy(bin_bads, rates) + xlogy(bin_loans - bin_bads, 1 - rates))

    inner_edges = range(1, len(loans))
    best = max(
        compute_gain([0, *cuts, len(loans)]) for count in range(max_bins) for cuts in combinations(inner_edges, count)
    )
    partition = find_best_partition(
        PartitionCells("likelihood", EventCounts(loans, bads), loans),
        PartitionConstraints(max_bins, min_loans=min_loans),
        trend,
    )
    assert (compute_gain(partition.edges) if partition else -np.inf) == pytest.approx(best, abs=1e-5)
