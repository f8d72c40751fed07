"""Project files of a few lines, on public data sets."""

import re
import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest
from model_fixtures import STYLES, assert_matches_oracle, generate_edge_loans, run_sql, to_records
from shared_files import ROOT, locate_shared
from sklearn.metrics import roc_auc_score

import creditsql


def build_project(directory, data, project_file):
    shutil.copy(locate_shared(f"data/{data}"), directory)
    (directory / "creditsql.toml").write_text(project_file)
    project = creditsql.Project(directory)
    project.fit()
    project.refresh()
    return project


@pytest.fixture(scope="module")
def lending_club(tmp_path_factory):
    project_file = re.search(r"```toml\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)[1]
    return build_project(tmp_path_factory.mktemp("lending_club"), "lendingclub_2007_2011.csv.gz", project_file)


@pytest.fixture(scope="module")
def loans_of_2011():
    loans = pd.read_csv(locate_shared("data/lendingclub_2007_2011.csv.gz")).query("issue_d >= '2011-01-01'")
    return loans.eval("loan_to_income = loan_amnt / annual_inc")


def test_lending_club_2011_meets_auc_and_loss_targets(lending_club, loans_of_2011):
    scored = lending_club.query("FROM loan_scores").merge(loans_of_2011, on="id", validate="1:1")
    bad = scored["loan_status"].str.endswith("Charged Off")
    realised = scored[bad].eval("funded_amnt - total_rec_prncp - recoveries").sum()
    assert len(scored) == len(loans_of_2011)
    assert realised == pytest.approx(25.73e6, rel=1e-3)
    assert roc_auc_score(bad, scored["pd"]) >= 0.70
    assert scored["el"].sum() == pytest.approx(realised, rel=0.05)
    assert lending_club.query("SELECT el FROM portfolio_summary")["el"].item() == pytest.approx(scored["el"].sum())


def test_warehouse_matches_oracle(lending_club, loans_of_2011):
    sample = loans_of_2011.iloc[::40]
    published = lending_club.query("FROM loan_scores").set_index("id").loc[sample["id"]]
    assert_matches_oracle(lending_club.model(), to_records(sample), to_records(published))


@pytest.mark.parametrize("style", STYLES)
def test_fitted_model_matches_oracle_at_every_edge(lending_club, loans_of_2011, style):
    model = lending_club.model()
    loans = generate_edge_loans(model, to_records(loans_of_2011.head(300)))
    with np.errstate(all="ignore"):
        for loan in loans:
            loan["loan_to_income"] = float(np.float64(loan["loan_amnt"]) / np.float64(loan["annual_inc"]))
    assert_matches_oracle(model, loans, run_sql(model, loans, style))


def test_compiled_sql_needs_only_duckdb(lending_club, loans_of_2011):
    model = lending_club.model()
    with duckdb.connect(config={"enable_external_access": False}) as connection:
        connection.from_df(loans_of_2011).create("loans")
        ((total,),) = connection.sql(model.to_sql("loans")).sum("el").fetchall()
    assert total == pytest.approx(model.score(loans_of_2011)["el"].sum(), rel=1e-12)


def test_taiwan_cards_with_user_supplied_ccf_match_oracle(tmp_path):
    project_file = """[data]
        train = "taiwan_cards.csv"
        id = "ID"
        [pd]
        default = "default.payment.next.month"
        horizon = 1
        [lgd]
        given = "0.9"
        [ead]
        amount = "BILL_AMT1"
        limit = "LIMIT_BAL"
        ccf = "0.5"
    """
    project = build_project(tmp_path, "taiwan_cards.csv", project_file)
    cards = pd.read_csv(locate_shared("data/taiwan_cards.csv"))
    scored = project.query("FROM loan_scores ORDER BY ID")
    assert project.model().holdout_auc > 0.76
    assert scored["pd"].mean() == pytest.approx(0.2212, abs=0.005)
    assert (scored["ead"] >= cards["BILL_AMT1"].clip(lower=0)).all()
    assert_matches_oracle(project.model(), to_records(cards.iloc[::100]), to_records(scored.iloc[::100]))


def test_forage_expected_loss_matches_realised_loss(tmp_path):
    project_file = """[data]
        train = "forage_loans.csv"
        [pd]
        default = "default"
        [lgd]
        given = "0.9"
        [ead]
        amount = "loan_amt_outstanding"
    """
    project = build_project(tmp_path, "forage_loans.csv", project_file)
    loans = pd.read_csv(locate_shared("data/forage_loans.csv"))
    realised = 0.9 * loans["loan_amt_outstanding"] @ loans["default"]
    assert project.model().holdout_auc > 0.99
    assert project.query("SELECT el FROM portfolio_summary")["el"].item() == pytest.approx(realised, rel=0.02)
