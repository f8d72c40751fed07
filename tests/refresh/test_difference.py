import json

import pandas as pd
import pytest
from project_fixtures import FEBRUARY, FITTED_PD_TOML, JANUARY, ProjectFixture, generate_loans


@pytest.fixture(scope="module")
def changed_project(tmp_path_factory):
    workspace = ProjectFixture(tmp_path_factory.mktemp("diff"), FITTED_PD_TOML + "[strategy]\ncutoff_pd = 0.15")
    workspace.write_snapshot(JANUARY, generate_loans(50, 5))
    workspace.write_snapshot(FEBRUARY, generate_loans(300, 1))
    old = workspace.fit_model(generate_loans(2_000))
    old.save(workspace.directory / "old.json")
    workspace.run_refresh()
    workspace.edit_settings("given = 0.5", "given = 0.6")
    return workspace, old, workspace.fit_model(generate_loans(1_000, 2))


def test_diff_matches_scoring_latest_date_with_both_models(changed_project):
    workspace, old, new = changed_project
    difference = workspace.project.diff("old.json", "model.json")
    scores = old.score(generate_loans(300, 1)).merge(
        new.score(generate_loans(300, 1)), on="id", suffixes=("_old", "_new")
    )
    assert difference.migration.loans.tolist() == scores.groupby(["rating_old", "rating_new"]).size().tolist()
    swaps = scores.groupby(["decision_old", "decision_new"]).size()
    assert difference.swaps.set_index(["old_decision", "new_decision"]).loans.to_dict() == swaps.to_dict()
    assert len(swaps) > 2
    assert difference.totals.set_index("measure").change["el"] == pytest.approx(
        scores.el_new.sum() - scores.el_old.sum()
    )
    assert ["lgd.given", "0.5", "0.6"] in difference.settings.to_numpy().tolist()
    scorecards = old.scorecard().merge(new.scorecard(), on=["feature", "bin"], how="outer")
    assert len(difference.bins) == (scorecards.points_x != scorecards.points_y).sum()


def test_model_is_resolved_by_fingerprint(changed_project):
    workspace, old, _ = changed_project
    result = json.loads(
        workspace.run_command("diff", old.fingerprint, "old.json", "--as-of", JANUARY, "--format", "json").out
    )
    migration = pd.DataFrame(result["migration"])
    assert (result["bins"], result["settings"], migration.loans.sum()) == ([], [], 50)
    assert migration.old_rating.equals(migration.new_rating)


def test_diff_prints_sections_and_rejects_unknown_model(changed_project):
    workspace, *_ = changed_project
    assert {"Bins", "Migration", "Swaps", "Totals"} <= set(
        workspace.run_command("diff", "old.json", "model.json").out.splitlines()
    )
    result = workspace.run_command("diff", "older.json", "model.json")
    assert (result.status, "neither a model file nor" in result.err) == (2, True)
