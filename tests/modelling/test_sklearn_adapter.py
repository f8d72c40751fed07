"""Each private attribute of scikit-learn that the adapter reads, against scikit-learn's public results."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from creditsql.training import sklearn_adapter

RNG = np.random.default_rng(0)
AMOUNTS = np.where(RNG.random(600) < 0.1, np.nan, RNG.normal(size=600).round(1))
GRADES = RNG.choice([10, 20, 30, 40], 600)
FEATURES = np.column_stack([AMOUNTS, GRADES])
TARGET = RNG.random(600) < 0.1 + 0.4 * np.isin(GRADES, [10, 30]) + 0.3 * ~(AMOUNTS < 0)


@pytest.fixture(scope="module")
def boosting():
    return HistGradientBoostingClassifier(max_iter=4, max_depth=3, categorical_features=[1]).fit(FEATURES, TARGET)


def predict_tree(tree, row):
    node = 0
    while tree.column[node] >= 0:
        value = row[tree.column[node]]
        if np.isnan(value):
            goes_left = tree.missing_left[node]
        elif node in tree.left_codes:
            goes_left = value in tree.left_codes[node]
        else:
            goes_left = value <= tree.threshold[node]
        node = tree.left[node] if goes_left else tree.right[node]
    return tree.value[node]


def test_boosting_trees_and_intercept_reproduce_decision_function(boosting):
    trees = sklearn_adapter.read_boosting_trees(boosting)
    intercept = sklearn_adapter.get_boosting_intercept(boosting)
    matrix = sklearn_adapter.preprocess_boosting_input(boosting, FEATURES)
    actual = [intercept + sum(predict_tree(tree, row) for tree in trees) for row in matrix]
    np.testing.assert_allclose(actual, boosting.decision_function(FEATURES), atol=1e-12)
    assert intercept == pytest.approx(logit(TARGET.mean()))
    assert any(tree.left_codes for tree in trees)
    assert all((tree.gain[tree.column >= 0] > 0).all() for tree in trees)


def test_boosting_preprocessor_encodes_categories_and_moves_them_first(boosting):
    matrix = sklearn_adapter.preprocess_boosting_input(boosting, FEATURES)
    np.testing.assert_array_equal(matrix, np.column_stack([GRADES // 10 - 1, AMOUNTS]))
    preprocessor = sklearn_adapter.get_boosting_preprocessor(boosting)
    np.testing.assert_array_equal(preprocessor.transform(FEATURES), matrix)
    assert sklearn_adapter.get_boosting_preprocessor(StandardScaler()) is None


@pytest.mark.parametrize(
    "estimator",
    [RandomForestClassifier(3, max_depth=3, random_state=0), DecisionTreeClassifier(max_depth=3)],
    ids=["forest", "tree"],
)
def test_forest_trees_reproduce_predict_proba(estimator):
    trees = sklearn_adapter.read_forest_trees(estimator.fit(FEATURES, TARGET))
    rows = FEATURES.astype(np.float32).astype(float)
    actual = [np.mean([predict_tree(tree, row) for tree in trees]) for row in rows]
    np.testing.assert_allclose(actual, estimator.predict_proba(FEATURES)[:, 1], atol=1e-12)


def test_input_indices_cover_named_columns_and_remainder():
    transformer = ColumnTransformer([("scaled", StandardScaler(), ["c", "a"])], remainder="passthrough")
    transformer.fit(pd.DataFrame(np.eye(3), columns=["a", "b", "c"]))
    assert sklearn_adapter.get_transformer_input_indices(transformer) == {"scaled": [2, 0], "remainder": [1]}
