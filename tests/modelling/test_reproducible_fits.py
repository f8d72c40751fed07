import numpy as np
import pandas as pd
import pytest
from factories import generate_applicants

import creditsql
from creditsql.datasets import sample
from creditsql.training import prebin_assignment

LOANS = generate_applicants(3000)
SETTINGS_CASES = [{}, {"id": "id"}, {"id": "id", "method": "woe"}, {"rebalance": "smote"}, {"rebalance": "undersample"}]


@pytest.mark.parametrize("settings", SETTINGS_CASES, ids=str)
def test_order_format_and_threads_do_not_change_the_model(tmp_path, settings):
    shuffled = LOANS.sample(frac=1, random_state=0)
    shuffled.to_csv(tmp_path / "loans.csv", index=False)
    shuffled[::-1].to_parquet(tmp_path / "loans.parquet", index=False, row_group_size=500)
    models = [
        creditsql.fit(data, default="bad", resources={"threads": threads}, **settings).spec.to_json()
        for data, threads in [(LOANS, 1), (tmp_path / "loans.csv", 2), (tmp_path / "loans.parquet", 4)]
    ]
    assert models[0] == models[1] == models[2]


@pytest.mark.parametrize(
    "settings",
    [{}, {"method": "woe"}, {"rebalance": "weights"}, {"rebalance": "smote"}, {"calibration": "curve"}],
    ids=str,
)
def test_integer_weight_equals_duplicated_rows(settings):
    loans = LOANS.drop(columns="id").assign(copies=np.random.default_rng(0).integers(0, 4, len(LOANS)))
    copies = loans.loc[loans.index.repeat(loans.copies)].drop(columns="copies")
    weighted = creditsql.fit(loans, default="bad", weight="copies", holdout=0, **settings)
    copied = creditsql.fit(copies, default="bad", holdout=0, **settings)
    pd.testing.assert_frame_equal(weighted.scorecard(), copied.scorecard())
    pd.testing.assert_frame_equal(weighted.score(loans), copied.score(loans), rtol=1e-7)


def test_duplicate_rows_are_split_between_training_and_holdout():
    development = creditsql.fit(LOANS[["home", "bad"]], default="bad").spec.development
    assert development.holdout.loans == pytest.approx(600, rel=0.12)
    assert development.holdout.defaults / development.holdout.loans == pytest.approx(LOANS.bad.mean(), abs=0.04)


@pytest.mark.parametrize("method", ["scorecard", "woe"])
def test_sampled_and_spilled_fit_counts_every_loan(monkeypatch, method):
    loans = generate_applicants(30_000)
    loans.loc[loans.id % 500 == 0, ["strong", "middling", "weak", "home"]] = (
        None  # rare missing values, shared by the features
    )
    bins = {name: {"cuts": [-1, -0.5, 0, 0.5, 1]} for name in ("strong", "middling", "weak", "noise")}
    settings = {"default": "bad", "id": "id", "holdout": 0, "method": method, "bins": bins}
    unsampled = creditsql.fit(loans, **settings)
    monkeypatch.setattr(sample, "_MAX_UNSAMPLED_COUNT", 1000)
    monkeypatch.setattr(sample, "_SAMPLE_SIZE", 2000)
    monkeypatch.setattr(prebin_assignment, "_MAX_MEMORY_BYTES", 1000)
    sampled, reversed_rows = creditsql.fit(loans, **settings), creditsql.fit(loans[::-1], **settings)
    assert sampled.spec.to_json() == reversed_rows.spec.to_json()
    assert sampled.scorecard().groupby("feature").loans.sum().eq(len(loans)).all()
    assert np.abs(sampled.score(loans).pd - unsampled.score(loans).pd).mean() < 0.003
