"""Derives how a scikit-learn pipeline encodes each input column.

The steps before the estimator are treated as a black box. They are run on copies of one loan in which a single column
varies: over its categories, over a range of numbers, and to a missing value. Imputers, scalers and encoders therefore
all convert in the same way.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from creditsql.diagnostics import DiagnosticLog
from creditsql.errors import ProjectError
from creditsql.features.binning import Binning, CategoricalBinning
from creditsql.importers.external_model import UNSEEN_CATEGORY, ExternalModel, format_category
from creditsql.stats.arrays import Array
from creditsql.stats.rare_values import MIN_SHARED_LOANS, ObservedValues
from creditsql.training import sklearn_adapter
from creditsql.training.design_matrix import compute_decile_bins

_UNSEEN_NUMERIC_CATEGORY = -987_654_321
_QUANTILE_COUNT = 41
_MAX_CATEGORIES = 5_000
_TRUNCATED_CATEGORY_COUNT = 50
_NO_INPUT = ""  # the name of a transformer's output column that is not a copy of one input column


@dataclass(frozen=True, kw_only=True)
class FeatureEncoding:
    """How the estimator's input matrix responds to one column of the loans.

    Attributes:
        name: The column.
        binning: One bin for each category, or the deciles of a number.
        rows: A row of the matrix for each bin of a categorical feature. For a numeric feature, a row for each of
            `numbers` and then one for a missing value.
        numbers: Increasing values of a numeric feature. Empty for a categorical one.
        bin_shares: The share of the loans in each bin of a categorical feature. Empty for a numeric one.
        has_rejected_value: Whether the model raises an error for a missing value or an unseen category. The row of
            such a value is that of a typical one.
    """

    name: str
    binning: Binning
    rows: Array
    numbers: Array
    bin_shares: Array
    has_rejected_value: bool

    @property
    def matrix_columns(self) -> Array:
        """The indexes of the matrix columns that depend on this feature."""
        is_unchanged = (self.rows == self.rows[0]) | (np.isnan(self.rows) & np.isnan(self.rows[0]))
        return np.flatnonzero(~is_unchanged.all(axis=0))


def derive_encodings(external: ExternalModel, diagnostics: DiagnosticLog) -> list[FeatureEncoding]:
    """Return the encoding of each input column that reaches the estimator.

    Raises:
        ProjectError: If a column of the matrix depends on more than one input column.
    """
    names = list(external.loans.columns)
    fitted_categories: dict[str, list[Any]] = {}
    for name, categories in _iter_fitted_categories(external.model, names):
        fitted_categories.setdefault(name, categories)  # the first encoder is the one that reads the raw values

    encodings = []
    for name in names:
        has_numbers = pd.api.types.is_numeric_dtype(external.loans[name]) and not external.is_boolean(name)
        if has_numbers and name not in fitted_categories:
            encoding = _derive_numeric_encoding(external, name)
        else:
            encoding = _derive_categorical_encoding(external, name, fitted_categories.get(name, []))
        if len(encoding.matrix_columns):
            encodings.append(encoding)
    _check_disjoint_columns(encodings)

    rejecting_names = [encoding.name for encoding in encodings if encoding.has_rejected_value]
    if rejecting_names:
        diagnostics.add_warning(
            "unsupported_values",
            f"The original model raises an error for a missing or unseen value of {', '.join(rejecting_names)}. "
            "The SQL scores such a value as the median, or as the most frequent category.",
        )
    return encodings


def encode_loans(external: ExternalModel, loans: pd.DataFrame) -> Array:
    """Return the dense matrix that the estimator's coefficients or trees are applied to."""
    model, encoded = external.model, loans
    while isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            if hasattr(step, "transform"):  # a resampling step acts only during the fit
                encoded = step.transform(encoded)
        _, model = model.steps[-1]
    if isinstance(model, HistGradientBoostingClassifier):
        encoded = sklearn_adapter.preprocess_boosting_input(model, encoded)
    if isinstance(encoded, pd.DataFrame):
        return encoded.to_numpy(float, na_value=np.nan)
    return np.asarray(encoded.toarray() if issparse(encoded) else encoded, dtype=float)


def encode_values(external: ExternalModel, name: str, values: list[Any] | Array) -> Array:
    """Return a row of the matrix for each of `values` of the column `name`, with the other columns fixed."""
    return encode_loans(external, external.build_variants(name, values))


def _try_encode_value(external: ExternalModel, name: str, value: object) -> Array | None:
    """Return the row for `value`, or None if the model would raise an error for it."""
    try:
        row = encode_values(external, name, [value])
    except ValueError, TypeError:
        return None
    if np.isnan(row).any() and not get_tags(external.estimator).input_tags.allow_nan:
        return None
    return row


def _derive_numeric_encoding(external: ExternalModel, name: str) -> FeatureEncoding:
    values = external.loans[name].dropna().to_numpy(float)
    finite_values = values[np.isfinite(values)]
    if not len(finite_values):
        finite_values = np.zeros(1)
    numbers = np.unique(np.quantile(finite_values, np.linspace(0, 1, _QUANTILE_COUNT)))
    if len(numbers) == 1:
        numbers = numbers[0] + np.arange(2.0)
    rows = encode_values(external, name, numbers)

    missing_row = _try_encode_value(external, name, np.nan)
    rejects_missing = missing_row is None
    if missing_row is None:
        median = ObservedValues(finite_values).lower_if_rare(float(np.median(finite_values)))
        missing_row = encode_values(external, name, [median])
    return FeatureEncoding(
        name=name,
        binning=compute_decile_bins(values),
        rows=np.vstack([rows, missing_row]),
        numbers=numbers,
        bin_shares=np.empty(0),
        has_rejected_value=rejects_missing,
    )


def _derive_categorical_encoding(external: ExternalModel, name: str, fitted_categories: list[Any]) -> FeatureEncoding:
    column = external.loans[name]
    is_missing = column.isna()
    counts = column.dropna().astype(object).value_counts()
    is_text = len(counts) > 0 and isinstance(counts.index[0], str)
    is_boolean = external.is_boolean(name)

    candidates: list[Any] = [False, True]
    if not is_boolean:
        candidates = list(counts.index)
        for category in fitted_categories:
            if not pd.isna(category) and (isinstance(category, str) or not is_text):
                candidates.append(category)
    categories = _index_categories(candidates)
    category_counts = [counts.get(category, 0) for category in categories.values()]
    rows = encode_values(external, name, list(categories.values()))

    # Encoders distinguish None from NaN, so use the loans' own missing value.
    missing_value = column[is_missing].iloc[0] if is_missing.any() else np.nan
    missing_row = _try_encode_value(external, name, missing_value)
    typical_row = rows[np.argmax(category_counts)]
    unseen_row: Array | None = typical_row  # a boolean has no unseen value
    if not is_boolean:
        unseen_row = _try_encode_value(external, name, UNSEEN_CATEGORY if is_text else _UNSEEN_NUMERIC_CATEGORY)
    fallback_rows = [typical_row if row is None else row for row in (missing_row, unseen_row)]

    # A rare category needs no bin if the model encodes it like the fallback bin that it would otherwise be in.
    fallbacks = CategoricalBinning(groups=(), exact=True)
    fitted_texts = set(map(format_category, fitted_categories))
    fallback_counts = [is_missing.sum(), 0]
    groups, group_rows, group_counts = [], [], []
    for text, row, count in zip(categories, rows, category_counts, strict=True):
        fallback_index = fallbacks.find_bin(text)
        is_rare = not is_boolean and count < MIN_SHARED_LOANS and text not in fitted_texts
        if is_rare and np.array_equal(row, fallback_rows[fallback_index].ravel(), equal_nan=True):
            fallback_counts[fallback_index] += count
        else:
            groups.append([text])
            group_rows.append(row)
            group_counts.append(count)
    return FeatureEncoding(
        name=name,
        binning=CategoricalBinning.parse_document({"groups": groups, "exact": True}, name),
        rows=np.vstack([*group_rows, *fallback_rows]),
        numbers=np.empty(0),
        bin_shares=np.array([*group_counts, *fallback_counts]) / len(column),
        has_rejected_value=missing_row is None or unseen_row is None,
    )


def _index_categories(categories: list[Any]) -> dict[str, Any]:
    """Return the distinct categories by their text in SQL, sorted by that text."""
    category_by_text = {format_category(category): category for category in categories}
    texts = sorted(category_by_text)
    # An empty column or an id must be one that the pipeline drops, so a few values are enough to confirm it.
    if not texts:
        return {UNSEEN_CATEGORY: UNSEEN_CATEGORY}
    if len(texts) > _MAX_CATEGORIES:
        texts = texts[:_TRUNCATED_CATEGORY_COUNT]
    return {text: category_by_text[text] for text in texts}


def _check_disjoint_columns(encodings: list[FeatureEncoding]) -> None:
    name_by_column: dict[int, str] = {}
    for encoding in encodings:
        for column in encoding.matrix_columns.tolist():
            if column in name_by_column:
                raise ProjectError(
                    f"The pipeline combines {name_by_column[column]!r} with {encoding.name!r}, which cannot be "
                    "converted. Compute such features first, fit on them, and give their SQL in `columns`."
                )
            name_by_column[column] = encoding.name


def _iter_fitted_categories(step: Any, names: list[str]) -> Iterator[tuple[str, list[Any]]]:
    """Yield the categories that each encoder in `step` was fitted on, some of which the loans may lack.

    `names` are the loan columns that are the inputs of `step`.
    """
    if hasattr(step, "categories_"):
        yield from zip(names, map(list, step.categories_), strict=False)
    elif isinstance(step, ColumnTransformer):
        input_indices = sklearn_adapter.get_transformer_input_indices(step)
        for label, transformer, _ in step.transformers_:
            input_names = [names[index] if index < len(names) else _NO_INPUT for index in input_indices[label]]
            yield from _iter_fitted_categories(transformer, input_names)
    elif isinstance(step, Pipeline):
        for _, transformer in step.steps:
            yield from _iter_fitted_categories(transformer, names)
            if isinstance(transformer, ColumnTransformer):
                names = _list_output_names(transformer, names)
    elif preprocessor := sklearn_adapter.get_boosting_preprocessor(step):
        yield from _iter_fitted_categories(preprocessor, names)


def _list_output_names(transformer: ColumnTransformer, names: list[str]) -> list[str]:
    """Return the loan column behind each output of `transformer`, which reorders its inputs and may expand them."""
    input_indices = sklearn_adapter.get_transformer_input_indices(transformer)
    output_names: list[str] = []
    for label, *_ in transformer.transformers_:
        outputs = transformer.output_indices_[label]
        output_count = outputs.stop - outputs.start
        if output_count == len(input_indices[label]):
            output_names += [names[index] for index in input_indices[label]]
        else:
            output_names += [_NO_INPUT] * output_count
    return output_names
