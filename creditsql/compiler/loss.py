"""Loss given default (LGD), exposure at default (EAD) and expected loss (EL): `sql/compiler/loss.sql`."""

from collections.abc import Set

from creditsql.compiler.bit_packing import AdditiveModel, BinValues, Packing
from creditsql.compiler.loan_terms import list_loan_terms, uses_ccf
from creditsql.config.losses import EadSettings
from creditsql.config.model_settings import ModelSettings
from creditsql.models.loss import LossRegression
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.sqlgen.cte_builder import ColumnValue, Cte
from creditsql.sqlgen.nodes import to_identifier
from creditsql.sqlgen.templates import FormulaLibrary

_formulas = FormulaLibrary("compiler/loss.sql")
_NULL = FormulaLibrary("macros/values.sql").null_number()


def build_additive_models(spec: ScoringSpec, required: Set[str]) -> dict[str, AdditiveModel]:
    """Return the coefficients of each required regression that has features, as integers."""
    models: dict[str, AdditiveModel] = {}
    for name, regression in _select_regressions(spec, required).items():
        if regression.features:
            models[name] = _scale_coefficients(regression)
    return models


def add_regression_columns(cte: Cte, spec: ScoringSpec, packing: Packing) -> None:
    """Add the predictions of the fitted LGD and EAD models: `recovery_chance`, `recovery_rate` and `ccf`."""
    predictions = {}
    for name, regression in _select_regressions(spec, cte.required).items():
        predictions[name] = _formulas.linear_predictor(regression, packing.totals.get(name))
    if "recovery_rate" in predictions:
        log_odds = predictions.get("recovery_chance")
        cte.add_column("recovery_chance", _formulas.recovery_chance(log_odds) if log_odds else 1.0)
        cte.add_column("recovery_rate", _formulas.recovery_rate(predictions["recovery_rate"]))
    if "ccf" in predictions:
        cte.add_column("ccf", _formulas.ccf(predictions["ccf"]))


def add_lgd_and_exposure(cte: Cte, settings: ModelSettings) -> None:
    if settings.lgd is None:
        cte.add_if_required("lgd", _NULL)
    elif settings.lgd.given:
        cte.add_if_required("lgd", to_identifier("given_lgd"))
    else:
        cte.add_if_required("lgd", _formulas.fitted_lgd())
    if settings.ead and "ead" in cte.required:
        cte.add_column("exposure", _require_valid_terms(_build_exposure(settings.ead), settings, {"ead"}))


def build_ead(settings: ModelSettings) -> ColumnValue:
    if settings.ead is None:
        return _NULL
    return _formulas.open_exposure(to_identifier("exposure"), has_closed=bool(settings.data.closed))


def add_expected_loss(cte: Cte, settings: ModelSettings) -> None:
    """Add `el`. Without `[ead]`, also add the NULL `amount` that the totals read."""
    if settings.lgd and settings.ead:
        el = _formulas.expected_loss(to_identifier("seasoned_pd" if settings.loan.is_seasoned else "pd"))
        has_closed, has_default = bool(settings.data.closed), bool(settings.data.in_default)
        if has_closed or has_default:
            el = _formulas.expected_loss_by_status(el, has_closed, has_default)
        cte.add_if_required("el", _require_valid_terms(el, settings, {"pd", "lgd"}))
    else:
        cte.add_if_required("el", _NULL)
    if settings.ead is None:
        cte.add_if_required("amount", _NULL)


def _require_valid_terms(value: ColumnValue, settings: ModelSettings, outputs: Set[str]) -> ColumnValue:
    """Return `value`, or NULL where a term that `outputs` read is out of range: exported SQL cannot raise an error."""
    terms = [term for term in list_loan_terms(settings) if term.limit and term.read_by in outputs]
    return _formulas.null_if_out_of_range(value, terms) if terms else value


def _select_regressions(spec: ScoringSpec, required: Set[str]) -> dict[str, LossRegression]:
    """Return the regressions that the query evaluates. A user-supplied value overrides a fitted one."""
    ead = spec.settings.ead
    names = []
    if "lgd" in required and spec.settings.fits_lgd:
        names += ["recovery_chance", "recovery_rate"]
    if "ead" in required and ead and ead.fitted and uses_ccf(ead):
        names.append("ccf")
    return {name: regression for name, regression in spec.regressions.items() if name in names}


def _scale_coefficients(regression: LossRegression) -> AdditiveModel:
    model = {}
    for feature in regression.features:
        values = [round(loss_bin.coefficient * 10**regression.decimals) for loss_bin in feature.bins]
        model[feature.name] = BinValues(feature.binning, values, regression.decimals)
    return model


def _build_exposure(ead: EadSettings) -> ColumnValue:
    if ead.given:
        return to_identifier("given_ead")
    if not uses_ccf(ead):
        return to_identifier("drawn")
    ccf = to_identifier("given_ccf" if ead.ccf else "ccf")
    return _formulas.revolving_exposure(ccf) if ead.limit else _formulas.term_exposure(ccf)
