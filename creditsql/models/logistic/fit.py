"""Fits a logistic regression on raw numeric features and on dummy variables for categories."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, ndtr
from sklearn.linear_model import LogisticRegression

from creditsql.diagnostics import DiagnosticLog
from creditsql.errors import DataError, ProjectError
from creditsql.features.binning import NumericBinning
from creditsql.models.fitted_model import FittedModel
from creditsql.models.logistic.spec import LogisticFeature, LogisticModel
from creditsql.stats.arrays import Array
from creditsql.stats.rare_values import MIN_UNSEEN_WEIGHT, ObservedValues
from creditsql.stats.rounding import round_significant
from creditsql.training.calibration import fit_calibration
from creditsql.training.design_matrix import DesignMatrix, create_empty_bins, sample_design_matrix
from creditsql.training.pd_fit_context import PdFitContext
from creditsql.training.predictor import PredictorFit, fit_predictor

_MAX_LOANS = 1_000_000
_MIN_RESIDUAL_VARIANCE = 1e-9  # the share of a column's variance that the preceding columns must leave unexplained


class _DesignColumn(NamedTuple):
    feature: str
    bin_index: int | None  # None for a numeric feature
    values: Array


class _CoefficientTable(NamedTuple):
    """Position 0 is the intercept."""

    coefficients: Array
    std_errors: Array | None  # None for a penalized fit

    def get_fields(self, position: int) -> dict[str, float]:
        """Return the model file's fields for one coefficient."""
        coefficient = float(self.coefficients[position])
        if self.std_errors is None:
            return {"coefficient": coefficient}
        std_error = self.std_errors[position]
        return {
            "coefficient": coefficient,
            "std_error": round_significant(std_error, 8),
            "p_value": round_significant(2 * ndtr(-abs(coefficient / std_error)), 7),
        }


def fit_pd(model: FittedModel, context: PdFitContext) -> FittedModel:
    """Return `model` with a fitted `LogisticModel`.

    Raises:
        ProjectError: If a rule in `[pd.fill]` is not for a numeric feature, or reads the outcome.
        DataError: If every feature is constant.
    """
    return fit_predictor(model, context, _fit_logistic_model, supports_fill=True)


def _fit_logistic_model(context: PdFitContext) -> PredictorFit:
    diagnostics = context.diagnostics
    fill_rules = _resolve_fill_rules(context)
    design = sample_design_matrix(context, _MAX_LOANS, fill_rules, uses_dummies=True)
    columns, medians = _build_columns(design, diagnostics)
    columns = _drop_collinear_columns(columns, design, diagnostics)
    matrix = np.column_stack([column.values for column in columns]).astype(float)
    table = _estimate_coefficients(matrix, design, diagnostics)
    features = tuple(
        _build_feature(name, design, columns, table).replace(fill_rule=fill_rules.get(name), fill=medians.get(name))
        for name in dict.fromkeys(column.feature for column in columns)
    )
    histogram = design.build_histogram(expit(table.coefficients[0] + matrix @ table.coefficients[1:]))
    intercept = table.get_fields(0)
    predictor = LogisticModel(
        intercept=intercept["coefficient"],
        intercept_std_error=intercept.get("std_error"),
        features=features,
        calibration=fit_calibration(context.settings, histogram, histogram),
    )
    return PredictorFit(predictor, "constant, or a combination of the features before it", design.sample_size)


def _resolve_fill_rules(context: PdFitContext) -> dict[str, str]:
    training, candidates = context.training, context.candidates

    def list_inputs(expression: str) -> list[str]:
        return [training.resolve_column(name) for name in training.columns.list_referenced([expression])]

    rules = {training.resolve_column(name): expression for name, expression in context.settings.fill.items()}
    outcome_columns = set(list_inputs(context.settings.default or ""))
    for name, expression in rules.items():
        if name not in candidates.sample.numbers or name not in candidates.names:
            raise ProjectError(f"[pd.fill] has a rule for {name!r}, which is not a numeric feature of the model.")
        inputs = list_inputs(expression)
        training.require_readable(inputs)
        if outcome_columns.intersection(inputs):
            raise ProjectError(f"The rule for {name!r} in [pd.fill] reads the outcome, which is unknown when scoring.")
    return rules


def _build_columns(design: DesignMatrix, diagnostics: DiagnosticLog) -> tuple[list[_DesignColumn], dict[str, float]]:
    """Return the columns, and the median that replaces each numeric feature's missing values after its fill rule."""
    columns: list[_DesignColumn] = []
    medians = {}
    for name, raw_values in design.columns.items():
        if not isinstance(design.binnings[name], NumericBinning):
            columns += _build_dummies(name, design, diagnostics)
            continue
        values = np.where(np.isfinite(raw_values), raw_values, design.fill_values.get(name, np.nan))
        is_finite = np.isfinite(values)
        if is_finite.any():
            median = _compute_median(values[is_finite], design.weight[is_finite])
            medians[name] = ObservedValues(values).lower_if_rare(median)
            columns.append(_DesignColumn(name, None, np.where(is_finite, values, medians[name])))
    return columns, medians


def _compute_median(values: Array, weight: Array) -> float:
    if weight.min() == weight.max():
        return float(np.median(values))
    return float(np.quantile(values, 0.5, weights=weight, method="inverted_cdf"))


def _list_estimable_bins(loans: Array) -> list[int]:
    """Return the indexes of the categorical bins that have loans. The last, Unseen, needs `MIN_UNSEEN_WEIGHT`."""
    return np.flatnonzero([*(loans[:-1] > 0), loans[-1] >= MIN_UNSEEN_WEIGHT]).tolist()


def _build_dummies(name: str, design: DesignMatrix, diagnostics: DiagnosticLog) -> list[_DesignColumn]:
    """The base level is the most common category, plus any with one class, whose coefficient would be infinite."""
    loans, defaults = design.count_by_category(name)
    estimable_bins = _list_estimable_bins(loans)
    base_index = max(estimable_bins, key=lambda index: loans[index], default=None)
    is_estimable = np.isin(design.columns[name], estimable_bins)
    dummies, pure_labels = [], []
    for index in estimable_bins:
        if index == base_index:
            continue
        if min(defaults[index], loans[index] - defaults[index]) < 1e-9:
            pure_labels.append(design.binnings[name].labels[index])
        else:
            values = design.columns[name] == index
            if not is_estimable.all():  # a loan in a sparse Unseen bin is fitted as it is scored: at the average
                values = np.where(is_estimable, values, loans[index] / loans[estimable_bins].sum())
            dummies.append(_DesignColumn(name, index, values))
    if pure_labels:
        diagnostics.add_warning(
            "pure_categories",
            f"Some categories of {name} have only good or only bad loans, and are merged with the most common one: "
            f"{'; '.join(pure_labels)}.",
        )
    return dummies


def _drop_collinear_columns(
    columns: list[_DesignColumn], design: DesignMatrix, diagnostics: DiagnosticLog
) -> list[_DesignColumn]:
    columns = [column for column in columns if np.ptp(column.values.astype(float)) > 0]
    if not columns:
        raise DataError("Every feature is constant, so there is nothing to fit. List others in `features`.")
    residual = np.atleast_2d(np.corrcoef([column.values for column in columns]))
    independent, collinear_labels = [], []
    for index, column in enumerate(columns):
        if residual[index, index] > _MIN_RESIDUAL_VARIANCE:
            residual = residual - np.outer(residual[index], residual[index]) / residual[index, index]
            independent.append(column)
        elif column.bin_index is None:
            collinear_labels.append(column.feature)
        else:
            collinear_labels.append(f"{column.feature} ({design.binnings[column.feature].labels[column.bin_index]})")
    if collinear_labels:
        diagnostics.add_info(
            "collinear_columns",
            f"These get no coefficient, as they are collinear with the columns before them: "
            f"{', '.join(collinear_labels)}.",
        )
    return independent


def _estimate_coefficients(matrix: Array, design: DesignMatrix, diagnostics: DiagnosticLog) -> _CoefficientTable:
    """Fit on standardized columns, which the solver needs, and convert the result to the features' units."""
    means, std_deviations = matrix.mean(axis=0), matrix.std(axis=0)
    standardized = (matrix - means) / std_deviations
    to_raw_units = np.diag([1, *(1 / std_deviations)])
    to_raw_units[0, 1:] = -means / std_deviations

    def fit_estimator(inverse_penalty: float) -> Any:
        estimator = LogisticRegression(C=inverse_penalty, solver="newton-cholesky", tol=1e-12, max_iter=200)
        with warnings.catch_warnings(action="ignore"):  # convergence is checked below
            return estimator.fit(standardized, design.target, sample_weight=design.weight)

    estimator = fit_estimator(np.inf)
    pds = estimator.predict_proba(standardized)[:, 1]
    rows = np.column_stack([np.ones(len(standardized)), standardized])
    information = rows.T @ (rows * (design.weight * pds * (1 - pds))[:, None])
    covariance = np.linalg.pinv(information, rcond=1e-20, hermitian=True)
    std_errors: Array | None = np.sqrt(np.abs(np.diag(to_raw_units @ covariance @ to_raw_units.T)))

    # At a maximum the next Newton step is zero. Under perfect separation it never shrinks.
    next_step = rows @ (covariance @ (rows.T @ (design.weight * (design.target - pds))))
    is_diverging = np.abs(next_step[np.abs(pds - 0.5) < 0.5]).max(initial=0) > 0.1
    if is_diverging or np.abs(design.target - pds).max() < 0.01:
        diagnostics.add_warning(
            "perfect_separation",
            "The features separate some good loans from bad ones perfectly, so the coefficients have no finite "
            "estimate. A ridge penalty is applied, and there are no standard errors. "
            "Check for a feature that leaks the outcome.",
        )
        estimator, std_errors = fit_estimator(1.0), None
    return _CoefficientTable(to_raw_units @ np.r_[estimator.intercept_, estimator.coef_[0]], std_errors)


def _build_feature(
    name: str, design: DesignMatrix, columns: list[_DesignColumn], table: _CoefficientTable
) -> LogisticFeature:
    position_by_bin, mean_effects = {}, []
    for position, column in enumerate(columns, start=1):
        if column.feature == name:
            position_by_bin[column.bin_index] = position
            mean_effects.append(table.coefficients[position] * np.average(column.values, weights=design.weight))
    reference = round_significant(sum(mean_effects), 12)
    binning = design.binnings[name]
    bins = create_empty_bins(binning)
    fields: dict[str, object] = {"name": name, "binning": binning, "bins": bins, "reference": reference}
    if isinstance(binning, NumericBinning):
        return LogisticFeature.model_validate(fields | table.get_fields(position_by_bin[None]) | {"fill": 0})
    estimable_bins = _list_estimable_bins(design.count_by_category(name).loans)
    for index, bin_fields in enumerate(bins):
        if index in position_by_bin:
            bin_fields.update(table.get_fields(position_by_bin[index]))
        else:
            bin_fields["coefficient"] = 0 if index in estimable_bins else reference  # the base level or the average
    return LogisticFeature.model_validate(fields)
