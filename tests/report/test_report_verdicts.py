"""The findings of the verdict, and reports on projects that lack data or settings for some sections."""

import re

import numpy as np
import pandas as pd
import pytest
from validation_portfolio import generate_portfolio

from creditsql import DataError, Project

SCORECARD_TOML = """
[data]
train = "history.parquet"
id = "id"
{data_settings}
[pd]
default = "bad"
horizon = 12
features = ["bureau", "income"]
{extra_settings}
"""


def fit_project(directory, project_toml, **files):
    for name, loans in files.items():
        loans.to_parquet(directory / f"{name}.parquet")
    (directory / "creditsql.toml").write_text(project_toml)
    project = Project(directory)
    project.fit()
    return project


def fit_scorecard_project(directory, data_settings="", extra_settings="", **files):
    project_toml = SCORECARD_TOML.format(data_settings=data_settings, extra_settings=extra_settings)
    return fit_project(directory, project_toml, **{"history": generate_portfolio(4_000)} | files)


def get_statuses(project):
    return dict(project.review(refits=False).verdict()[["topic", "status"]].to_numpy())


def write_and_get_statuses(project):
    """Write both files, assert that the page shows no null placeholder, and return the status of each topic."""
    report = project.review(refits=False)
    report.write_page(project.target / "report.html")
    report.write_workbook(project.target / "report.xlsx")
    html = (project.target / "report.html").read_text(encoding="utf-8")
    assert re.findall(r".{0,40}(?:\bnan\b|>None<|&lt;NA&gt;)", html) == []
    return dict(report.verdict()[["topic", "status"]].to_numpy())


def test_portfolio_is_untested_before_the_first_refresh(tmp_path):
    statuses = write_and_get_statuses(fit_scorecard_project(tmp_path))
    assert statuses["Portfolio and stability"] == "untested" and "attention" not in statuses.values()


def test_deteriorated_later_sample_needs_attention(tmp_path):
    later = generate_portfolio(3_000, seed=1, first_year=2022)
    later["bad"] |= np.random.default_rng(0).random(len(later)) < 0.25
    project = fit_scorecard_project(
        tmp_path,
        'date = "originated_on"\nportfolio = "portfolio.parquet"',
        portfolio=pd.concat([generate_portfolio(4_000), later]),
    )
    assert project.validate().metrics().set_index("sample")["loans"]["later"] == len(later)
    project.refresh("2026-01-01")
    statuses = get_statuses(project)
    assert (statuses["Later loans"], statuses["Calibration, later"], statuses["Back-test"]) == ("attention",) * 3
    assert statuses["Calibration, holdout"] == "healthy"


def test_segment_with_underestimated_pd_needs_attention(tmp_path):
    extra_settings = '[strategy]\ngroup = "absent"'
    verdict = (
        fit_scorecard_project(tmp_path, 'segments = ["purpose"]', extra_settings)
        .review(refits=False)
        .verdict()
        .set_index("topic")
    )
    assert verdict.loc["Segments", "status"] == "attention" and "purpose trip (" in verdict.loc["Segments", "finding"]
    assert verdict.loc["Adverse impact", "status"] == "untested"


def test_live_portfolio_is_not_used_as_the_later_sample(tmp_path):
    open_loans = generate_portfolio(500, seed=1, first_year=2022).assign(bad=0, paid=False)
    project = fit_scorecard_project(
        tmp_path, 'date = "originated_on"\nportfolio = "portfolio.parquet"\nclosed = "paid"', portfolio=open_loans
    )
    assert project.validate().samples == ["training", "holdout"]


def test_later_where_selects_the_later_sample(tmp_path):
    extra_settings = "[validation]\nlater_where = \"originated_on >= '{}'\""
    project = fit_scorecard_project(
        tmp_path, "train_where = \"originated_on < '2021-01-01'\"", extra_settings.format("2021-01-01")
    )
    assert project.validate().metrics()["loans"].sum() == 4_000
    project = fit_scorecard_project(
        tmp_path, "train_where = \"originated_on < '2021-01-01'\"", extra_settings.format("2030-01-01")
    )
    with pytest.raises(DataError, match="no loans that meet originated_on >= '2030-01-01'"):
        project.validate()


def test_changed_training_data_and_stale_warehouse_need_attention(tmp_path):
    project = fit_scorecard_project(tmp_path)
    project.refresh("2026-01-01")
    generate_portfolio(3_000).to_parquet(tmp_path / "history.parquet")
    assert get_statuses(project)["Training data"] == "attention"
    project.fit()
    statuses = get_statuses(project)
    assert "Training data" not in statuses and statuses["Published model"] == "attention"


def test_missing_holdout_and_horizon_need_attention(tmp_path):
    project_toml = SCORECARD_TOML.format(data_settings="", extra_settings="holdout = 0").replace("horizon = 12", "")
    statuses = get_statuses(fit_project(tmp_path, project_toml, history=generate_portfolio(1_000)))
    assert (statuses["Holdout"], statuses["Horizon"]) == ("attention", "attention")


def test_underestimated_user_supplied_lgd_needs_attention(tmp_path):
    extra_settings = '[lgd]\ngiven = 0.3\nrecovered = "recovered"\n[ead]\namount = "amount"\nat_default = "exposure"'
    statuses = get_statuses(fit_scorecard_project(tmp_path, extra_settings=extra_settings))
    assert (statuses["LGD, holdout"], statuses["Expected loss, holdout"]) == ("attention", "attention")
    assert statuses["CCF, holdout"] == "healthy"


def test_user_supplied_model_is_reported_without_outcomes(tmp_path):
    loans = generate_portfolio(500)
    loans["p"] = (1 / (1 + np.exp(2 + loans["bureau"]))).where(loans.index > 4)
    project_toml = """
    data = { portfolio = "portfolio.parquet", id = "id", snapshot = "month", segments = ["purpose"] }
    pd = { given = "p", horizon = 12 }
    lgd = { given = 0.4 }
    ead = { balance = "amount" }
    strategy = { cutoff = 550, group = "sex" }
    """
    project = fit_project(
        tmp_path, project_toml, portfolio=pd.concat([loans.assign(month=day) for day in ("2026-01-31", "2026-02-28")])
    )
    project.refresh()
    assert project.validate().strategy()["approved"][0] == 495
    statuses = write_and_get_statuses(project)
    assert (statuses["Ranking and calibration"], statuses["Unscored loans"]) == ("untested", "attention")
    assert statuses["Adverse impact"] == "attention"


def test_single_loan_is_too_few_to_test_ranking(tmp_path):
    project_toml = """
    data = { train = "history.parquet", date = "originated_on" }
    pd = { given = 0.1, default = "bad", horizon = 12 }
    """
    project = fit_project(tmp_path, project_toml, history=generate_portfolio(1).assign(bad=0))
    project.refresh("2026-01-01")
    assert write_and_get_statuses(project)["Ranking"] == "attention"


def test_portfolio_is_reported_without_the_training_data(tmp_path):
    project = fit_scorecard_project(
        tmp_path, 'portfolio = "portfolio.parquet"', portfolio=generate_portfolio(500, seed=1).drop(columns="bad")
    )
    project.refresh("2026-01-01")
    (tmp_path / "history.parquet").unlink()
    statuses = get_statuses(project)
    assert (statuses["Ranking and calibration"], statuses["Score stability"]) == ("untested", "healthy")
