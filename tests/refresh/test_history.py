import os
import tempfile
from datetime import date
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from project_fixtures import FEBRUARY, FITTED_PD_TOML, JANUARY, MARCH, SUPPLIED_PD_TOML, ProjectFixture, generate_loans

import creditsql

MONTHS = [JANUARY, FEBRUARY, MARCH]


def get_pending_dates(run):
    return {str(day): reason for day, reason in run.due.items()}


@pytest.fixture
def workspace(tmp_path):
    workspace = ProjectFixture(tmp_path)
    for seed, month in enumerate(MONTHS):
        workspace.write_snapshot(month, generate_loans(40, seed))
    return workspace


def test_backfill_scores_every_date_and_loan_scores_has_latest(workspace):
    assert get_pending_dates(workspace.run_refresh()) == dict.fromkeys(MONTHS, "new date")
    expected = [(generate_loans(40, seed).eval("risk * 0.5 * lent").sum(),) for seed in range(3)]
    assert workspace.fetch_rows("SELECT el FROM portfolio_summary ORDER BY as_of") == [
        pytest.approx(row) for row in expected
    ]
    assert workspace.fetch_rows("SELECT as_of, COUNT(*) FROM loan_scores GROUP BY 1") == [(date(2024, 3, 31), 40)]
    assert [name for name, *_ in workspace.fetch_rows("DESCRIBE loan_scores")][:9] == [
        *("id", "region", "as_of", "score", "pd", "rating", "lgd", "ead", "el")
    ]


def test_unchanged_project_publishes_nothing(workspace):
    workspace.run_refresh()
    published = (workspace.directory / "warehouse.duckdb").read_bytes()
    workspace.write_snapshot(
        FEBRUARY, generate_loans(40, 1).sample(frac=1, random_state=0)
    )  # the same loans in another order
    result = workspace.run_command("refresh")
    assert (result.status, result.out.split(":")[0]) == (0, "Nothing to do")
    assert (workspace.directory / "warehouse.duckdb").read_bytes() == published
    assert len(workspace.project.runs()) == 1


def test_corrected_month_replaces_only_that_month(workspace):
    workspace.run_refresh()
    workspace.write_snapshot(FEBRUARY, generate_loans(40, 1).iloc[1:])
    assert get_pending_dates(workspace.run_refresh()) == {FEBRUARY: "changed loans"}
    assert workspace.fetch_rows("SELECT run, loans FROM scored_dates ORDER BY as_of") == [(1, 40), (2, 39), (1, 40)]
    assert workspace.fetch_rows("SELECT COUNT(*) FROM loan_scores_history GROUP BY as_of ORDER BY as_of") == [
        (40,),
        (39,),
        (40,),
    ]
    assert workspace.fetch_value("SELECT SUM(loans) FROM segment_summary WHERE as_of = '2024-02-29'") == 39


def test_swapped_amounts_are_detected_despite_unchanged_mtime(workspace):
    workspace.run_refresh()
    path, loans = workspace.portfolio_directory / f"{JANUARY}.parquet", generate_loans(40, 0)
    before = path.stat()
    loans.loc[[0, 1], "lent"] = loans.loc[[1, 0], "lent"].to_numpy()
    workspace.write_snapshot(JANUARY, loans)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert get_pending_dates(workspace.run_refresh()) == {JANUARY: "changed loans"}


def test_only_new_file_is_read(workspace):
    workspace.run_refresh()
    workspace.write_snapshot("2024-04-30", generate_loans(40, 3))
    assert workspace.run_refresh().inputs == (os.path.join("book", "2024-04-30.parquet"),)  # noqa: PTH118


def test_month_is_rescored_in_full_when_second_file_arrives(workspace):
    workspace.run_refresh()
    workspace.write_snapshot(MARCH, generate_loans(10).assign(id=range(101, 111)), name="late branch")
    assert get_pending_dates(workspace.run_refresh()) == {MARCH: "changed loans"}
    assert workspace.fetch_value("SELECT COUNT(*) FROM loan_scores") == 50


def test_dates_removed_from_source_stay_in_warehouse(workspace):
    workspace.run_refresh()
    (workspace.portfolio_directory / f"{JANUARY}.parquet").unlink()
    assert workspace.run_refresh().status == "unchanged"
    assert workspace.fetch_value("SELECT COUNT(*) FROM portfolio_summary") == 3


def test_same_loans_as_csv_are_unchanged(workspace):
    workspace.run_refresh()
    pd.read_parquet(workspace.portfolio_directory).to_csv(workspace.directory / "book.csv", index=False)
    workspace.edit_settings("book/*.parquet", "book.csv")
    assert workspace.run_refresh().status == "unchanged"


def test_new_model_rescores_only_latest_or_requested_date(workspace):
    workspace.write_file("creditsql.toml", FITTED_PD_TOML.replace('["income", "home"]', '["income"]'))
    first = workspace.fit_model(generate_loans(2_000)).fingerprint
    workspace.run_refresh()
    workspace.write_file("creditsql.toml", FITTED_PD_TOML)  # the new model reads another column
    second = workspace.fit_model(generate_loans(2_000)).fingerprint
    assert get_pending_dates(workspace.run_refresh()) == {MARCH: "new model"}
    assert get_pending_dates(workspace.run_refresh(JANUARY)) == {JANUARY: "new model"}
    assert workspace.fetch_rows("SELECT model FROM portfolio_summary ORDER BY as_of") == [
        (second,),
        (first,),
        (second,),
    ]
    workspace.write_file(
        "booked.json", workspace.fetch_value("SELECT model_file FROM models WHERE as_of = '2024-02-29'")
    )
    booked = creditsql.load(workspace.directory / "booked.json")
    stored = workspace.fetch_rows("SELECT score FROM loan_scores_history WHERE as_of = '2024-02-29' ORDER BY id")
    assert (booked.fingerprint, booked.score(generate_loans(40, 1)).score.tolist()) == (
        first,
        [score for (score,) in stored],
    )


def test_refresh_never_refits(workspace):
    workspace.write_file("creditsql.toml", FITTED_PD_TOML)
    workspace.fit_model(generate_loans(2_000))
    saved = (workspace.directory / "model.json").read_bytes()
    workspace.edit_settings("holdout = 0", "holdout = 0\nmax_bins = 2")
    workspace.edit_settings("given = 0.5", "given = 0.25")
    result = workspace.run_command("refresh")
    assert "has changed since the fit (pd.max_bins)" in result.err
    assert (workspace.directory / "model.json").read_bytes() == saved
    assert workspace.fetch_rows("SELECT DISTINCT lgd FROM loan_scores") == [
        (0.25,)
    ]  # needs no fit, so it applies immediately


def test_history_keeps_column_removed_from_project(workspace):
    workspace.run_refresh()
    workspace.edit_settings('["region"]', '["home"]')
    workspace.run_refresh()
    counts = workspace.fetch_rows(
        "SELECT COUNT(home), COUNT(region) > 0 FROM loan_scores_history GROUP BY as_of ORDER BY as_of"
    )
    assert counts == [(0, True), (0, True), (40, False)]


def test_as_of_defaults_to_today_without_snapshot(tmp_path):
    workspace = ProjectFixture(
        tmp_path, SUPPLIED_PD_TOML.replace('snapshot = "month"\n', "").replace('id = "id"\n', "")
    )
    workspace.write_snapshot(JANUARY, generate_loans(5))
    assert get_pending_dates(workspace.run_refresh(JANUARY)) == {JANUARY: "new date"}
    assert workspace.run_refresh(JANUARY).status == "unchanged"
    workspace.write_snapshot(
        JANUARY, generate_loans(5).iloc[::-1]
    )  # with no id, a loan is identified by its row number
    assert get_pending_dates(workspace.run_refresh(JANUARY)) == {JANUARY: "changed loans"}
    assert list(workspace.run_refresh().due) == [date.today()]
    assert workspace.fetch_rows("SELECT loan_id, ead FROM loan_scores") == list(
        enumerate(generate_loans(5).lent[::-1], start=1)
    )


def test_date_absent_from_portfolio_is_rejected(workspace):
    with pytest.raises(creditsql.ProjectError, match="no loans at 2024-02-28"):
        workspace.run_refresh("2024-02-28")


def test_loans_without_date_are_rejected(workspace):
    generate_loans(3).assign(month=pd.Series([None] * 3, dtype="date32[pyarrow]")).to_parquet(
        workspace.portfolio_directory / "x.parquet"
    )
    with pytest.raises(creditsql.DataError, match=r"3 loans .* have no date in 'month'"):
        workspace.run_refresh()


def test_rollback_restores_previous_run_and_prune_keeps_every_date(workspace):
    workspace.run_refresh()
    for count in (30, 20, 10):
        workspace.write_snapshot(MARCH, generate_loans(count))
        workspace.run_refresh()
    workspace.project.prune(keep=2)
    assert [path.name for path in sorted(workspace.directory.glob("*.store/parts/*"))] == ["000001", "000003", "000004"]
    assert workspace.run_command("rollback").out.startswith("Restored run 3")
    assert workspace.fetch_rows("SELECT loans FROM portfolio_summary ORDER BY as_of") == [(40,), (40,), (20,)]
    assert workspace.fetch_rows("SELECT run FROM runs WHERE is_current") == [(3,)]
    with pytest.raises(creditsql.DataError, match="Run 2 has been pruned"):
        workspace.project.rollback()
    assert get_pending_dates(workspace.run_refresh()) == {MARCH: "changed loans"}


def predict_state(previous, loan_counts, lgd, requested_date):
    """Return the `(loan count, LGD)` of each date after a refresh."""
    if requested_date:
        return previous | {requested_date: (loan_counts[requested_date], lgd)}
    state = dict(previous)
    latest_date = max(*loan_counts, *previous)
    for as_of, count in loan_counts.items():
        is_changed = as_of not in previous or previous[as_of][0] != count
        if is_changed or as_of == latest_date:
            state[as_of] = (count, lgd)
    return state


ACTIONS = st.one_of(
    st.tuples(st.just("load"), st.sampled_from(MONTHS), st.integers(1, 6)),
    st.tuples(st.just("model"), st.sampled_from([None, *MONTHS]), st.sampled_from([0.2, 0.4, 0.6])),
    st.tuples(st.sampled_from(["rollback", "prune"]), st.none(), st.none()),
)


@settings(max_examples=8)
@given(st.lists(ACTIONS, min_size=4, max_size=7))
@example(
    [("load", MARCH, 3), ("load", FEBRUARY, 4), ("load", FEBRUARY, 3), ("model", None, 0.2), ("rollback", None, None)]
)
def test_any_action_sequence_matches_rebuild(actions):
    with tempfile.TemporaryDirectory() as directory:
        workspace = ProjectFixture(Path(directory) / "live")
        loan_counts, lgd = {JANUARY: 5}, 0.5
        workspace.write_snapshot(JANUARY, generate_loans(5, 5))
        workspace.run_refresh()
        states = [{JANUARY: (5, lgd)}]  # for each published run: the loan count and the LGD of each date
        for action, month, value in actions:
            if action == "prune":
                workspace.project.prune(keep=len(states))
                continue
            if action == "rollback":
                if len(states) > 1:
                    workspace.project.rollback()
                    states.pop()
                continue
            if action == "load":
                loan_counts[month] = value
                for as_of, count in loan_counts.items():
                    workspace.write_snapshot(as_of, generate_loans(count, count))
            else:
                workspace.edit_settings(f"given = {lgd}", f"given = {value}")
                lgd = value
            requested_date = month if action == "model" and month in loan_counts else None
            workspace.run_refresh(requested_date)
            state = predict_state(states[-1], loan_counts, lgd, requested_date)
            if state != states[-1]:
                states.append(state)

        for month, (count, lgd) in states[-1].items():
            rebuilt = ProjectFixture(Path(directory) / month, SUPPLIED_PD_TOML.replace("0.5", str(lgd)))
            rebuilt.write_snapshot(month, generate_loans(count, count))
            rebuilt.run_refresh()
            for table in ("loan_scores_history", "portfolio_summary", "segment_summary", "rating_summary", "models"):
                query = f"FROM {table} WHERE as_of = '{month}' ORDER BY ALL"
                actual, expected = pd.DataFrame(workspace.fetch_rows(query)), pd.DataFrame(rebuilt.fetch_rows(query))
                pd.testing.assert_frame_equal(actual, expected, rtol=1e-12)
        assert workspace.fetch_value("SELECT COUNT(*) FROM portfolio_summary") == len(states[-1])
