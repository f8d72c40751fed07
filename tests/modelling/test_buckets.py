import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from factories import expand_counts, generate_applicants
from shared_files import locate_shared
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import creditsql
from creditsql.cli.app import app
from creditsql.training import buckets


@pytest.fixture(scope="module")
def forage():
    return pd.read_csv(locate_shared("data/forage_loans.csv"))


def assign_ratings(table, scores):
    ascending = table.sort_values("low")
    return ascending.rating.to_numpy()[np.searchsorted(ascending.low, scores, side="right") - 1]


@pytest.mark.parametrize("n", [5, 10])
def test_published_buckets_are_reproduced(forage, n):
    published = pd.read_csv(locate_shared("reference/forage_fico_optimal_buckets.csv")).query("buckets == @n")[::-1]
    table = creditsql.buckets(forage, "fico_score", n, default="default")
    assert table.iloc[:, 1:5].to_numpy().tolist() == published.iloc[:, 1:5].to_numpy().tolist()
    assert table.attrs["raw_auc"] == pytest.approx(roc_auc_score(forage.default, -forage.fico_score))
    assert table.attrs["auc"] == pytest.approx(roc_auc_score(forage.default, assign_ratings(table, forage.fico_score)))


@pytest.mark.parametrize(("n", "expected_mse"), [(5, 297.6842), (10, 82.9573)])
def test_squared_error_needs_no_outcome(forage, n, expected_mse):
    scores = forage.fico_score
    means = scores.groupby(assign_ratings(creditsql.buckets(forage, "fico_score", n, by="mse"), scores)).transform(
        "mean"
    )
    assert ((scores - means) ** 2).mean() == pytest.approx(expected_mse, abs=1e-4)


def test_size_trend_and_boundary_constraints_combine(forage):
    table = creditsql.buckets(
        forage, "fico_score", 8, default="default", min_share=0.05, trend="monotone", fixed=[600, 700]
    )
    assert table.pd.is_monotonic_increasing
    assert table.loans.min() >= 500
    assert {600, 700} <= set(table.low)


def test_squared_error_matches_exhaustive_search():
    scores = pd.Series(1e9 + np.random.default_rng(0).integers(0, 14, 200) ** 2, name="x")

    def compute_error(starts):
        return ((scores - scores.groupby(np.searchsorted(starts, scores, side="right")).transform("mean")) ** 2).sum()

    best = min(map(compute_error, combinations(np.unique(scores)[1:], 2)))
    assert compute_error(sorted(creditsql.buckets(scores.to_frame(), "x", 3).low)[1:]) == pytest.approx(best)


def test_rating_1_is_safest_when_high_score_is_risky(monkeypatch, caplog):
    monkeypatch.setattr(buckets, "_MAX_CELLS", 100)
    loans = generate_applicants()
    loans.loc[:9, "strong"] = np.nan
    table = creditsql.buckets(loans, "strong", 4, default="bad", fixed=[0.1234])
    assert table.pd.is_monotonic_increasing and table.low.is_monotonic_increasing
    assert table.loans.tolist() == np.bincount(assign_ratings(table, loans.strong[10:]))[1:].tolist()
    assert loans.strong[loans.strong >= 0.1234].min() in set(table.low)
    assert "10 loans have no strong" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": 4}, "too few"),
        ({"n": 0}, "n: "),
        ({"n": 2, "by": "likelihood"}, "need `default`"),
        ({"n": 3, "default": "bad", "trend": "monotone"}, "No 3 buckets"),
        ({"n": 2, "fixed": [9]}, "No bucket can start at 9"),
    ],
)
def test_infeasible_arguments_raise_errors(arguments, message):
    with pytest.raises(creditsql.CreditSQLError, match=message):
        creditsql.buckets(expand_counts((1, 10, 1), (2, 10, 5), (3, 10, 2)), "x", **arguments)


def test_command_prints_map_to_stdout_and_auc_to_stderr(tmp_path):
    expand_counts((1, 10, 6), (2, 10, 5), (3, 10, 1)).to_csv(tmp_path / "loans.csv", index=False)
    result = CliRunner().invoke(
        app, ["buckets", str(tmp_path / "loans.csv"), "x", "-n2", "--default=bad", "--format=json"]
    )
    assert json.loads(result.stdout)[0] == {"rating": 1, "low": 3, "high": 3, "loans": 10, "defaults": 1, "pd": 0.1}
    assert "AUC" in result.stderr
