"""Metrics against published reference values."""

import numpy as np
import pandas as pd
import pytest
from shared_files import locate_shared

import creditsql
from creditsql.stats import performance
from creditsql.stats.binned_rows import EventCounts


def read_reference(name):
    return pd.read_csv(locate_shared(f"reference/{name}.csv"))


def validate_ratings(pds, loans, defaults):
    """Validate through SQL, with each rating as one weighted row of bad loans and one of good loans."""
    rows = pd.DataFrame({"p": [*pds, *pds], "n": [*defaults, *(loans - defaults)], "bad": np.repeat([1, 0], len(pds))})
    sorted_pds = np.sort(pds)
    scale = [*(sorted_pds[1:] + sorted_pds[:-1]) / 2, 1]
    return creditsql.fit(rows, given="p", default="bad", weight="n", master_scale=scale).validate(rows)


def test_auc_matches_hanley_and_mcneil():
    table = read_reference("auc_hanley_mcneil_1982")
    actual = validate_ratings(
        table["rating"] / 10, table["negatives"] + table["positives"], table["positives"]
    ).metrics()
    assert round(actual["auc"][0], 3) == 0.893


def test_binomial_p_values_match_the_published_example():
    table = read_reference("binomial_test_example").sort_values("pd")
    actual = validate_ratings(table["pd"], table["n"], table["defaults"]).calibration()
    assert actual["binomial_p"].tolist() == pytest.approx(table["published_p"].tolist(), abs=1e-9)


def test_hosmer_lemeshow_matches_the_published_example():
    table = read_reference("hosmer_lemeshow_example")
    actual = validate_ratings(table["pd"], table["n"], table["defaults"]).calibration_tests().iloc[0]
    assert (actual["degrees_of_freedom"], round(actual["hosmer_lemeshow_p"], 4)) == (5, 0.0271)


def test_jeffreys_p_value_matches_the_published_example():
    actual = validate_ratings(np.array([0.09656014]), np.array([99]), np.array([15])).calibration().iloc[0]
    assert (round(actual["jeffreys_p"], 4), round(actual["binomial_p"], 4)) == (0.0387, 0.0530)


def test_gauc_matches_the_ecb_example():
    table = read_reference("ecb_gauc_contingency_table")

    def parse_midpoint(band):
        return np.mean([float(edge) for edge in band.replace("+", "-100").split("-")]) / 100

    rows = pd.DataFrame(
        {"estimate": table["estimated_lgd_pct"].map(parse_midpoint), "n": table["facilities"], "bad": 1}
    )
    rows["recovered"] = 1 - table["realised_lgd_pct"].map(parse_midpoint)
    model = creditsql.fit(
        rows,
        given="0.1",
        default="bad",
        weight="n",
        lgd={"given": "estimate", "recovered": "recovered"},
        ead={"amount": "1"},
    )
    assert model.validate(rows).loss_metrics()["gauc"][0] == pytest.approx(0.67426148056608, abs=1e-12)


def test_delong_interval_matches_its_definition():
    rng = np.random.default_rng(0)
    bads, goods = rng.integers(3, 12, 40), rng.integers(0, 9, 70)
    concordance = (bads[:, None] > goods) + 0.5 * (bads[:, None] == goods)
    variance = concordance.mean(axis=1).var(ddof=1) / 40 + concordance.mean(axis=0).var(ddof=1) / 70
    events, non_events = (np.bincount(scores, minlength=12)[::-1].astype(float) for scores in (bads, goods))
    half_width = 1.959963984540054 * variance**0.5
    expected = (concordance.mean() - half_width, concordance.mean() + half_width)
    assert performance.compute_auc_interval(EventCounts(events + non_events, events)) == pytest.approx(
        expected, abs=1e-12
    )


def test_realised_loss_matches_lending_club_totals():
    path = locate_shared("data/lendingclub_2007_2011.csv.gz")
    model = creditsql.fit(
        path,
        given="0.15",
        default="loan_status LIKE '%Charged Off'",
        date="issue_d",
        lgd={"given": 0.9, "recovered": "recoveries"},
        ead={"amount": "funded_amnt", "at_default": "funded_amnt - total_rec_prncp", "ccf": 0.7},
    )
    losses = model.validate(path).by_vintage(period="year").set_index("vintage")["realised_loss"] / 1e6
    assert (round(losses.sum(), 2), round(losses["2011"], 2)) == (44.35, 25.73)
