"""A fitted model from another library, with the loans on which its conversion is derived and checked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier

from creditsql.errors import DataError, ProjectError, suggest_closest
from creditsql.features.binning import format_number
from creditsql.importers import optbinning_adapter
from creditsql.stats.arrays import Array

ExternalModelType = Literal["optbinning_scorecard", "sklearn_logistic", "sklearn_trees"]

UNSEEN_CATEGORY = "a category that creditsql made up"  # a value that no encoder was fitted on

_SKLEARN_MODEL_TYPES: dict[type, ExternalModelType] = {
    LogisticRegression: "sklearn_logistic",
    LogisticRegressionCV: "sklearn_logistic",
    RandomForestClassifier: "sklearn_trees",
    ExtraTreesClassifier: "sklearn_trees",
    DecisionTreeClassifier: "sklearn_trees",
    HistGradientBoostingClassifier: "sklearn_trees",
}


@dataclass(frozen=True)
class ExternalModel:
    """A model to convert.

    Attributes:
        model: An optbinning scorecard, or a scikit-learn estimator or pipeline.
        model_type: Selects the function that converts it.
        loans: The columns that it reads, in its order.
    """

    model: Any
    model_type: ExternalModelType
    loans: pd.DataFrame

    @classmethod
    def from_fitted(cls, model: Any, frame: pd.DataFrame, features: Sequence[str] | None) -> Self:
        """Identify `model`, and select its input columns.

        Args:
            model: The fitted model. A hyperparameter search is replaced by its best estimator.
            frame: The loans.
            features: The input columns, for a model that did not record their names.

        Raises:
            ProjectError: If `model` is unfitted or of an unsupported class, or its input columns are unknown.
            DataError: If `frame` lacks an input column.
        """
        model = getattr(model, "best_estimator_", model)
        class_name = type(model).__name__
        is_unfitted_scorecard = optbinning_adapter.is_scorecard(model) and not optbinning_adapter.is_fitted(model)
        if is_unfitted_scorecard or not hasattr(model, "predict_proba"):
            raise ProjectError(f"This {class_name} is not a fitted model that gives probabilities.")

        model_type = _classify_model(model)
        if model_type == "optbinning_scorecard":
            names = model.binning_process_.variable_names
        else:
            names = getattr(model, "feature_names_in_", features)
        if names is None:
            raise ProjectError(
                f"This {class_name} was not fitted on a data frame. Fit it, or name its columns in `features`."
            )
        for name in names:
            if name not in frame:
                suggestion = suggest_closest(name, map(str, frame))
                raise DataError(f"The {class_name} reads {name!r}, which is not a column of `data`.{suggestion}")

        loans = frame[list(names)].reset_index(drop=True)
        # In float32, the model's own rounding error would exceed the tolerance.
        widened_types = {name: float for name in loans if loans[name].dtype == np.float32}
        return cls(model, model_type, loans.astype(widened_types))

    @property
    def estimator(self) -> Any:
        """The last step of the pipeline, or the model itself."""
        return _get_final_estimator(self.model)

    @property
    def name(self) -> str:
        """The library and the class, as messages and the model file give them."""
        if self.model_type == "optbinning_scorecard":
            return "optbinning Scorecard"
        return f"scikit-learn {type(self.estimator).__name__}"

    @property
    def mismatch_hint(self) -> str:
        """The most likely cause of a difference between its PDs and the converted model's, and the fix."""
        if self.model_type == "optbinning_scorecard" and self.model.rounding:
            return "Its points are rounded but its PDs are not. Fit it with rounding=False, or raise `tolerance`."
        return "Look for a step that combines features or is nonlinear, and compute that feature in SQL with `columns`."

    def sample_loans(self, max_loan_count: int) -> Self:
        """Return a copy with a reproducible sample of at most `max_loan_count` loans."""
        if len(self.loans) <= max_loan_count:
            return self
        return replace(self, loans=self.loans.sample(max_loan_count, random_state=0))

    def is_boolean(self, column_name: str) -> bool:
        """Return whether every non-missing value of the column is a boolean."""
        return pd.api.types.infer_dtype(self.loans[column_name]) == "boolean"

    def predict_pds(self) -> Array:
        """Return the model's own PD for each of `loans`.

        Raises:
            DataError: If the model cannot score them.
            ProjectError: If the model does not have two classes.
        """
        try:
            probabilities = np.asarray(self.model.predict_proba(self.loans))
        except (ValueError, TypeError) as error:
            raise DataError(f"The {self.name} cannot score `data` itself: {str(error).splitlines()[0]}") from None
        if probabilities.shape[1:] != (2,):
            raise ProjectError(
                f"The {self.name} must have two classes, good and bad, "
                f"but `predict_proba` returned the shape {probabilities.shape}."
            )
        return probabilities[:, 1]

    def build_variants(self, column_name: str, values: Sequence[object] | Array) -> pd.DataFrame:
        """Return a copy of the first loan for each of `values`, with that value in the column."""
        variants = self.loans.iloc[[0] * len(values)].reset_index(drop=True)
        return variants.assign(**{column_name: _build_series(values, self.loans[column_name])})


def format_category(value: object) -> str:
    """Return the text to which the scoring SQL casts `value`."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating):
        return format_number(float(value))
    return str(value)


def _classify_model(model: Any) -> ExternalModelType:
    if optbinning_adapter.is_scorecard(model):
        return "optbinning_scorecard"
    estimator = _get_final_estimator(model)
    for estimator_class, model_type in _SKLEARN_MODEL_TYPES.items():
        if isinstance(estimator, estimator_class):
            return model_type
    class_names = ", ".join(estimator_class.__name__ for estimator_class in _SKLEARN_MODEL_TYPES)
    raise ProjectError(
        f"A {type(estimator).__name__} cannot be converted. The supported classes are optbinning's Scorecard and, "
        f"alone or as the last step of a Pipeline, scikit-learn's {class_names}."
    )


def _get_final_estimator(model: Any) -> Any:
    while isinstance(model, Pipeline):
        _, model = model.steps[-1]
    return model


def _build_series(values: Sequence[object] | Array, column: pd.Series[Any]) -> pd.Series[Any]:
    """Return `values` with a numeric dtype if they and `column` are numeric, and otherwise as objects."""
    column_values = column.dtype.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    starts_with_text = len(values) > 0 and isinstance(values[0], str)
    is_numeric = pd.api.types.is_numeric_dtype(column_values) and not starts_with_text
    return pd.Series(values, dtype=None if is_numeric else object)
