"""Unusual names are escaped, and invalid input gets one clear error and changes nothing."""

import json

import numpy as np
import pandas as pd
import pytest
from model_fixtures import (
    STYLES,
    assert_matches_oracle,
    build_loss_feature,
    build_model,
    build_regression,
    build_scorecard_feature,
    run_sql,
    to_records,
)

import creditsql
from creditsql import DataError, ProjectError
from creditsql.features.binning import CategoricalBinning, NumericBinning

CATEGORIES = ["Farmer's", "A\\B", "{{x}}", "{% endraw %}", "${x}", "<script>", "=1+1", "_token_0", "a, b", "Unseen"]
NAMES = ["order", "Loan Amt", "a.b", "score", "pd", "loan-amt", "number_0", "年収", "収入", 'q"q', "x" * 70, "x" * 71]


def test_special_characters_in_names_and_categories_are_escaped():
    random = np.random.default_rng(0)
    loans = pd.DataFrame(random.normal(size=(2000, len(NAMES))), columns=NAMES)
    category_index = random.integers(len(CATEGORIES), size=2000)
    loans["is bad"] = loans.sum(axis=1) + category_index + random.normal(0, 4, 2000) > 8
    loans["{{kind}}"] = np.array(CATEGORIES)[category_index]
    features = [*NAMES, "{{kind}}"]
    model = creditsql.fit(
        loans, default="is bad", features=features, selection={"keep": features}, ead={"amount": "Loan Amt"}
    )
    assert sorted(model.spec.scorecard.features[-1].binning.bin_by_category) == sorted(CATEGORIES)
    sample = to_records(loans.head(100))
    for style in STYLES:
        assert_matches_oracle(model, sample, run_sql(model, sample, style))
    both = model.score(loans, ["score", "input_score", "input_pd", "a.b"])
    assert both.iloc[:, 1:].to_numpy().tolist() == loans[["score", "pd", "a.b"]].to_numpy().tolist()


@pytest.fixture
def model():
    return build_model(
        [
            build_scorecard_feature("income", NumericBinning(cuts=(10, 20)), [1, 2, 3, 4]),
            build_scorecard_feature("home", CategoricalBinning(groups=[["rent"], ["own"]]), [10, 20, 30, 40]),
        ],
        recovery={
            "rate": build_regression(0.3, build_loss_feature("income", NumericBinning(cuts=(15,)), [0.1, 0.2, 0]))
        },
        lgd={"recovered": "back"},
        ead={"amount": "lent"},
    )


def test_inputs_of_unselected_outputs_are_not_required(model):
    assert list(model.score(pd.DataFrame({"income": [12, 17]}), ["lgd"])["lgd"]) == pytest.approx([0.6, 0.5])


@pytest.mark.parametrize("loan_count", [1, 2])
@pytest.mark.parametrize(
    ("loan", "message"),
    [
        ({"income": "twelve", "home": "own", "lent": 1}, "'income'.*'twelve'"),
        ({"income": 12, "home": "own", "lent": "lots"}, "'lent'.*'lots'"),
        ({"incme": 12, "home": "own", "lent": 1}, "no column 'income'.*'incme'"),
        ({"income": 12, "Income": 99, "home": "own", "lent": 1}, "two columns"),
        ({"income": [12], "home": "own", "lent": 1}, "'income'"),
    ],
)
def test_invalid_loan_error_names_column(model, loan, message, loan_count):
    with pytest.raises(DataError, match=message):
        model.score(pd.DataFrame([loan] * loan_count))


def test_late_failure_preserves_existing_output(model, tmp_path):
    (tmp_path / "loans.csv").write_text("income,home,lent\n" + "12,own,1\n" * 30_000 + "twelve,own,1\n")
    (tmp_path / "scores.csv").write_text("last month")
    with pytest.raises(DataError, match="twelve"):
        model.score_file(tmp_path / "loans.csv", tmp_path / "scores.csv")
    assert (tmp_path / "scores.csv").read_text() == "last month"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["loans.csv", "scores.csv"]


@pytest.mark.parametrize(("columns", "message"), [(["scor"], "Did you mean 'score'"), ([], "list"), ("pd", "list")])
def test_invalid_output_selection_is_rejected(model, columns, message):
    with pytest.raises(ProjectError, match=message):
        model.score({"income": 12, "home": "own", "lent": 1}, columns)


def test_derived_columns_allow_chains_but_not_cycles():
    chained = creditsql.fit(None, given="b", columns={"b": "a / 2", "a": "a / 100"})
    assert chained.score({"a": 40})["pd"].item() == 0.2
    with pytest.raises(ProjectError, match="Circular reference"):
        creditsql.fit(None, given="b", columns={"b": "a / 2", "a": "b / 100"}).score({"a": 40})


INCOME, HOME = ("scorecard", "features", 0), ("scorecard", "features", 1)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("format",), 99, "newer release"),
        (("format",), None, "no format number"),
        (("scorecard",), None, "fitted scorecard"),
        (("recovery",), None, "fitted recovery"),
        (("scorecard", "features"), [], "features"),
        (("scorecard", "link", "factor"), 0, "factor"),
        (("scorecard", "link", "offset"), float("nan"), "offset"),
        (("scorecard", "link", "knots"), [[1, 0], [2, 1]], "log-odds of `knots`"),
        ((*INCOME, "binning", "cuts"), [20, 10], "must be strictly increasing"),
        ((*INCOME, "binning", "cuts"), [10, 25], "do not match its cuts"),
        ((*INCOME, "binning", "cuts"), [10, "20; DROP TABLE loans"], "cuts"),
        ((*INCOME, "bins", 0, "points"), "many", "points"),
        ((*INCOME, "bins", 0, "points"), 10**30, "points"),
        ((*INCOME, "bins", 0, "pionts"), 1, "Did you mean 'points'"),
        ((*HOME, "name"), "INCOME", "listed twice"),
        ((*HOME, "binning", "groups"), [["rent"], ["RENT "]], "in two bins"),
        (("types", "income"), "text", "does not suit its bins"),
        (("recovery", "rate", "features", 0, "name"), "Income", "spelled in two ways"),
        (("ratings", "cuts"), [0.5, 0.1], "must be strictly increasing"),
        (("recovery", "rate", "features", 0, "bins", 0, "coefficient"), 0.12345, "more than 4 decimals"),
    ],
)
def test_corrupt_model_file_is_rejected(model, tmp_path, path, value, message):
    document = parent = json.loads(model.spec.to_json())
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(ProjectError, match=f"model.json .*{message}"):
        creditsql.load(tmp_path / "model.json")


@pytest.mark.parametrize("content", [b"", b'{"format": 1, "settings": {', b"[1]", b"\x80\x04pickle", b"[" * 100_000])
def test_non_model_file_is_rejected(tmp_path, content):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(ProjectError, match=r"model\.json is not a"):
        creditsql.load(tmp_path / "model.json")


@pytest.mark.parametrize("text", ["(SELECT 1)", "1; DROP TABLE loans", "SUM(lent)", "lent +", "random()"])
def test_sql_in_model_file_must_be_one_scalar_expression(text):
    with pytest.raises(ProjectError, match=r"must|neither"):
        build_model(pd={"given": text}).score({"lent": 1})
