import json

import numpy as np
import pytest
from project_fixtures import FEBRUARY, FITTED_PD_TOML, JANUARY, SUPPLIED_PD_TOML, ProjectFixture, generate_loans

import creditsql
from creditsql.backends.duckdb.store import DirectoryStore


def count_failures(run):
    return {audit.audit: audit.failures for audit in run.audits if audit.failures}


@pytest.fixture
def workspace(tmp_path):
    workspace = ProjectFixture(tmp_path)
    workspace.write_snapshot(JANUARY, generate_loans(20))
    workspace.run_refresh()
    return workspace


@pytest.fixture
def fitted_workspace(tmp_path):
    workspace = ProjectFixture(tmp_path, FITTED_PD_TOML)
    workspace.fit_model(generate_loans(2_000))
    return workspace


def test_blocked_run_publishes_nothing_and_keeps_offending_rows(workspace):
    published_bytes = (workspace.directory / "warehouse.duckdb").read_bytes()
    workspace.write_snapshot(FEBRUARY, generate_loans(4).assign(id=[1, 7, 7, None]).astype({"id": "Int64"}))
    result = workspace.run_command("refresh", "--format", "json")
    record = json.loads(result.out)
    assert (result.status, record["status"], "id 7" in result.err) == (1, "blocked", True)
    assert (workspace.directory / "warehouse.duckdb").read_bytes() == published_bytes
    assert (
        workspace.run_command("query", "SELECT id, times FROM audit_unique_ids ORDER BY id", "--format", "csv").out
        == "id,times\n7,2\n,1\n"
    )
    assert workspace.project.query("SELECT status FROM runs ORDER BY run").status.tolist() == ["published", "blocked"]


@pytest.mark.parametrize("change", [{"risk": 45.0}, {"risk": -0.1}, {"lent": np.inf}])
def test_out_of_range_values_block(workspace, change):
    workspace.write_snapshot(FEBRUARY, generate_loans(3).assign(**change))
    with pytest.raises(creditsql.AuditError) as exc_info:
        workspace.run_refresh()
    assert count_failures(exc_info.value.run)["valid_figures"] == 3


def test_ccf_in_percent_blocks(workspace):
    workspace.edit_settings('amount = "lent"', 'amount = "lent"\nlimit = "2 * lent"\nccf = "income"')
    with pytest.raises(creditsql.AuditError, match=r"The given CCF, gives .*, must lie between 0 and 2"):
        workspace.run_refresh()


@pytest.mark.parametrize("settings", [SUPPLIED_PD_TOML, SUPPLIED_PD_TOML.replace('snapshot = "month"', "")])
def test_empty_portfolio_blocks(tmp_path, settings):
    workspace = ProjectFixture(tmp_path, settings)
    workspace.write_snapshot(JANUARY, generate_loans(3))
    workspace.run_refresh()
    workspace.edit_settings("[pd]", 'portfolio_where = "lent < 0"\n[pd]')
    with pytest.raises(creditsql.AuditError, match="not_empty"):
        workspace.run_refresh()


def test_missing_stored_loan_fails_reconciliation(workspace, monkeypatch):
    write_partition = DirectoryStore.write_partition

    def write_without_first_loan(self, partition, query):
        return write_partition(
            self, partition, f"FROM ({query}) WHERE id > 1" if partition.name == "scored_loans" else query
        )

    monkeypatch.setattr(DirectoryStore, "write_partition", write_without_first_loan)
    workspace.write_snapshot(FEBRUARY, generate_loans(20))
    with pytest.raises(creditsql.AuditError, match="source_loans 20, scored_loans 19"):
        workspace.run_refresh()


def test_missing_amount_is_counted_and_excluded_from_rates(workspace):
    loans = generate_loans(4).assign(lent=[100.0, 300.0, np.nan, 600.0], risk=[0.1, 0.2, 0.3, np.nan])
    workspace.write_snapshot(FEBRUARY, loans)
    run = workspace.run_refresh()
    expected = {"loans": 4, "amount": 1000, "el": 35, "el_rate": 35 / 400, "pd": 0.2, "pd_by_exposure": 70 / 400}
    expected |= {"unscored_loans": 2, "unscored_amount": 600, "lgd": 0.5}
    assert {name: run.summary[name] for name in expected} == pytest.approx(expected)
    assert count_failures(run) == {"all_scored": 2}


def test_drift_warns_unless_configured_to_block(fitted_workspace):
    loans = generate_loans(400, 1)
    loans.loc[:79, "income"], loans.loc[:59, "home"] = np.nan, "BOAT"
    fitted_workspace.write_snapshot(JANUARY, loans)
    run = fitted_workspace.run_refresh()
    assert set(count_failures(run)) == {"missing_values", "unseen_values", "psi"}
    assert {(fallback.feature, fallback.bin): fallback.loans for fallback in run.fallbacks} == {
        ("income", "Missing"): 80,
        ("home", "Unseen"): 60,
    }
    fitted_workspace.write_file(
        "creditsql.toml", FITTED_PD_TOML + '[audits]\nblock = ["psi"]\nskip = ["missing_values"]\nmax_unseen = 0.2'
    )
    with pytest.raises(creditsql.AuditError) as exc_info:
        fitted_workspace.run_refresh()
    assert set(count_failures(exc_info.value.run)) == {"psi"}


def test_one_month_in_wrong_units_stops_backfill(fitted_workspace):
    for month in range(1, 7):
        loans = generate_loans(200, month)
        fitted_workspace.write_snapshot(
            f"2024-0{month}-28", loans.assign(income=loans.income * (1_000 if month == 2 else 1))
        )
    with pytest.raises(creditsql.DataError, match=r"at 2024-02-28 differs .* 'income'"):
        fitted_workspace.run_refresh()
    assert not (fitted_workspace.directory / "warehouse.duckdb").exists()


def test_user_audit_blocks_unless_configured_to_warn(workspace):
    workspace.write_file(
        "audits/small_loans.sql", "SELECT id FROM {{ ref('loan_scores') }} WHERE id <= 3; -- three of them"
    )
    with pytest.raises(creditsql.AuditError, match="small_loans, 3 rows"):
        workspace.run_refresh()
    workspace.write_file("creditsql.toml", SUPPLIED_PD_TOML + '[audits]\nwarn = ["small_loans"]')
    assert count_failures(workspace.run_refresh()) == {"small_loans": 3}


def test_unknown_audit_name_is_rejected(workspace):
    workspace.write_file("creditsql.toml", SUPPLIED_PD_TOML + '[audits]\nblock = ["unseen_value"]')
    with pytest.raises(creditsql.ProjectError, match="Did you mean 'unseen_values'"):
        workspace.run_refresh()
