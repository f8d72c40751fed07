"""Records the training distribution of the columns that scoring reads, so that a change of units is detected."""

import numpy as np

from creditsql.datasets.sample import EncodedTexts, TrainingSample, draw_sample
from creditsql.datasets.sampler import HASH_RANGE
from creditsql.datasets.training_data import TrainingData
from creditsql.datasets.training_query import DEFAULT_TARGET
from creditsql.features.binning import CategoricalBinning
from creditsql.features.profile import ColumnProfile
from creditsql.models.fitted_model import FittedModel
from creditsql.schema.data_type import is_categorical, is_numeric
from creditsql.schema.names import find_name
from creditsql.stats.arrays import Array
from creditsql.stats.rare_values import ObservedValues
from creditsql.stats.rounding import round_significant

_MAX_DISCRETE_VALUES = 20
_QUANTILES = (0.01, 0.05, 0.5, 0.95, 0.99)


def build_units_model(feature_names: list[str], training: TrainingData, sample: TrainingSample) -> FittedModel:
    """Return a model with only types and profiles, which reads other loans in the units of `training`."""
    columns = training.columns
    types = {name: data_type for name, data_type in columns.types.items() if data_type}
    model = FittedModel.from_settings(training.settings).replace(types=types, derived_types=dict(columns.derived_types))
    loan_count = len(sample.target) * HASH_RANGE / (sample.hash_threshold or HASH_RANGE)
    numeric_names = [name for name in feature_names if is_numeric(columns.get_type(name))]
    names = _list_profiled_columns(training, numeric_names, [])
    return model.replace(profiles=_build_profiles(model, training, sample, loan_count, names))


def profile_columns(
    model: FittedModel, training: TrainingData, sample: TrainingSample, loan_count: float
) -> dict[str, ColumnProfile]:
    """Profile the features of `model`, the inputs of its derived features, and the amount and limit.

    Balances and statuses are omitted: those of finished loans do not resemble those of a live portfolio.

    Args:
        model: The fitted model.
        training: The loans.
        sample: An existing sample. Columns that it lacks are sampled separately.
        loan_count: The number of training loans.
    """
    ead = training.settings.ead
    amounts = [expression for expression in (ead.amount, ead.limit) if expression] if ead else []
    names = _list_profiled_columns(training, [feature.name for feature in model.features], amounts)
    return _build_profiles(model, training, sample, loan_count, names)


def _list_profiled_columns(training: TrainingData, feature_names: list[str], expressions: list[str]) -> list[str]:
    columns = training.columns
    derived_or_unreadable = [*training.settings.columns, *training.ambiguities]
    names = set(feature_names)
    for reference in columns.list_referenced([*feature_names, *expressions]):
        name = find_name(reference, columns.types)
        if name and not find_name(reference, derived_or_unreadable):
            data_type = columns.get_type(name)
            if is_numeric(data_type) or is_categorical(data_type):
                names.add(name)
    return sorted(names)


def _build_profiles(
    model: FittedModel, training: TrainingData, sample: TrainingSample, loan_count: float, names: list[str]
) -> dict[str, ColumnProfile]:
    unsampled_names = [name for name in names if name not in sample.numbers and name not in sample.texts]
    extra_sample = draw_sample(training, DEFAULT_TARGET, unsampled_names, loan_count) if unsampled_names else sample
    profiles = {}
    for name in names:
        source = extra_sample if name in unsampled_names else sample
        if name in source.numbers:
            profiles[name] = _profile_numbers(source.numbers[name], source.weight)
        else:
            profiles[name] = _profile_texts(source.texts[name], source.weight, _collect_binned_categories(model, name))
    return profiles


def _collect_binned_categories(model: FittedModel, name: str) -> set[str]:
    categories: set[str] = set()
    for feature in model.features:
        if feature.name == name and isinstance(feature.binning, CategoricalBinning):
            categories.update(feature.binning.bin_by_key)
    return categories


def _profile_numbers(values: Array, weight: Array) -> ColumnProfile:
    missing_share = _compute_share(np.isnan(values), weight)
    is_finite = np.isfinite(values)
    values, weight = values[is_finite], weight[is_finite]
    if not len(values):
        return ColumnProfile(missing=missing_share)
    is_nonzero = values != 0
    magnitudes = None
    if is_nonzero.any():
        magnitudes = _compute_quantiles(np.abs(values[is_nonzero]), weight[is_nonzero])
    return ColumnProfile(
        missing=missing_share,
        zeros=_compute_share(~is_nonzero, weight) if len(np.unique(values)) > _MAX_DISCRETE_VALUES else None,
        range=ObservedValues(values).compute_bounds(),
        sizes=magnitudes,
    )


def _compute_quantiles(values: Array, weight: Array) -> tuple[float, ...]:
    """Return `_QUANTILES` to 4 significant digits, or to 2 where the value is rare."""
    observed = ObservedValues(values)
    quantiles = []
    for quantile in np.quantile(values, _QUANTILES, weights=weight, method="inverted_cdf"):
        digits = 2 if observed.is_rare(quantile) else 4
        quantiles.append(observed.lower_if_rare(round_significant(quantile, digits)))
    return tuple(quantiles)


def _profile_texts(texts: EncodedTexts, weight: Array, binned_categories: set[str]) -> ColumnProfile:
    is_present = texts.codes >= 0
    missing_share = _compute_share(~is_present, weight)
    codes = texts.codes[is_present]
    if not (binned_categories and len(codes)):
        return ColumnProfile(missing=missing_share)
    is_singleton = np.bincount(codes, minlength=len(texts.keys)) == 1
    is_rare = is_singleton | [key not in binned_categories for key in texts.keys]
    return ColumnProfile(missing=missing_share, rare=_compute_share(is_rare[codes], weight[is_present]))


def _compute_share(mask: Array, weight: Array) -> float:
    return round(float(np.average(mask, weights=weight)), 4)
