"""The reference implementation of forests and boosted trees, with cases on both sides of each split.

Each feature has a list of candidate values, and a set of them is a bit mask over that list. A path through a tree
constrains some features to such sets. Paths whose constraints intersect are merged, so that they share one case.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain, zip_longest

from creditsql.features.binning import CategoricalBinning
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.models.trees.spec import Split, Tree, TreeEnsemble
from creditsql.verification.cases import CaseValue, VerificationCase, is_present
from creditsql.verification.printed_feature import PrintedFeature
from creditsql.verification.reference import PdReference, apply_calibration, compute_sigmoid

PathConstraints = dict[str, int]  # by feature, the bit mask of the allowed candidates

_ALL_CANDIDATES = -1  # the mask with every bit set
_MAX_CASES = 2_000
_MAX_MERGE_ATTEMPTS = 200  # the number of cases that a path tries to share before it starts a new one
_MAX_EXHAUSTIVE_CATEGORIES = 12  # with more, a split is tested with one category from each side


def build_reference(spec: ScoringSpec) -> PdReference:
    """Return the reference implementation of `spec.pd_model`, which must be a tree ensemble."""
    assert isinstance(spec.pd_model, TreeEnsemble)
    return TreesReference(spec, spec.pd_model)


class TreesReference(PdReference):
    def __init__(self, spec: ScoringSpec, ensemble: TreeEnsemble) -> None:
        super().__init__(spec)
        self._ensemble = ensemble
        self._categorical_binnings = {
            feature.name: feature.binning
            for feature in ensemble.features
            if isinstance(feature.binning, CategoricalBinning)
        }
        self._candidates = self._build_candidates()

        self._merged_paths: list[PathConstraints] = []
        # The paths of the trees are interleaved, because two paths of one tree seldom intersect.
        paths_by_tree = [self._iter_paths(tree, 0, {}) for tree in ensemble.trees]
        paths = filter(None, chain.from_iterable(zip_longest(*paths_by_tree)))
        is_covered = [self._merge_path(path, path_index) for path_index, path in enumerate(paths)]
        covered = "all" if all(is_covered) else f"{sum(is_covered):,}"
        self.coverage = f"They reach {covered} of the {len(is_covered):,} leaves and values on either side of a split."

    def compute_pd(self, case: VerificationCase) -> float:
        encoded_values = {name: self._encode_value(name, case.values[name]) for name in self._candidates}
        leaf_sum = math.fsum(_evaluate_tree(tree, encoded_values) for tree in self._ensemble.trees)
        match self._ensemble.type:
            case "forest":
                pd = leaf_sum / len(self._ensemble.trees)
            case "boosting":
                pd = compute_sigmoid(self._ensemble.intercept + leaf_sum)
        return apply_calibration(pd, self._ensemble.calibration)

    def generate_cases(self, typical_case: VerificationCase) -> Iterator[VerificationCase]:
        """Yield a case for each merged path, with the first allowed candidate of each constrained feature."""
        for case_number, path in enumerate(self._merged_paths, start=1):
            values = {name: self._candidates[name][_find_lowest_bit(mask)] for name, mask in path.items()}
            yield typical_case.with_values(f"loan {case_number} at the trees' splits", values)

    def _build_candidates(self) -> dict[str, list[CaseValue]]:
        """Return the candidate values of each feature. Numbers are in increasing order, followed by None."""
        thresholds: dict[str, set[float]] = {feature.name: set() for feature in self._ensemble.features}
        for split in self._ensemble.splits:
            if split.up_to is not None:
                thresholds[split.feature].add(split.up_to)

        candidates: dict[str, list[CaseValue]] = {}
        for feature in self._ensemble.features:
            data_type = self._spec.get_column_type(feature.name)
            if feature.name in self._categorical_binnings:
                candidates[feature.name] = [example.value for example in PrintedFeature(feature, data_type).examples]
                continue
            numbers = set()
            for threshold in thresholds[feature.name] or {0.0}:
                if data_type == "date":  # an age is an integer number of months
                    numbers |= {float(math.floor(threshold)), float(math.floor(threshold) + 1)}
                else:
                    numbers |= {threshold, math.nextafter(threshold, math.inf)}
            candidates[feature.name] = [*sorted(numbers), None]
        return candidates

    def _encode_value(self, feature_name: str, value: CaseValue) -> float | None:
        """Return what a split compares: a number, None for a missing number, or the bin index of a category."""
        binning = self._categorical_binnings.get(feature_name)
        if binning is not None:
            return binning.missing_index if value is None else binning.find_bin(str(value))
        return float(value) if is_present(value) else None

    def _iter_paths(self, tree: Tree, node_index: int, path: PathConstraints) -> Iterator[PathConstraints]:
        """Yield `path` extended to each leaf below the node, and to each boundary value of each split on the way."""
        split = tree.nodes[node_index]
        if not isinstance(split, Split):
            yield path
            return
        name = split.feature
        allowed_mask = path.get(name, (1 << len(self._candidates[name])) - 1)
        next_mask, boundary_indexes = self._partition_candidates(split)
        for index in boundary_indexes:
            if (allowed_mask >> index) & 1:
                yield path | {name: 1 << index}
        if allowed_mask & next_mask:
            yield from self._iter_paths(tree, node_index + 1, path | {name: allowed_mask & next_mask})
        if allowed_mask & ~next_mask:
            yield from self._iter_paths(tree, split.otherwise, path | {name: allowed_mask & ~next_mask})

    def _partition_candidates(self, split: Split) -> tuple[int, list[int]]:
        """Return the mask of the candidates that `split` sends to the next node, and the indexes of those to test."""
        candidates = self._candidates[split.feature]
        if split.bins is not None:
            next_mask = 0
            for index, value in enumerate(candidates):
                if self._encode_value(split.feature, value) in split.bins:
                    next_mask |= 1 << index
            is_exhaustive = len(candidates) <= _MAX_EXHAUSTIVE_CATEGORIES
            return next_mask, list(range(len(candidates))) if is_exhaustive else []

        missing_index = len(candidates) - 1
        first_index_above = missing_index
        if split.up_to is not None:
            first_index_above = bisect_right(candidates, split.up_to, hi=missing_index)  # type: ignore[type-var]
        next_mask = (1 << first_index_above) - 1
        if split.missing == "next":
            next_mask |= 1 << missing_index
        return next_mask, [first_index_above - 1, first_index_above, missing_index]

    def _merge_path(self, path: PathConstraints, path_index: int) -> bool:
        """Merge `path` into an earlier one, or append it. Return False if neither is possible within `_MAX_CASES`."""
        constraints = list(reversed(path.items()))
        is_full = len(self._merged_paths) >= _MAX_CASES
        if is_full:
            start = path_index * _MAX_MERGE_ATTEMPTS % _MAX_CASES
        else:
            start = max(len(self._merged_paths) - _MAX_MERGE_ATTEMPTS, 0)
        for merged_path in self._merged_paths[start : start + _MAX_MERGE_ATTEMPTS]:
            for name, mask in constraints:  # a plain loop, because this runs millions of times for a large model
                if not merged_path.get(name, _ALL_CANDIDATES) & mask:
                    break
            else:
                for name, mask in constraints:
                    merged_path[name] = merged_path.get(name, _ALL_CANDIDATES) & mask
                return True
        if is_full:
            return False
        self._merged_paths.append(dict(path))
        return True


def _evaluate_tree(tree: Tree, encoded_values: dict[str, float | None]) -> float:
    node_index = 0
    node = tree.nodes[node_index]
    while isinstance(node, Split):
        node_index = node_index + 1 if _is_next_branch(node, encoded_values[node.feature]) else node.otherwise
        node = tree.nodes[node_index]
    return node


def _is_next_branch(split: Split, encoded_value: float | None) -> bool:
    if split.bins is not None:
        return encoded_value in split.bins
    if encoded_value is None:
        return split.missing == "next"
    return split.up_to is None or encoded_value <= split.up_to


def _find_lowest_bit(mask: int) -> int:
    return (mask & -mask).bit_length() - 1
