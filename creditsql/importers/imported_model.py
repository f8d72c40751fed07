"""Completes an imported PD model: its settings, its column types, and the baseline against which drift is measured."""

from dataclasses import replace
from typing import NamedTuple

from creditsql.config.model_settings import ModelSettings
from creditsql.datasets.outcomes import check_outcomes
from creditsql.datasets.roles import DatasetRoles
from creditsql.datasets.sample import draw_sample
from creditsql.datasets.sampler import count_rows
from creditsql.datasets.training_data import build_known_schema, open_training_data
from creditsql.datasets.training_query import DEFAULT_TARGET
from creditsql.diagnostics import DiagnosticLog
from creditsql.models.fitted_model import FittedModel
from creditsql.models.scoring_spec import PD_ONLY, merge_imported_pd_settings, resolve_scoring_spec
from creditsql.readers.source import Source
from creditsql.schema.data_type import DataType
from creditsql.schema.names import find_name
from creditsql.training.baseline import Baseline
from creditsql.training.fit_model import collect_input_types
from creditsql.training.profiles import profile_columns
from creditsql.training.score_histogram import ScoreHistogram


class BaselineResult(NamedTuple):
    """A model with its baseline recorded, and the distribution of its PDs over the baseline loans."""

    model: FittedModel
    histogram: ScoreHistogram


def apply_project_settings(imported: FittedModel, project_settings: ModelSettings) -> FittedModel:
    """Return the PD of `imported` under a project's settings, without LGD and EAD models.

    An entry of the project's `[columns]` overrides the imported one of that name, and may compute a feature that was
    an input column.
    """
    imported_settings = imported.settings
    project_settings = project_settings.to_model_settings()
    columns = {
        name: expression
        for name, expression in imported_settings.columns.items()
        if not find_name(name, project_settings.columns)
    }
    columns |= project_settings.columns
    pd_settings = merge_imported_pd_settings(imported_settings.pd, project_settings.pd)
    data_settings = project_settings.data.replace(date=imported_settings.data.date or project_settings.data.date)

    unchanged_derived_types = {
        name: data_type
        for name, data_type in imported.derived_types.items()
        if columns.get(name) == imported_settings.columns.get(name)
    }
    derived_feature_types: dict[str, DataType] = {}
    for feature in imported.pd_features:
        data_type = imported.get_column_type(feature.name)
        derived_name = find_name(feature.name, columns)
        if data_type and derived_name:
            derived_feature_types[derived_name] = data_type
    input_types = {
        name: data_type
        for name, data_type in imported.types.items()
        if name in unchanged_derived_types or not find_name(name, derived_feature_types)
    }
    return imported.replace(
        settings=project_settings.replace(columns=columns, pd=pd_settings, data=data_settings),
        types=input_types,
        derived_types=unchanged_derived_types | derived_feature_types,
        ratings=pd_settings.user_supplied_ratings or imported.ratings,
        recovery=None,
        ccf=None,
    )


def record_feature_types(model: FittedModel, feature_types: dict[str, DataType]) -> FittedModel:
    """Return `model` with each feature's type stored as that of a derived column or of an input column."""
    derived_types: dict[str, DataType] = {}
    input_types: dict[str, DataType] = {}
    for name, data_type in feature_types.items():
        derived_name = find_name(name, model.settings.columns)
        if derived_name:
            derived_types[derived_name] = data_type
        else:
            input_types[name] = data_type
    other_types = {name: data_type for name, data_type in model.types.items() if not find_name(name, input_types)}
    return model.replace(types=other_types | input_types, derived_types=model.derived_types | derived_types)


def record_diagnostics(model: FittedModel, diagnostics: DiagnosticLog) -> FittedModel:
    """Return `model` with `diagnostics` stored as those of its import."""
    entries = tuple(diagnostics.diagnostics)
    return model.replace(development=model.development.replace(notices=entries, import_notices=entries))


def compute_baseline(
    model: FittedModel, source: Source, diagnostics: DiagnosticLog, *, has_outcomes: bool, where: str | None
) -> BaselineResult:
    """Score `source`, and record its bin counts, column types and column profiles in `model`.

    There is no holdout, because the model was not fitted on these loans.

    Args:
        model: The imported model.
        source: The loans.
        diagnostics: Receives the results of the outcome checks.
        has_outcomes: Whether `default` in `[pd]` can be computed on `source`.
        where: The SQL condition that selects the loans.

    Raises:
        DataError: If a column that the PD reads is absent or unreadable, or the outcome is invalid.
    """
    spec = resolve_scoring_spec(model, PD_ONLY)
    roles = _build_roles(model, has_outcomes=has_outcomes, where=where)
    training = open_training_data(source, spec.settings, roles, build_known_schema(spec, source))
    for name in training.columns.list_referenced(spec.fitted_expressions):
        training.resolve_column(name)
    training = training.with_derived_types({**training.columns.derived_types, **model.derived_types})
    if has_outcomes:
        loan_count = check_outcomes(training, diagnostics)
    else:
        loan_count = count_rows(source.engine, training.relation)
    baseline = Baseline.from_training_data(spec, training)

    referenced_names = training.columns.list_referenced(spec.fitted_expressions)
    new_types = {
        name: data_type
        for name, data_type in collect_input_types(spec, training.columns).items()
        if find_name(name, referenced_names) and not find_name(name, model.types)
    }
    sample = draw_sample(training, DEFAULT_TARGET, [], loan_count)
    model = baseline.record_counts(model).replace(
        types=model.types | new_types,
        derived_types=dict(training.columns.derived_types),
        profiles=model.profiles | profile_columns(spec, training, sample, loan_count),
    )
    return BaselineResult(model, baseline.training)


def _build_roles(model: FittedModel, *, has_outcomes: bool, where: str | None) -> DatasetRoles:
    data, pd_settings = model.settings.data, model.settings.pd
    has_date_feature = any(model.get_column_type(feature.name) == "date" for feature in model.pd_features)
    roles = DatasetRoles(where=where, date=data.date if has_date_feature else None, required_columns=tuple(data.types))
    if has_outcomes:
        return replace(roles, default=pd_settings.default, observed=pd_settings.observed, weight=data.weight)
    return roles
