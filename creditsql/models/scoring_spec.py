"""Combines a fitted model with the settings that need no fit. The result is what the compiler takes.

What was fitted holds until the next fit. Everything else, such as segments, the cut-off or a user-supplied LGD,
applies at once.
"""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import model_validator

from creditsql.config.finance_rules import find_finance_violation
from creditsql.config.loan import CurveSettings, LoanSettings
from creditsql.config.model_settings import ModelSettings
from creditsql.config.pd import PdSettings
from creditsql.config.review import StrategySettings
from creditsql.errors import ProjectError
from creditsql.features.catalog import ColumnCatalog
from creditsql.models.fitted_model import FittedModel
from creditsql.schema.names import find_name

_FITTED_DATA_KEYS = ("train_where", "date", "borrower", "weight")
_KEYS_THAT_OVERRIDE_AN_IMPORT = ("default", "observed", "horizon", "master_scale", "features")


@dataclass(frozen=True, kw_only=True)
class ScoringConfig:
    """Everything that scoring may vary without a fit.

    Attributes:
        settings: The project file. Its keys that need no fit replace the model's. None keeps the model's.
        strategy: Replaces `[strategy]`.
        pd_override: SQL that replaces the PD model.
        lgd_override: SQL that replaces the LGD model.
        include_losses: False omits LGD and EAD, and implies `at_origination`.
        include_lgd: False omits LGD, and implies `at_origination`.
        include_finance: False omits provisions, capital, pricing and the profit terms of `[strategy]`.
        at_origination: Score each loan as it stood when it was made, over the PD's own horizon: with no current
            balance, status, age or finance section.
    """

    settings: ModelSettings | None = None
    strategy: StrategySettings | None = None
    pd_override: str | None = None
    lgd_override: str | None = None
    include_losses: bool = True
    include_lgd: bool = True
    include_finance: bool = True
    at_origination: bool = False


AS_FITTED = ScoringConfig()
PD_ONLY = ScoringConfig(include_losses=False)


class ScoringSpec(FittedModel):
    """A complete model whose `settings` are the ones in force. Create it with `resolve_scoring_spec`.

    It serializes as a model file, which is how the warehouse records what scored each date.
    """

    @model_validator(mode="after")
    def _check_complete(self) -> Self:
        if violation := self.find_violation():
            raise ValueError(violation)
        return self


def resolve_scoring_spec(model: FittedModel, config: ScoringConfig = AS_FITTED) -> ScoringSpec:
    """Apply `config` to `model`, and validate the combination.

    Raises:
        ProjectError: If `config` needs a component that `model` lacks, or the combined settings conflict.
    """
    if config == AS_FITTED:
        return model if isinstance(model, ScoringSpec) else _validate_spec(dict(model))
    settings = model.settings
    if config.settings:
        settings = _merge_settings(model, config.settings.to_model_settings())
    fields = _select_pd_and_types(model, settings, config)
    settings = _apply_options(settings, config)
    if config.settings and (violation := find_finance_violation(settings)):
        raise ProjectError(f"With the settings in model.json: {violation}. If you have changed them, fit again.")
    fields |= {
        "settings": settings,
        "recovery": model.recovery if settings.fits_lgd else None,
        "ccf": model.ccf if settings.fits_ead else None,
        "default_curve": model.default_curve if settings.fits_curve else None,
    }
    return _validate_spec(fields)


def list_pending_settings(spec: ScoringSpec, project: ModelSettings) -> list[str]:
    """Return the dotted names of the project's settings that do not apply to `spec` until the next fit."""
    requested, applied = project.to_model_settings().to_flat_dict(), spec.settings.to_flat_dict()
    keys = sorted(key for key in {*requested, *applied} if requested.get(key) != applied.get(key))
    if spec.imported:  # no fit applies [pd] to an imported model
        return [key for key in keys if not key.startswith("pd.")]
    return keys


def merge_imported_pd_settings(imported: PdSettings, project: PdSettings) -> PdSettings:
    """Return the `[pd]` of an imported model, with those keys of the project's `[pd]` that apply without a fit."""
    overrides = {key: value for key in _KEYS_THAT_OVERRIDE_AN_IMPORT if (value := getattr(project, key)) is not None}
    reasons = imported.reasons.replace(wording=imported.reasons.wording | project.reasons.wording)
    return imported.replace(**overrides, holdout=project.holdout, reasons=reasons)


def _validate_spec(fields: dict[str, Any]) -> ScoringSpec:
    return ScoringSpec.parse_document(fields, "The model cannot score with these settings")


def _merge_settings(model: FittedModel, project: ModelSettings) -> ModelSettings:
    """Return the project's settings, with the model's in place of those that its fitted components depend on."""
    fitted = model.settings
    for name, is_needed, is_present in (
        ("PD", project.pd.is_fitted, fitted.pd.is_fitted),
        ("LGD", project.fits_lgd, fitted.fits_lgd),
        ("EAD", project.fits_ead, fitted.fits_ead),
        ("default curve", project.fits_curve, fitted.fits_curve),
    ):
        if is_needed and not is_present:
            raise ProjectError(
                f"creditsql.toml calls for a fitted {name}, but model.json has none. Run `creditsql fit`."
            )

    fitted_columns = ColumnCatalog(fitted, model.types, model.derived_types).list_referenced(model.fitted_expressions)
    columns = {name: text for name, text in fitted.columns.items() if find_name(name, fitted_columns)}
    columns |= {name: text for name, text in project.columns.items() if not find_name(name, fitted_columns)}
    sections: dict[str, object] = {
        "data": project.data.replace(**{key: getattr(fitted.data, key) for key in _FITTED_DATA_KEYS}),
        "columns": columns,
    }
    if project.pd.is_fitted:
        merge_pd_settings = merge_imported_pd_settings if model.imported else _merge_fitted_pd_settings
        sections["pd"] = merge_pd_settings(fitted.pd, project.pd)
    if project.fits_lgd:
        sections["lgd"] = fitted.lgd
    if project.fits_ead and project.ead and fitted.ead:
        sections["ead"] = fitted.ead.replace(balance=project.ead.balance)
    if project.fits_curve:
        sections["default_curve"] = fitted.default_curve.replace(behavioural=project.default_curve.behavioural)
    return project.replace(**sections)


def _merge_fitted_pd_settings(fitted: PdSettings, project: PdSettings) -> PdSettings:
    """The reason texts need no fit. Nor does stating the horizon of an unchanged definition of default."""
    states_horizon = fitted.horizon is None and project.default == fitted.default
    return fitted.replace(
        horizon=project.horizon if states_horizon else fitted.horizon,
        reasons=fitted.reasons.replace(wording=project.reasons.wording),
    )


def _select_pd_and_types(model: FittedModel, settings: ModelSettings, config: ScoringConfig) -> dict[str, Any]:
    """Return the fields of `model`, with the PD model and the derived types that `settings` and `config` leave."""
    fields = dict(model)
    if config.settings:
        fields["derived_types"] = {
            name: data_type
            for name, data_type in model.derived_types.items()
            if name in settings.columns and settings.columns[name] == model.settings.columns.get(name)
        }
        if not settings.pd.is_fitted:
            unfitted = FittedModel.from_settings(settings)
            fields |= {key: getattr(unfitted, key) for key in ("imported", "scorecard", "predictor", "score_counts")}
            fields["ratings"] = unfitted.ratings
        elif model.imported:
            fields["ratings"] = settings.pd.user_supplied_ratings or model.ratings
    if config.pd_override:
        fields |= {"scorecard": None, "predictor": None}
    return fields


def _apply_options(settings: ModelSettings, config: ScoringConfig) -> ModelSettings:
    if config.strategy:
        settings = settings.replace(strategy=config.strategy)
    if config.pd_override:
        settings = settings.replace(pd=settings.pd.with_source(given=config.pd_override))
    if config.lgd_override and settings.lgd:
        settings = settings.replace(lgd=settings.lgd.replace(given=config.lgd_override))
    if not config.include_lgd:
        settings = settings.replace(lgd=None)
    if not config.include_losses:
        settings = settings.replace(lgd=None, ead=None)
    if config.at_origination or not (config.include_losses and config.include_lgd):
        return _remove_finance(settings, LoanSettings()).replace(
            data=settings.data.replace(closed=None, in_default=None),
            ead=settings.ead.replace(balance=None) if settings.ead else None,
            default_curve=CurveSettings(),
        )
    return settings if config.include_finance else _remove_finance(settings, settings.loan_terms)


def _remove_finance(settings: ModelSettings, loan: LoanSettings) -> ModelSettings:
    strategy = settings.strategy.without_profit_terms()
    return settings.replace(loan=loan, strategy=strategy, provision=None, scenarios={}, capital=None, pricing=None)
