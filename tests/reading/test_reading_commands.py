"""Every command reads through the one reader, with the project's settings."""

import numpy as np
import pandas as pd
import pytest

import creditsql
from creditsql import DataError

PROJECT = """
[data]
train = "history.csv"
portfolio = "portfolio.csv"
id = "id"
{data_settings}
[pd]
default = "bad"
[lgd]
given = "0.5"
[ead]
amount = "amount"
"""
RANDOM = np.random.default_rng(0)
LOANS = pd.DataFrame({"id": range(600), "rate": RANDOM.uniform(5, 25, 600).round(2), "amount": 1_500})
LOANS["bad"] = np.where(RANDOM.random(600) < LOANS["rate"] / 40, "yes", "no")


def create_project(directory, portfolio, data_settings=""):
    LOANS.to_csv(directory / "history.csv", index=False)
    text = portfolio.to_csv(index=False, sep=";", decimal=",")
    (directory / "portfolio.csv").write_text(f"Loan book\n\n{text}\nTotal amount funded: 1\n", encoding="utf-16")
    (directory / "creditsql.toml").write_text(PROJECT.format(data_settings=data_settings))
    return creditsql.Project(directory)


def test_refresh_reads_formatted_file_with_title_and_total(tmp_path):
    project = create_project(
        tmp_path, LOANS.assign(rate=[f"{rate}%".replace(".", ",") for rate in LOANS.rate], amount="1.500")
    )
    model = project.fit()
    project.refresh()
    scores = project.query("SELECT id, score, el FROM loan_scores ORDER BY id")
    pd.testing.assert_frame_equal(scores, model.score(LOANS, ["id", "score", "el"]), check_dtype=False)


def test_unit_change_stops_refresh_until_accepted(tmp_path):
    changed = LOANS.assign(rate=LOANS.rate / 100)
    strict_project = create_project(tmp_path, changed)
    strict_project.fit()
    with pytest.raises(DataError, match="'rate' is mostly far smaller"):
        strict_project.refresh()
    accepting_project = create_project(tmp_path, changed, 'accept_changes = ["rate"]')
    accepting_project.refresh()
    assert accepting_project.query("SELECT COUNT(*) AS loans FROM loan_scores")["loans"][0] == len(LOANS)
    assert len(accepting_project.model().score(tmp_path / "portfolio.csv")) == len(LOANS)
