"""The SQL of a random forest or of gradient-boosted trees: `sql/models/trees.sql`.

A template takes seconds over ten thousand nodes, so each tree is formatted here as text. That text holds only numbers
and generated names, in SQL that every engine accepts. Leaves are integers, so their sum is the same on every engine.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import batched
from math import floor, log10
from typing import NamedTuple

from creditsql.compiler.pd_compiler import CompiledPd, PdContext, compile_calibration
from creditsql.features.binning import CategoricalBinning
from creditsql.features.scope import ColumnScope
from creditsql.models.trees.spec import Split, Tree, TreeEnsemble
from creditsql.sqlgen.nodes import format_threshold, to_identifier, to_raw_sql
from creditsql.sqlgen.templates import Formula, FormulaLibrary

_MASK_BITS = 62
_TREES_PER_COLUMN = 5  # DuckDB takes longer to plan a longer sum, and PostgreSQL allows only 1,664 columns
_COLUMNS_PER_GROUP = 25  # parsers limit the depth of a chain of additions

_formulas = FormulaLibrary("models/trees.sql")
_values = FormulaLibrary("macros/values.sql")


def compile_pd(model: TreeEnsemble, context: PdContext) -> CompiledPd:
    query = context.query
    leaf_scale = _compute_leaf_scale(model)
    splits = _SplitFormatter(model, context.scope, native=context.style == "native")
    trees = [to_raw_sql(_TreeFormatter(tree, splits, leaf_scale).format_tree()) for tree in model.trees]

    inputs = query.add_cte("tree_inputs", "A missing number becomes infinite, and a category becomes a rank or a bit.")
    for name, value in splits.input_columns.items():
        inputs.add_column(name, value)

    leaves = query.add_cte("trees", "One CASE for each tree. Its leaves are integers, which the next CTE scales down.")
    leaf_columns = []
    for column_number, batch in enumerate(batched(trees, _TREES_PER_COLUMN, strict=False), start=1):
        leaf_columns.append(to_identifier(f"leaves_{column_number}"))
        leaves.add_column(leaf_columns[-1], _values.join_with_plus(batch))

    total = _formulas.leaf_total(list(batched(leaf_columns, _COLUMNS_PER_GROUP, strict=False)), leaf_scale)
    match model.type:
        case "forest":
            model_pd = _formulas.forest_pd(total, len(model.trees))
        case "boosting":
            model_pd = _formulas.boosting_pd(total, model.intercept)
    query.add_cte("ensemble").add_column("model_pd", model_pd)
    return compile_calibration(model.calibration, context)


def _compute_leaf_scale(model: TreeEnsemble) -> float:
    """Return the largest power of ten, up to 1e15, at which the sum of the leaves fits in a BIGINT."""
    largest_leaves = []
    for tree in model.trees:
        largest_leaves.append(max(abs(node) for node in tree.nodes if not isinstance(node, Split)))
    return 10.0 ** min(15, floor(18 - log10(max(sum(largest_leaves), 1))))


class _Predicates(NamedTuple):
    """The conditions for the two branches of a split. Neither is ever NULL."""

    next: str
    otherwise: str


@dataclass(frozen=True)
class _TreeFormatter:
    tree: Tree
    splits: _SplitFormatter
    leaf_scale: float

    def format_tree(self) -> str:
        return f"CAST({self._format_subtree(0, len(self.tree.nodes), '')} AS BIGINT)"

    def _format_subtree(self, start: int, end: int, indent: str) -> str:
        """The larger branch of each split continues the same CASE, which is faster than nesting it."""
        when_clauses = []
        node = self.tree.nodes[start]
        while isinstance(node, Split):
            predicates = self.splits.format_predicates(node)
            if node.otherwise - (start + 1) <= end - node.otherwise:
                predicate = predicates.next
                result = self._format_subtree(start + 1, node.otherwise, indent + "  ")
                start = node.otherwise
            else:
                predicate = predicates.otherwise
                result = self._format_subtree(node.otherwise, end, indent + "  ")
                start, end = start + 1, node.otherwise
            when_clauses.append(f"WHEN {predicate} THEN {result}")
            node = self.tree.nodes[start]

        leaf = str(round(node * self.leaf_scale))
        if not when_clauses:
            return leaf
        if len(when_clauses) == 1 and "CASE" not in when_clauses[0]:
            return f"CASE {when_clauses[0]} ELSE {leaf} END"
        return f"\n{indent}  ".join(["CASE", *when_clauses, f"ELSE {leaf}"]) + f"\n{indent}END"


class _SplitFormatter:
    """Formats the predicates of splits, and collects the columns that they read in `input_columns`."""

    def __init__(self, model: TreeEnsemble, scope: ColumnScope, *, native: bool) -> None:
        self.input_columns: dict[str, Formula] = {}
        self._scope = scope
        self._native = native
        self._binnings = {feature.name: feature.binning for feature in model.features}
        self._ranks = _rank_bins(model)

    def format_predicates(self, split: Split) -> _Predicates:
        if split.bins is None:
            return self._format_numeric_predicates(split)
        return self._format_categorical_predicates(split.feature, split.bins)

    def _format_numeric_predicates(self, split: Split) -> _Predicates:
        missing_goes_next = split.missing == "next"
        if split.up_to is None:
            bin_values = [1] * self._binnings[split.feature].size
            bin_values[-1] = int(missing_goes_next)
            column = self._bind_bin_values("present", split.feature, bin_values)
            return _Predicates(f"{column} = 1", f"{column} = 0")
        if missing_goes_next:
            column = self._bind_number("low", split.feature, float("-inf"))
        else:
            column = self._bind_number("high", split.feature, float("inf"))
        threshold = format_threshold(split.up_to)
        return _Predicates(f"{column} <= {threshold}", f"{column} > {threshold}")

    def _format_categorical_predicates(self, feature: str, bins: tuple[int, ...]) -> _Predicates:
        ranks = self._ranks[feature]
        selected = sorted(ranks[bin_index] for bin_index in set(bins))
        if selected[-1] == len(selected) - 1:
            column = self._bind_bin_values("rank", feature, ranks)
            return _Predicates(f"{column} <= {selected[-1]}", f"{column} > {selected[-1]}")
        if len(selected) == 1:
            column = self._bind_bin_values("rank", feature, ranks)
            return _Predicates(f"{column} = {selected[0]}", f"{column} <> {selected[0]}")
        if len(selected) == len(ranks) - 1:
            column = self._bind_bin_values("rank", feature, ranks)
            (excluded,) = set(ranks) - set(selected)
            return _Predicates(f"{column} <> {excluded}", f"{column} = {excluded}")

        masks = Counter[int]()
        for rank in selected:
            masks[rank // _MASK_BITS] += 1 << rank % _MASK_BITS
        matches = " + ".join(f"({self._bind_bits(feature, index)} & {mask})" for index, mask in masks.items())
        return _Predicates(f"{matches} > 0", f"{matches} = 0")

    def _bind_bits(self, feature: str, mask_index: int) -> str:
        bin_values = []
        for rank in self._ranks[feature]:
            bin_values.append(1 << rank % _MASK_BITS if rank // _MASK_BITS == mask_index else 0)
        return self._bind_bin_values(f"bits{mask_index}", feature, bin_values)

    def _bind_bin_values(self, prefix: str, feature: str, bin_values: list[int]) -> str:
        column = f"{prefix}_{self._scope.get_slug(feature)}"
        if column not in self.input_columns:
            binning = self._binnings[feature]
            value = self._scope.bind_feature(feature, binning, native=self._native)
            self.input_columns[column] = _formulas.binned_input(value, binning, bin_values, self._native)
        return column

    def _bind_number(self, prefix: str, feature: str, missing_value: float) -> str:
        column = f"{prefix}_{self._scope.get_slug(feature)}"
        if column not in self.input_columns:
            value = self._scope.bind_feature(feature, self._binnings[feature], native=self._native)
            self.input_columns[column] = _formulas.numeric_input(value, missing_value)
        return column


def _rank_bins(model: TreeEnsemble) -> dict[str, list[int]]:
    """Rank each categorical feature's bins by how many splits select them, so that most splits select a prefix."""
    split_counts = Counter[tuple[str, int]]()
    for split in model.splits:
        for bin_index in split.bins or ():
            split_counts[split.feature, bin_index] += 1

    ranks_by_feature = {}
    for feature in model.features:
        if isinstance(feature.binning, CategoricalBinning):
            ordered = sorted((-split_counts[feature.name, index], index) for index in range(feature.binning.size))
            ranks = [0] * len(ordered)
            for rank, (_, bin_index) in enumerate(ordered):
                ranks[bin_index] = rank
            ranks_by_feature[feature.name] = ranks
    return ranks_by_feature
