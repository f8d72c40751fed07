"""Every use of optbinning's classes and private attributes.

optbinning is optional, and is never imported here: if a caller holds one of its objects, it is already loaded.
`tests/challengers/test_optbinning_adapter.py` fails if a release of optbinning changes what this module relies on.
"""

import sys
from typing import Any


def is_scorecard(model: object) -> bool:
    """Return whether `model` is an `optbinning.Scorecard`."""
    optbinning = sys.modules.get("optbinning")
    return optbinning is not None and isinstance(model, optbinning.Scorecard)


def is_fitted(scorecard: Any) -> bool:
    """Return whether `fit` has completed on an `optbinning.Scorecard`."""
    return bool(scorecard._is_fitted)


def is_binary_binning(binning: object) -> bool:
    """Return whether `binning` is exactly an `OptimalBinning`. Its subclasses have other targets and other tables."""
    optbinning = sys.modules.get("optbinning")
    return optbinning is not None and type(binning) is optbinning.OptimalBinning
