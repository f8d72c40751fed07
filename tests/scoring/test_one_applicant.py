"""A single row takes a fast path, which must give the same result as a batch."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from model_fixtures import assert_matches_oracle, build_model, build_scorecard_feature, generate_edge_loans, to_records

import creditsql
from creditsql.features.binning import CategoricalBinning, NumericBinning


@pytest.fixture(scope="module")
def model():
    features = [
        build_scorecard_feature("x", NumericBinning(cuts=(0.1, 0.7, 1e22), special=(-7,)), [1, 2, 3, 4, 5, 6], 3.5),
        build_scorecard_feature(
            "it's", CategoricalBinning(groups=[["Farmer's", "7"], ['a"\\b', "é\n"]]), [10, 20, 30, 40], 25
        ),
    ]
    return build_model(features, lgd={"given": "0.5"}, ead={"amount": "lent"}, data={"id": "id"})


def test_concurrent_scoring_matches_oracle_at_every_edge(model):
    loans = generate_edge_loans(model, [{"lent": 5}, {"lent": 2.5}])
    with ThreadPoolExecutor(4) as pool:
        assert_matches_oracle(model, loans, [to_records(frame)[0] for frame in pool.map(model.score, loans)])


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"x": "0.7"},
        {"x": Decimal("0.7")},
        {"x": np.float32(0.7)},
        {"x": True},
        {"x": pd.NA, "it's": np.nan},
        {"it's": 7.0},
        {"id": 2**62 + 1},
        {"id": "007"},
        {"lent": None},
    ],
    ids=str,
)
def test_single_row_equals_first_row_of_batch(model, change):
    pair = pd.DataFrame([{"id": 1, "x": 0.5, "it's": "7", "lent": 100} | change] * 2, index=[8, 9])
    pair.loc[9, "id"] = "008" if isinstance(change.get("id"), str) else 2
    pd.testing.assert_frame_equal(model.score(pair.iloc[:1]), model.score(pair).iloc[:1])


def test_single_row_equals_batch_with_dates_flags_and_derived_columns():
    row = np.arange(600)
    loans = pd.DataFrame(
        {
            "made": pd.Timestamp("2020-03-01 23:30"),
            "opened": [date(2000 + n % 19, 1 + n % 12, 28) for n in row],
            "owner": row % 3 == 0,
            "debt": row % 50,
            "income": row % 4,
            "bad": (row % 19 + row % 50 / 5 + 6 * (row % 3 > 0) + row % 7) > 25,
        }
    )
    features = ["opened", "owner", "burden"]
    settings = {"features": features, "selection": {"keep": features}, "columns": {"burden": "debt / income"}}
    model = creditsql.fit(loans, default="bad", date="made", segments=["owner", "income"], **settings)
    batch = model.score(loans).drop(columns="loan_id")
    for row_index in range(0, 600, 25):
        pd.testing.assert_frame_equal(
            model.score(loans.iloc[[row_index]]).drop(columns="loan_id"), batch.iloc[[row_index]]
        )


def test_model_with_cached_plan_can_be_pickled(model):
    applicant = {"x": 0.5, "it's": "7", "lent": 100}
    first = model.score(applicant)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model)).score(applicant), first)


def test_applicant_may_be_series_or_have_extra_keys(model):
    loans = pd.DataFrame({"x": [0.5, 2], "it's": ["7", "other"], "lent": [100, 200]}, index=[8, 9])
    expected = model.score(loans)
    pd.testing.assert_frame_equal(model.score(loans.loc[9]), expected.loc[[9]])
    assert model.score(loans.loc[9].to_dict() | {"phones": [1, 2]})["el"].item() == expected.loc[9, "el"]
    assert list(model.score(loans.to_dict("list"))["el"]) == list(expected["el"])
    with pytest.raises(creditsql.DataError, match="differ in length"):
        model.score({"x": [1, 2], "it's": ["7"]})
