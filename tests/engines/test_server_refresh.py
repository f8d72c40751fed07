"""The refresh's guarantees on every engine. Spark is slow, so one scenario covers them all."""

import pytest
from engine_projects import FEBRUARY, JANUARY, PROJECT_FILE, EngineProject, build_portfolio

from creditsql.config.backends import get_address_backend

HISTORY_QUERY = "SELECT as_of, COUNT(*), SUM(el) FROM $risk.loan_scores_history GROUP BY as_of ORDER BY as_of"


def interrupt_spark_rollback(deployment, project, monkeypatch):
    """Spark changes its views one at a time. Readers must see an atomic switch, which the next command completes."""
    from creditsql.backends.spark.store import SparkStore

    totals_query = (
        "SELECT (SELECT SUM(el) FROM $risk.portfolio_summary), (SELECT SUM(el) FROM $risk.loan_scores_history)"
    )
    set_view = SparkStore._set_view
    observed_totals = []

    def set_view_and_observe(store, name, query):
        set_view(store, name, query)
        if name in ("portfolio_summary", "creditsql_shown"):
            observed_totals.extend(deployment.run_sql(totals_query))
        if name == "creditsql_shown":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SparkStore, "_set_view", set_view_and_observe)
        project.rollback()
    assert observed_totals == [(125, 125), (112.5, 112.5)]


def test_refresh_restatement_rollback_and_prune(engine_address, tmp_path, monkeypatch):
    deployment = EngineProject(engine_address, tmp_path)
    deployment.write_file(
        "models/by_region.sql", "SELECT region, SUM(el) AS el FROM {{ ref('loan_scores') }} GROUP BY region"
    )
    project = deployment.write_project(
        PROJECT_FILE + '[audits]\nskip = ["psi", "unseen_values", "missing_values", "all_scored"]'
    )
    deployment.load_table("loans", build_portfolio({JANUARY: [100, 200, 300], FEBRUARY: [100, 200]}))
    assert project.refresh().due == {JANUARY: "new date", FEBRUARY: "new date"}
    first_history = [(JANUARY, 3, 75.0), (FEBRUARY, 2, 37.5)]
    assert deployment.run_sql(HISTORY_QUERY) == first_history

    deployment.load_table("loans", build_portfolio({JANUARY: [200, 100, 400], FEBRUARY: [100, 200]}))
    assert project.refresh().due == {JANUARY: "changed loans"}
    assert deployment.run_sql(HISTORY_QUERY) == [(JANUARY, 3, 87.5), (FEBRUARY, 2, 37.5)]
    assert project.refresh().status == "unchanged"

    if get_address_backend(engine_address).name == "spark":
        interrupt_spark_rollback(deployment, project, monkeypatch)
    else:
        project.rollback()
    assert project.prune(keep=1) > 0
    assert deployment.run_sql(HISTORY_QUERY) == first_history
    assert deployment.run_sql("SELECT * FROM $risk.by_region ORDER BY el") == [("north", 12.5), (None, 25.0)]
    assert deployment.run_sql("SELECT run, status FROM $risk.runs WHERE is_current") == [(1, "published")]
    summary = project.query("SELECT as_of, el FROM portfolio_summary ORDER BY as_of")
    assert summary["el"].tolist() == [75.0, 37.5]
