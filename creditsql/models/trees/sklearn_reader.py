"""Converts scikit-learn's trees to those of the model file, which split on the raw features.

scikit-learn splits on encoded columns, and a forest first rounds them to float32. For each split this module finds the
largest double that goes left, so the SQL needs neither the encoding nor the rounding, and agrees on every value.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from creditsql.errors import DataError, ProjectError
from creditsql.features.binning import Binning
from creditsql.models.trees.limits import check_tree_size
from creditsql.models.trees.spec import Split, Tree, TreeEnsemble, TreeFeature
from creditsql.stats.arrays import Array
from creditsql.stats.rounding import round_significant
from creditsql.training.design_matrix import create_empty_bins
from creditsql.training.sklearn_adapter import (
    TreeNodes,
    get_boosting_intercept,
    read_boosting_trees,
    read_forest_trees,
)

MAX_MAGNITUDE = 1e30  # of a split's threshold


@dataclass(frozen=True)
class EncodedColumn:
    """One column of the estimator's matrix.

    Attributes:
        feature: The feature that it encodes.
        by_bin: For a categorical feature, its value for each bin.
        missing: For a numeric feature, its value when the feature is missing.
        valid_range: For a numeric feature, a range in which the encoding is known to be valid.
    """

    feature: str
    by_bin: Array | None = None
    missing: float = np.nan
    valid_range: tuple[float, float] = (-MAX_MAGNITUDE, MAX_MAGNITUDE)


@dataclass(frozen=True)
class Encoding:
    """The mapping from features to the estimator's matrix.

    Attributes:
        columns: The matrix columns. None for a column that no feature was observed to change.
        binnings: The bins of each feature.
        encode_numbers: Maps column indexes and as many raw values to encoded values. It must be non-decreasing.
    """

    columns: list[EncodedColumn | None]
    binnings: dict[str, Binning]
    encode_numbers: Callable[[Array, Array], Array] = lambda _, values: values


class _Branching(NamedTuple):
    condition: dict[str, Any] | None  # the fields of `Split`; None if every loan goes to `then_node`
    then_node: int
    else_node: int


def read_trees(estimator: Any, encoding: Encoding) -> TreeEnsemble:
    """Convert a fitted binary classifier: a forest, a decision tree or histogram gradient boosting.

    Raises:
        DataError: If no tree has a split.
        ProjectError: If the ensemble is too large, or splits on a column that `encoding` cannot reproduce.
    """
    is_boosting = isinstance(estimator, HistGradientBoostingClassifier)
    source_trees = read_boosting_trees(estimator) if is_boosting else read_forest_trees(estimator)
    check_tree_size(len(source_trees), sum(len(tree.column) // 2 for tree in source_trees))
    converter = _TreeConverter(encoding, source_trees, np.float64 if is_boosting else np.float32)
    trees = tuple(map(converter.convert_tree, source_trees))

    features = []
    for name, binning in encoding.binnings.items():
        if name in converter.gains:
            importance = round_significant(converter.gains[name] / (converter.gains.total() or 1), 6)
            fields = {"name": name, "binning": binning, "bins": create_empty_bins(binning), "importance": importance}
            features.append(TreeFeature.model_validate(fields))
    if not features:
        raise DataError("No tree has a split, so every loan would get one PD. Use more loans, or smaller leaves.")
    return TreeEnsemble(
        type="boosting" if is_boosting else "forest",
        intercept=get_boosting_intercept(estimator) if is_boosting else 0.0,
        features=tuple(features),
        trees=trees,
    )


class _TreeConverter:
    """Converts the trees of one estimator, and sums the gain of each feature's splits in `gains`."""

    def __init__(self, encoding: Encoding, trees: list[TreeNodes], precision: type[np.floating[Any]]) -> None:
        self.gains: Counter[str] = Counter()
        self._encoding = encoding
        self._precision = precision
        splits: set[tuple[int, float]] = set()
        for tree in trees:
            splits.update(zip(tree.column.tolist(), tree.threshold.tolist(), strict=True))
        numeric_splits = [
            (index, threshold) for index, threshold in splits if index >= 0 and self._get_column(index).by_bin is None
        ]
        self._raw_thresholds = dict(zip(numeric_splits, self._find_raw_thresholds(numeric_splits), strict=True))

    def convert_tree(self, tree: TreeNodes) -> Tree:
        """Return the nodes in preorder, without the splits that every loan passes in the same direction."""
        nodes: list[Any] = []

        def append_subtree(node: int) -> None:
            if tree.column[node] < 0:
                nodes.append(float(tree.value[node]))
                return
            condition, then_node, else_node = self._convert_split(tree, node)
            if condition is None:
                append_subtree(then_node)
                return
            self.gains[condition["feature"]] += max(tree.gain[node], 0)
            position = len(nodes)
            nodes.append(None)  # replaced once the position of the else branch is known
            append_subtree(then_node)
            nodes[position] = Split(**condition, otherwise=len(nodes))
            append_subtree(else_node)

        append_subtree(0)
        return Tree(nodes=tuple(nodes))

    def _convert_split(self, tree: TreeNodes, node: int) -> _Branching:
        column = self._get_column(tree.column[node])
        left, right = int(tree.left[node]), int(tree.right[node])
        if column.by_bin is not None:
            goes_left = self._evaluate_split(tree, node, column.by_bin)
            if goes_left.all():
                return _Branching(None, left, right)
            if not goes_left.any():
                return _Branching(None, right, left)
            left_bins = tuple(np.flatnonzero(goes_left).tolist())
            return _Branching({"feature": column.feature, "bins": left_bins}, left, right)

        if node in tree.left_codes:
            raise ProjectError(f"The estimator takes the number {column.feature!r} as a category. Give it as text.")
        missing_goes_left = self._evaluate_split(tree, node, np.array([column.missing]))[0]
        threshold = self._raw_thresholds[int(tree.column[node]), float(tree.threshold[node])]
        if np.isfinite(threshold):
            missing = "next" if missing_goes_left else "otherwise"
            return _Branching({"feature": column.feature, "up_to": threshold, "missing": missing}, left, right)
        # Every number goes the same way, so the split can only separate missing values.
        numbers_go_left = threshold > 0
        condition = None
        if missing_goes_left != numbers_go_left:
            condition = {"feature": column.feature, "missing": "otherwise"}
        return _Branching(condition, left, right) if numbers_go_left else _Branching(condition, right, left)

    def _evaluate_split(self, tree: TreeNodes, node: int, encoded_values: Array) -> Array:
        """Return whether each value goes left."""
        if node in tree.left_codes:
            goes_left = np.isin(encoded_values, tree.left_codes[node])
        else:
            goes_left = self._round_to_precision(encoded_values) <= float(tree.threshold[node])
        return np.where(np.isnan(encoded_values), bool(tree.missing_left[node]), goes_left)

    def _find_raw_thresholds(self, splits: list[tuple[int, float]]) -> list[float]:
        """Bisect the doubles for the largest that goes left. It is infinite if every number goes the same way."""
        if not splits:
            return []
        column_indexes = np.array([index for index, _ in splits])
        thresholds = np.array([threshold for _, threshold in splits])

        def is_left(values: Array) -> Array:
            return ~(self._round_to_precision(self._encoding.encode_numbers(column_indexes, values)) > thresholds)

        low, high = np.array([self._get_column(index).valid_range for index, _ in splits]).T
        low = np.where(is_left(low), low, -MAX_MAGNITUDE)
        high = np.where(is_left(high), MAX_MAGNITUDE, high)
        is_constant = [is_left(high), ~is_left(low)]
        lower, upper = _convert_bit_order(low.view(np.int64)), _convert_bit_order(high.view(np.int64))
        while (lower + 1 < upper).any():
            middle = (lower >> 1) + (upper >> 1) + (lower & upper & 1)  # the mean, without overflow
            goes_left = is_left(_convert_bit_order(middle).view(np.float64))
            lower, upper = np.where(goes_left, middle, lower), np.where(goes_left, upper, middle)
        largest_left = _convert_bit_order(lower).view(np.float64)
        raw_thresholds: list[float] = np.select(is_constant, [np.inf, -np.inf], largest_left).tolist()
        return raw_thresholds

    def _round_to_precision(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            return values.astype(self._precision).astype(float)

    def _get_column(self, index: int) -> EncodedColumn:
        column = self._encoding.columns[index]
        if column is None:
            raise ProjectError(
                f"A tree splits on column {index} of its matrix, which no feature was observed to change. "
                "Convert it with loans that hold every category."
            )
        return column


def _convert_bit_order(bits: Array) -> Array:
    """Map the bits of doubles to integers in the same order as the doubles. The mapping is its own inverse."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
