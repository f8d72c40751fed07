from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from factories import generate_applicants, get_selection_reason, list_kept_features
from scipy.stats import chi2_contingency, f_oneway
from statsmodels.stats.outliers_influence import variance_inflation_factor

import creditsql
from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.config.settings import Settings
from creditsql.datasets.training_data import open_training_data
from creditsql.datasets.training_query import Target
from creditsql.readers.opening import open_source

LOANS = generate_applicants()
USEFUL = {"strong", "middling", "weak", "home"}
METHODS = pytest.mark.parametrize("method", ["scorecard", "woe"])


def fit_applicants(loans=LOANS, **settings):
    return creditsql.fit(loans, **{"default": "bad", "id": "id", "holdout": 0} | settings)


def compute_woe_frame(loans, names):
    return pd.DataFrame(creditsql.WoETransformer().fit_transform(loans[names], loans.bad), columns=names)


@pytest.fixture(scope="module")
def woe_model():
    return fit_applicants(method="woe", selection={"drop_weak": False})


def test_uninformative_feature_is_dropped_unless_forced():
    assert list_kept_features(fit_applicants()) == USEFUL
    assert get_selection_reason(fit_applicants(selection={"keep": ["noise"]}), "noise") == "kept by the modeller"


def test_coefficients_and_tests_match_statsmodels(woe_model):
    actual = woe_model.coefficients()
    woe = compute_woe_frame(LOANS, actual.feature[1:].tolist())
    expected = sm.Logit(LOANS.bad, sm.add_constant(woe)).fit(disp=0, tol=1e-12)
    np.testing.assert_allclose(actual.coefficient, expected.params, atol=1e-6)
    np.testing.assert_allclose(actual.std_error, expected.bse, atol=1e-6)
    np.testing.assert_allclose(actual.p_value, expected.pvalues, rtol=1e-5, atol=1e-12)


def test_selection_statistics_match_scipy_and_statsmodels(woe_model):
    row, bins = (
        woe_model.selection().set_index("feature").loc["strong"],
        woe_model.binning_table("strong").query("loans > 0"),
    )
    goods, bads = bins.loans - bins.defaults, bins.defaults
    shares = goods / goods.sum(), bads / bads.sum()
    woe = sm.add_constant(compute_woe_frame(LOANS, ["strong", "middling", "weak", "noise", "home"]))
    assert row.iv == pytest.approx(np.sum((shares[0] - shares[1]) * np.log(shares[0] / shares[1])))
    assert row.chi2 == pytest.approx(chi2_contingency([goods, bads]).statistic)
    assert row.f == pytest.approx(f_oneway(*(group.strong for _, group in LOANS.groupby("bad"))).statistic)
    assert row.vif == pytest.approx(variance_inflation_factor(woe.to_numpy(), 1), rel=1e-5)


@pytest.mark.parametrize(
    "rules",
    [{"min_iv": 0.15}, {"min_chi2": 90}, {"min_f": 90}, {"min_auc": 0.6}, {"max_p_value": 1e-25}]
    + [{f"top_{name}": 2} for name in ("iv", "chi2", "f", "auc")],
    ids=str,
)
def test_filters_keep_strongest_features(rules):
    assert list_kept_features(fit_applicants(selection=rules)) == {"strong", "middling"}


def test_max_missing_drops_sparse_feature():
    model = fit_applicants(LOANS.assign(weak=LOANS.weak.where(LOANS.id % 2 == 0)), selection={"max_missing": 0.4})
    assert get_selection_reason(model, "weak").startswith("missing for 50.0%")


@METHODS
@pytest.mark.parametrize(("rules", "reason"), [({}, "VIF"), ({"max_correlation": 0.8}, "correlation")])
def test_first_of_two_duplicate_features_is_kept(method, rules, reason):
    model = fit_applicants(LOANS.assign(copy=LOANS.strong), method=method, selection=rules)
    assert "strong" in list_kept_features(model)
    assert get_selection_reason(model, "copy").startswith(reason)


def test_near_duplicates_with_opposite_signs_are_not_both_kept():
    twin = LOANS.noise + 0.25 * LOANS.strong
    loans = LOANS.drop(columns="strong").assign(twin=twin)
    assert {"noise", "twin"} <= list_kept_features(fit_applicants(loans, selection={"signs": False}))
    assert not {"noise", "twin"} <= list_kept_features(fit_applicants(loans))


@METHODS
def test_sign_check_drops_reversed_feature(method):
    loans = LOANS.assign(middling=LOANS.middling + 1.2 * LOANS.strong)  # risky alone, safe given `strong`
    assert "wrong sign" in get_selection_reason(
        fit_applicants(loans, method=method, selection={"signs": True}), "middling"
    )
    assert any(
        diagnostic.code == "contrary_signs"
        for diagnostic in fit_applicants(loans, method=method, selection={"signs": False}).spec.development.notices
    )


def test_feature_with_unexpected_direction_is_dropped():
    model = fit_applicants(selection={"expected": {"strong": "rising", "middling": "rising"}})
    assert list_kept_features(model) == USEFUL - {"middling"}


@METHODS
def test_recursive_elimination_stops_at_max_features(method):
    assert list_kept_features(fit_applicants(method=method, max_features=2)) == {"strong", "middling"}


def test_stepwise_search_finds_useful_features():
    model = fit_applicants(method="woe", selection={"search": "stepwise", "max_p_value": 0.001})
    assert list_kept_features(model) == USEFUL
    assert "stepwise" in get_selection_reason(model, "noise")


def test_group_search_finds_minimum_aic():
    groups = {"first": ["strong", "weak"], "second": ["middling", "home"], "third": ["noise"]}
    model = fit_applicants(selection={"search": "groups", "groups": groups, "per_group": [1, 1]})
    woe = compute_woe_frame(LOANS, [*USEFUL, "noise"])
    aic = {
        names: sm.Logit(LOANS.bad, sm.add_constant(woe[list(names)])).fit(disp=0).aic
        for names in product(*groups.values())
    }
    table = model.combinations().set_index("label")
    assert list_kept_features(model) == set(min(aic, key=aic.get))
    assert table.aic[:4].tolist() == pytest.approx(sorted(aic.values()))
    assert table.auc["all features"] > table.auc["rank 1"]


@METHODS
def test_useful_features_are_found_among_many(method):
    noise = pd.DataFrame(np.random.default_rng(1).integers(0, 3, (len(LOANS), 70))).add_prefix("extra_")
    model = fit_applicants(noise.join(LOANS), method=method)
    assert list_kept_features(model) >= USEFUL
    assert len(list_kept_features(model)) < 16


def test_loss_model_finds_its_feature_among_many():
    rng = np.random.default_rng(1)
    loans = pd.DataFrame(rng.integers(0, 3, (len(LOANS), 40))).add_prefix("extra_").join(LOANS)
    loans["recovered"] = np.clip(50 + 10 * loans.noise + 10 * rng.normal(size=len(loans)), 1, 99)
    model = creditsql.fit(
        loans, default="bad", id="id", given=0.1, lgd={"recovered": "recovered"}, ead={"amount": "100"}
    )
    assert "noise" in set(model.loss_models().feature)


def test_holdout_outcomes_do_not_affect_scorecard():
    settings = Settings.from_keywords({"default": "bad", "id": "id", "holdout": 0.3})
    with DuckDBEngine() as engine:
        training = open_training_data(open_source(engine, LOANS, settings.data), settings)
        query = training.create_query()
        sql = query.render_template(
            "datasets/sample.sql", Target("default"), features=[query.scope.bind_value("id")], hash_threshold=None
        )
        held_out = ~LOANS.id.isin([row[-1] for row in engine.run_query(sql)])
    relabelled = LOANS.assign(bad=LOANS.bad.where(~held_out, (LOANS.noise > 0).astype(int)))
    first, second = fit_applicants(holdout=0.3), fit_applicants(relabelled, holdout=0.3)
    assert held_out.mean() == pytest.approx(0.3, abs=0.02)
    assert (first.spec.scorecard, first.spec.development.candidates) == (
        second.spec.scorecard,
        second.spec.development.candidates,
    )
