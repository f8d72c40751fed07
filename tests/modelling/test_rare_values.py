"""No artefact contains a category or an exact value that fewer than ten training loans share."""

import re
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import creditsql
from creditsql import Project
from creditsql.stats.rare_values import ObservedValues
from creditsql.training.init_project import generate_project_file

LOAN_COUNT = 1501  # odd, so that the median is one loan's value
RARE_COUNT = 300
RARE_PREFIX = "Zq"
PROJECT_TOML = """
[data]
train = "loans.parquet"
id = "id"
date = "issued"
weight = "weight"
segments = ["surname"]
[pd]
default = "status = 'Charged off'"
horizon = 12
features = ["income", "amount", "surname", "employer"]
holdout = 0
method = "{method}"
{method_settings}
[lgd]
recovered = "recovered"
[ead]
amount = "amount"
at_default = "at_default"
[strategy]
group = "community"
"""
METHOD_SETTINGS = {
    "scorecard": "",
    "woe": "",
    "logistic": "",
    "forest": "forest = { trees = 5, depth = 4 }",
    "boosting": "boosting = { trees = 10, depth = 3 }",
}


def generate_loans():
    """Return loans with unique amounts. Each rare text starts with `RARE_PREFIX`, and a rare employer is risky."""
    rng = np.random.default_rng(0)

    def generate_texts(name, common_texts):
        texts = rng.choice(common_texts, LOAN_COUNT).astype(object)
        texts[rng.permutation(LOAN_COUNT)[:RARE_COUNT]] = [f"{RARE_PREFIX}{name}{i // 3}" for i in range(RARE_COUNT)]
        return texts

    def generate_amounts(low):
        return (rng.choice(np.arange(low, 4 * low), LOAN_COUNT, replace=False) * 100 + 37) / 100

    loans = pd.DataFrame(
        {
            "id": np.arange(LOAN_COUNT),
            "issued": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 360, LOAN_COUNT), "D"),
            "weight": 1.0,
            "income": generate_amounts(20_000),
            "amount": generate_amounts(100_000),
            "surname": generate_texts("surname", ["Smith", "Jones"]),
            "employer": generate_texts("employer", ["Acme", "Globex"]),
            "community": generate_texts("community", ["North", "South"]),
        }
    )
    has_rare_employer = loans["employer"].str.startswith(RARE_PREFIX)
    log_odds = 1 - loans["income"] / 20_000 + 2 * has_rare_employer + (loans["employer"] == "Acme")
    loans["bad"] = rng.random(LOAN_COUNT) < 1 / (1 + np.exp(-log_odds))
    loans["status"] = np.where(loans["bad"], "Charged off", "Paid")
    loans.loc[loans.index[~loans["bad"]][0], "status"] = f"Paid by {RARE_PREFIX}guarantor"
    loans.loc[loans["surname"] == f"{RARE_PREFIX}surname0", "weight"] = 8.0  # 3 rows with a weight of 24
    loans.loc[0, "issued"] = pd.Timestamp("2011-07-04")
    rates = rng.uniform(0.2, 0.3, LOAN_COUNT) + 0.4 * has_rare_employer
    loans["at_default"] = (loans["amount"] * rates).where(loans["bad"])
    loans["recovered"] = loans["at_default"] * rates
    return loans


def read_artefact(path):
    if path.suffix != ".xlsx":
        return path.read_text()
    with zipfile.ZipFile(path) as workbook:
        return "".join(workbook.read(name).decode() for name in workbook.namelist())


def find_rare_values(text, loans):
    """Return the rare texts, the amounts and the rare vintage of `loans` that occur in `text`."""
    numbers = {float(number) for number in re.findall(r"(?<![\d.])\d{5,6}\.\d+", text)}
    amounts = numbers.intersection([*loans["income"], *loans["amount"]])
    return [*re.findall(rf"{RARE_PREFIX}(?:surname|employer|community|guarantor)\d*|2011-07", text, re.I), *amounts]


@pytest.mark.parametrize("method", METHOD_SETTINGS)
def test_artefacts_contain_no_rare_value(tmp_path, method):
    loans = generate_loans()
    loans.to_parquet(tmp_path / "loans.parquet")
    settings = PROJECT_TOML.format(method=method, method_settings=METHOD_SETTINGS[method])
    (tmp_path / "creditsql.toml").write_text(settings)
    project = Project(tmp_path)
    project.fit()
    project.compile()
    project.export_dbt()
    assert project.verify().status == "passed"
    if method == "scorecard":
        project.refresh("2022-01-31")
        project.report(refits=False)

    suffixes = {".json", ".sql", ".yml", ".csv", ".html", ".xlsx"}
    paths = [path for path in tmp_path.rglob("*") if path.suffix in suffixes]
    assert {"model.json", "verify.json"} <= {path.name for path in paths}
    matches = {path.name: find_rare_values(read_artefact(path), loans) for path in paths}
    assert {name: values for name, values in matches.items() if values} == {}


def test_init_writes_no_rare_value(tmp_path):
    loans = generate_loans()
    loans["fee"] = ["12.5"] * (LOAN_COUNT - 1) + [f"{RARE_PREFIX}surname"]
    loans.drop(columns="bad").to_csv(tmp_path / "loans.csv", index=False)
    text = generate_project_file(tmp_path / "loans.csv", "loans.csv", "status = 'Charged off'", "id", None).text
    assert "number, 20000 to 80000" in text
    assert find_rare_values(text, loans) == []


def test_conversion_stores_only_the_categories_of_the_encoder():
    loans = generate_loans()
    encoder = OneHotEncoder(categories=[["Acme", "Globex", "Initech"]], handle_unknown="ignore")
    transformer = make_column_transformer((encoder, ["employer"]), (StandardScaler(), ["income"]))
    pipeline = make_pipeline(transformer, LogisticRegression()).fit(loans[["employer", "income"]], loans["bad"])
    spec = creditsql.convert(pipeline, loans, default="bad").spec
    assert spec.pd_features[0].binning.groups == (("Acme",), ("Globex",), ("Initech",))
    assert find_rare_values(spec.to_json(), loans) == []


@pytest.mark.parametrize("method", ["scorecard", "woe", "logistic"])
def test_rare_categories_are_fitted_together_as_unseen(method):
    loans = generate_loans()
    model = creditsql.fit(loans, default="bad", features=["employer"], holdout=0, method=method)
    is_rare = loans["employer"].str.startswith(RARE_PREFIX)
    unseen_bin = model.spec.pd_features[0].bins[-1]
    assert (unseen_bin.bin, unseen_bin.loans, unseen_bin.defaults) == ("Unseen", 300, loans["bad"][is_rare].sum())
    pds = model.score(pd.DataFrame({"employer": [f"{RARE_PREFIX}employer1", "Initech"]}), ["pd"])["pd"]
    assert pds[0] == pds[1] == pytest.approx(loans["bad"][is_rare].mean(), abs=0.02)


@pytest.mark.parametrize("method", ["scorecard", "woe", "logistic"])
def test_a_few_rare_loans_do_not_determine_the_pd_of_a_new_category(method):
    homes = ["OWN"] * 500 + ["RENT"] * 500 + ["BOAT"] * 5
    defaults = [1] * 25 + [0] * 475 + [1] * 100 + [0] * 400 + [1, 1, 1, 1, 0]
    loans = pd.DataFrame({"home": homes, "bad": defaults})
    model = creditsql.fit(loans, default="bad", features=["home"], holdout=0, method=method)
    own_pd, new_pd, rent_pd = model.score(pd.DataFrame({"home": ["OWN", "TENT", "RENT"]}), ["pd"])["pd"]
    assert own_pd < new_pd < rent_pd


def test_a_category_needs_ten_rows_unless_the_user_lists_it():
    homes = ["OWN"] * 200 + ["Ten"] * 5 + ["TEN "] * 5 + ["Nine"] * 9 + ["Listed"]
    loans = pd.DataFrame({"home": homes, "bad": [1] * 20 + [0] * 180 + [1, 0] * 10})
    bins = {"home": {"groups": [["Listed", "OWN"]]}}
    model = creditsql.fit(loans, default="bad", features=["home"], holdout=0, method="logistic", bins=bins)
    assert model.spec.pd_features[0].binning.groups == (("Listed", "OWN"), ("TEN",))


def test_rare_categories_of_the_training_loans_are_not_drift(tmp_path):
    loans = generate_loans().assign(weight=1.0)
    loans.to_parquet(tmp_path / "loans.parquet")
    (tmp_path / "creditsql.toml").write_text(PROJECT_TOML.format(method="scorecard", method_settings=""))
    project = Project(tmp_path)
    project.build("2022-01-31")
    stability = project.query("SELECT psi, unseen FROM stability WHERE feature = 'employer'")
    assert stability.iloc[0].tolist() == pytest.approx([0, 0], abs=1e-12)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1000.37, 123_456.78], (1000, 150_000)),
        ([18, 70], (15, 75)),
        ([1991, 2015], (1990, 2020)),
        ([-0.0731, -0.012], (-0.075, -0.01)),
        ([612] * 10 + [847] * 10, (612, 847)),
        ([0, 1], (0, 1)),
        ([4321, np.nan, np.inf], (4000, 4500)),
        ([-1.79e308, 1.79e308], (-sys.float_info.max, sys.float_info.max)),
    ],
)
def test_rare_bounds_are_rounded_outwards(values, expected):
    assert ObservedValues(np.array(values, dtype=float)).compute_bounds() == expected


def test_cuts_and_thresholds_move_off_rare_values_within_the_same_gap():
    observed = ObservedValues(np.array([36] * 10 + [69, 70, 1393, 1400, 52_340.17, 52_399.5]))
    assert [observed.lower_if_rare(cut) for cut in (36, 50, 70, 1400, 52_399.5)] == [36, 50, 69.5, 1395, 52_350]
    assert [observed.raise_if_rare(value) for value in (36, 50, 69, 52_340.171)] == [36, 50, 69.5, 52_350]


@pytest.mark.parametrize("method", ["forest", "boosting"])
def test_tree_thresholds_differ_from_every_unique_value(method):
    loans = generate_loans()
    loans["income"] = loans["income"].rank()  # consecutive, so that many midpoints are another loan's value
    ensemble = {method: {"trees": 10, "depth": 5}}
    model = creditsql.fit(loans, default="bad", features=["income", "amount"], holdout=0, method=method, **ensemble)
    thresholds = [split.up_to for split in model.spec.predictor.splits if split.feature == "income"]
    assert thresholds
    assert not np.isin(np.round(thresholds, 3), loans["income"]).any()
