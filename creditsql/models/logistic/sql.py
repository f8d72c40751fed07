"""The SQL of a logistic regression on raw features: `sql/models/logistic.sql`."""

from dataclasses import replace

from creditsql.compiler.bit_packing import BitField
from creditsql.compiler.pd_compiler import CompiledPd, FeaturePoints, PdContext, compile_calibration
from creditsql.features.binning import NumericBinning
from creditsql.models.logistic.spec import LogisticFeature, LogisticModel
from creditsql.sqlgen.nodes import to_identifier
from creditsql.sqlgen.templates import Formula, FormulaLibrary

_formulas = FormulaLibrary("models/logistic.sql")


def compile_pd(model: LogisticModel, context: PdContext) -> CompiledPd:
    query, scope = context.query, context.scope
    effects = query.add_cte(
        "effects", "Each feature's term of the log-odds. A missing number takes the first fill that is not NULL."
    )
    effect_columns = {}
    for feature in model.features:
        effect = _build_effect(feature, context)
        effect_columns[feature.name] = to_identifier(f"effect_{scope.get_slug(feature.name)}")
        effects.add_column(effect_columns[feature.name], effect)

    regression = query.add_cte("regression")
    regression.add_column("model_pd", _formulas.model_pd(model.intercept, list(effect_columns.values())))
    reason_points = {}
    if "reasons" in query.required:
        for feature in model.features:
            margin = to_identifier(f"margin_{scope.get_slug(feature.name)}")
            regression.add_column(margin, _formulas.margin(feature.reference, effect_columns[feature.name]))
            reason_points[feature.name] = FeaturePoints(BitField(margin))
    return replace(compile_calibration(model.calibration, context), reason_points=reason_points)


def _build_effect(feature: LogisticFeature, context: PdContext) -> Formula:
    native = context.style == "native"
    value = context.scope.bind_feature(feature.name, feature.binning, native=native)
    fill_rule = context.scope.bind_optional(feature.fill_rule)
    if not isinstance(feature.binning, NumericBinning):
        coefficients = [feature_bin.coefficient for feature_bin in feature.bins]
        return _formulas.categorical_effect(value, feature.binning, coefficients, native)
    candidates = _formulas.finite_candidates(value, fill_rule)
    if feature.fill is None:
        return _formulas.effect_with_missing_term(feature.coefficient, candidates, feature.bins[-1].coefficient)
    return _formulas.effect_with_fill(feature.coefficient, candidates, feature.fill)
