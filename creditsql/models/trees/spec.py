"""A random forest or gradient-boosted trees, as the model file stores them."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from creditsql.features.binning import NumericBinning
from creditsql.features.feature import CountedBin, Feature
from creditsql.models.pd_model import Predictor
from creditsql.models.trees.limits import check_tree_size
from creditsql.schema.frozen_model import FrozenModel


class Split(FrozenModel):
    """A loan goes to the next node if its number is at most `up_to`, or its category is in one of `bins`.

    Any other loan goes to the node at index `otherwise`. Without `up_to`, only a missing number can go there.
    """

    feature: str
    up_to: float | None = None
    missing: Literal["next", "otherwise"] | None = None  # where a missing number goes
    bins: tuple[NonNegativeInt, ...] | None = None
    otherwise: PositiveInt


class Tree(FrozenModel):
    nodes: tuple[float | Split, ...]  # a number is a leaf

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        """The nodes are in pre-order: each subtree ends where the next one starts."""
        starts: list[int] = [len(self.nodes)]
        for index, node in enumerate(self.nodes, start=1):
            if isinstance(node, Split):
                starts.append(node.otherwise)
            elif not starts or starts.pop() != index:
                raise ValueError("the nodes do not form a tree")
        if starts:
            raise ValueError("the nodes do not form a tree")
        return self

    @property
    def depth(self) -> int:
        depths = [0] * len(self.nodes)
        for index, node in enumerate(self.nodes):
            if isinstance(node, Split):
                depths[index + 1] = depths[node.otherwise] = depths[index] + 1
        return max(depths)


class TreeFeature(Feature[CountedBin]):
    importance: float | None = None  # its share of the gain of all splits


class TreeEnsemble(Predictor):
    """A forest's PD is the mean of one leaf from each tree. Boosting's log-odds are `intercept` plus their sum."""

    type: Literal["forest", "boosting"]
    intercept: float = 0.0
    features: Annotated[tuple[TreeFeature, ...], Field(min_length=1)]
    trees: Annotated[tuple[Tree, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _check_splits(self) -> Self:
        binnings = {feature.name: feature.binning for feature in self.features}
        for split in self.splits:
            binning = binnings.get(split.feature)
            if binning is None:
                raise ValueError(f"a tree splits on {split.feature!r}, which is not among the features")
            if isinstance(binning, NumericBinning):
                is_valid = split.bins is None and split.missing is not None
            else:
                is_valid = bool(split.bins) and max(split.bins or ()) < binning.size and split.up_to is None
            if not is_valid:
                raise ValueError(f"a split on {split.feature!r} does not suit that feature's type or bins")
        return self

    @property
    def splits(self) -> list[Split]:
        return [node for tree in self.trees for node in tree.nodes if isinstance(node, Split)]

    @property
    def depth(self) -> int:
        return max(tree.depth for tree in self.trees)

    @property
    def importances(self) -> dict[str, float | None]:
        return {feature.name: feature.importance for feature in self.features}

    def check_size(self, dialect: str) -> None:
        check_tree_size(len(self.trees), sum(len(tree.nodes) // 2 for tree in self.trees), dialect)

    @property
    def description(self) -> str:
        method = "a random forest" if self.type == "forest" else "gradient boosting"
        return f"{method} with {len(self.trees):,} trees of depth up to {self.depth}, and {len(self.splits):,} splits"


MODEL_CLASS = TreeEnsemble
