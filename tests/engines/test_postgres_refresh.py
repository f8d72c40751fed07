"""The refresh's guarantees on a PostgreSQL server with other users."""

import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from engine_projects import FEBRUARY, JANUARY, MARCH, PROJECT_FILE, EngineProject, build_portfolio
from project_fixtures import generate_loans, run_command
from shared_files import ROOT

from creditsql.backends.registry import open_store
from creditsql.errors import AuditError, DataError, ProjectError

TOTALS_QUERY = """SELECT (SELECT SUM(el) FROM $risk.loan_scores_history), (SELECT SUM(el) FROM $risk.portfolio_summary),
    (SELECT SUM(el) FROM $risk.segment_summary)"""


@pytest.fixture
def deployment(postgres_url, tmp_path):
    deployment = EngineProject(postgres_url, tmp_path)
    deployment.load_table("loans", build_portfolio({JANUARY: [800, 1600]}))
    deployment.write_project(PROJECT_FILE).refresh()
    return deployment


@pytest.fixture
def analyst(postgres_url):
    import psycopg

    with psycopg.connect(postgres_url) as connection:  # not in autocommit, as pandas and most dashboards leave it
        yield connection


def refresh_next_month(deployment, settings=PROJECT_FILE, **other_columns):
    deployment.load_table("loans", build_portfolio({JANUARY: [800, 1600], FEBRUARY: [80, 80]}, **other_columns))
    return deployment.write_project(settings).refresh()


def test_open_transaction_neither_blocks_a_refresh_nor_sees_partial_results(deployment, analyst):
    totals = TOTALS_QUERY.replace("$risk", deployment.output_schema)
    analyst.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    assert analyst.execute(totals).fetchall() == [(300, 300, 300)]
    refresh_next_month(deployment)
    assert analyst.execute(totals).fetchall() == [(300, 300, 300)]
    assert analyst.execute(f"SELECT SUM(el) FROM {deployment.output_schema}.loan_scores").fetchall() == [(300,)]
    analyst.commit()
    assert analyst.execute(totals).fetchall() == [(320, 320, 320)]
    assert analyst.execute(f"SELECT SUM(el) FROM {deployment.output_schema}.loan_scores").fetchall() == [(20,)]
    deployment.write_project(PROJECT_FILE).rollback()
    assert analyst.execute(totals).fetchall() == [(300, 300, 300)]


def test_query_planned_before_a_refresh_reads_one_complete_run(deployment, analyst):
    # An immutable function runs during planning, so this one blocks the reader between its plan and its snapshot.
    deployment.run_sql(
        "CREATE FUNCTION $bank.pause() RETURNS INT IMMUTABLE LANGUAGE SQL AS 'SELECT pg_advisory_lock(7); SELECT 0'"
    )
    analyst.execute("SELECT pg_advisory_lock(7)")
    with ThreadPoolExecutor() as pool:
        try:
            pending_read = pool.submit(deployment.run_sql, f"{TOTALS_QUERY}, (SELECT $bank.pause())")
            while not (
                pending_read.done() or deployment.run_sql("SELECT 1 FROM pg_locks WHERE objid = 7 AND NOT granted")
            ):
                time.sleep(0.05)
            deployment.load_table("loans", build_portfolio({JANUARY: [8, 8]}))
            deployment.write_project(PROJECT_FILE).refresh()
        finally:
            analyst.execute("SELECT pg_advisory_unlock(7)")
    assert pending_read.result() == [(300, 300, 300, 0)]


def test_latest_scores_do_not_scan_the_history(deployment):
    for months in ([JANUARY, FEBRUARY], [JANUARY, FEBRUARY, MARCH]):
        deployment.load_table("loans", build_portfolio({month: [800, 1600] for month in months}))
        deployment.write_project(PROJECT_FILE).refresh()
    plan = str(deployment.run_sql("EXPLAIN SELECT * FROM $risk.loan_scores"))
    assert "000003_scored_loans" in plan
    assert "000001_scored_loans" not in plan


def test_blocked_run_publishes_nothing_and_keeps_its_audit_rows(deployment):
    with pytest.raises(AuditError, match="unique_ids"):
        refresh_next_month(deployment, id=7)
    assert deployment.run_sql(TOTALS_QUERY) == [(300, 300, 300)]
    assert deployment.run_sql("SELECT status FROM $risk.runs ORDER BY run") == [("published",), ("blocked",)]
    assert deployment.write_project(PROJECT_FILE).query("SELECT times FROM audit_unique_ids")["times"].tolist() == [
        2,
        2,
    ]


def test_failing_model_keeps_published_results_and_drops_its_partitions(deployment):
    deployment.write_file("models/broken.sql", "SELECT 1 / (loans - loans) AS x FROM {{ ref('portfolio_summary') }}")
    with pytest.raises(DataError, match=r"broken\.sql failed: .*division by zero"):
        refresh_next_month(deployment)
    assert deployment.run_sql(TOTALS_QUERY) == [(300, 300, 300)]
    assert (
        deployment.run_sql(
            f"SELECT 1 FROM pg_tables WHERE schemaname = '{deployment.output_schema}' AND tablename LIKE '%000002%'"
        )
        == []
    )


def test_user_views_and_grants_survive_a_column_change(deployment):
    deployment.run_sql("CREATE VIEW $bank.user_view AS SELECT id, el FROM $risk.loan_scores")
    deployment.run_sql("GRANT SELECT ON $risk.loan_scores, $risk.loan_scores_history TO PUBLIC")
    refresh_next_month(deployment, PROJECT_FILE.replace('["region"]', '["branch"]'), branch=7)
    assert deployment.run_sql("SELECT * FROM $bank.user_view ORDER BY id") == [(1, 10), (2, 10)]
    assert deployment.run_sql("SELECT DISTINCT branch FROM $risk.loan_scores") == [(7,)]
    deployment.write_project(PROJECT_FILE).rollback()
    assert deployment.write_project(PROJECT_FILE).prune(keep=1) > 0
    assert deployment.run_sql("SELECT * FROM $bank.user_view ORDER BY id") == [(1, 100), (2, 200)]
    for name in ("loan_scores", "loan_scores_history"):
        assert deployment.run_sql(f"SELECT has_table_privilege('public', '$risk.{name}', 'SELECT')") == [(True,)]


def test_change_that_would_drop_a_user_view_is_rejected(deployment):
    deployment.run_sql("CREATE VIEW $bank.user_view AS SELECT region FROM $risk.loan_scores")
    deployment.load_table("loans", build_portfolio({JANUARY: [8, 8]}, region=7))
    retyped_project = PROJECT_FILE.replace("[data]\n", '[data]\ntypes = { region = "integer" }\n')
    with pytest.raises(DataError, match=r"region has changed from text to bigint.*\.user_view"):
        deployment.write_project(retyped_project).refresh()
    assert deployment.run_sql(TOTALS_QUERY) == [(300, 300, 300)]
    assert len(deployment.run_sql("SELECT * FROM $bank.user_view")) == 2


def test_user_table_in_the_schema_is_never_replaced(deployment):
    deployment.run_sql("CREATE TABLE $risk.watch_list AS SELECT 'user_view' AS note")
    deployment.write_file("models/watch_list.sql", "SELECT * FROM {{ ref('loan_scores') }}")
    with pytest.raises(ProjectError, match="watch_list was not created by creditsql"):
        deployment.write_project(PROJECT_FILE).refresh()
    assert deployment.run_sql("SELECT * FROM $risk.watch_list") == [("user_view",)]


def test_dropped_view_is_restored_and_removed_model_is_dropped(deployment):
    deployment.write_file("models/large.sql", "SELECT id FROM {{ ref('loan_scores') }} WHERE el > 150")
    deployment.write_project(PROJECT_FILE).refresh()
    deployment.run_sql("DROP VIEW $risk.large")
    assert deployment.write_project(PROJECT_FILE).refresh().status == "unchanged"
    assert deployment.run_sql("SELECT * FROM $risk.large") == [(2,)]
    (deployment.directory / "models/large.sql").unlink()
    deployment.write_project(PROJECT_FILE).refresh()
    assert deployment.run_sql("SELECT to_regclass('$risk.large')") == [(None,)]


def test_change_in_a_wide_source_reruns_dependent_models(deployment):
    deployment.write_file("models/latest.sql", "SELECT rate_119 FROM {{ ref('rates') }}")
    project = deployment.write_project(PROJECT_FILE + '[sources]\nrates = "$bank.rates"')
    for rate, status in ((1, "published"), (1, "unchanged"), (2, "published")):
        deployment.load_table("rates", pa.table({f"rate_{n}": [rate if n == 119 else None] for n in range(120)}))
        assert project.refresh().status == status
    assert deployment.run_sql("SELECT * FROM $risk.latest") == [(2,)]


def test_role_that_owns_only_its_schema_can_refresh(postgres_url, tmp_path):
    deployment = EngineProject(postgres_url, tmp_path)
    deployment.load_table("loans", build_portfolio({JANUARY: [800, 1600]}))
    role = deployment.output_schema
    deployment.run_sql(f"CREATE ROLE {role} LOGIN; CREATE SCHEMA {deployment.output_schema} AUTHORIZATION {role}")
    deployment.run_sql(f"GRANT USAGE ON SCHEMA $bank TO {role}; GRANT SELECT ON $bank.loans TO {role}")
    deployment.address = postgres_url.replace("tester@", f"{role}@")
    deployment.write_project(PROJECT_FILE).refresh()
    assert deployment.run_sql(TOTALS_QUERY) == [(300, 300, 300)]
    assert deployment.run_sql(f"SELECT 1 FROM pg_proc WHERE proowner = to_regrole('{role}')") == []


def test_concurrent_refresh_is_rejected(deployment):
    project = deployment.write_project(PROJECT_FILE)
    with (
        project.open_engine() as engine,
        open_store(engine, deployment.directory, deployment.output_schema).acquire_lock(),
    ):
        outcome = run_command("-C", deployment.directory, "refresh")
    assert (outcome.status, "Another refresh" in outcome.err) == (1, True)


def test_query_cannot_write(deployment):
    deployment.run_sql("CREATE SEQUENCE $bank.counter")
    with pytest.raises(DataError, match="read-only"):
        deployment.write_project(PROJECT_FILE).query(f"SELECT nextval('{deployment.source_schema}.counter')")
    with pytest.raises(ProjectError, match="one SELECT"):
        deployment.write_project(PROJECT_FILE).query(
            f"WITH gone AS (DELETE FROM {deployment.source_schema}.loans RETURNING *) SELECT * FROM gone"
        )


# One process imports creditsql, and forks a refresh for each line that it is sent.
_FORKING_SCRIPT = """
import os, sys, creditsql, creditsql.project, creditsql.refresh.runner, creditsql.backends.postgres.store
for _ in sys.stdin:
    if not (child := os.fork()):
        creditsql.Project(sys.argv[1]).refresh()
        os._exit(0)
    print(child, flush=True)
    sys.stdin.readline()
    print(os.waitpid(child, 0)[1], flush=True)
"""


def test_publishing_is_atomic_when_the_process_is_killed(deployment):
    observed_totals = set()
    finished = threading.Event()

    def poll_totals():
        while not finished.wait(0.1):
            try:
                observed_totals.update(deployment.run_sql(TOTALS_QUERY))
            except Exception as error:
                observed_totals.add((str(error),))

    def advance_parent():
        """Return the process id of a new child and, on the next call, its wait status."""
        print(file=parent.stdin, flush=True)
        return int(parent.stdout.readline())

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    with subprocess.Popen([sys.executable, "-c", _FORKING_SCRIPT, deployment.directory], **pipes) as parent:
        reader = threading.Thread(target=poll_totals)
        rng = random.Random(0)
        reader.start()
        try:
            for step in range(7):
                deployment.load_table("loans", build_portfolio({JANUARY: [8 * step, 8]}))
                child, start = advance_parent(), time.monotonic()
                if step == 0:
                    assert advance_parent() == 0
                    refresh_seconds = time.monotonic() - start
                else:
                    time.sleep(refresh_seconds * (step + rng.random()) / 6.5)
                    os.kill(child, signal.SIGKILL)
                    assert advance_parent() in (0, signal.SIGKILL)
            deployment.write_project(PROJECT_FILE).refresh()
        finally:
            finished.set()
            reader.join()
    assert all(len(totals) == 3 and len(set(totals)) == 1 and totals[0] for totals in observed_totals), observed_totals
    assert deployment.run_sql(TOTALS_QUERY) == [(7, 7, 7)]


FITTED_PROJECT_FILE = """
[data]
train = "$bank.history"
prepare = "in_euros"
id = "id"
segments = ["region"]
types = { income = "number" }
[sources]
rates = "rates.csv"
[pd]
default = "bad"
horizon = 12
features = ["income", "home"]
[lgd]
recovered = "lent * income / 200"
[ead]
amount = "euros"
[validation]
folds = 2
"""


def test_build_and_diff_through_a_prepared_model(postgres_url, tmp_path):
    deployment = EngineProject(postgres_url, tmp_path)
    history = generate_loans(2000).assign(currency="USD")
    deployment.load_table("history", pa.table(history.assign(income=history["income"].astype(str))))
    deployment.write_file("rates.csv", "currency,rate\nUSD,0.5\n")
    join_query = "SELECT l.*, lent * rate AS euros FROM {{ ref('loans') }} l JOIN {{ ref('rates') }} USING (currency)"
    deployment.write_file("models/in_euros.sql", join_query)
    project = deployment.write_project(FITTED_PROJECT_FILE)
    assert run_command("-C", tmp_path, "build", "--as-of", "2024-01-31").status == 0
    expected = project.model().score(history.assign(euros=history["lent"] / 2), prepared=True)["el"].sum()
    assert deployment.run_sql("SELECT el FROM $risk.portfolio_summary") == [(pytest.approx(expected, rel=1e-12),)]
    assert "north" in (tmp_path / "target/report.html").read_text()
    outcome = run_command("-C", tmp_path, "query", "SELECT COUNT(*) AS n FROM loan_scores", "--format", "csv")
    assert outcome.out.split() == ["n", "2000"]
    reduced_project = deployment.write_project(FITTED_PROJECT_FILE.replace('"income", "home"', '"income"'))
    totals = reduced_project.diff(project.runs()[0].model, reduced_project.fit()).totals.set_index("measure")
    assert totals.loc["el", "old"] == pytest.approx(expected)
    assert totals.loc["el", "change"] != 0


def test_unparsable_number_or_date_fails_the_run(deployment):
    with pytest.raises(DataError, match=r"'lent' holds a value that is not a plain number: 1\.234,50"):
        refresh_next_month(deployment, lent="1.234,50")
    with pytest.raises(DataError, match="'month' holds a value that is not a plain date: 01/02/2024"):
        refresh_next_month(deployment, month="01/02/2024")
