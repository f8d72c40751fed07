"""The table that maps each `method` of `[pd]` to the family of models that implements it.

A family is a subpackage of `creditsql.models` with four modules:

- `spec` defines `MODEL_CLASS`, the subclass of `PdModel` that the model file stores.
- `fit` defines `fit_pd`, which fits it. A family that has nothing to fit omits this module.
- `sql` defines `compile_pd`, which adds its CTEs to the scoring query.
- `reference` defines `build_reference`, which computes the same PD without SQL, for `creditsql verify`.

The modules are imported on first use, so that scoring does not load the libraries that fitting needs.
"""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Literal

from creditsql.errors import ProjectError, suggest_closest


@dataclass(frozen=True)
class PdFamily:
    """One family of PD models.

    Attributes:
        package: The name of its subpackage.
        learns_from_features: Whether it is fitted to the features and outcomes of the training loans.
    """

    package: str
    learns_from_features: bool = True

    def load_module(self, role: Literal["spec", "fit", "sql", "reference"]) -> ModuleType:
        return import_module(f"creditsql.models.{self.package}.{role}")


USER_SUPPLIED = PdFamily("user_supplied", learns_from_features=False)  # selected by `given`, not by `method`

FAMILY_BY_METHOD = {
    "scorecard": PdFamily("scorecard"),
    "woe": PdFamily("scorecard"),
    "logistic": PdFamily("logistic"),
    "forest": PdFamily("trees"),
    "boosting": PdFamily("trees"),
    "merton": PdFamily("market", learns_from_features=False),
    "cds": PdFamily("market", learns_from_features=False),
}


def get_family(method: str) -> PdFamily:
    """Return the family that implements `method`.

    Raises:
        ProjectError: If no family does.
    """
    if method not in FAMILY_BY_METHOD:
        hint = suggest_closest(method, FAMILY_BY_METHOD) or f" The methods are: {', '.join(FAMILY_BY_METHOD)}."
        raise ProjectError(f"unknown method {method!r}.{hint}")
    return FAMILY_BY_METHOD[method]
