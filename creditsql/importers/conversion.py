"""`creditsql.convert`: converts a model fitted in Python, and checks the result against the original."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.config.settings import Settings
from creditsql.diagnostics import DiagnosticLog
from creditsql.errors import DataError, ProjectError
from creditsql.features.binning import NumericBinning
from creditsql.importers.external_model import ExternalModel, ExternalModelType
from creditsql.importers.from_optbinning import read_optbinning_scorecard
from creditsql.importers.from_sklearn import read_logistic_model, read_tree_model
from creditsql.importers.imported_model import compute_baseline, record_diagnostics, record_feature_types
from creditsql.importers.scorecard_features import with_average_reference
from creditsql.model import Model
from creditsql.models.fitted_model import FittedModel
from creditsql.models.logistic.spec import LogisticModel
from creditsql.models.scorecard.spec import Scorecard
from creditsql.models.scoring_spec import PD_ONLY, resolve_scoring_spec
from creditsql.models.trees.spec import TreeEnsemble
from creditsql.readers.opening import open_source
from creditsql.schema.data_type import DataType
from creditsql.stats.arrays import Array
from creditsql.training.fit_model import fit_loss_components

_ModelReader = Callable[[ExternalModel, DiagnosticLog], Scorecard | LogisticModel | TreeEnsemble]

_MODEL_READERS: dict[ExternalModelType, _ModelReader] = {
    "optbinning_scorecard": read_optbinning_scorecard,
    "sklearn_logistic": read_logistic_model,
    "sklearn_trees": read_tree_model,
}
_MAX_SAMPLE_SIZE = 200_000  # loans from which the model's encoding is derived; the check uses all of them
_MAX_REPORTED_COLUMNS = 12


def convert(original: Any, data: Any, *, tolerance: float = 1e-9, **settings: Any) -> Model:
    """Convert a fitted optbinning `Scorecard`, or a scikit-learn logistic regression, forest or boosting model.

    Args:
        original: The fitted model. A scikit-learn estimator may be the last step of a pipeline.
        data: A data frame of loans, such as those that `original` was fitted on.
        tolerance: The maximum absolute difference between the SQL's PD and the original's, for every loan in `data`.
        **settings: The keywords of `fit`. With `default`, the ratings are fitted on `data`, and LGD and EAD can be too.

    Returns:
        A model whose SQL reproduces the PDs of `original`.

    Raises:
        ProjectError: If `original` cannot be converted, or `settings` would change its PD.
        DataError: If a PD differs by more than `tolerance`, or `original` ranks the loans in reverse.
    """
    parsed_settings = Settings.from_keywords(settings)
    frame = data.to_pandas() if hasattr(data, "to_pandas") else data
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise ProjectError("`data` must be a non-empty data frame of loans, with the columns that `original` reads.")
    pd_settings = parsed_settings.pd
    if pd_settings.given or pd_settings.market or pd_settings.calibration or pd_settings.long_run_rate:
        raise ProjectError(
            "A converted model keeps its own PD. Remove `given`, `calibration`, `long_run_rate` and any market method."
        )

    diagnostics = DiagnosticLog()
    external = ExternalModel.from_fitted(original, frame, pd_settings.features)
    expected_pds = external.predict_pds()
    model = translate_model(external, parsed_settings, diagnostics)
    model = _fit_baseline(model, frame, parsed_settings, diagnostics)
    scores = Model(resolve_scoring_spec(model, PD_ONLY), parsed_settings.resources).score(frame, ["pd"])
    _check_pds(scores["pd"].to_numpy(float), expected_pds, external, tolerance, diagnostics)
    model = record_diagnostics(model, diagnostics)
    if parsed_settings.fits_loss_components:
        with DuckDBEngine(parsed_settings.resources) as engine:
            model = fit_loss_components(model, open_source(engine, frame, parsed_settings.data))
    return Model(model, parsed_settings.resources)


def translate_model(external: ExternalModel, settings: Settings, diagnostics: DiagnosticLog) -> FittedModel:
    """Return the equivalent of `external`, unchecked and without bin counts."""
    read_model = _MODEL_READERS[external.model_type]
    # Any warning is about the synthetic values that the readers pass to the model, not about the user's loans.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings(action="ignore"):
        pd_model = read_model(external.sample_loans(_MAX_SAMPLE_SIZE), diagnostics)

    if isinstance(pd_model, Scorecard):
        method, model_key = "scorecard", "scorecard"
    else:
        method, model_key = pd_model.type, "predictor"
    model = FittedModel.from_settings(settings.replace(pd=settings.pd.replace(method=method)))
    model = model.replace(imported=external.name, **{model_key: pd_model})

    data_types: dict[str, DataType] = {}
    for feature in pd_model.features:
        if isinstance(feature.binning, NumericBinning):
            data_types[feature.name] = "number"
        else:
            data_types[feature.name] = "boolean" if external.is_boolean(feature.name) else "text"
    return record_feature_types(model, data_types)


def _fit_baseline(
    model: FittedModel, frame: pd.DataFrame, settings: Settings, diagnostics: DiagnosticLog
) -> FittedModel:
    """Record the bin counts and reference points of `frame`, and fit the ratings if it has outcomes."""
    has_outcomes = settings.pd.default is not None
    with DuckDBEngine(settings.resources) as engine:
        source = open_source(engine, frame, settings.data)
        model, histogram = compute_baseline(
            model, source, diagnostics, has_outcomes=has_outcomes, where=settings.data.train_where
        )
    if model.scorecard:
        features = tuple(map(with_average_reference, model.scorecard.features))
        model = model.replace(scorecard=model.scorecard.replace(features=features))
    if not has_outcomes:
        return model
    auc = histogram.measure_performance().auc or 0
    if auc < 0.5:
        raise DataError(
            f"`original` ranks these loans in reverse (AUC {auc:.3f}): its second class must be the default. "
            "Check `default`, or fit it with 1 for a bad loan."
        )
    if settings.pd.user_supplied_ratings:
        return model
    return model.replace(ratings=histogram.fit_ratings(settings.pd.ratings))


def _check_pds(
    actual: Array, expected: Array, external: ExternalModel, tolerance: float, diagnostics: DiagnosticLog
) -> None:
    errors = np.nan_to_num(np.abs(actual - expected), nan=1.0)
    worst_row = int(errors.argmax())
    if errors[worst_row] > tolerance:
        loan = external.loans.iloc[worst_row].head(_MAX_REPORTED_COLUMNS)
        inputs = ", ".join(f"{name} = {value}" for name, value in loan.items())
        raise DataError(
            f"The SQL does not reproduce this {external.name}: {(errors > tolerance).sum():,} of {len(errors):,} PDs "
            f"differ by more than `tolerance` ({tolerance:g}). The largest difference is in row {worst_row} "
            f"({inputs}): expected {expected[worst_row]:.10g}, got {actual[worst_row]:.10g}. {external.mismatch_hint}"
        )
    diagnostics.add_info(
        "conversion_checked",
        f"Converted from {external.name}. On {len(errors):,} loans, "
        f"no PD differs by more than {errors[worst_row]:.1e}.",
    )
