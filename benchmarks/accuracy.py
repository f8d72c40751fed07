"""Five-fold AUC and log loss with default settings, against optbinning, on the tables in `../shared/data/folds/`.

Each table has `loan_id`, the target `bad` and a `fold` from 0 to 4. Every other column is a feature.
"""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import print_table

FOLDS_DIRECTORY = Path(__file__).parent.parent.parent / "shared" / "data" / "folds"
EMPIRICAL_WOE_OPTIONS = {"metric_missing": "empirical", "metric_special": "empirical"}  # the default WoE is 0
Contender = Callable[[pd.DataFrame, pd.DataFrame, list[str]], Any]


def run_benchmark(loan_count: int) -> None:
    """`loan_count` is ignored, because the tables have fixed sizes."""
    paths = sorted(FOLDS_DIRECTORY.glob("*.parquet"))
    if not paths:
        print("\nAccuracy is left out: it needs third-party tables in ../shared/data/folds/.")
        return
    logging.getLogger("creditsql").setLevel(logging.ERROR)
    contenders = {"creditsql": predict_with_creditsql, "optbinning": predict_with_optbinning}
    results = {
        name: np.array([compute_cross_validated_metrics(contender, path) for path in paths])
        for name, contender in contenders.items()
    }
    for column, title in enumerate(("Mean five-fold AUC", "Mean five-fold log loss")):
        rows = [
            [name, *(f"{value:.4f}" for value in (*metrics[:, column], metrics[:, column].mean()))]
            for name, metrics in results.items()
        ]
        print_table(title, ["Contender", *(path.stem for path in paths), "Mean"], rows)


def compute_cross_validated_metrics(contender: Contender, path: Path) -> tuple[float, float]:
    from sklearn.metrics import log_loss, roc_auc_score

    loans = pd.read_parquet(path)
    feature_names = [name for name in loans.columns if name not in ("loan_id", "bad", "fold")]
    metrics = []
    for fold, test in loans.groupby("fold"):
        pds = contender(loans[loans["fold"] != fold], test, feature_names)
        metrics.append((roc_auc_score(test["bad"], pds), log_loss(test["bad"], pds)))
    auc, loss = np.mean(metrics, axis=0)
    return float(auc), float(loss)


def predict_with_creditsql(train: pd.DataFrame, test: pd.DataFrame, feature_names: list[str]) -> Any:
    import creditsql

    return creditsql.fit(train, default="bad", id="loan_id", features=feature_names, holdout=0).score(test, ["pd"])[
        "pd"
    ]


def predict_with_optbinning(train: pd.DataFrame, test: pd.DataFrame, feature_names: list[str]) -> Any:
    scorecard = build_optbinning_scorecard(train[feature_names]).fit(
        train[feature_names], train["bad"], **EMPIRICAL_WOE_OPTIONS
    )
    return scorecard.predict_proba(test[feature_names])[:, 1]


def build_optbinning_scorecard(features: pd.DataFrame) -> Any:
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    text_features = list(features.select_dtypes(exclude="number").columns)
    process = BinningProcess(list(features.columns), categorical_variables=text_features or None)
    scale = {"scaling_method": "min_max", "scaling_method_params": {"min": 300, "max": 850}}
    return Scorecard(process, LogisticRegression(max_iter=1000), **scale)
