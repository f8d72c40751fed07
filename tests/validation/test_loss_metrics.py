"""The metrics of LGD, EAD and EL, against SciPy, scikit-learn and loan-level calculations."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from validation_portfolio import SETTINGS, generate_portfolio

import creditsql
from creditsql import ProjectError
from creditsql.stats.performance import compute_generalised_auc

ECB_EDGES = [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]


def to_approx(expected):
    return pytest.approx(expected, abs=1e-9, rel=1e-12)


def compute_linear_predictor(regression, loans):
    total = np.full(len(loans), regression.intercept)
    for feature in regression.features:
        coefficients = np.array([feature_bin.coefficient for feature_bin in feature.bins])
        values = loans[feature.name]
        if feature.binning.type == "ranges":
            total += coefficients[np.searchsorted(feature.binning.cuts, values, side="right")]
        else:
            total += coefficients[values.map(feature.binning.bin_by_key)]
    return total


@pytest.fixture(scope="module")
def model():
    return creditsql.fit(generate_portfolio(), **SETTINGS, weight="weight")


@pytest.fixture(scope="module")
def later(model):
    loans = generate_portfolio(3_000, seed=1, first_year=2022)
    loans = loans.join(model.score(loans, ["pd", "lgd", "ead", "el"]))
    return loans.assign(recovery_rate=(loans["recovered"] / loans["exposure"]).clip(0, 1))


@pytest.fixture(scope="module")
def validation(model, later):
    return model.validate(later)


@pytest.mark.parametrize("measure", ["recovery_rate", "lgd", "ccf"])
def test_rates_match_scipy(model, validation, later, measure):
    recovery = model.spec.recovery
    estimate, realised, constant = {
        "recovery_rate": (
            compute_linear_predictor(recovery.rate, later).clip(0, 1),
            later["recovery_rate"].replace(0, np.nan),
            recovery.rate.mean,
        ),
        "lgd": (later["lgd"], 1 - later["recovery_rate"], 1 - recovery.chance.mean * recovery.rate.mean),
        "ccf": (later["ead"] / later["amount"], later["exposure"] / later["amount"], model.spec.ccf.mean),
    }[measure]
    # Weights are multiples of 0.5, so repeating each row 2 * weight times gives an equivalent unweighted sample.
    pairs = pd.DataFrame({"x": estimate, "y": realised}).loc[later.index.repeat(2 * later["weight"])].dropna()
    x, y = pairs["x"].to_numpy(), pairs["y"].to_numpy()
    expected = {
        "loans": len(pairs) / 2,
        "correlation": stats.pearsonr(x, y).statistic,
        "gauc": (stats.somersd(np.digitize(x, ECB_EDGES), np.digitize(y, ECB_EDGES)).statistic + 1) / 2,
        "mse": metrics.mean_squared_error(y, x),
        "constant_mse": metrics.mean_squared_error(y, np.full_like(y, constant)),
        "residual_mean": np.mean(y - x),
        "residual_sd": np.std(y - x),
    }
    assert validation.loss_metrics().set_index("measure").loc[measure, list(expected)].to_dict() == to_approx(expected)
    assert expected["mse"] < expected["constant_mse"]
    bands = validation.residuals().query("measure == @measure")
    counts = [np.sum((low <= y - x) & (y - x < high)) / 2 for low, high in bands.filter(like="residual").to_numpy()]
    assert bands["loans"].tolist() == counts


def test_first_stage_matches_scikit_learn(model, validation, later):
    loans = later.dropna(subset="recovery_rate")
    probability = 1 / (1 + np.exp(-compute_linear_predictor(model.spec.recovery.chance, loans).round(9)))
    has_recovery, weight = loans["recovery_rate"] > 0, loans["weight"]
    actual = validation.first_stage(threshold=0.6).iloc[0]
    assert actual["auc"] == to_approx(metrics.roc_auc_score(has_recovery, probability, sample_weight=weight))
    assert actual["accuracy"] == to_approx(
        metrics.accuracy_score(has_recovery, probability >= 0.6, sample_weight=weight)
    )
    matrix = metrics.confusion_matrix(has_recovery, probability >= 0.6, sample_weight=weight)
    assert validation.first_stage_confusion(threshold=0.6)["loans"].tolist() == to_approx(matrix.ravel().tolist())


def test_loss_by_vintage_and_segment_counts_open_workouts_at_the_model_lgd(validation, later):
    loss = (later["exposure"] - later["recovered"]).fillna(later["exposure"] * later["lgd"]).fillna(0)
    is_open = (later["bad"] == 1) & later["recovered"].isna()
    sums = pd.DataFrame({"el": later["el"], "realised_loss": loss, "unfinished": is_open}).mul(later["weight"], axis=0)
    assert is_open.any()
    for table, key in (
        (validation.by_vintage(period="year"), later["originated_on"].dt.year),
        (validation.by_segment(), later["purpose"]),
    ):
        assert table[list(sums)].to_numpy() == to_approx(sums.groupby(key).sum().to_numpy())


def test_live_portfolio_is_validated_at_origination(later):
    live_settings = SETTINGS | {"ead": SETTINGS["ead"] | {"balance": "balance"}, "closed": "status = 'Paid'"}
    actual = creditsql.fit(generate_portfolio(2_000), **live_settings).validate(later).by_segment()
    expected = creditsql.fit(generate_portfolio(2_000), **SETTINGS).validate(later).by_segment()
    pd.testing.assert_frame_equal(actual, expected)


def test_revolving_ccf_is_weighted_by_the_undrawn_limit():
    loans = pd.DataFrame({"limit": 1000, "drawn": [600, 1000, 900], "exposure": [900, 1000, 900], "bad": 1})
    ead = {"amount": "drawn", "limit": "limit", "at_default": "exposure", "ccf": 0.5}
    actual = creditsql.fit(loans, given="0.1", default="bad", ead=ead).validate(loans).loss_metrics().iloc[0]
    assert actual[["loans", "predicted", "realised"]].tolist() == to_approx([2, 0.5, 300 / 500])
    assert np.isnan(actual["correlation"])


def test_later_sample_requires_no_recoveries(model, later):
    validation = model.validate(generate_portfolio(), later.drop(columns=["exposure", "recovered"]))
    assert set(validation.loss_metrics()["sample"]) == {"training", "holdout"}
    vintages = validation.by_vintage(period="year").set_index("vintage")
    assert vintages["el"].notna().all() and vintages["realised_loss"].isna().tolist() == [False] * 4 + [True] * 4
    assert validation.by_segment()["realised_loss"].isna().all()
    with pytest.raises(ProjectError, match="requires defaulted loans"):
        model.validate(later.drop(columns=["exposure", "recovered"])).loss_metrics()


def test_gauc_of_a_constant_is_a_half():
    assert compute_generalised_auc(np.array([[0, 0], [3, 5]])) == 0.5
