import errno
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import duckdb
import pytest
from project_fixtures import FEBRUARY, JANUARY, ProjectFixture, generate_loans
from shared_files import ROOT, skip_or_fail

import creditsql
from creditsql.backends.duckdb.store import DirectoryStore

# Each version of the portfolio has a different loan count, and all relations must agree on it.
LOAN_COUNTS_SQL = """
SELECT (SELECT COUNT(*) FROM loan_scores), (SELECT loans FROM portfolio_summary),
       (SELECT SUM(loans) FROM segment_summary), (SELECT SUM(loans) FROM rating_summary),
       (SELECT loans FROM counted), (SELECT rows FROM runs WHERE is_current)
"""


@pytest.fixture
def workspace(tmp_path):
    workspace = ProjectFixture(tmp_path / "bank")
    workspace.write_file("models/counted.sql", "SELECT COUNT(*) AS loans FROM {{ ref('loan_scores') }}")
    workspace.write_snapshot(JANUARY, generate_loans(100))
    workspace.run_refresh()
    return workspace


@pytest.fixture(scope="module")
def process_context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["creditsql.project", "creditsql.refresh.runner", "pandas", "pytest", "filelock"])
    return context


def read_loan_count(workspace):
    (counts,) = workspace.fetch_rows(LOAN_COUNTS_SQL)
    assert len(set(counts)) == 1, f"a mix of runs: {counts}"
    return counts[0]


def signal_and_refresh(started, directory):
    started.send(True)
    creditsql.Project(directory).refresh()


def refresh_and_exit(directory, rename_count):
    """Exit the process, with no clean-up, just before rename number `rename_count`."""
    rename = Path.replace

    def rename_or_exit(path, target):
        nonlocal rename_count
        rename_count -= 1
        return rename(path, target) if rename_count else os._exit(9)

    Path.replace = rename_or_exit
    creditsql.Project(directory).refresh()


def list_orphan_files(workspace):
    store = workspace.directory / "warehouse.store"
    published = {f"{run.run:06}" for run in workspace.project.runs() if run.status == "published"}
    return [*store.rglob(".*"), *(path for path in (store / "parts").iterdir() if path.name not in published)]


def test_kill_at_any_point_leaves_one_consistent_run(workspace, process_context):
    def start_refresh():
        parent_end, child_end = process_context.Pipe()
        child = process_context.Process(target=signal_and_refresh, args=(child_end, workspace.directory))
        child.start()
        parent_end.recv()
        return child

    observed_counts, errors, stop = set(), [], threading.Event()

    def read_until_stopped():
        while not stop.wait(0.1):
            try:
                with client_lock:
                    observed_counts.add(read_loan_count(workspace))
            except Exception as error:
                errors.append(error)

    client_lock = threading.Lock()  # within a process, DuckDB gives a new client the snapshot of an open one
    workspace.write_snapshot(JANUARY, generate_loans(101))
    child, start_time = start_refresh(), time.perf_counter()
    child.join()
    duration, previous_count, kill_count = time.perf_counter() - start_time, 101, 0
    reader = threading.Thread(target=read_until_stopped)
    reader.start()
    rng, loaded_counts = random.Random(5), [101]
    try:
        for index in range(50):
            loaded_counts.append(102 + index)
            workspace.write_snapshot(JANUARY, generate_loans(loaded_counts[-1]))
            child = start_refresh()
            child.join(1.1 * duration * (index + rng.random()) / 50)
            child.kill()
            child.join()
            kill_count += child.exitcode != 0
            committed = [run.rows for run in workspace.project.runs() if run.status == "published"][-2:]
            with client_lock:
                current_count = read_loan_count(workspace)
            assert current_count in (previous_count, *committed)
            previous_count = current_count
    finally:
        stop.set()
        reader.join()
    assert (errors, kill_count > 10, observed_counts <= set(loaded_counts)) == ([], True, True)
    workspace.run_refresh()
    assert (read_loan_count(workspace), list_orphan_files(workspace)) == (151, [])


@pytest.mark.parametrize("rename_count", [1, 2, 3, 4])
def test_kill_between_final_renames_is_recovered(workspace, process_context, rename_count):
    workspace.write_snapshot(JANUARY, generate_loans(101))
    child = process_context.Process(target=refresh_and_exit, args=(workspace.directory, rename_count))
    child.start()
    child.join()
    assert (child.exitcode, read_loan_count(workspace)) == (9, 100)
    assert set(workspace.project.query(LOAN_COUNTS_SQL).iloc[0]) == {
        100 if rename_count <= 2 else 101
    }  # rename 2 commits the run
    result = workspace.run_command("refresh")
    assert (read_loan_count(workspace), list_orphan_files(workspace), "Warning" in result.err) == (101, [], False)


@pytest.mark.parametrize("write_count", [1, 5, 16])
def test_full_disk_loses_no_published_data(workspace, monkeypatch, write_count):
    def fail_fsync(_):
        nonlocal write_count
        write_count -= 1
        if write_count <= 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    workspace.write_snapshot(JANUARY, generate_loans(101))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail_fsync)
        result = workspace.run_command("refresh")
    assert (result.status, "No space left" in result.err, read_loan_count(workspace)) == (1, True, 100)
    workspace.run_refresh()
    assert (read_loan_count(workspace), list_orphan_files(workspace)) == (101, [])


def test_failing_user_model_publishes_nothing_and_is_logged(workspace):
    workspace.write_snapshot(JANUARY, generate_loans(101))
    workspace.write_file("models/broken.sql", "SELECT no_such_column FROM {{ ref('loan_scores') }}")
    result = workspace.run_command("refresh")
    assert (result.status, read_loan_count(workspace), list_orphan_files(workspace)) == (1, 100, [])
    assert "models/broken.sql failed" in result.err
    assert [run.status for run in workspace.project.runs()] == ["published", "failed"]


def test_concurrent_refresh_is_rejected(workspace):
    with workspace.project.open_engine() as engine, DirectoryStore(workspace.directory, engine).acquire_lock():
        result = workspace.run_command("refresh")
    assert (result.status, "Another refresh" in result.err) == (1, True)


@pytest.mark.parametrize("writes", [False, True])
def test_open_connection_keeps_its_snapshot_and_its_writes(workspace, writes):
    script = f"""
import duckdb, sys
client = duckdb.connect(sys.argv[1], read_only={not writes})
{"client.execute('CREATE TABLE mine AS SELECT 42')" if writes else ""}
for _ in sys.stdin:
    print(client.execute('SELECT COUNT(*) FROM loan_scores').fetchall(), flush=True)
"""
    command = [sys.executable, "-c", script, workspace.directory / "warehouse.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as analyst:

        def query_loan_count():
            analyst.stdin.write("\n")
            return analyst.stdout.readline().strip()

        assert query_loan_count() == "[(100,)]"
        workspace.write_snapshot(JANUARY, generate_loans(101))
        workspace.run_refresh()
        assert (query_loan_count(), read_loan_count(workspace)) == ("[(100,)]", 101)
    preserved_files = list((workspace.directory / "warehouse.store").glob("edited/*.duckdb"))
    assert [duckdb.connect(path).execute("FROM mine").fetchall() for path in preserved_files] == (
        [[(42,)]] if writes else []
    )


def test_copied_warehouse_never_reads_original(workspace, tmp_path):
    copy = ProjectFixture(shutil.copytree(workspace.directory, tmp_path / "it's a [copy]"))
    for table in ("loan_scores", "loan_scores_history", "counted"):
        with pytest.raises(duckdb.Error, match="moved or copied"):
            copy.fetch_rows(f"SELECT COUNT(*) FROM {table}")
    shutil.rmtree(workspace.directory)
    assert copy.project.query("SELECT COUNT(*) FROM loan_scores").iloc[0, 0] == 100
    assert (copy.run_refresh().status, read_loan_count(copy)) == ("unchanged", 100)


def test_deleted_warehouse_file_is_rebuilt(workspace):
    (workspace.directory / "warehouse.duckdb").unlink()
    workspace.run_refresh()
    assert read_loan_count(workspace) == 100


def test_warehouse_attaches_from_any_directory(workspace, monkeypatch):
    monkeypatch.chdir(workspace.portfolio_directory)
    client = duckdb.connect()
    client.execute("ATTACH '../warehouse.duckdb' AS risk (READ_ONLY); CREATE TABLE portfolio_summary AS SELECT 1")
    assert client.execute("SELECT COUNT(*) FROM risk.loan_scores").fetchall() == [(100,)]


def test_unrelated_database_is_not_overwritten(tmp_path):
    workspace = ProjectFixture(tmp_path)
    workspace.write_snapshot(JANUARY, generate_loans(5))
    with duckdb.connect(tmp_path / "warehouse.duckdb") as client:
        client.execute("CREATE TABLE mine AS SELECT 42")
    with pytest.raises(creditsql.ProjectError, match="has no ledger"):
        workspace.run_refresh()
    assert workspace.fetch_value("FROM mine") == 42


def test_lost_run_log_deletes_no_history(workspace):
    workspace.write_snapshot(FEBRUARY, generate_loans(5))
    workspace.run_refresh()
    shutil.rmtree(workspace.directory / "warehouse.store" / "ledger")
    with pytest.raises(creditsql.ProjectError, match="has lost run 2"):
        workspace.run_refresh()
    assert workspace.fetch_value("SELECT COUNT(*) FROM loan_scores_history") == 105


def test_every_relation_opens_in_duckdb_1_5(workspace):
    old_duckdb_path = ROOT / ".venv" / "old-duckdb"
    if not (old_duckdb_path / "duckdb").exists():
        skip_or_fail("needs DuckDB 1.5, which `make test` installs on Python 3.14")
    script = """
import duckdb, sys
client = duckdb.connect(sys.argv[1], read_only=True)
names = [name for (name,) in client.execute("SHOW TABLES").fetchall()]
print(duckdb.__version__[:3], [(name, len(client.execute(f"FROM {name}").fetchall())) for name in names])
"""
    environment = os.environ | {"PYTHONPATH": str(old_duckdb_path)}
    command = [sys.executable, "-c", script, workspace.directory / "warehouse.duckdb"]
    expected = [
        (name, workspace.fetch_value(f"SELECT COUNT(*) FROM {name}")) for (name,) in workspace.fetch_rows("SHOW TABLES")
    ]
    assert subprocess.check_output(command, env=environment, text=True).strip() == f"1.5 {expected}"
