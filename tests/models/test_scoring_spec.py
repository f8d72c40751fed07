"""A fitted model combined with the settings that need no fit."""

import json

import numpy as np
import pandas as pd
import pytest

import creditsql
from creditsql import Model, ProjectError
from creditsql.config.review import StrategySettings
from creditsql.config.settings import Settings
from creditsql.models.fitted_model import FittedModel
from creditsql.models.scoring_spec import PD_ONLY, ScoringConfig, list_pending_settings, resolve_scoring_spec

KEYWORDS = {
    "default": "bad",
    "horizon": 12,
    "features": ["ratio"],
    "in_default": "is_impaired",
    "columns": {"ratio": "debt / 100"},
    "lgd": {"given": 0.5},
    "ead": {"amount": "amount", "balance": "balance"},
    "loan": {"term": 36, "months_on_book": 30, "interest_rate": 0.1},
    "provision": {"standard": "cecl"},
}


@pytest.fixture(scope="module")
def loans():
    random = np.random.default_rng(0)
    debt = random.uniform(0, 100, 2_000)
    is_bad = random.random(len(debt)) < debt / 250
    return pd.DataFrame({"debt": debt, "bad": is_bad, "amount": 1_000.0, "balance": 400.0, "is_impaired": False})


@pytest.fixture(scope="module")
def spec(loans):
    return creditsql.fit(loans, **KEYWORDS).spec


def score_with(spec, config, loans):
    return Model(resolve_scoring_spec(spec, config)).score(loans)


def test_unchanged_project_settings_keep_the_fingerprint(spec):
    settings = Settings.from_keywords(KEYWORDS)
    resolved = resolve_scoring_spec(spec, ScoringConfig(settings=settings))
    assert resolved.fingerprint == spec.fingerprint
    assert list_pending_settings(resolved, settings) == []


def test_user_supplied_lgd_applies_at_once_and_a_fitted_column_awaits_the_fit(spec, loans):
    settings = Settings.from_keywords(KEYWORDS | {"lgd": {"given": 0.2}, "columns": {"ratio": "debt"}})
    resolved = resolve_scoring_spec(spec, ScoringConfig(settings=settings))
    scores = Model(resolved).score(loans)
    assert (scores["lgd"] == 0.2).all()
    assert scores["pd"].equals(Model(spec).score(loans)["pd"])
    assert list_pending_settings(resolved, settings) == ["columns.ratio"]


def test_overrides_replace_pd_and_lgd(spec, loans):
    config = ScoringConfig(pd_override="0.1", lgd_override="0.3", at_origination=True)
    assert score_with(spec, config, loans)["el"].to_numpy() == pytest.approx(0.1 * 0.3 * 1_000)


def test_scoring_at_origination_ignores_balance_status_and_finance(spec, loans):
    scores = score_with(spec, ScoringConfig(at_origination=True), loans[["debt", "amount"]])
    assert scores["el"].to_numpy() == pytest.approx(scores["pd"].to_numpy() * 0.5 * 1_000)
    assert "ecl" not in scores


def test_omitting_finance_keeps_the_seasoned_expected_loss(spec, loans):
    scores = score_with(spec, ScoringConfig(include_finance=False), loans)
    assert scores["el"].equals(Model(spec).score(loans)["el"])
    assert "ecl" not in scores


def test_pd_only_reads_nothing_but_the_features(spec, loans):
    assert score_with(spec, PD_ONLY, loans[["debt"]])["pd"].equals(Model(spec).score(loans)["pd"])


def test_strategy_option_sets_the_cutoff(spec, loans):
    scores = score_with(spec, ScoringConfig(strategy=StrategySettings(cutoff_pd=0.2)), loans)
    assert ((scores["decision"] == "approve") == (scores["pd"] <= 0.2)).all()
    assert set(scores["decision"]) == {"approve", "decline"}


def test_settings_that_need_an_absent_component_are_rejected(spec):
    settings = Settings.from_keywords(KEYWORDS | {"lgd": {"recovered": "recovered"}})
    with pytest.raises(ProjectError, match="calls for a fitted LGD"):
        resolve_scoring_spec(spec, ScoringConfig(settings=settings))


def test_incomplete_model_cannot_be_scored():
    with pytest.raises(ProjectError, match="fitted scorecard, but there is none"):
        resolve_scoring_spec(FittedModel.from_settings(Settings.from_keywords(KEYWORDS)))


@pytest.mark.parametrize(("changes", "message"), [({"holdout": 2}, "less than 1"), ({"holdot": 0}, "'holdout'")])
def test_replace_validates_the_copy(spec, changes, message):
    with pytest.raises(ProjectError, match=message):
        spec.settings.pd.replace(**changes)


@pytest.mark.parametrize(("predictor_type", "message"), [("neural", "unknown method"), ("woe", "`scorecard`")])
def test_model_file_with_an_unknown_predictor_is_rejected(spec, predictor_type, message):
    document = json.loads(spec.to_json()) | {"scorecard": None, "predictor": {"type": predictor_type}}
    with pytest.raises(ProjectError, match=message):
        FittedModel.from_json(json.dumps(document), "model.json")
