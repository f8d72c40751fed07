"""Ids too long for a double, where the project's own SQL reads them."""

import numpy as np
import pandas as pd
import pytest

import creditsql

ACCOUNTS = [2**53 + 1 + offset for offset in range(600)]
PROJECT = """
[data]
train = "loans.csv"
portfolio = "loans.csv"
portfolio_where = "{id} <> {excluded_id!r}"
id = "{id}"
[columns]
renamed = "account"
joined = "account || '-' || part"
[pd]
default = "bad"
features = ["x"]
"""


@pytest.mark.parametrize(
    ("name", "expected"),
    [("account", ACCOUNTS), ("renamed", ACCOUNTS), ("joined", [f"{account}-1" for account in ACCOUNTS])],
)
def test_long_id_keeps_every_digit(name, expected, tmp_path):
    x = np.random.default_rng(0).random(len(ACCOUNTS))
    loans = pd.DataFrame({"account": ACCOUNTS, "part": 1, "x": x, "bad": np.random.default_rng(1).random(len(x)) < x})
    loans.to_csv(tmp_path / "loans.csv", index=False)
    (tmp_path / "creditsql.toml").write_text(PROJECT.format(id=name, excluded_id=expected[-1]))
    project = creditsql.Project(tmp_path)
    model = project.fit()
    project.refresh()
    assert sorted(project.query("FROM loan_scores")[name]) == expected[:-1]
    assert model.score(tmp_path / "loans.csv")[name].tolist() == expected
    training_count = model.scorecard()["loans"].sum()
    assert project.validate().metrics().set_index("sample").loc["training", "loans"] == training_count
