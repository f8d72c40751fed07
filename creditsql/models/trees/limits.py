"""The size limits of a tree ensemble."""

from creditsql.config.backends import DIALECT_NAMES
from creditsql.errors import ProjectError
from creditsql.sqlgen.dialects import get_dialect

MAX_TREES = 5_000  # five trees share a column, and PostgreSQL allows 1,664 columns


def check_tree_size(tree_count: int, split_count: int, dialect: str | None = None) -> None:
    """Check an ensemble against the limits of `dialect`, or against the highest limits if `dialect` is None.

    Raises:
        ProjectError: If `tree_count` or `split_count` exceeds its limit, or `dialect` is unknown.
    """
    dialect_names = DIALECT_NAMES if dialect is None else (dialect,)
    max_splits = max(get_dialect(name).max_tree_splits for name in dialect_names)
    if tree_count > MAX_TREES or split_count > max_splits:
        raise ProjectError(
            f"The model has {tree_count:,} trees with {split_count:,} splits, and the limit on "
            f"{dialect or 'any engine'} is {MAX_TREES:,} trees with {max_splits:,} splits. "
            "Fit fewer or shallower trees, or larger leaves."
        )
