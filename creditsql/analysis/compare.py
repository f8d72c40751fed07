"""Fits several PD methods to the same loans, and measures them on one holdout with the champion's LGD and EAD."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from creditsql.analysis.comparison_result import CalibrationBand, Comparison, ModelMetrics, compute_champion_digest
from creditsql.compiler.outputs import select_outputs
from creditsql.compiler.scoring_query import build_column_catalog, compile_scoring, get_fastest_style
from creditsql.config.model_settings import ModelSettings
from creditsql.datasets.sampler import compute_hash_threshold, count_rows
from creditsql.diagnostics import log_step, suppress_logging
from creditsql.errors import DataError, ProjectError
from creditsql.models.families import FAMILY_BY_METHOD
from creditsql.models.fitted_model import FittedModel
from creditsql.models.scoring_spec import resolve_scoring_spec
from creditsql.readers.source import Source
from creditsql.schema.data_type import generalize_type
from creditsql.sqlgen.nodes import to_table
from creditsql.sqlgen.templates import render_sql
from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import EventCounts
from creditsql.stats.delong import compare_aucs
from creditsql.stats.performance import compute_hosmer_lemeshow
from creditsql.training.fit_model import fit_model, fit_pd_model
from creditsql.validation import ranking
from creditsql.validation.dataset import ValidationDataset, build_development_roles, open_dataset
from creditsql.validation.observables import find_loss_observables
from creditsql.validation.totals import aggregate_scores

METHODS = tuple(method for method, family in FAMILY_BY_METHOD.items() if family.learns_from_features)
DEFAULT_METHODS = ("scorecard", "logistic", "forest", "boosting")
_MAX_PAIRED_LOANS = 1_000_000
_BAND_COUNT = 10


@dataclass(frozen=True)
class ComparisonOutcome:
    comparison: Comparison
    models: dict[str, FittedModel]  # by name, the champion first


class _Predictions(NamedTuple):
    """One model's PDs on the sampled holdout, in the same order for every model."""

    pds: Array
    outcomes: Array
    weights: Array


def compare_methods(
    settings: ModelSettings,
    champion: FittedModel | None,
    methods: Sequence[str],
    model_files: Mapping[str, FittedModel],
    train: Source,
    rejects: Source | None,
) -> ComparisonOutcome:
    """Fit `methods`, and measure them and `model_files` beside the champion.

    Args:
        settings: The project's settings.
        champion: A model that no fit can reproduce. None fits it by the project's own method.
        methods: The PD methods to fit.
        model_files: Other challengers, by name.
        train: The training loans, including the holdout.
        rejects: Declined applications.

    Raises:
        ProjectError: If there is no holdout, or a model file reads a column as another type than the champion.
        DataError: If the holdout has only one class.
    """
    if not settings.pd.holdout:
        raise ProjectError("Methods are compared on loans that none of them saw, so set `holdout` in [pd] above 0.")
    with log_step("Fitted the champion"), suppress_logging():
        champion = champion or fit_model(settings, train, rejects)
    models = {_get_champion_name(champion, settings): champion}
    notes = []
    for method in methods:
        if method in models:
            continue
        with log_step(f"Fitted {method}"), suppress_logging():
            challenger = _fit_challenger(settings, champion, method, train, rejects)
        models[method] = champion.with_pd_of(challenger)
        if sample_size := challenger.development.sample:
            notes.append(f"{method} was fitted on a sample of {sample_size:,} loans.")
    for name, challenger in model_files.items():
        _check_types_agree(champion, challenger, name)
        models[name] = champion.with_pd_of(challenger)
    external_names = [name for name, model in models.items() if model.imported or name in model_files]
    if external_names:
        notes.append(f"{', '.join(external_names)} may have been fitted on these loans, which inflates its metrics.")
    with log_step("Scored the holdout"):
        return ComparisonOutcome(_measure_models(models, settings, train, notes), models)


def _get_champion_name(champion: FittedModel, settings: ModelSettings) -> str:
    if champion.imported:
        return "imported"
    return "given" if settings.pd.given else settings.pd.method


def _fit_challenger(
    settings: ModelSettings, champion: FittedModel, method: str, train: Source, rejects: Source | None
) -> FittedModel:
    if champion.imported:  # every model must read a column as the same type
        feature_names = [feature.name for feature in champion.pd_features]
        types = {name: champion.types[name] for name in feature_names if name in champion.types}
        train = replace(train, settings=train.settings.replace(types=types | train.settings.types))
    return fit_pd_model(settings.replace(pd=settings.pd.with_source(method=method)), train, rejects)


def _check_types_agree(champion: FittedModel, challenger: FittedModel, name: str) -> None:
    for column, data_type in challenger.types.items():
        if champion.get_column_type(column) not in (None, generalize_type(data_type)):
            raise ProjectError(f"{name} takes {column!r} as another type than the project does. Set `types` in [data].")


def _open_holdout(models: Sequence[FittedModel], settings: ModelSettings, train: Source) -> ValidationDataset:
    """Stage the held-out loans once, with the columns of all `models`. The first is the champion."""
    champion = models[0]
    types = {name: data_type for model in models for name, data_type in model.types.items()}
    roles = replace(build_development_roles(champion, train), default=settings.pd.default, holdout=settings.pd.holdout)
    observables = find_loss_observables(champion.settings, train)
    dataset = open_dataset(champion.replace(types=types), train, roles, observables, all_columns=True)
    holdout = train.engine.stage_query(render_sql("analysis/holdout.sql", loans=dataset.relation))
    return replace(dataset, relation=holdout)


def _measure_models(
    models: dict[str, FittedModel], settings: ModelSettings, train: Source, notes: list[str]
) -> Comparison:
    champion = next(iter(models.values()))
    holdout = _open_holdout(list(models.values()), settings, train)
    hash_threshold = compute_hash_threshold(count_rows(train.engine, holdout.relation), _MAX_PAIRED_LOANS)
    if hash_threshold:
        notes = [*notes, f"The test of AUCs uses a sample of about {_MAX_PAIRED_LOANS:,} loans."]

    rows: list[ModelMetrics] = []
    bands: list[CalibrationBand] = []
    for name, model in models.items():
        typed_model = holdout.spec.with_pd_of(model)
        dataset = replace(holdout, spec=resolve_scoring_spec(typed_model))
        cells = aggregate_scores(dataset, "holdout").cells
        if not 0 < cells["defaults"].sum() < cells["loans"].sum():
            raise DataError("The holdout needs both good and bad loans. Use more loans, or a larger `holdout`.")
        predictions = _fetch_predictions(dataset, hash_threshold)
        cells_by_pd = ranking.group_by_pd(cells)
        model_bands = _build_calibration_bands(cells_by_pd, name)
        metrics: dict[str, float | None] = {
            **ranking.compute_metrics(cells_by_pd),
            "hosmer_lemeshow_p": _test_calibration(model_bands),
            "el": cells["el"].sum() if "el" in cells else None,
            "realised_loss": cells["realised_loss"].sum() if "realised_loss" in cells else None,
            "sql_bytes": _measure_sql_size(dataset),
            "seconds": _time_scoring(dataset),
        }
        if not rows:
            champion_pds, loan_count = predictions.pds, float(cells["loans"].sum())
        else:
            metrics["auc_difference"] = (metrics["auc"] or 0) - rows[0].auc
            metrics["p_value"] = _test_auc_difference(predictions, champion_pds)
        values = {key: None if pd.isna(metrics.get(key)) else metrics[key] for key in ModelMetrics.model_fields}
        rows.append(ModelMetrics.model_validate(values | {"model": name, "description": model.pd_description}))
        bands += model_bands
    return Comparison(
        champion=compute_champion_digest(champion),
        loans=loan_count,
        contenders=tuple(rows),
        bands=tuple(bands),
        notes=tuple(notes),
    )


def _fetch_predictions(dataset: ValidationDataset, hash_threshold: int | None) -> _Predictions:
    scores = replace(dataset, role_columns=("creditsql_row", "creditsql_sample_hash")).compile_scores(["pd"])
    query = render_sql("analysis/predictions.sql", scores=scores, hash_threshold=hash_threshold)
    table = dataset.training.engine.fetch_arrow(query)
    return _Predictions(*(np.asarray(column.to_numpy(), dtype=float) for column in table.columns))


def _test_auc_difference(predictions: _Predictions, champion_pds: Array) -> float:
    """Return DeLong's p-value, on the loans that both models score."""
    is_scored = ~np.isnan(predictions.pds + champion_pds)
    pds, outcomes, weights = (values[is_scored] for values in predictions)
    _, p_value = compare_aucs(pds, champion_pds[is_scored], outcomes, weights)
    return p_value


def _build_calibration_bands(cells: pd.DataFrame, name: str) -> list[CalibrationBand]:
    """Group `cells`, which are in order of PD, into deciles of the loans."""
    decile = np.floor((cells["loans"].cumsum() - cells["loans"] / 2) / cells["loans"].sum() * _BAND_COUNT)
    sums = cells.assign(expected=cells["pd"] * cells["loans"]).groupby(decile)[["loans", "defaults", "expected"]].sum()
    return [
        CalibrationBand(model=name, loans=loans, pd=expected_defaults / loans, default_rate=defaults / loans)
        for loans, defaults, expected_defaults in sums.to_numpy(float)
    ]


def _test_calibration(bands: list[CalibrationBand]) -> float:
    """Return the Hosmer-Lemeshow p-value."""
    loans, pds, default_rates = np.array([(band.loans, band.pd, band.default_rate) for band in bands]).T
    _, p_value = compute_hosmer_lemeshow(pds, EventCounts(loans, loans * default_rates), len(bands))
    return p_value


def _measure_sql_size(dataset: ValidationDataset) -> int:
    spec, dialect = dataset.spec, dataset.training.engine.dialect
    outputs = select_outputs(spec.settings, ["score", "pd", "rating"], None)
    query = compile_scoring(spec, to_table("loans"), outputs, build_column_catalog(spec), get_fastest_style(dialect))
    return len(query.sql.to_text(dialect, pretty=True).encode())


def _time_scoring(dataset: ValidationDataset) -> float:
    engine = dataset.training.engine
    query = render_sql("analysis/sum_pd.sql", scores=dataset.compile_scores(["pd"])).to_text(engine.dialect)
    start = time.perf_counter()
    engine.run_query(query)
    return round(time.perf_counter() - start, 3)
