"""Every use of scikit-learn's private attributes.

`tests/modelling/test_sklearn_adapter.py` fails if a release of scikit-learn changes one of them.
"""

from typing import Any, NamedTuple

import numpy as np

from creditsql.stats.arrays import Array


class TreeNodes(NamedTuple):
    """One fitted tree, as arrays indexed by node. Node 0 is the root.

    Attributes:
        column: The matrix column that the node splits on. Negative for a leaf.
        threshold: The maximum value that goes left. A view: assigning to an element changes the estimator.
        missing_left: Whether a missing value goes left.
        left: The index of the left child.
        right: The index of the right child.
        value: A leaf's probability (forest) or log-odds increment (boosting).
        gain: The loss reduction of the split.
        left_codes: The category codes that go left, for each node that splits on a set of categories.
    """

    column: Array
    threshold: Array
    missing_left: Array
    left: Array
    right: Array
    value: Array
    gain: Array
    left_codes: dict[int, Array]


def read_forest_trees(estimator: Any) -> list[TreeNodes]:
    """Return the trees of a fitted binary forest or decision tree."""
    members = getattr(estimator, "estimators_", [estimator])
    return [_read_decision_tree(member.tree_) for member in members]


def read_boosting_trees(estimator: Any) -> list[TreeNodes]:
    """Return the trees of a fitted binary `HistGradientBoostingClassifier`."""
    return [_read_tree_predictor(predictor) for (predictor,) in estimator._predictors]


def get_boosting_intercept(estimator: Any) -> float:
    """Return the log-odds to which a `HistGradientBoostingClassifier` adds its trees."""
    return float(estimator._baseline_prediction.item())


def get_boosting_preprocessor(estimator: Any) -> Any | None:
    """Return the `ColumnTransformer` that encodes a boosting estimator's categories. None for any other object."""
    return getattr(estimator, "_preprocessor", None)


def preprocess_boosting_input(estimator: Any, features: Any) -> Any:
    """Return the matrix that the trees of a `HistGradientBoostingClassifier` split on: encoded categories first."""
    return estimator._preprocess_X(features, reset=False)


def get_transformer_input_indices(column_transformer: Any) -> dict[str, list[int]]:
    """Return the input columns of each transformer of a fitted `ColumnTransformer`, by the transformer's name."""
    indices: dict[str, list[int]] = column_transformer._transformer_to_input_indices
    return indices


def _read_decision_tree(tree: Any) -> TreeNodes:
    left, right = tree.children_left, tree.children_right
    weighted_impurity = tree.weighted_n_node_samples * tree.impurity
    return TreeNodes(
        column=tree.feature,
        threshold=tree.threshold,
        missing_left=tree.missing_go_to_left,
        left=left,
        right=right,
        value=tree.value[:, 0, 1] / tree.value[:, 0].sum(axis=1),
        gain=weighted_impurity - weighted_impurity[left] - weighted_impurity[right],
        left_codes={},
    )


def _read_tree_predictor(predictor: Any) -> TreeNodes:
    nodes = predictor.nodes
    left_codes = {}
    for node in np.flatnonzero(nodes["is_categorical"] & ~nodes["is_leaf"].astype(bool)):
        bitset = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        left_codes[int(node)] = np.flatnonzero(np.unpackbits(bitset.view(np.uint8), bitorder="little"))
    return TreeNodes(
        column=np.where(nodes["is_leaf"], -1, nodes["feature_idx"]),
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"],
        left=nodes["left"],
        right=nodes["right"],
        value=nodes["value"],
        gain=nodes["gain"],
        left_codes=left_codes,
    )
