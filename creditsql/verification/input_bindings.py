"""Binds the values of the verification cases to the inputs of a scoring query.

A plain column is bound as an input. A formula, such as a derived column, cannot be solved for its inputs. So its result
is substituted for it, and its text is compared with the model's instead of being executed.
"""

from calendar import monthrange
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from functools import partial

from creditsql.compiler.scoring_query import ScoringQuery
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.schema.data_type import DataType, generalize_type
from creditsql.schema.names import find_name
from creditsql.verification.case_generation import FLAG_TERMS, parse_constant
from creditsql.verification.cases import VerificationCase, format_value

# The first day of a month. Date features are the last day of theirs, which tests that ages are in calendar months.
_APPLICATION_DATE = date(2024, 1, 1)


@dataclass(frozen=True)
class InputBinding:
    """The source of one value of the scoring query.

    Attributes:
        data_type: The type to which the value is cast, if it is known.
        format_case: Returns the value for a case, as text. If None, the value is NULL in every case.
    """

    data_type: DataType | None
    format_case: Callable[[VerificationCase], str | None] | None = None


@dataclass
class InputBindings:
    """The bindings of one scoring query.

    Attributes:
        inputs: By the name of the input column.
        formulas: By the alias of the formula's result in the query.
        formula_labels: By alias, each formula as the user wrote it.
        id_column: The id column, if nothing else is bound to it and so it can hold the case number.
    """

    inputs: dict[str, InputBinding] = field(default_factory=dict)
    formulas: dict[str, InputBinding] = field(default_factory=dict)
    formula_labels: dict[str, str] = field(default_factory=dict)
    id_column: str | None = None


def plan_bindings(spec: ScoringSpec, scoring: ScoringQuery, typical_case: VerificationCase) -> InputBindings:
    """Return a binding for every input and formula of `scoring`.

    Args:
        spec: The model.
        scoring: The query that `spec` compiles to.
        typical_case: Supplies the names of the features and terms that the cases set.
    """
    bindings = InputBindings(inputs=_bind_features(spec, typical_case))
    _bind_derived_columns(bindings, spec, scoring)
    _bind_terms(bindings, spec, scoring, typical_case)
    _bind_finance_inputs(bindings, spec, scoring)
    bindings.id_column = _find_unbound_id_column(bindings, spec, scoring)

    query_inputs = {}
    for name, data_type in scoring.inputs.items():
        bound_name = find_name(name, bindings.inputs)
        query_inputs[name] = bindings.inputs[bound_name] if bound_name else InputBinding(data_type)
    bindings.inputs = query_inputs
    return bindings


def _bind_features(spec: ScoringSpec, typical_case: VerificationCase) -> dict[str, InputBinding]:
    """Bind each feature, and the date column from which the age of a date feature is measured."""
    inputs = {}
    for name in typical_case.values:
        data_type = spec.get_column_type(name)
        inputs[name] = InputBinding(data_type, partial(_format_feature, name, data_type))
    date_column = spec.settings.data.date
    if date_column and any(binding.data_type == "date" for binding in inputs.values()):
        inputs[find_name(date_column, inputs) or date_column] = InputBinding("date", lambda _: str(_APPLICATION_DATE))
    return inputs


def _bind_derived_columns(bindings: InputBindings, spec: ScoringSpec, scoring: ScoringQuery) -> None:
    """Move the binding of each derived column from the inputs to the formulas."""
    scope = scoring.scope
    defined_aliases = {
        definition.name.to_text() for definitions in scope.definitions_by_depth for definition in definitions
    }
    for name, expression in spec.settings.columns.items():
        binding = bindings.inputs.pop(find_name(name, bindings.inputs) or name, None)
        alias = f"derived_{scope.get_slug(name)}"
        if alias in defined_aliases:
            bindings.formulas[alias] = binding or InputBinding(scope.columns.get_type(name))
            bindings.formula_labels[alias] = f"{name} = {expression}"


def _bind_terms(
    bindings: InputBindings, spec: ScoringSpec, scoring: ScoringQuery, typical_case: VerificationCase
) -> None:
    """Bind each term to its input column if it is a plain column that is still unbound, and otherwise as a formula."""
    for name in sorted(scoring.terms, key=lambda name: name not in typical_case.terms):
        expression = scoring.terms[name]
        is_set_by_cases = name in typical_case.terms
        data_type: DataType = "boolean" if name in FLAG_TERMS else "number"
        column = find_name(scoring.scope.columns.parse_expression(expression).bare_column or "", scoring.inputs)
        if parse_constant(expression) is not None or (column and not is_set_by_cases):
            continue
        if column and not _is_bound(column, bindings, spec):
            input_type = generalize_type(scoring.inputs[column]) or data_type  # the cases include fractions and NaN
            bindings.inputs[column] = InputBinding(input_type, partial(_format_term, name))
        else:
            format_case = partial(_format_term_result, name) if is_set_by_cases else None
            bindings.formulas[name] = InputBinding(data_type, format_case)
            bindings.formula_labels[name] = f"{name} = {expression}"


def _bind_finance_inputs(bindings: InputBindings, spec: ScoringSpec, scoring: ScoringQuery) -> None:
    """Replace by NULL the finance inputs that only text-compared results read, so their columns need no known type."""
    for key, finance_input in spec.settings.finance_inputs.items():
        alias = f"given_{key}"
        if alias not in scoring.terms and scoring.scope.columns.parse_expression(finance_input.text).columns:
            bindings.formulas[alias] = InputBinding(finance_input.data_type)


def _find_unbound_id_column(bindings: InputBindings, spec: ScoringSpec, scoring: ScoringQuery) -> str | None:
    id_column = find_name(spec.settings.data.id or "", scoring.inputs)
    if not id_column or _is_bound(id_column, bindings, spec) or scoring.inputs[id_column] == "date":
        return None
    return id_column


def _is_bound(column: str, bindings: InputBindings, spec: ScoringSpec) -> bool:
    return bool(find_name(column, [*bindings.inputs, *spec.settings.columns]))


def _format_feature(name: str, data_type: DataType | None, case: VerificationCase) -> str | None:
    value = case.values[name]
    if data_type != "date" or value is None:
        return format_value(value)
    application_month = _APPLICATION_DATE.year * 12 + _APPLICATION_DATE.month - 1
    year, month_index = divmod(application_month - int(value), 12)
    _, last_day = monthrange(year, month_index + 1)
    return str(date(year, month_index + 1, last_day))


def _format_term(name: str, case: VerificationCase) -> str | None:
    return format_value(case.terms[name])


def _format_term_result(name: str, case: VerificationCase) -> str | None:
    """Return what the term's formula would: it converts a missing flag to false, and NaN to NULL."""
    if name in FLAG_TERMS:
        return "true" if case.terms[name] else "false"
    return format_value(case.get_term(name))
