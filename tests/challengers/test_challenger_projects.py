"""Each PD method end to end in a project, and the statistics of its fit against independent implementations."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from engine_projects import EngineProject
from scipy.special import expit, ndtr
from sklearn.metrics import roc_auc_score

import creditsql
from creditsql.stats.delong import compare_aucs

FEATURES = ["roe", "size", "sector"]
PROJECT_FILE = """
[data]
train = "$bank.firms"
id = "id"
[lgd]
given = 0.4
[ead]
amount = "debt"
[pd]
default = "bad"
horizon = 12
features = ["roe", "size", "sector"]
"""
METHOD_SETTINGS = {
    "logistic": 'method = "logistic"\nfill.roe = "profit / equity"',
    "forest": 'method = "forest"\ncalibration = "curve"\nforest = {trees = 4, depth = 3}',
    "boosting": 'method = "boosting"\nboosting = {trees = [2, 6], depth = [1, 2]}',
    "cds": 'method = "cds"\ncalibration = "platt"\ncds = {spread = "spread", recovery = 0.4}',
}


@pytest.fixture(scope="module")
def firms():
    rng, count = np.random.default_rng(1), 3000
    firms = pd.DataFrame({"id": range(count), "equity": rng.lognormal(size=count), "size": rng.normal(size=count)})
    roe = rng.normal(0.1, 0.2, count)
    firms["sector"] = rng.choice(["energy", "retail", "steel", None], count, p=[0.5, 0.25, 0.15, 0.1])
    log_odds = -1.5 - 3 * roe + firms["size"] ** 2 / 2 + 0.8 * (firms["sector"] == "steel")
    return firms.assign(
        bad=(rng.random(count) < expit(log_odds)).astype(int),
        profit=np.where(rng.random(count) < 0.3, np.nan, roe * firms["equity"]),
        roe=np.where(rng.random(count) < 0.3, np.nan, roe),
        debt=firms["equity"] * 2,
        spread=np.minimum(np.exp(log_odds / 2) / 20, 1),
    )


def fit_model(firms, method, **overrides):
    return creditsql.fit(firms, **{"default": "bad", "id": "id", "features": FEATURES, "method": method} | overrides)


def join_diagnostics(model):
    return " ".join(map(str, model.spec.development.notices))


def test_logistic_coefficients_fills_and_reasons_match_statsmodels(firms):
    model = fit_model(firms, "logistic", fill={"roe": "profit / equity"}, holdout=0)
    roe_after_rule = firms["roe"].fillna(firms["profit"] / firms["equity"])
    imputed = firms.assign(roe=roe_after_rule.fillna(roe_after_rule.median()), sector=firms["sector"].fillna("unknown"))
    reference = smf.logit("bad ~ roe + size + sector", imputed).fit(disp=0, tol=1e-12)
    names = {"Intercept": "intercept", "sector[T.unknown]": "sector = Missing"}
    names |= {f"sector[T.{name}]": f"sector = {name}" for name in ("retail", "steel")}
    coefficients = (
        model.coefficients().set_index("feature").loc[[names.get(name, name) for name in reference.params.index]]
    )
    np.testing.assert_allclose(coefficients["coefficient"], reference.params, rtol=1e-8)
    np.testing.assert_allclose(coefficients["std_error"], reference.bse, rtol=1e-6)
    np.testing.assert_allclose(coefficients["p_value"][1:], reference.pvalues[1:], rtol=1e-5)
    scores = model.score(firms)
    np.testing.assert_allclose(scores["pd"], reference.predict(imputed), atol=1e-9)
    terms = pd.DataFrame(reference.model.exog * reference.params.to_numpy(), columns=reference.params.index)
    effects = terms[["roe", "size"]].assign(sector=terms.filter(like="sector").sum(axis=1))
    excess = effects - effects.mean()
    assert scores["reason_1"].fillna("").tolist() == excess.idxmax(axis=1).where(excess.max(axis=1) > 0, "").tolist()
    edge_cases = pd.DataFrame(
        {"roe": [np.inf, None, 1e300], "profit": 1.0, "equity": [4, 0, 1], "size": 0.0, "sector": "new"}
    )
    equivalents = edge_cases.assign(roe=[0.25, roe_after_rule.median(), 1e3])
    assert model.score(edge_cases)["pd"].tolist() == pytest.approx(model.score(equivalents)["pd"].tolist())


def test_logistic_fit_reports_target_leakage_and_collinear_feature(firms):
    leaky = firms.assign(leak=firms["bad"] + firms["size"] / 100, copy=firms["size"] * 2)
    model = fit_model(leaky, "logistic", features=["size", "copy", "leak"])
    messages = join_diagnostics(model)
    assert "no finite estimate" in messages and "collinear with the columns before them: copy" in messages
    assert model.score(leaky)["pd"].between(1e-6, 1 - 1e-6).all()


@pytest.mark.parametrize("method", ["forest", "boosting"])
def test_trees_search_calibrate_sample_and_ignore_row_order(firms, method):
    options = {
        method: {"trees": [3, 15], "depth": [1, 3], "sample": 1500},
        "calibration": "platt",
        "long_run_rate": 0.1,
    }
    model = fit_model(firms, method, **options)
    trials = model.trials()
    best = trials.loc[trials["log_loss"].idxmin()]
    assert len(trials) == 4 and best["chosen"]
    assert (len(model.spec.predictor.trees), model.spec.predictor.depth) == (best["trees"], best["depth"])
    assert 1300 < model.spec.development.sample < 1700
    assert "random sample" in join_diagnostics(model)
    scores = model.score(firms)
    assert scores["pd"].mean() == pytest.approx(0.1, abs=0.006) and scores["reason_1"].isna().all()
    importance = model.importance()
    assert importance["feature"][0] == "size"
    assert importance["importance"].sum() == pytest.approx(1, 1e-4)
    assert fit_model(firms.sample(frac=1, random_state=0), method, **options).fingerprint == model.fingerprint


@pytest.mark.parametrize(("method", "backend"), [*zip(METHOD_SETTINGS, ["postgres", "duckdb"] * 2, strict=True)])
def test_every_method_fits_refreshes_and_verifies(request, tmp_path, firms, method, backend):
    workspace = EngineProject(request.getfixturevalue("postgres_url") if backend == "postgres" else None, tmp_path)
    workspace.load_table("firms", pa.Table.from_pandas(firms))
    project = workspace.write_project(PROJECT_FILE + METHOD_SETTINGS[method])
    model = project.fit()
    project.refresh()
    stored, direct = project.query("SELECT * FROM loan_scores ORDER BY id"), model.score(firms)
    np.testing.assert_allclose(stored["el"], direct["pd"] * 0.4 * firms["debt"], rtol=1e-12)
    assert stored[["score", "rating"]].to_numpy().tolist() == direct[["score", "rating"]].to_numpy().tolist()
    assert stored["pd"].mean() == pytest.approx(firms["bad"].mean(), abs=0.015)
    drift = project.query("SELECT feature, psi FROM stability").set_index("feature")["psi"]
    assert set(drift.index) == {"score", *(feature.name for feature in model.spec.pd_features)} and drift.max() < 0.01
    project.verify()  # raises on a mismatch


def test_compare_uses_shared_holdout_and_appears_in_report(tmp_path, firms):
    workspace = EngineProject(None, tmp_path)
    workspace.load_table("firms", pa.Table.from_pandas(firms))
    project = workspace.write_project(PROJECT_FILE + 'method = "logistic"\nboosting = {trees = 30, depth = 2}')
    champion, results = project.fit(), project.compare(["boosting"]).set_index("model")
    challenger = creditsql.load(tmp_path / "target/challengers/boosting.json")
    assert results["auc"].tolist() == pytest.approx([champion.holdout_auc, challenger.holdout_auc], abs=1e-4)
    loans = champion.spec.development.holdout.loans
    assert results.loc["boosting", "p_value"] < 0.01
    assert results["el"].tolist() == pytest.approx(
        (results["pd"] * loans * 0.4 * firms["debt"].mean()).tolist(), rel=0.2
    )
    assert "A challenger ranks clearly better" in repr(project.review(refits=False))
    changes = project.diff(champion, challenger).settings.set_index("setting")
    assert "gradient boosting" in changes.loc["PD model", "new"]
    project = workspace.write_project(PROJECT_FILE + METHOD_SETTINGS["forest"])
    project.fit()
    assert "comparison was of another model" in repr(project.review(refits=False))


def test_paired_auc_test_matches_brute_force_delong():
    rng = np.random.default_rng(2)
    bad = (rng.random(150) < 0.3).astype(float)
    first, second = (np.round(bad * shift + rng.normal(size=150), 1) for shift in (1.0, 0.5))
    weight = rng.integers(1, 4, 150)
    is_bad, *models = (np.repeat(values, weight) for values in (bad == 1, first, second))
    wins = [(np.sign(scores[is_bad][:, None] - scores[~is_bad]) + 1) / 2 for scores in models]
    covariance = sum(np.cov([matrix.mean(axis) for matrix in wins]) / wins[0].shape[1 - axis] for axis in (0, 1))
    error = np.sqrt(np.array([1, -1]) @ covariance @ np.array([1, -1]))
    auc_difference = roc_auc_score(is_bad, models[0]) - roc_auc_score(is_bad, models[1])
    assert compare_aucs(first, second, bad, weight) == pytest.approx((error, 2 * ndtr(-abs(auc_difference) / error)))


def test_market_pd_is_labelled_and_needs_calibration_for_capital(tmp_path, firms):
    workspace = EngineProject(None, tmp_path)
    workspace.load_table("firms", pa.Table.from_pandas(firms))
    text = PROJECT_FILE.replace("train", "portfolio") + METHOD_SETTINGS["cds"].replace('calibration = "platt"', "")
    project = workspace.write_project(text)
    project.refresh()
    assert "market-implied" in project.query("FROM portfolio_summary")["basis"][0]
    assert "Market-implied PD" in repr(project.review(refits=False))
    capital = "\n[capital]\nasset_class = \"'corporate'\"\n"
    with pytest.raises(creditsql.ProjectError, match="Calibrate it first"):
        workspace.write_project(text + capital)
    workspace.write_project(f"{text}\nreal_world.intercept = -1{capital}").refresh()
    assert project.query("FROM loan_scores")["rwa"].notna().all()


def test_malformed_tree_in_model_file_is_rejected(firms, tmp_path):
    document = json.loads(fit_model(firms, "forest", forest={"trees": 1, "depth": 2}).spec.to_json())
    document["predictor"]["trees"][0]["nodes"][0]["otherwise"] = 2
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(creditsql.ProjectError, match="do not form a tree"):
        creditsql.load(tmp_path / "model.json")
