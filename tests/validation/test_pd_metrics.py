"""The discrimination and calibration metrics of PD, against scikit-learn and SciPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from validation_portfolio import SETTINGS, generate_portfolio

import creditsql
from creditsql import DataError, ProjectError
from creditsql.validation import totals


def to_approx(expected):
    return pytest.approx(expected, abs=1e-9, rel=0)


def compute_expected_metrics(bad, pds, weight):
    false_positive_rate, true_positive_rate, _ = metrics.roc_curve(bad, pds, sample_weight=weight)
    auc = metrics.roc_auc_score(bad, pds, sample_weight=weight)
    return {
        "auc": auc,
        "gini": 2 * auc - 1,
        "ks": np.abs(true_positive_rate - false_positive_rate).max(),
        "average_precision": metrics.average_precision_score(bad, pds, sample_weight=weight),
        "brier": metrics.brier_score_loss(bad, pds, sample_weight=weight),
        "log_loss": metrics.log_loss(bad, pds, sample_weight=weight),
        "pd": np.average(pds, weights=weight),
        "default_rate": np.average(bad, weights=weight),
    }


@pytest.fixture(scope="module")
def model():
    return creditsql.fit(generate_portfolio(), **SETTINGS, weight="weight")


@pytest.fixture(scope="module")
def later(model):
    loans = generate_portfolio(3_000, seed=1, first_year=2022)
    return loans.join(model.score(loans, ["score", "pd", "rating"]))


@pytest.fixture(scope="module")
def validation(model, later):
    return model.validate(later)


def test_metrics_match_scikit_learn_with_ties_and_weights(validation, later):
    expected = compute_expected_metrics(later["bad"], later["pd"], later["weight"])
    assert later["pd"].nunique() < len(later) / 5
    assert validation.metrics().set_index("sample").loc["later", list(expected)].to_dict() == to_approx(expected)


@settings(max_examples=8)
@given(
    st.lists(
        st.tuples(st.booleans(), st.sampled_from([0, 0.01, 0.2, 0.5, 1]) | st.floats(1e-9, 1), st.floats(0.01, 50)),
        max_size=30,
    )
)
def test_metrics_of_arbitrary_pds_match_scikit_learn(rows):
    loans = pd.DataFrame([(True, 0.3, 1.0), (False, 0.2, 1.0), *rows], columns=["bad", "p", "w"])
    actual = creditsql.fit(loans, given="p", default="bad", weight="w").validate(loans).metrics().iloc[0]
    expected = compute_expected_metrics(loans["bad"], loans["p"], loans["w"])
    assert actual[list(expected)].to_dict() == to_approx(expected)


def test_ks_matches_scipy_where_later_loans_have_no_weight(model, later):
    actual = model.validate(later.drop(columns=["weight", "id"])).metrics()
    expected = stats.ks_2samp(later["score"][later["bad"] == 1], later["score"][later["bad"] == 0])
    assert (actual["ks"][0], actual["loans"][0]) == to_approx((expected.statistic, len(later)))


def test_curves_match_scikit_learn(validation, later):
    curves = validation.curves()
    arguments = {"y_score": later["pd"], "sample_weight": later["weight"]}
    false_positive_rate, true_positive_rate, _ = metrics.roc_curve(later["bad"], drop_intermediate=False, **arguments)
    precision, recall, _ = metrics.precision_recall_curve(later["bad"], **arguments)
    assert curves["share_of_goods"].tolist() == to_approx(false_positive_rate[1:].tolist())
    assert curves["share_of_bads"].tolist() == to_approx(true_positive_rate[1:].tolist())
    assert curves["share_of_bads"].tolist() == to_approx(recall[-2::-1].tolist())
    assert curves["precision"].tolist() == to_approx(precision[-2::-1].tolist())


def test_the_area_under_the_cap_gives_gini(validation):
    curves = validation.curves()
    actual = validation.metrics().iloc[0]
    area = np.trapezoid([0, *curves["share_of_bads"]], [0, *curves["share_of_loans"]])
    assert (2 * area - 1) / (1 - actual["default_rate"]) == to_approx(actual["gini"])


def test_gains_are_deciles_of_the_sorted_loans():
    loans = pd.DataFrame({"p": np.linspace(0.9, 0.01, 200), "bad": np.random.default_rng(0).random(200) < 0.3})
    gains = creditsql.fit(loans, given="p", default="bad").validate(loans).gains()
    defaults = loans["bad"].to_numpy().reshape(10, 20).sum(axis=1)
    assert gains["defaults"].tolist() == to_approx(defaults.tolist())
    assert gains["lift"].tolist() == to_approx((defaults / defaults.mean()).tolist())
    assert gains["share_of_bads"].iloc[-1] == to_approx(1)


def test_tied_loans_are_shared_between_deciles():
    loans = pd.DataFrame({"p": 0.2, "bad": [1] * 20 + [0] * 80})
    gains = creditsql.fit(loans, given="p", default="bad").validate(loans).gains()
    assert gains["defaults"].tolist() == to_approx([2] * 10)


@pytest.mark.parametrize("column", ["score", "pd"])
def test_confusion_matches_scikit_learn_with_ties_at_the_cutoff(validation, later, column):
    cutoff = later[column].sort_values().iloc[len(later) // 2]
    declined = later["score"] < cutoff if column == "score" else later["pd"] > cutoff
    arguments = {"y_true": later["bad"], "y_pred": declined.astype(int), "sample_weight": later["weight"]}
    matrix = metrics.confusion_matrix(**arguments)
    actual = validation.confusion(**{column: cutoff})
    assert actual["loans"].tolist() == to_approx(matrix.ravel().tolist())
    assert actual["share"].tolist() == to_approx((matrix / matrix.sum()).ravel().tolist())
    classes = validation.classification(**{column: cutoff})
    expected = metrics.precision_recall_fscore_support(**arguments, average=None)
    assert to_approx(np.array(expected)) == classes[["precision", "recall", "f1", "loans"]].to_numpy().T
    assert classes["accuracy"][0] == to_approx(metrics.accuracy_score(**arguments))
    assert classes["specificity"][1] == to_approx(matrix[0, 0] / matrix[0].sum())


def test_calibration_matches_scipy(model, later):
    validation = model.validate(later.drop(columns="weight"))
    ratings = later.groupby("rating").agg(loans=("bad", "size"), defaults=("bad", "sum"), pd=("pd", "mean"))
    counts, defaults, pds = (ratings[name].to_numpy() for name in ("loans", "defaults", "pd"))
    actual = validation.calibration()
    assert actual["jeffreys_p"].to_numpy() == to_approx(stats.beta.cdf(pds, defaults + 0.5, counts - defaults + 0.5))
    assert actual["binomial_p"].to_numpy() == to_approx(stats.binom.sf(defaults - 1, counts, pds))
    statistic = stats.chisquare([*defaults, *(counts - defaults)], [*(counts * pds), *(counts * (1 - pds))]).statistic
    assert validation.calibration_tests()["hosmer_lemeshow_p"][0] == to_approx(stats.chi2.sf(statistic, len(counts)))


@pytest.mark.parametrize("key_settings", [{"id": "id"}, {"id": None}, {"id": None, "borrower": "originated_on"}])
def test_validation_reproduces_the_holdout_split(key_settings, later):
    loans = generate_portfolio(800)
    model = creditsql.fit(loans, **SETTINGS | key_settings | {"lgd": None, "ead": None})
    validation = model.validate(loans.sample(frac=1, random_state=0), later)
    actual = validation.metrics().set_index("sample")
    recorded = model.spec.development
    assert validation.samples == ["training", "holdout", "later"] and validation.matches_training_data
    assert actual["auc"][:2].tolist() == to_approx([recorded.training.auc, recorded.holdout.auc])
    assert model.validate(loans).samples == ["training", "holdout"]
    assert model.validate(loans[1:]).samples == ["later"]


def test_loans_without_an_outcome_or_a_pd_are_excluded():
    loans = pd.DataFrame({"p": [0.1, 0.2, 0.3, None, 0.5], "bad": [0, 1, None, 1, 1], "old": [1, 1, 1, 1, 0]})
    validation = creditsql.fit(loans, given="p", default="bad", observed="old").validate(loans)
    assert validation.metrics()[["loans", "defaults", "auc"]].iloc[0].tolist() == [2, 1, 1]
    assert validation.totals.unscored["records"].sum() == 1


def test_one_class_gives_no_auc(model, later):
    actual = model.validate(later[later["bad"] == 0]).metrics().iloc[0]
    assert np.isnan(actual["auc"]) and actual["brier"] > 0


def test_quantized_pds_keep_the_cutoff_exact(monkeypatch):
    rng = np.random.default_rng(0)
    loans = pd.DataFrame({"p": rng.beta(40, 160, 60_000)})
    loans["bad"] = rng.random(len(loans)) < loans["p"]
    model = creditsql.fit(loans, given="p", default="bad", cutoff_pd=0.2000321)
    exact = model.validate(loans)
    monkeypatch.setattr(totals, "MAX_EXACT_LOANS", 10)
    quantized = model.validate(loans)
    assert len(quantized.totals.cells) < len(exact.totals.cells) / 8
    pd.testing.assert_frame_equal(quantized.metrics(), exact.metrics(), atol=2e-4, rtol=0)
    assert quantized.metrics()["auc"][0] == pytest.approx(exact.metrics()["auc"][0], abs=5e-6)
    pd.testing.assert_frame_equal(quantized.confusion(), exact.confusion())
    pd.testing.assert_frame_equal(quantized.calibration(), exact.calibration())


def test_quantization_keeps_a_few_distinct_pds_exact(monkeypatch):
    monkeypatch.setattr(totals, "MAX_EXACT_LOANS", 10)
    loans = pd.DataFrame({"p": [0, 0.01, 0.07, 0.3, 1] * 998, "bad": [0, 1] * 2_495})
    validation = creditsql.fit(loans, given="p", default="bad").validate(loans)
    assert validation.curves()["pd"].tolist() == [1, 0.3, 0.07, 0.01, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bad": 2}, "neither true nor false"),
        ({"weight": -1.0}, "`weight`.*negative"),
        ({"bad": np.nan}, "no loans with a PD and a known outcome"),
    ],
)
def test_invalid_outcomes_and_weights_are_rejected(model, later, change, message):
    with pytest.raises(DataError, match=message):
        model.validate(later.assign(**change))


def test_error_names_a_missing_feature(model, later):
    with pytest.raises(DataError, match="no column 'bureau'"):
        model.validate(later.drop(columns="bureau"))


def test_pd_in_percent_is_rejected():
    loans = pd.DataFrame({"p": [5, 20], "bad": [0, 1]})
    with pytest.raises(DataError, match="not between 0 and 1 for 2 loans"):
        creditsql.fit(loans, given="p", default="bad").validate(loans)


def test_invalid_arguments_are_rejected(validation):
    with pytest.raises(ProjectError, match="not both"):
        validation.confusion(score=600, pd=0.1)
    with pytest.raises(ProjectError, match="between 0 and 1"):
        validation.confusion(pd=10)
    with pytest.raises(ProjectError, match="The samples are: later"):
        validation.strategy("holdout")
    with pytest.raises(ProjectError, match="period"):
        validation.by_vintage(period="week")
