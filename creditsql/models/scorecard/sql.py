"""The SQL of a scorecard: `sql/models/scorecard.sql`. The score is a sum of points, and PD is a function of it."""

from collections.abc import Set

from creditsql.compiler.bit_packing import AdditiveModel, BinValues, Packing
from creditsql.compiler.pd_compiler import CompiledPd, FeaturePoints, PdContext
from creditsql.models.scorecard.spec import Scorecard
from creditsql.sqlgen.cte_builder import ComputedColumn
from creditsql.sqlgen.nodes import to_identifier
from creditsql.sqlgen.templates import Formula, FormulaLibrary

_UNROUNDED_REASON_DECIMALS = 8  # the precision at which reason codes compare unrounded points
_REFERENCE_DECIMALS = 9

_formulas = FormulaLibrary("models/scorecard.sql")


def build_additive_models(model: Scorecard, required: Set[str]) -> dict[str, AdditiveModel]:
    """Return the points as integers ("points"), and as doubles ("unrounded") if they have too many decimals."""
    has_exact_points = model.decimals is not None
    models: dict[str, AdditiveModel] = {}
    if "pd" in required and not has_exact_points:
        models["unrounded"] = {}
        for feature in model.features:
            values = [float(feature_bin.points) for feature_bin in feature.bins]
            models["unrounded"][feature.name] = BinValues(feature.binning, values)
    if "reasons" in required or ("pd" in required and has_exact_points):
        decimals = _get_point_decimals(model)
        models["points"] = {}
        for feature in model.features:
            values = [round(feature_bin.points * 10**decimals) for feature_bin in feature.bins]
            models["points"][feature.name] = BinValues(feature.binning, values, decimals)
    return models


def compile_pd(model: Scorecard, context: PdContext) -> CompiledPd:
    required = context.query.required
    reason_points = _build_reason_points(model, context.packing) if "reasons" in required else {}
    if "pd" not in required:
        return CompiledPd(reason_points=reason_points)
    pd = _formulas.pd_from_curve(model.link) if model.link.knots else _formulas.pd_from_line(model.link)
    return CompiledPd(
        predictions=[ComputedColumn(to_identifier("score"), _build_score(model, context.packing))],
        conversions=[ComputedColumn(to_identifier("pd"), pd)],
        reason_points=reason_points,
    )


def _build_score(model: Scorecard, packing: Packing) -> Formula:
    base = model.base or 0
    decimals = model.decimals
    if decimals is None:
        return _formulas.total_points(packing.totals["unrounded"], float(base))
    total = _formulas.total_points(packing.totals["points"], round(base * 10**decimals))
    return _formulas.decimal_score(total, decimals) if decimals else _formulas.integer_score(total)


def _build_reason_points(model: Scorecard, packing: Packing) -> dict[str, FeaturePoints]:
    decimals = _get_point_decimals(model)
    # Unrounded points are rounded to integers, so their reference is too: points equal to it are not a reason.
    reference_decimals = 0 if model.decimals is None else _REFERENCE_DECIMALS - decimals
    reason_points = {}
    for feature in model.features:
        reference = round(feature.reference * 10**decimals, reference_decimals)
        reason_points[feature.name] = FeaturePoints(packing.feature_values["points"][feature.name], reference)
    return reason_points


def _get_point_decimals(model: Scorecard) -> int:
    decimals = model.decimals
    return _UNROUNDED_REASON_DECIMALS if decimals is None else decimals
