"""Converts scikit-learn's logistic regression, forests and histogram boosting, alone or at the end of a pipeline."""

from functools import partial

import numpy as np
import pandas as pd

from creditsql.diagnostics import DiagnosticLog
from creditsql.errors import ProjectError
from creditsql.features.binning import CategoricalBinning
from creditsql.importers.external_model import ExternalModel
from creditsql.importers.pipeline_encoding import FeatureEncoding, derive_encodings, encode_loans, encode_values
from creditsql.models.logistic.spec import LogisticFeature, LogisticModel
from creditsql.models.trees.sklearn_reader import EncodedColumn, Encoding, read_trees
from creditsql.models.trees.spec import TreeEnsemble
from creditsql.stats.arrays import Array
from creditsql.stats.rounding import round_significant
from creditsql.training.design_matrix import create_empty_bins

_REFERENCE_DIGITS = 12
_EXTRAPOLATION_RANGES = 100  # how far beyond the loans' values linearity is checked, in multiples of their range


def read_tree_model(external: ExternalModel, diagnostics: DiagnosticLog) -> TreeEnsemble:
    """Convert a decision tree, a forest or a boosting model, so that it splits on the raw columns.

    Raises:
        ProjectError: If the pipeline combines features, or its transform of a number is not monotonic.
    """
    encodings = derive_encodings(external, diagnostics)
    matrix_width = encode_loans(external, external.loans[:1]).shape[1]
    columns: list[EncodedColumn | None] = [None] * matrix_width
    for encoding in encodings:
        for index in encoding.matrix_columns:
            columns[index] = _describe_matrix_column(encoding, index)
    binnings = {encoding.name: encoding.binning for encoding in encodings}
    return read_trees(external.estimator, Encoding(columns, binnings, partial(_encode_numbers, external, encodings)))


def read_logistic_model(external: ExternalModel, diagnostics: DiagnosticLog) -> LogisticModel:
    """Convert a logistic regression, so that its coefficients apply to the raw columns.

    Raises:
        ProjectError: If the pipeline combines features or transforms a number nonlinearly, or all coefficients are 0.
    """
    encodings = derive_encodings(external, diagnostics)
    coefficients = external.estimator.coef_[0].astype(float)
    variable_columns = [index for encoding in encodings for index in encoding.matrix_columns]
    constant_columns = np.setdiff1d(np.arange(len(coefficients)), variable_columns)
    constants = encode_loans(external, external.loans[:1])[0, constant_columns]
    intercept = float(external.estimator.intercept_[0] + constants @ coefficients[constant_columns])

    features = []
    for encoding in encodings:
        effects = _compute_effects(encoding.rows, encoding, coefficients)
        if not effects.any():
            continue
        if isinstance(encoding.binning, CategoricalBinning):
            features.append(_build_categorical_feature(encoding, effects))
        else:
            slope, offset = _fit_linear_effect(external, encoding, coefficients)
            intercept += offset
            features.append(_build_numeric_feature(external, encoding, slope, float(effects[-1] - offset)))
    if not features:
        raise ProjectError("Every coefficient is 0, so every loan would have the same PD.")
    return LogisticModel(intercept=intercept, features=tuple(features))


def _describe_matrix_column(encoding: FeatureEncoding, index: int) -> EncodedColumn:
    values = encoding.rows[:, index]
    if isinstance(encoding.binning, CategoricalBinning):
        return EncodedColumn(encoding.name, by_bin=values)
    if (np.diff(values[:-1]) < 0).any():
        raise ProjectError(
            f"The pipeline does not preserve the order of {encoding.name!r}. Compute that feature first, fit on it, "
            "and give its SQL in `columns`."
        )
    return EncodedColumn(encoding.name, missing=values[-1], valid_range=(encoding.numbers[0], encoding.numbers[-1]))


def _encode_numbers(external: ExternalModel, encodings: list[FeatureEncoding], columns: Array, numbers: Array) -> Array:
    """Return, for each i, the value of matrix column `columns[i]` when its feature equals `numbers[i]`."""
    loans = {
        name: values.iloc[:1].repeat(len(numbers)).reset_index(drop=True) for name, values in external.loans.items()
    }
    for encoding in encodings:
        if len(encoding.numbers):
            is_requested = np.isin(columns, encoding.matrix_columns)
            loans[encoding.name] = pd.Series(np.where(is_requested, numbers, encoding.numbers[0]))
    return encode_loans(external, pd.DataFrame(loans))[np.arange(len(numbers)), columns]


def _compute_effects(rows: Array, encoding: FeatureEncoding, coefficients: Array) -> Array:
    """Return the feature's contribution to the log-odds in each row of the matrix."""
    columns = encoding.matrix_columns
    effects: Array = rows[:, columns] @ coefficients[columns]
    return effects


def _fit_linear_effect(external: ExternalModel, encoding: FeatureEncoding, coefficients: Array) -> tuple[float, float]:
    """Return the slope of a number's effect, and the effect at 0.

    Linearity is also checked far outside the loans' range, which detects clipping.
    """
    low, high = encoding.numbers[[0, -1]]
    margin = _EXTRAPOLATION_RANGES * (high - low)
    numbers = np.r_[encoding.numbers, low - margin, high + margin]
    try:
        effects = _compute_effects(encode_values(external, encoding.name, numbers), encoding, coefficients)
    except ValueError:
        effects = np.full(len(numbers), np.nan)
    effect_at_low, effect_at_high = effects[0], effects[len(encoding.numbers) - 1]
    slope = (effect_at_high - effect_at_low) / (high - low)
    nearest_to_zero = np.abs(numbers).argmin()
    offset = effects[nearest_to_zero] - slope * numbers[nearest_to_zero]
    if not np.allclose(effects, offset + slope * numbers, rtol=1e-8, atol=1e-9):
        raise ProjectError(
            f"The pipeline is not linear in {encoding.name!r}: it transforms, bins or clips it, which cannot be "
            "converted. Compute that feature first, fit on it, and give its SQL in `columns`."
        )
    return float(slope), float(offset)


def _build_categorical_feature(encoding: FeatureEncoding, effects: Array) -> LogisticFeature:
    bins = create_empty_bins(encoding.binning)
    for entry, effect in zip(bins, effects.tolist(), strict=True):
        entry["coefficient"] = effect
    reference = round_significant(encoding.bin_shares @ effects, _REFERENCE_DIGITS)
    return LogisticFeature.model_validate(
        {"name": encoding.name, "binning": encoding.binning, "bins": bins, "reference": reference}
    )


def _build_numeric_feature(
    external: ExternalModel, encoding: FeatureEncoding, slope: float, missing_effect: float
) -> LogisticFeature:
    bins = create_empty_bins(encoding.binning)
    bins[encoding.binning.missing_index]["coefficient"] = missing_effect
    values = external.loans[encoding.name].to_numpy(float, na_value=np.nan)
    mean_effect = np.where(np.isfinite(values), slope * values, missing_effect).mean()
    reference = round_significant(mean_effect, _REFERENCE_DIGITS)
    return LogisticFeature.model_validate(
        {"name": encoding.name, "binning": encoding.binning, "bins": bins, "coefficient": slope, "reference": reference}
    )
