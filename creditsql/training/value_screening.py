"""Finds, by their values, the columns that should not be features unless the modeller lists them."""

import re
from itertools import combinations

import numpy as np

from creditsql.datasets.sample import EncodedTexts, TrainingSample
from creditsql.stats.arrays import Array
from creditsql.stats.discrimination import compute_auc, compute_correlations, count_by_value
from creditsql.training.exclusions import Exclusion, ExclusionCode
from creditsql.training.name_screening import is_id_name

_PROTECTED_VALUE_PATTERNS = {
    "sex": r"(fe)?male\b.*|m|f|man|woman",
    "marital status": r"(un|never.)?married\b.*|single|divorced|widow(ed|er)?|separated",
    "race": r"caucasian|black|asian|hispanic\b.*|.*african.american",
    "religion": r"christian|catholic|protestant|muslim|jewish|hindu|buddhist",
}
_MIN_CLASS_SIZE = 20  # the good and the bad loans that a leak test needs
_MAX_LOW_CARDINALITY = 20
_ID_EXCLUSION = Exclusion(ExclusionCode.HIGH_CARDINALITY, "an id")


def screen_values(sample: TrainingSample, date_names: list[str]) -> dict[str, Exclusion]:
    """Return the columns of `sample` that are uninformative, ids, free text, protected attributes or target leaks.

    Args:
        sample: The training loans.
        date_names: The numeric columns of `sample` that hold dates, as ages at origination.
    """
    exclusions = {}
    for name, texts in sample.texts.items():
        if exclusion := _screen_text_column(name, texts, sample):
            exclusions[name] = exclusion
    for name, values in sample.numbers.items():
        if exclusion := _screen_numeric_column(name, values, sample, is_date=name in date_names):
            exclusions[name] = exclusion
    remaining = {name: values for name, values in sample.numbers.items() if name not in exclusions}
    return exclusions | _find_repayment_leaks(remaining, sample) | _find_refreshed_scores(remaining, sample)


def _screen_text_column(name: str, texts: EncodedTexts, sample: TrainingSample) -> Exclusion | None:
    codes = np.where(texts.codes < 0, np.nan, texts.codes)
    return (
        _detect_uninformative(codes)
        or _screen_categories(name, texts)
        or _detect_outcome_leak(codes, sample, is_ordered=False)
    )


def _screen_numeric_column(name: str, values: Array, sample: TrainingSample, *, is_date: bool) -> Exclusion | None:
    if exclusion := _detect_uninformative(values):
        return exclusion
    if is_date and np.sum(values < 0) > 0.2 * np.sum(~np.isnan(values)):
        return Exclusion.from_leak("these dates fall after origination")
    return _detect_numeric_id(name, values) or _detect_outcome_leak(values, sample, is_ordered=True)


def _detect_uninformative(values: Array) -> Exclusion | None:
    non_null = values[~np.isnan(values)]
    if not len(non_null):
        return Exclusion(ExclusionCode.UNINFORMATIVE, "empty")
    if len(non_null) == len(values) and non_null.min() == non_null.max():
        return Exclusion(ExclusionCode.UNINFORMATIVE, "constant")
    return None


def _screen_categories(name: str, texts: EncodedTexts) -> Exclusion | None:
    loans = np.bincount(texts.codes[texts.codes >= 0])
    if len(loans) <= _MAX_LOW_CARDINALITY:
        return _detect_protected_values(texts.keys, loans)
    unique_share = np.sum(loans == 1) / loans.sum()
    mean_word_count = np.mean([key.count(" ") + 1 for key in texts.keys[:: len(loans) // 500 + 1]])
    has_phrases = mean_word_count > 1.5
    is_id_or_prose = is_id_name(name) or (unique_share > 0.05 and has_phrases)
    if unique_share > 0.5 or (len(loans) > 100 and is_id_or_prose):
        return Exclusion(ExclusionCode.HIGH_CARDINALITY, "free text") if has_phrases else _ID_EXCLUSION
    return None


def _detect_protected_values(categories: list[str], loans: Array) -> Exclusion | None:
    if len(loans) > 3 and "f" in categories:  # letter grades, not sex
        return None
    for attribute, pattern in _PROTECTED_VALUE_PATTERNS.items():
        is_match = [re.fullmatch(pattern, category) is not None for category in categories]
        if sum(is_match) >= 2 and loans[is_match].sum() > 0.2 * loans.sum():
            return Exclusion.from_protected_attribute(attribute)
    return None


def _detect_numeric_id(name: str, values: Array) -> Exclusion | None:
    finite = values[np.isfinite(values)]
    if len(finite) < 20 or np.any(finite != np.rint(finite)):
        return None
    distinct_count = len(np.unique(finite))
    is_named_id = is_id_name(name) and distinct_count > min(100, len(finite) / 2)
    # Measurements at this density would have duplicates.
    is_serial = distinct_count == len(finite) and len(finite) > 200 and len(finite) ** 2 > 40 * np.ptp(finite)
    return _ID_EXCLUSION if is_named_id or is_serial else None


def _detect_outcome_leak(values: Array, sample: TrainingSample, *, is_ordered: bool) -> Exclusion | None:
    """Recoveries and default dates have one value for good loans, and other values only after default."""
    is_bad = sample.target == 1
    if min(is_bad.sum(), (~is_bad).sum()) < _MIN_CLASS_SIZE:
        return None
    values = np.where(np.isnan(values), -np.inf, values)
    is_atypical = values != np.quantile(values[~is_bad], 0.5, method="lower")
    if is_atypical[is_bad].sum() >= max(_MIN_CLASS_SIZE, 0.05 * is_bad.sum()) and is_bad[is_atypical].mean() > 0.97:
        return Exclusion.from_leak("it is set almost only for loans that defaulted")
    counts = count_by_value(values, sample.target, sample.weight)
    if is_ordered:
        equals_outcome = abs(compute_auc(counts) - 0.5) > 0.499
    else:
        misclassified = np.minimum(counts.events, counts.loans - counts.events).sum()
        equals_outcome = len(counts.loans) <= _MAX_LOW_CARDINALITY and misclassified <= 0.01 * counts.events.sum()
    return Exclusion.from_leak("it repeats the outcome") if equals_outcome else None


def _find_refreshed_scores(columns: dict[str, Array], sample: TrainingSample) -> dict[str, Exclusion]:
    """A refreshed bureau score stays near the original for good loans, and has moved for those that defaulted."""
    is_good = sample.target != 1
    if min(is_good.sum(), (~is_good).sum()) < _MIN_CLASS_SIZE:
        return {}
    imputed = {
        name: np.where(np.isfinite(values), values, np.nanmedian(values))
        for name, values in columns.items()
        if np.isfinite(values).mean() > 0.9
    }
    strengths = {name: abs(_compute_value_auc(values, sample) - 0.5) for name, values in imputed.items()}
    leaks = {}
    for name, strength in strengths.items():
        if not strength > 0.3:
            continue
        weaker_names = [other for other in strengths if strength - strengths[other] > 0.15]
        for original_name in weaker_names:
            good_values = np.array([imputed[name][is_good], imputed[original_name][is_good]])
            median, original_median = np.median(good_values, axis=1)
            has_same_scale = abs(median - original_median) < 0.1 * abs(original_median)
            if has_same_scale and compute_correlations(good_values, sample.weight[is_good])[0, 1] > 0.25:
                leaks[name] = Exclusion.from_leak(f"it resembles a later value of {original_name}")
    return leaks


def _find_repayment_leaks(columns: dict[str, Array], sample: TrainingSample) -> dict[str, Exclusion]:
    """Payments received have a modest AUC, but track the amount lent for good loans and are lower for bad ones."""
    is_good = sample.target != 1
    if not is_good.any() or (~is_good).sum() < _MIN_CLASS_SIZE:
        return {}
    names = [name for name, values in columns.items() if np.mean(values[is_good] > 0) > 0.95]
    if len(names) < 2:
        return {}
    log_amounts = np.log(np.clip(np.nan_to_num(np.array([columns[name] for name in names])), 1e-9, 1e300))
    is_usable = is_good & (log_amounts > -20).all(axis=0)
    if is_usable.sum() < _MIN_CLASS_SIZE:
        return {}
    good_correlations = compute_correlations(log_amounts[:, is_usable], sample.weight[is_usable])

    def compute_rounded_auc(values: Array) -> float:
        return _compute_value_auc(np.round(values, 9), sample)

    leaks = {}
    for first, second in combinations(range(len(names)), 2):
        if not good_correlations[first, second] > 0.9:
            continue
        ratio_auc = compute_rounded_auc(log_amounts[first] - log_amounts[second])
        if abs(ratio_auc - 0.5) <= 0.35:
            continue
        repaid, lent = (first, second) if ratio_auc > 0.5 else (second, first)
        if abs(compute_rounded_auc(log_amounts[repaid]) - 0.5) > abs(compute_rounded_auc(log_amounts[lent]) - 0.5):
            leaks[names[repaid]] = Exclusion.from_leak("like payments received, it is low only for defaulted loans")
    return leaks


def _compute_value_auc(values: Array, sample: TrainingSample) -> float:
    return compute_auc(count_by_value(values, sample.target, sample.weight))
