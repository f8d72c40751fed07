"""Each value is assigned to the scorecard's bin, whatever its source and the style of SQL."""

import math
import subprocess
import sys
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from model_fixtures import (
    STYLES,
    assert_matches_oracle,
    build_model,
    build_scorecard_feature,
    generate_edge_loans,
    run_sql,
    to_records,
)

import creditsql
from creditsql.features.binning import CategoricalBinning, NumericBinning


def build_single_cut_model(cut):
    return build_model([build_scorecard_feature("x", NumericBinning(cuts=(cut,)), [1, 2, 3])])


def compute_scores(model, loans, style):
    return [row["score"] for row in run_sql(model, loans, style, ["score"])]


def test_nan_and_null_are_missing_in_every_source_type(tmp_path):
    model, loans = build_single_cut_model(3), pa.table({"x": [2.0, math.nan, None]})
    pq.write_table(loans, tmp_path / "loans.parquet")
    (tmp_path / "loans.csv").write_text("x,y\n2.0,a\nNaN,a\n,a\n")
    sources = [loans, loans.to_pandas(), pl.from_arrow(loans), tmp_path / "loans.parquet", tmp_path / "loans.csv"]
    for source in sources:
        assert list(model.score(source)["score"]) == [1, 3, 3]
    for style in STYLES:
        assert compute_scores(model, loans, style) == [1, 3, 3]


@pytest.mark.parametrize("plain", [True, False])
def test_nan_is_missing_although_parquet_statistics_omit_it(tmp_path, plain):
    pq.write_table(pa.table({"x": [2.0, math.nan], "lent": [5.0, math.nan]}), tmp_path / "loans.parquet")
    scorecard = [build_scorecard_feature("x", NumericBinning(cuts=(3,)), [1, 2, 3])]
    model = build_model(scorecard, ead={"amount": "lent"}, data={"in_default": "x > 1"})
    with duckdb.connect() as connection:
        connection.read_parquet(str(tmp_path / "loans.parquet")).create_view("loans")
        actual = connection.sql(model.to_sql("loans", columns=["score", "ead", "in_default"], plain=plain)).fetchall()
    assert actual == [(1, 5, True), (3, None, False)]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pa.array([math.nextafter(0.7, 0), 0.7, math.nextafter(0.7, 1)]), [1, 2, 2]),
        (pa.array(np.array([0.7, 0.70000005], np.float32)), [1, 2]),  # 0.7 as a FLOAT is 0.699999988
        (pa.array([Decimal("0.6999999999"), Decimal("0.7"), Decimal("0.7000000001")]), [1, 2, 2]),
        (pa.array([0, 1], pa.int8()), [1, 2]),
        (pa.array([-math.inf, math.inf]), [1, 2]),
    ],
)
def test_cut_belongs_to_upper_bin_in_any_numeric_type(values, expected, style):
    loans = pa.table({"x": values})
    assert compute_scores(build_single_cut_model(0.7), loans, style) == expected
    assert list(build_single_cut_model(0.7).score(loans)["score"]) == expected


def test_close_cuts_have_different_labels():
    assert NumericBinning(cuts=(0.0301, 0.0304)).labels == [
        "[-inf, 0.0301)",
        "[0.0301, 0.0304)",
        "[0.0304, inf)",
        "Missing",
    ]


@pytest.mark.parametrize("category_count", [9, 94, 95, 101, 400])
def test_any_category_count_matches_oracle(category_count):
    names = [f"Café {index}" if category_count % 2 else f"Shop {index}" for index in range(category_count)]
    model = build_model(
        [build_scorecard_feature("shop", CategoricalBinning(groups=[names[i::3] for i in range(3)]), [1, 2, 3, 4, 5])]
    )
    loans = [{"shop": name} for name in (*names[-9:], names[0].upper(), f" {names[1]} ", "other", "NULL", "", None)]
    for style in STYLES:
        assert_matches_oracle(model, loans, run_sql(model, loans, style))


def test_any_cut_count_matches_oracle():
    features = [build_scorecard_feature(f"x{n}", NumericBinning(cuts=range(n)), range(n + 2)) for n in range(26)]
    model = build_model(features)
    loans = generate_edge_loans(model)
    for style in STYLES:
        assert_matches_oracle(model, loans, run_sql(model, loans, style))


def test_scorecard_with_300_features_matches_oracle():
    model = build_model(
        [build_scorecard_feature(f"x{n}", NumericBinning(cuts=(0,)), [-n % 7, 0, 1], 2.5) for n in range(300)]
    )
    loans = generate_edge_loans(model)[:4]
    assert_matches_oracle(model, loans, to_records(model.score(pa.Table.from_pylist(loans))))


def test_only_ascii_case_and_plain_spaces_are_ignored():
    model = build_model([build_scorecard_feature("x", CategoricalBinning(groups=[["k"], ["é"]]), [1, 2, 3, 4])])
    loans = [{"x": text} for text in (" K ", "\N{KELVIN SIGN}", "k\N{NO-BREAK SPACE}", "é", "É")]
    for style in STYLES:
        assert compute_scores(model, loans, style) == [1, 4, 4, 2, 4]


@pytest.fixture(scope="module")
def history():
    """100 loans with no income, 40 of them bad, and 900 others, 60 of them bad."""
    row = np.arange(1000)
    bad = np.where(row < 100, row % 5 < 2, row % 15 == 0)
    return pd.DataFrame(
        {
            "income": np.where(row < 100, np.nan, 1000.0 + row % 7),
            "debt": np.where(bad, 30.0, 10.0) + row * 7 % 40,
            "home": np.where((row % 4 == 0) | (bad & (row % 2 == 0)), "RENT", "OWN"),
            "code": np.where(bad & (row % 2 == 1) | (row % 3 == 1), "007", "A1"),
            "bad": bad,
        }
    )


@pytest.fixture(scope="module")
def fitted_model(history):
    features = ["income", "debt", "home", "code"]
    return creditsql.fit(history, default="bad", features=features, selection={"keep": features}, holdout=0)


def get_points(model, feature, label):
    return model.scorecard().set_index(["feature", "bin"]).loc[(feature, label), "points"]


def test_scorecard_python_and_sql_agree_on_missing_values(fitted_model, history):
    loans = to_records(history)
    assert (
        get_points(fitted_model, "income", "Missing")
        == fitted_model.scorecard().query("feature == 'income'")["points"].min()
    )
    assert_matches_oracle(fitted_model, loans, to_records(fitted_model.score(history)))
    assert_matches_oracle(fitted_model, loans, run_sql(fitted_model, loans, "plain"))


@pytest.mark.parametrize(
    ("feature", "value", "label"), [("debt", None, "Missing"), ("home", None, "Missing"), ("home", "BOAT", "Unseen")]
)
def test_empty_bin_gets_average_points(fitted_model, history, feature, value, label):
    scorecard = fitted_model.scorecard().query("feature == @feature")
    assert get_points(fitted_model, feature, label) == pytest.approx(
        np.average(scorecard["points"], weights=scorecard["loans"]), abs=0.5
    )
    loans = [loan | {feature: value} for loan in to_records(history.tail(2))]
    assert_matches_oracle(fitted_model, loans, to_records(fitted_model.score(pd.DataFrame(loans))))


def test_code_stays_text_when_later_file_has_only_digits(fitted_model, history, tmp_path):
    later = history[history["code"] == "007"]
    later.to_csv(tmp_path / "later.csv", index=False)
    assert list(fitted_model.score(tmp_path / "later.csv")["score"]) == list(fitted_model.score(later)["score"])


def test_loan_scores_same_alone_and_in_batch(fitted_model, history):
    batch = fitted_model.score(history).drop(columns="loan_id")
    for row in (0, 150, 999):
        pd.testing.assert_frame_equal(
            fitted_model.score(history.iloc[[row]]).drop(columns="loan_id"), batch.iloc[[row]]
        )
    empty = fitted_model.score(history.iloc[:0])
    assert (len(empty), list(empty)) == (0, ["loan_id", *batch])


def test_saved_model_gives_same_sql_in_new_process(fitted_model, tmp_path):
    fitted_model.save(tmp_path / "model.json")
    program = "import creditsql, sys; print(creditsql.load(sys.argv[1]).to_sql('loans'), end='')"
    process = subprocess.run([sys.executable, "-c", program, tmp_path / "model.json"], capture_output=True, text=True)
    assert process.stdout == fitted_model.to_sql("loans")


@pytest.mark.parametrize("name", ["results", "binned", "typed_inputs", "loan_features", "Loan Book", "order"])
def test_table_may_share_name_with_cte(fitted_model, history, name):
    with duckdb.connect() as connection:
        connection.from_df(history).create(f'"{name}"')
        assert list(connection.sql(fitted_model.to_sql(name)).df()["score"]) == list(
            fitted_model.score(history)["score"]
        )
