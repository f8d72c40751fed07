"""Installs the package outside the checkout. Its dependencies are this environment's, so no network is needed."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from project_fixtures import run_command
from shared_files import ROOT, skip_or_fail

pytestmark = pytest.mark.xdist_group(__name__)  # one worker builds the fixtures


def run_process(*command, **kwargs):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, **kwargs)
    assert process.returncode == 0, process.stderr
    return process.stdout


def install_package(requirement, directory):
    options = ["--no-deps", "--no-index", "--no-build-isolation"]
    run_process(sys.executable, "-m", "pip", "install", *options, "-t", directory, requirement)
    return directory


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("installed")
    run_process(
        sys.executable, "-m", "build", "--no-isolation", "-o", directory, ROOT
    )  # the wheel is built from the sdist
    return install_package(next(directory.glob("*.whl")), directory / "site")


@pytest.fixture(scope="module")
def demo(site_directory, tmp_path_factory):
    """The demo's directory, an environment that runs the installed program, and the demo's output."""
    directory = tmp_path_factory.mktemp("elsewhere")
    environment = os.environ | {
        "PYTHONPATH": str(site_directory),
        "PATH": f"{site_directory / 'bin'}{os.pathsep}{os.environ['PATH']}",
    }
    stdout = run_process("creditsql", "demo", "my demo", "--loans", 5_000, cwd=directory, env=environment)
    return directory / "my demo", environment, stdout


def test_demo_runs_from_wheel(demo):
    directory, _, stdout = demo
    assert "Expected loss" in stdout
    assert {"warehouse.duckdb", "model.json", "queries"} <= {path.name for path in directory.iterdir()}


def test_git_url_installs_same_files_as_wheel(site_directory, tmp_path):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        skip_or_fail("needs git, and a checkout")
    names = run_process("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines()
    for name in (name for name in names if (ROOT / name).exists()):
        (tmp_path / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "repo" / name)
    for arguments in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All"]):
        run_process("git", *arguments, cwd=tmp_path / "repo")
    from_git = install_package(f"git+{(tmp_path / 'repo').as_uri()}", tmp_path / "site")

    def read_package_files(site):
        paths = (path for path in (site / "creditsql").rglob("*.*") if path.suffix != ".pyc" and path.is_file())
        return {path.relative_to(site): path.read_bytes() for path in paths}

    assert read_package_files(from_git) == read_package_files(site_directory)


@pytest.mark.parametrize("path", sorted((ROOT / "warehouse" / "queries").glob("*.sql")), ids=lambda path: path.stem)
def test_example_query_returns_rows(demo, path):
    assert json.loads(run_command("-C", demo[0], "query", path.read_text(), "--format", "json").out)


@pytest.mark.parametrize(
    ("name", "pattern"), [("crontab", r"(?m)^\d\S* \S+ \S+ \S+ \S+ (.*)"), ("refresh.yml", r"run: (creditsql .*)")]
)
def test_schedule_commands_succeed(demo, name, pattern):
    directory, environment, _ = demo
    lines = re.findall(pattern, (ROOT / "warehouse" / "schedules" / name).read_text())
    (directory / "refresh.json").unlink(missing_ok=True)
    for line in lines:
        run_process("sh", "-c", line, cwd=directory.parent, env=environment | {"PROJECT": str(directory)})
    assert json.loads((directory / "refresh.json").read_text())["status"] == "unchanged"
