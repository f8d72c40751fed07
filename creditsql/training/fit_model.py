"""Fits a model to training loans: PD, then LGD, EAD and the default curve."""

from dataclasses import replace

from threadpoolctl import threadpool_limits

from creditsql.config.model_settings import ModelSettings
from creditsql.datasets.outcomes import check_outcomes
from creditsql.datasets.roles import DatasetRoles
from creditsql.datasets.sample import draw_sample
from creditsql.datasets.training_data import TrainingData, build_known_schema, open_training_data, validate_split
from creditsql.datasets.training_query import DEFAULT_TARGET
from creditsql.diagnostics import DiagnosticLog, log_step
from creditsql.errors import ProjectError
from creditsql.features.catalog import ColumnCatalog
from creditsql.models.fitted_model import FittedModel
from creditsql.readers.source import Source
from creditsql.schema.data_type import DataType
from creditsql.schema.names import find_name
from creditsql.scoring.error_context import annotate_setting_errors
from creditsql.training.candidates import CandidateSet, collect_candidates, resolve_features
from creditsql.training.default_curve import fit_default_curve
from creditsql.training.loss_models import LossFitter
from creditsql.training.pd_fit_context import PdFitContext
from creditsql.training.profiles import profile_columns

NEEDS_DEFAULT = "Set `default` in [pd], the SQL that is true for a defaulted loan, or take the PD as `given`."


def fit_model(settings: ModelSettings, train: Source, rejects: Source | None = None) -> FittedModel:
    """Fit every component that `settings` call for.

    Args:
        settings: What to fit.
        train: The training loans.
        rejects: Declined applications, for reject inference.

    Raises:
        ProjectError: If the settings are incomplete.
        DataError: If the loans cannot support the fit.
    """
    model = FittedModel.from_settings(settings)
    return _fit_components(model, train, rejects, DatasetRoles.from_settings(settings), fits_losses=True)


def fit_pd_model(
    settings: ModelSettings, train: Source, rejects: Source | None, roles: DatasetRoles | None = None
) -> FittedModel:
    """Fit the PD alone. The columns of the LGD and EAD outcomes are still excluded from the candidates.

    The result can be scored with `PD_ONLY`, or combined with another model by `with_pd_of`.
    """
    roles = roles or replace(DatasetRoles.from_settings(settings), loss_expressions=())
    return _fit_components(FittedModel.from_settings(settings), train, rejects, roles, fits_losses=False)


def fit_loss_components(imported: FittedModel, train: Source) -> FittedModel:
    """Keep the PD of `imported`, and fit the other components that its settings call for."""
    return _fit_components(imported, train, None, DatasetRoles.from_settings(imported.settings), fits_losses=True)


def collect_input_types(model: FittedModel, columns: ColumnCatalog) -> dict[str, DataType]:
    """Return the types of those `columns` that `model` reads."""
    references = columns.list_referenced([*model.fitted_expressions, *model.settings.expressions])
    return {
        name: data_type
        for name, data_type in sorted(columns.types.items())
        if data_type and find_name(name, references)
    }


def _fit_components(
    model: FittedModel, train: Source, rejects: Source | None, roles: DatasetRoles, *, fits_losses: bool
) -> FittedModel:
    settings = model.settings
    if roles.default is None:
        raise ProjectError(NEEDS_DEFAULT)
    if settings.pd.reject_inference and rejects is None:
        raise ProjectError("Reject inference needs the declined applications: set `rejects` in [data].")
    diagnostics = DiagnosticLog(model.development.import_notices)
    with (
        threadpool_limits(1, "blas"),  # so that the last digits do not depend on the number of threads
        annotate_setting_errors(model, lambda: train),
    ):
        with log_step(f"Read {train.label}"):
            known_schema = build_known_schema(model, train) if model.imported else None
            training = validate_split(open_training_data(train, settings, roles, known_schema))
            loan_count = check_outcomes(training, diagnostics)
            if _should_collect_candidates(settings, fits_losses=fits_losses):
                candidates = collect_candidates(training, loan_count, diagnostics)
            else:
                candidates = CandidateSet([], {}, draw_sample(training, DEFAULT_TARGET, [], loan_count))
        if settings.pd.is_fitted and not model.imported:
            context = PdFitContext(training, candidates, loan_count, rejects, diagnostics)
            model = settings.pd.family.load_module("fit").fit_pd(model, context)
        if fits_losses:
            model = _fit_losses(model, training, candidates, diagnostics)
        input_types = collect_input_types(model, training.columns)
        return model.replace(
            types={name: data_type for name, data_type in input_types.items() if name not in training.ambiguities},
            derived_types=dict(training.columns.derived_types),
            profiles=profile_columns(model, training, candidates.sample, loan_count * (1 - roles.holdout)),
            development=model.development.replace(notices=tuple(diagnostics.diagnostics)),
        )


def _should_collect_candidates(settings: ModelSettings, *, fits_losses: bool) -> bool:
    """With a user-supplied PD the columns are screened too, and the model file records the exclusions."""
    if settings.pd.family.learns_from_features or settings.pd.given:
        return True
    return fits_losses and (settings.fits_lgd or settings.fits_ead)


def _fit_losses(
    model: FittedModel, training: TrainingData, candidates: CandidateSet, diagnostics: DiagnosticLog
) -> FittedModel:
    settings, lgd, ead = model.settings, model.settings.lgd, model.settings.ead
    population = candidates.sample.numbers if candidates.sample.hash_threshold is None else {}
    fitter = LossFitter(training, model.scorecard.features if model.scorecard else (), population, diagnostics)
    if settings.fits_lgd and lgd and lgd.recovered and ead:
        with log_step("Fitted LGD"):
            features = resolve_features(training, lgd, candidates.names)
            model = model.replace(recovery=fitter.fit_recovery(lgd.recovered, ead, features))
    if settings.fits_ead and ead:
        with log_step("Fitted EAD"):
            model = model.replace(ccf=fitter.fit_ccf(ead, resolve_features(training, ead, candidates.names)))
    if settings.fits_curve:
        with log_step("Fitted the default curve"):
            model = model.replace(default_curve=fit_default_curve(training, diagnostics))
    return model
