"""Compiles a scoring spec into the one query that scores loans. `compile_scoring` lists its CTEs in order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from creditsql.compiler import loss
from creditsql.compiler.bit_packing import AdditiveModel, BinValues, Packing, SqlStyle, pack_models
from creditsql.compiler.loan_terms import add_term_columns, list_loan_terms
from creditsql.compiler.outputs import SelectedColumn, resolve_dependencies
from creditsql.compiler.pd_compiler import CompiledPd, PdContext, load_pd_compiler
from creditsql.compiler.range_checks import add_violation_columns, list_range_checks
from creditsql.compiler.reason_codes import add_reason_columns, add_reason_ctes
from creditsql.features.binning import Binning, refine_binnings
from creditsql.features.catalog import ColumnCatalog
from creditsql.features.scope import FEATURES_CTE, ColumnScope
from creditsql.finance.context import build_finance_context
from creditsql.finance.sections import add_finance_ctes
from creditsql.models.fitted_model import FittedModel
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.schema.data_type import DataType, is_exact, is_numeric
from creditsql.schema.names import find_name
from creditsql.sqlgen.cte_builder import ColumnValue, ComputedColumn, Cte, CteBuilder
from creditsql.sqlgen.dialects import get_dialect
from creditsql.sqlgen.nodes import Sql, quote_identifier, to_identifier
from creditsql.sqlgen.templates import FormulaLibrary, render_sql

BIN_NUMBER_PREFIX = "bin_number_"  # followed by the feature's index in `build_monitored_bins`
_BIN_NUMBERS = "position"  # the additive model whose values are the bin numbers

_pd_formulas = FormulaLibrary("compiler/pd.sql")
_packing_formulas = FormulaLibrary("compiler/bit_packing.sql")
_values = FormulaLibrary("macros/values.sql")


@dataclass(frozen=True)
class ScoringQuery:
    """A compiled scoring query.

    Attributes:
        sql: The query.
        inputs: The columns that it reads from its source, with their types where those are known.
        scope: The names that it gives to the user's columns.
        terms: The user's SQL for each column of the CTE `loan_terms`, and for the inputs of the seasoned PD.
    """

    sql: Sql
    inputs: dict[str, DataType | None]
    scope: ColumnScope
    terms: dict[str, str]


def compile_scoring(
    spec: ScoringSpec, source: Sql, outputs: Sequence[SelectedColumn], columns: ColumnCatalog, style: SqlStyle
) -> ScoringQuery:
    """Compile the query that computes `outputs`. It computes and reads only what they depend on.

    Args:
        spec: The model and its settings.
        source: The table or query that holds the loans.
        outputs: The columns of the result, in order.
        columns: The known columns of `source`.
        style: How bins are looked up. All styles give the same results.

    Raises:
        ProjectError: If an expression in the settings is invalid.
    """
    settings = spec.settings
    scope = ColumnScope(columns)
    query = CteBuilder(FEATURES_CTE, resolve_dependencies(outputs, settings))
    selected = [ComputedColumn(quote_identifier(output.name), _bind_output(output, scope)) for output in outputs]
    terms = {term.name: term for term in list_loan_terms(settings) if term.is_required(query.required)}

    # Inputs: amounts, flags, and the value of each feature's bin.
    loan_terms = query.add_cte("loan_terms", "Amounts, flags and user-supplied values. NaN becomes NULL.")
    pd_compiler = load_pd_compiler(spec.pd_model.family)
    additive_models = pd_compiler.build_additive_models(spec.pd_model, query.required)
    additive_models |= loss.build_additive_models(spec, query.required)
    additive_models |= _build_bin_number_model(spec, query)
    packing = pack_models(additive_models, scope, style)
    _add_binning_ctes(query, packing, style)

    # PD, score, LGD and EAD.
    compiled_pd = CompiledPd()
    if "pd" in query.required or "reasons" in query.required:
        compiled_pd = pd_compiler.compile_pd(spec.pd_model, PdContext(query, settings, scope, style, packing))
    predictions = query.add_cte("predictions")
    predictions.columns += compiled_pd.predictions
    loss.add_regression_columns(predictions, spec, packing)
    risk_measures = query.add_cte("risk_measures")
    risk_measures.columns += compiled_pd.conversions
    loss.add_lgd_and_exposure(risk_measures, settings)
    rated = query.add_cte("rated")
    rated.add_if_required("rating", _pd_formulas.rating(spec.ratings))
    rated.add_if_required("ead", loss.build_ead(settings))

    # Reason codes, provisions, capital and prices.
    reason_codes = add_reason_ctes(query, compiled_pd.reason_points, scope, style)
    finance = build_finance_context(spec, query.required, terms.keys(), scope)
    add_finance_ctes(query, finance)

    # Expected loss (EL) and labels.
    results = query.add_cte("results")
    add_violation_columns(results, list_range_checks(settings, query.required))
    loss.add_expected_loss(results, settings)
    _add_decision_columns(results, spec)
    add_reason_columns(results, reason_codes, style)
    results.columns += compiled_pd.labels
    results.add_if_required("horizon", settings.horizon)

    add_term_columns(loan_terms, terms.values(), scope)  # bound last, so that the features lead the list of inputs
    sql = render_sql(
        "compiler/scoring_query.sql", scope=scope, source=source, chain=query.build_chain(), selected=selected
    )
    term_texts = {name: term.text for name, term in terms.items()}
    return ScoringQuery(sql, scope.inputs, scope, term_texts | finance.seasoning_terms)


def get_fastest_style(dialect: str) -> SqlStyle:
    return "native" if get_dialect(dialect).supports_native_lookups else "packed"


def build_column_catalog(model: FittedModel, inputs: Iterable[str] = ()) -> ColumnCatalog:
    """Return the model's columns, together with the other columns that the source is known to have (`inputs`)."""
    settings = model.settings
    types = _resolve_input_types(model)
    other_inputs = {name: None for name in inputs if not find_name(name, types)}
    catalog = ColumnCatalog(settings, {**types, **other_inputs}, model.derived_types)

    # A bare column that serves as an amount, a rate or a flag has that type, even if no fit has read it.
    expressions = [(term.text, term.data_type) for term in list_loan_terms(settings)]
    for finance_input in settings.finance_inputs.values():
        expressions.append((finance_input.text, finance_input.data_type))
    implied_types: dict[str, DataType] = {}
    for text, data_type in expressions:
        name = catalog.parse_expression(text).bare_column
        if name and not find_name(name, [*types, *settings.columns]):
            implied_types[find_name(name, [*other_inputs, *implied_types]) or name] = data_type
    return replace(catalog, types={**catalog.types, **implied_types})


def build_monitored_bins(model: FittedModel) -> dict[str, Binning]:
    """Return, for each feature, the common refinement of its binnings in the PD, LGD and EAD models."""
    binnings_by_feature: dict[str, list[Binning]] = {}
    for feature in model.features:
        binnings_by_feature.setdefault(feature.name, []).append(feature.binning)
    return {name: refine_binnings(binnings).binning for name, binnings in binnings_by_feature.items()}


def _resolve_input_types(model: FittedModel) -> dict[str, DataType]:
    """Return the types that the fit recorded, corrected by the settings wherever that leaves the bins valid."""
    types = dict(model.types)
    declared_types = model.settings.data.types
    catalog = ColumnCatalog(model.settings, model.types, model.derived_types)
    fitted_columns = catalog.list_referenced(model.fitted_expressions)
    for name, data_type in model.types.items():
        # Such a column was empty in training, since no engine computes with text.
        if data_type == "text" and find_name(name, catalog.numeric_columns) and not find_name(name, fitted_columns):
            del types[name]
    for name, declared_type in declared_types.items():
        fitted_name = find_name(name, model.types)
        if fitted_name is None:
            if is_exact(declared_type):
                types[name] = declared_type
        elif not find_name(name, fitted_columns) or (
            is_numeric(declared_type) and is_numeric(model.types[fitted_name])
        ):
            types[fitted_name] = declared_type
    return types


def _bind_output(output: SelectedColumn, scope: ColumnScope) -> ColumnValue:
    match output.origin:
        case "measure":
            return to_identifier(output.source_name)
        case "column":
            return scope.bind_raw(output.source_name)
        case "input":
            return scope.bind_raw_input(output.source_name)
        case "row_number":
            return _values.row_number()


def _build_bin_number_model(spec: ScoringSpec, query: CteBuilder) -> dict[str, AdditiveModel]:
    if not spec.features or not any(name.startswith(BIN_NUMBER_PREFIX) for name in query.required):
        return {}
    model: AdditiveModel = {}
    for name, binning in build_monitored_bins(spec).items():
        model[name] = BinValues(binning, list(range(binning.size)))
    return {_BIN_NUMBERS: model}


def _add_binning_ctes(query: CteBuilder, packing: Packing, style: SqlStyle) -> None:
    if packing.is_packed:
        comment = "Each value packs the numbers in its comment into separate bits, so that one sum serves every model."
    else:
        comment = "One integer for each feature: points, or a coefficient in units of its last decimal."
    binned = query.add_cte("binned", comment)
    summed = query.add_cte("summed")
    for column in packing.columns:
        for case in column.cases:
            value = _packing_formulas.bin_value(case, native=style == "native")
            binned.add_column(case.name, _packing_formulas.as_bigint(value) if column.needs_bigint else value)
        summed.add_column(column.name, _values.join_with_plus([case.name for case in column.cases]))
    for index, bit_field in enumerate(packing.feature_values.get(_BIN_NUMBERS, {}).values()):
        summed.add_column(f"{BIN_NUMBER_PREFIX}{index}", _packing_formulas.bin_number(bit_field))


def _add_decision_columns(cte: Cte, spec: ScoringSpec) -> None:
    strategy = spec.settings.strategy
    cte.add_if_required("rating_label", _pd_formulas.rating_label(spec.ratings))
    if strategy.cutoff_pd:
        cte.add_if_required("decision", _pd_formulas.decision_by_pd(strategy.cutoff_pd))
    else:
        cte.add_if_required("decision", _pd_formulas.decision_by_score(strategy.cutoff))
