"""The fitting steps shared by every `Predictor`: a PD model whose output is a probability, not a sum of points."""

from collections.abc import Callable
from dataclasses import dataclass

from creditsql.config.pd import PdSettings
from creditsql.diagnostics import DiagnosticLog, log_step
from creditsql.models.development import Candidate, TreeTrial
from creditsql.models.fitted_model import FittedModel
from creditsql.models.pd_model import Predictor
from creditsql.training.baseline import Baseline
from creditsql.training.candidates import CandidateSet
from creditsql.training.pd_fit_context import PdFitContext

_SCORECARD_KEYS = ("max_bins", "min_bin_share", "trend", "max_features", "selection", "rebalance", "reject_inference")


@dataclass(frozen=True)
class PredictorFit:
    """A fitted predictor, with the record of its fit.

    Attributes:
        predictor: The calibrated model. Its bins need no counts.
        drop_reason: The selection table's reason for a candidate that is not among its features.
        sample_size: The number of loans that it was fitted on, if not all training loans.
        trials: The results of cross-validation.
    """

    predictor: Predictor
    drop_reason: str = "not used by the model"
    sample_size: int | None = None
    trials: tuple[TreeTrial, ...] = ()


def fit_predictor(
    model: FittedModel,
    context: PdFitContext,
    fit_parameters: Callable[[PdFitContext], PredictorFit],
    *,
    supports_fill: bool = False,
) -> FittedModel:
    """Fit a predictor, score the training loans with its SQL, and fit its ratings.

    Args:
        model: A model without a fitted PD.
        context: The training data.
        fit_parameters: The family's own step.
        supports_fill: Whether the family uses `[pd.fill]`. Settings that it ignores are reported.

    Returns:
        `model` with the predictor, its ratings, its training counts and the record of its fit.

    Raises:
        DataError: If the family learns from features and there is no candidate, or no loan gets a PD.
    """
    settings = context.settings
    _warn_unused_settings(settings, context.diagnostics, supports_fill=supports_fill)
    if settings.family.learns_from_features:
        context.candidates.require_nonempty()
    with log_step("Fitted PD"):
        fit = fit_parameters(context)
        model = model.replace(predictor=fit.predictor)
    with log_step("Scored the training loans"):
        baseline = Baseline.from_training_data(model, context.training)
    development = model.development.replace(
        candidates=_build_selection_table(fit, context.candidates) if settings.family.learns_from_features else (),
        sample=fit.sample_size,
        trials=fit.trials,
        training=baseline.training.measure_performance(),
        holdout=baseline.holdout.measure_performance() if context.training.roles.holdout else None,
    )
    ratings = settings.user_supplied_ratings or baseline.training.fit_ratings(settings.ratings)
    return baseline.record_counts(model).replace(development=development, ratings=ratings)


def _build_selection_table(fit: PredictorFit, candidates: CandidateSet) -> tuple[Candidate, ...]:
    feature_names = {feature.name for feature in fit.predictor.features}
    rows = []
    for name in candidates.names:
        is_kept = name in feature_names
        rows.append(Candidate(name=name, kept=is_kept, reason="in the model" if is_kept else fit.drop_reason))
    return (*rows, *candidates.build_excluded_rows())


def _warn_unused_settings(settings: PdSettings, diagnostics: DiagnosticLog, *, supports_fill: bool) -> None:
    unused_keys = [key for key in _SCORECARD_KEYS if getattr(settings, key) != PdSettings.model_fields[key].default]
    if settings.reasons.reference != "average":
        unused_keys.append("reasons.reference")
    if settings.fill and not supports_fill:
        unused_keys.append("fill")
    unused_keys += [f"bins.{name}" for name, rules in settings.bins.items() if rules.groups is None]
    if unused_keys:
        diagnostics.add_warning(
            "unused_settings",
            f'method = "{settings.method}" makes no use of these settings in [pd]: {", ".join(unused_keys)}.',
        )
