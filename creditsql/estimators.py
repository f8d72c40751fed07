"""scikit-learn estimators. They take arrays, or data frames with text and missing values."""

from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import ClassifierTags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from creditsql import model
from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.config.settings import Settings
from creditsql.errors import DataError
from creditsql.models import tables
from creditsql.readers.opening import open_source
from creditsql.stats.arrays import Array
from creditsql.training.woe_encoding import encode_woe, fit_univariate_bins

_DEFAULT_COLUMN = "creditsql_default"
_WEIGHT_COLUMN = "creditsql_weight"


class _LoanEstimator(BaseEstimator):  # type: ignore[misc]
    """The input handling of both estimators. Every column is a candidate, and there is no holdout."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def _to_frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            loans = X if isinstance(X, pd.DataFrame) else pa.table(X).to_pandas()
        else:
            loans = pd.DataFrame(validate_data(self, X, reset=reset, dtype=_infer_dtype(X), ensure_all_finite=False))
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)])
        return loans.set_axis(list(names), axis=1).reset_index(drop=True)

    def _prepare_fit(self, X: Any, y: Any, sample_weight: Any) -> tuple[pd.DataFrame, dict[str, Any]]:
        """Return the loans with their outcome and weight, and the keywords for `creditsql.fit`."""
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        loans = self._to_frame(X, reset=True)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(loans, y, sample_weight)
        check_classification_targets(y)
        self.classes_, defaulted = np.unique(y, return_inverse=True)
        if len(self.classes_) > 2:
            raise DataError(f"Only binary classification is supported. y has {len(self.classes_)} classes.")
        keywords = {key: value for key, value in self.get_params().items() if value is not None}
        keywords |= {
            "default": _DEFAULT_COLUMN,
            "features": [name for name in loans.columns if name != keywords.get("date")],
        }
        outcomes = {_DEFAULT_COLUMN: defaulted}
        if sample_weight is not None:
            outcomes[_WEIGHT_COLUMN] = column_or_1d(sample_weight, dtype=float)
            keywords["weight"] = _WEIGHT_COLUMN
        return loans.assign(**outcomes), keywords | {"holdout": 0}


def _infer_dtype(X: Any) -> Any:
    """Return `object` for an array that contains text. Any other array must be numeric."""
    values = np.asarray(X)
    has_text = values.dtype.kind in "OU" and any(isinstance(value, str) for value in values.flat)
    return object if has_text else np.float64


class ScorecardClassifier(ClassifierMixin, _LoanEstimator):  # type: ignore[misc]
    """A points scorecard. The parameters are the keys of `[pd]`, and the greater of y's two classes is the default.

    After `fit`, `model_` is the `creditsql.Model`, with its scorecard, its selection table and its SQL.
    """

    def __init__(
        self,
        method: str = "scorecard",
        *,
        max_bins: int = 10,
        min_bin_share: float | None = None,
        trend: str = "auto",
        bins: dict[str, Any] | None = None,
        max_features: int | None = None,
        selection: dict[str, Any] | None = None,
        rebalance: str | None = None,
        calibration: str | None = None,
        long_run_rate: float | None = None,
        scale: dict[str, Any] | None = None,
        date: str | None = None,
    ) -> None:
        self.method = method
        self.max_bins = max_bins
        self.min_bin_share = min_bin_share
        self.trend = trend
        self.bins = bins
        self.max_features = max_features
        self.selection = selection
        self.rebalance = rebalance
        self.calibration = calibration
        self.long_run_rate = long_run_rate
        self.scale = scale
        self.date = date

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the features `X` and the binary outcome `y`. `sample_weight` holds frequency weights.

        Raises:
            DataError: If `y` is missing or does not have two classes.
            ProjectError: If a parameter is invalid.
        """
        loans, keywords = self._prepare_fit(X, y, sample_weight)
        self.model_ = model.fit(loans, **keywords)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return one row for each loan: 1 - PD, and PD."""
        pds = self._predict_output(X, "pd")
        return np.column_stack([1 - pds, pds])

    def predict(self, X: Any) -> Array:
        """Return the default class where the PD exceeds 0.5, and otherwise the other class."""
        is_default = self._predict_output(X, "pd") > 0.5
        return np.asarray(self.classes_[is_default.astype(int)])

    def predict_score(self, X: Any) -> Array:
        """Return each loan's score. Higher is safer."""
        return self._predict_output(X, "score")

    def _predict_output(self, X: Any, output: str) -> Array:
        check_is_fitted(self)
        return self.model_.score(self._to_frame(X, reset=False), [output])[output].to_numpy(copy=True)


class WoETransformer(OneToOneFeatureMixin, TransformerMixin, _LoanEstimator):  # type: ignore[misc]
    """Replaces each value by the weight of evidence of its optimal bin. A bin without training loans gives 0."""

    def __init__(
        self,
        max_bins: int = 10,
        *,
        min_bin_share: float | None = None,
        trend: str = "auto",
        bins: dict[str, Any] | None = None,
    ) -> None:
        self.max_bins = max_bins
        self.min_bin_share = min_bin_share
        self.trend = trend
        self.bins = bins

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the features `X` and the binary outcome `y`. `sample_weight` holds frequency weights.

        Raises:
            DataError: If `y` is missing or does not have two classes.
            ProjectError: If a parameter is invalid.
        """
        loans, keywords = self._prepare_fit(X, y, sample_weight)
        settings = Settings.from_keywords(keywords)
        with DuckDBEngine() as engine:
            self.bins_, self.units_ = fit_univariate_bins(settings, open_source(engine, loans, settings.data))
        return self

    def transform(self, X: Any) -> Array:
        """Return the weight of evidence of each value of `X`.

        Raises:
            DataError: If a column is not in the units that it was fitted on.
        """
        check_is_fitted(self)
        loans = self._to_frame(X, reset=False)
        with DuckDBEngine() as engine:
            return encode_woe(open_source(engine, loans, self.units_.settings.data), self.bins_, self.units_)

    def binning_table(self) -> pd.DataFrame:
        """Return the loans, default rate, weight of evidence and information value by bin."""
        check_is_fitted(self)
        rows = [row for binning in self.bins_ for row in tables.iter_bin_rows(binning.to_feature())]
        return pd.DataFrame(rows).drop(columns="points")
