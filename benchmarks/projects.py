"""A project on one synthetic history, with PD, LGD, EAD and a cut-off, for the end-to-end benchmarks."""

import json
import sys
from pathlib import Path

from benchmarks.synthetic import Shape, list_features

_PROJECT_TEMPLATE = """
[data]
train = {train}
id = "loan_id"
date = "issue_date"
segments = ["purpose", "region"]
[pd]
default = "defaulted"
horizon = 12
features = {features}
[lgd]
recovered = "recovered"
features = {loss_features}
[ead]
amount = "amount"
at_default = "balance_at_default"
features = {loss_features}
[strategy]
cutoff_pd = 0.1
interest_rate = "interest_rate"
term = "term_months"
"""


def write_project(directory: Path, history_path: Path, shape: Shape = "narrow", extra_settings: str = "") -> None:
    text = _PROJECT_TEMPLATE.format(
        train=json.dumps(str(history_path)),
        features=json.dumps(list_features(shape)),
        loss_features=json.dumps(list_features()),
    )
    (directory / "creditsql.toml").write_text(text + extra_settings, encoding="utf-8")


def build_command(directory: Path, *arguments: str | Path) -> list[str | Path]:
    return [sys.executable, "-m", "creditsql", "-C", directory, *arguments]
