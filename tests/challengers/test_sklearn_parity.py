"""The SQL against scikit-learn's own probabilities, on real loans and at every split's threshold."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from shared_files import locate_shared
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import creditsql
from creditsql.models.logistic import fit as logistic_fit
from creditsql.models.trees import fit as trees_fit
from creditsql.training.sklearn_adapter import read_boosting_trees, read_forest_trees

DATASETS = ["german", "polish", "forage", "taiwan", "lendingclub"]
SMALL_ENSEMBLE = {"trees": 4, "depth": 4}
NUMERIC_COLUMNS, TEXT_COLUMNS = (
    make_column_selector(dtype_include="number"),
    make_column_selector(dtype_exclude="number"),
)


@pytest.fixture(autouse=True)
def single_thread():
    with threadpool_limits(1):
        yield


def load_dataset(name):
    loans = pd.read_parquet(locate_shared(f"data/folds/{name}.parquet"))
    return loans, [column for column in loans if column not in ("loan_id", "bad", "fold")]


def score_pds(model, loans):
    return model.score(loans, ["pd"], accept_changes=True)["pd"].to_numpy()


def record_calls(monkeypatch, owner, name):
    """Patch `owner.name`, and return the list that receives each call's arguments and result."""
    calls, function = [], getattr(owner, name)

    def record_call(*arguments, **keywords):
        calls.append((arguments, function(*arguments, **keywords)))
        return calls[-1][1]

    monkeypatch.setattr(owner, name, record_call)
    return calls


def list_numeric_splits(estimator):
    """Return the distinct pairs of column index and threshold among the numeric splits."""
    is_boosting = isinstance(estimator, HistGradientBoostingClassifier)
    trees = read_boosting_trees(estimator) if is_boosting else read_forest_trees(estimator)
    splits = set()
    for tree in trees:
        for node, (column, threshold) in enumerate(zip(tree.column, tree.threshold, strict=True)):
            if column >= 0 and node not in tree.left_codes and np.isfinite(threshold):
                splits.add((int(column), float(threshold)))
    return sorted(splits)


def list_boundary_values(threshold):
    """Return the threshold, the nearest float32 values and their midpoints, each with its two adjacent doubles."""
    single = np.float32(threshold)
    singles = np.array(
        [np.nextafter(single, np.float32(-np.inf)), single, np.nextafter(single, np.float32(np.inf))], float
    )
    centres = np.r_[threshold, singles, (singles[1:] + singles[:-1]) / 2]
    return np.r_[centres, np.nextafter(centres, -np.inf), np.nextafter(centres, np.inf)]


def build_boundary_loans(loans, estimator, names, predict_pds):
    """For each split, vary the loan whose PD it changes most over the boundary values of its threshold."""
    boundary_loans, pool = [], loans.head(150).reset_index(drop=True)
    splits = [(names[column], value) for column, value in list_numeric_splits(estimator) if names[column]]
    repeated_loans = pool.iloc[np.tile(pool.index, len(splits))].reset_index(drop=True)
    pds_by_side = []
    for select_extreme in (np.min, np.max):
        columns = {name: repeated_loans[name].to_numpy(float, copy=True) for name, _ in splits}
        for index, (name, value) in enumerate(splits):
            columns[name][index * len(pool) : (index + 1) * len(pool)] = select_extreme(list_boundary_values(value))
        pds_by_side.append(predict_pds(repeated_loans.assign(**columns)).reshape(len(splits), -1))
    pd_changes = np.abs(pds_by_side[0] - pds_by_side[1])
    assert (pd_changes.max(axis=1) > 0).mean() > 0.7  # most splits are reached by some loan
    for (name, value), row in zip(splits, pd_changes.argmax(axis=1), strict=True):
        boundary_loans += [
            pool.iloc[row].to_dict() | {name: boundary} for boundary in (*list_boundary_values(value), np.nan)
        ]
    return pd.DataFrame(boundary_loans)


@pytest.mark.parametrize("method", ["forest", "boosting"])
@pytest.mark.parametrize("table", DATASETS)
def test_fitted_trees_match_on_every_loan_and_at_every_threshold(table, method, monkeypatch):
    loans, features = load_dataset(table)
    fits = record_calls(monkeypatch, trees_fit.TreeTrainer, "fit_estimator")
    training = loans[loans["fold"] > 0].head(3000) if table != "polish" else loans[loans["fold"] > 2]
    model = creditsql.fit(
        training, default="bad", id="loan_id", features=features, method=method, **{method: SMALL_ENSEMBLE}
    )
    (((trainer, *_), estimator),) = fits

    def predict_pds(frame):
        columns = {}
        for name, binning in trainer.design.binnings.items():
            if binning.type == "ranges":
                columns[name] = frame[name].to_numpy(float)
            else:
                groups = {text: index for index, group in enumerate(binning.groups) for text in group}
                bins = frame[name].str.strip().map(groups).fillna(binning.unseen_index)
                is_missing = frame[name].isna() | frame[name].isin(["n/a"])
                columns[name] = bins.mask(is_missing, binning.missing_index).to_numpy()
        return estimator.predict_proba(trainer.encode_columns(columns))[:, 1]

    names = [column.feature if column.by_bin is None else None for column in trainer.encoding.columns]
    all_loans = pd.concat([loans, build_boundary_loans(loans, estimator, names, predict_pds)], ignore_index=True)
    np.testing.assert_allclose(score_pds(model, all_loans), predict_pds(all_loans), rtol=0, atol=1e-12)


@pytest.mark.parametrize("table", DATASETS)
def test_fitted_logistic_regression_matches_sklearn(table, monkeypatch):
    loans, features = load_dataset(table)
    loans = loans.sample(min(len(loans), 3000), random_state=0)
    fits = record_calls(monkeypatch, logistic_fit.LogisticRegression, "fit")
    model = creditsql.fit(loans, default="bad", id="loan_id", features=features, method="logistic", holdout=0)
    (estimator, scaled, _), _ = fits[-1]
    expected = estimator.predict_proba(scaled)[:, 1]
    np.testing.assert_allclose(np.sort(score_pds(model, loans)), np.sort(expected), rtol=0, atol=1e-9)


def build_pipelines():
    one_hot_encoder = OneHotEncoder(handle_unknown="ignore", min_frequency=15)
    imputer = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    ordinal_encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    return {
        "logistic": make_pipeline(
            make_column_transformer((imputer, NUMERIC_COLUMNS), (one_hot_encoder, TEXT_COLUMNS)), LogisticRegression()
        ),
        "forest": make_pipeline(
            make_column_transformer((imputer, NUMERIC_COLUMNS), (ordinal_encoder, TEXT_COLUMNS)),
            RandomForestClassifier(6, max_depth=5, random_state=0),
        ),
        "boosting": HistGradientBoostingClassifier(max_iter=8, max_leaf_nodes=12),
    }


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("table", "method"), [("lendingclub", "logistic"), ("polish", "forest"), ("german", "boosting")]
)
def test_converted_estimators_match_out_of_sample(table, method):
    loans, features = load_dataset(table)
    features = features[:12]
    loans = loans.astype(dict.fromkeys(TEXT_COLUMNS(loans), "category") if method == "boosting" else {})
    training = loans[loans["fold"] == 0]
    original = build_pipelines()[method].fit(training[features], training["bad"])
    model = creditsql.convert(original, training.sample(150, random_state=0))
    np.testing.assert_allclose(
        score_pds(model, loans), original.predict_proba(loans[features])[:, 1], rtol=0, atol=1e-9
    )


@pytest.fixture(scope="module")
def edge_case_loans():
    rng, count = np.random.default_rng(0), 1500
    loans = pd.DataFrame(
        {
            "Loan Amt": rng.lognormal(9, 1, count),
            "a.b": np.where(rng.random(count) < 0.2, np.nan, rng.normal(size=count)),
            "pd": rng.choice(["Farmer's", "A\\B", "{{x}}", "${x}", "rent", "RENT", " rent", None], count),
            "many": rng.choice([f"c{code}" for code in range(70)], count),
            "term": rng.choice([36, 48, 60], count),
            "flag": rng.random(count) < 0.3,
        }
    )
    risk = loans["a.b"].fillna(2) + (loans["pd"] == "RENT") - (loans["term"] == 48) + loans["flag"]
    risk += loans["many"].str[1:].astype(int) % 3 + np.log(loans["Loan Amt"]) - 12
    return loans, (rng.logistic(size=count) < risk).astype(int)


def test_every_engine_agrees_at_the_thresholds_of_a_converted_forest(engine, edge_case_loans):
    loans, bad = edge_case_loans
    columns = make_column_transformer(
        ("passthrough", ["Loan Amt", "a.b"]), (OneHotEncoder(), ["pd", "term", "flag"]), sparse_threshold=0
    )
    original = make_pipeline(columns, RandomForestClassifier(4, max_depth=4, random_state=0)).fit(loans, bad)
    model = creditsql.convert(original, loans)

    def predict_pds(frame):
        return original.predict_proba(frame)[:, 1]

    boundary_loans = build_boundary_loans(loans, original[-1], ["Loan Amt", "a.b", *[None] * 20], predict_pds)
    boundary_loans = boundary_loans[boundary_loans["Loan Amt"].notna()].assign(term=boundary_loans["term"].astype(str))
    name = engine.register_table(
        pa.Table.from_pandas(boundary_loans.assign(row=range(len(boundary_loans))), preserve_index=False)
    ).to_text()
    actual = engine.fetch_arrow(model.to_sql(name, engine.dialect, ["row", "pd"])).to_pandas().sort_values("row")
    np.testing.assert_allclose(actual["pd"], predict_pds(boundary_loans.astype({"term": int})), rtol=0, atol=1e-12)


def test_boosting_splits_on_sets_of_many_categories(edge_case_loans):
    loans, bad = edge_case_loans
    loans = loans.astype({"pd": "category", "many": "category", "term": "category"})
    original = HistGradientBoostingClassifier(max_iter=10, min_samples_leaf=5).fit(loans, bad)
    model = creditsql.convert(original, loans)
    assert "bits1_many" in model.to_sql("loans")
    unseen_loans = loans.astype({"pd": object, "many": object}).assign(pd="Rent").sample(frac=1, random_state=1)
    np.testing.assert_allclose(
        score_pds(model, unseen_loans), original.predict_proba(unseen_loans)[:, 1], rtol=0, atol=1e-12
    )


def test_trees_convert_through_monotonic_transforms(edge_case_loans):
    loans, bad = edge_case_loans
    amounts = loans[["Loan Amt"]]
    steps = FunctionTransformer(np.log), MinMaxScaler(), ExtraTreesClassifier(5, max_depth=5, random_state=0)
    original = make_pipeline(*steps).fit(amounts, bad)
    model = creditsql.convert(original, amounts)
    cuts = np.array([split.up_to for split in model.spec.predictor.splits])
    boundary_loans = pd.DataFrame({"Loan Amt": np.r_[cuts, np.nextafter(cuts, np.inf)]})
    np.testing.assert_allclose(
        score_pds(model, boundary_loans), original.predict_proba(boundary_loans)[:, 1], rtol=0, atol=1e-12
    )


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([PolynomialFeatures(), StandardScaler(), LogisticRegression()], "combines 'Loan Amt' with 'term'"),
        ([FunctionTransformer(np.log), LogisticRegression()], "not linear in 'Loan Amt'"),
        ([MinMaxScaler(clip=True), LogisticRegression()], "transforms, bins or clips"),
        ([FunctionTransformer(np.sin), RandomForestClassifier(2)], "does not preserve the order of 'Loan Amt'"),
        ([SVC()], "not a fitted model that gives probabilities"),
        ([StandardScaler(), GaussianNB()], "GaussianNB cannot be converted. The supported classes are"),
    ],
)
def test_unsupported_pipeline_is_rejected(edge_case_loans, steps, message):
    loans, bad = edge_case_loans
    original = make_pipeline(*steps).fit(loans[["Loan Amt", "term"]], bad)
    with pytest.raises(creditsql.ProjectError, match=message):
        creditsql.convert(original, loans)


def test_conversion_check_detects_wrong_feature_sql(edge_case_loans):
    loans, bad = edge_case_loans
    loans = loans.assign(log_amount=np.log(loans["Loan Amt"]))
    original = LogisticRegression().fit(loans[["log_amount"]], bad)
    model = creditsql.convert(original, loans, columns={"log_amount": 'LN("Loan Amt")'})
    assert score_pds(model, loans[["Loan Amt"]]) == pytest.approx(original.predict_proba(loans[["log_amount"]])[:, 1])
    with pytest.raises(creditsql.DataError, match=r"does not reproduce .* 1,500 of 1,500 PDs differ"):
        creditsql.convert(original, loans, columns={"log_amount": 'LOG("Loan Amt")'})


def test_forest_over_engine_limit_is_rejected_with_that_limit(edge_case_loans):
    loans, bad = edge_case_loans
    amounts = loans[["Loan Amt"]]
    with pytest.raises(creditsql.ProjectError, match="limit on any engine is 5,000 trees with 100,000 splits"):
        creditsql.convert(ExtraTreesClassifier(120, random_state=0).fit(amounts, bad), amounts)
    spec = creditsql.convert(ExtraTreesClassifier(1, max_leaf_nodes=11).fit(amounts, bad), amounts).spec
    large = creditsql.Model(spec.replace(predictor=spec.predictor.replace(trees=spec.predictor.trees * 1001)))
    with pytest.raises(creditsql.ProjectError, match=r"10,010 splits, and the limit on spark is .* 10,000 splits"):
        large.to_sql("loans", "spark")
