"""A small project whose results can be computed by hand, and an in-process runner for the command line."""

import contextlib
import io
import sys
from dataclasses import dataclass
from unittest import mock

import duckdb
import numpy as np
import pandas as pd

import creditsql
from creditsql.cli import main

JANUARY, FEBRUARY, MARCH = "2024-01-31", "2024-02-29", "2024-03-31"
SUPPLIED_PD_TOML = """
[data]
portfolio = "book/*.parquet"
id = "id"
snapshot = "month"
segments = ["region"]
[pd]
given = "risk"
horizon = 12
[lgd]
given = 0.5
[ead]
amount = "lent"
"""
FITTED_PD_TOML = """
[data]
train = "history.parquet"
portfolio = "book/*.parquet"
id = "id"
snapshot = "month"
segments = ["region"]
[pd]
default = "bad"
horizon = 12
features = ["income", "home"]
holdout = 0
[lgd]
given = 0.5
[ead]
amount = "lent"
"""


def generate_loans(count, seed=0):
    """Return loans with the true PD in `risk`, the outcome in `bad` and the amount in `lent`."""
    rng = np.random.default_rng(seed)
    income = rng.uniform(10, 100, count).round(1)
    home = rng.choice(["OWN", "RENT"], count)
    risk = 1 / (1 + np.exp(income / 20 - (home == "RENT")))
    return pd.DataFrame(
        {
            "id": np.arange(1, count + 1),
            "income": income,
            "home": home,
            "region": pd.Series(rng.choice(["north", "south", None], count), dtype="string"),
            "lent": rng.integers(1, 50, count) * 100.0,
            "risk": risk,
            "bad": rng.random(count) < risk,
        }
    )


class ProjectFixture:
    """A project directory with one Parquet file for each snapshot."""

    def __init__(self, directory, settings=SUPPLIED_PD_TOML):
        self.directory = directory
        self.portfolio_directory = directory / "book"
        self.portfolio_directory.mkdir(parents=True, exist_ok=True)
        self.write_file("creditsql.toml", settings)

    @property
    def project(self):
        """The project, loaded again on each access so that it has the current settings."""
        return creditsql.Project(self.directory)

    def write_file(self, name, text):
        (self.directory / name).parent.mkdir(exist_ok=True)
        (self.directory / name).write_text(text, encoding="utf-8")

    def edit_settings(self, old, new):
        text = (self.directory / "creditsql.toml").read_text()
        assert old in text
        self.write_file("creditsql.toml", text.replace(old, new))

    def write_snapshot(self, month, loans, name=None):
        path = self.portfolio_directory / f"{name or month}.parquet"
        loans.assign(month=pd.Timestamp(month).date()).to_parquet(path)

    def fit_model(self, history):
        history.to_parquet(self.directory / "history.parquet")
        return self.project.fit()

    def run_refresh(self, *args, **kwargs):
        return self.project.refresh(*args, **kwargs)

    def fetch_rows(self, sql):
        """Query warehouse.duckdb through a plain DuckDB client, as an analyst does."""
        with duckdb.connect(self.directory / "warehouse.duckdb", read_only=True) as client:
            return client.execute(sql).fetchall()

    def fetch_value(self, sql):
        ((value,),) = self.fetch_rows(sql)
        return value

    def run_command(self, *arguments):
        return run_command("-C", self.directory, *arguments)


@dataclass
class CommandResult:
    status: int
    out: str
    err: str


def run_command(*arguments):
    """Run `creditsql` with `arguments` in this process, and capture its exit status and output."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["creditsql", *map(str, arguments)]),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        try:
            main()
        except SystemExit as system_exit:
            return CommandResult(system_exit.code or 0, stdout.getvalue(), stderr.getvalue())
    raise AssertionError("main() returned without raising SystemExit")
