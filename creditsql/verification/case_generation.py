"""Generates the verification cases. Each is the typical loan with one change, so a mismatch identifies its cause."""

import math
from collections.abc import Iterator, Mapping, Sequence

from creditsql.verification.additive_component import AdditiveComponent
from creditsql.verification.cases import CaseValue, VerificationCase, is_present
from creditsql.verification.expected import ReferenceScorer
from creditsql.verification.printed_feature import PrintedFeature

FLAG_TERMS = ("closed", "in_default")

_AMOUNT_EDGE_VALUES = (0.0, -250.0, 1_000_000.25, None, math.nan)
_RATE_EDGE_VALUES = (0.0, 1.0, None, math.nan)
_TERM_VALUES: dict[str, tuple[float | None, ...]] = {  # the first value is typical
    "given_pd": (0.03, *_RATE_EDGE_VALUES),
    "given_lgd": (0.45, *_RATE_EDGE_VALUES),
    "given_ccf": (0.75, *_RATE_EDGE_VALUES),
    "given_ead": (1000.0, *_AMOUNT_EDGE_VALUES),
    "drawn": (1000.0, *_AMOUNT_EDGE_VALUES),
    "credit_limit": (3000.0, *_AMOUNT_EDGE_VALUES),
    "given_term": (36.0, 1.0, 6.0, 12.5, 360.0, None),
    "given_months_on_book": (7.0, 0.0, 18.5, 35.0, 400.0, None),
    "given_remaining_term": (29.0, 0.0, 1.0, 11.5, 360.0, None),
    **dict.fromkeys(FLAG_TERMS, (0.0, 1.0, None)),
}
_BOUNDS_BY_COMPONENT = {"recovery_rate": (0.0, 1.0), "ccf": (0.0, math.inf)}  # the range to which a total is clamped
_BOUND_MARGIN = 0.001
_UNCLAMPED_TARGET = 0.5  # within all of those bounds


def generate_cases(scorer: ReferenceScorer, term_expressions: Mapping[str, str]) -> list[VerificationCase]:
    """Return the distinct verification cases of a model. The first is the typical loan.

    Args:
        scorer: The reference implementation of the model.
        term_expressions: The user's SQL for each term of the scoring query.
    """
    spec, pd_reference = scorer.spec, scorer.pd_reference
    features = [PrintedFeature(feature, spec.get_column_type(feature.name)) for feature in spec.features]
    term_values = {name: _TERM_VALUES[name] for name in term_expressions if name in _TERM_VALUES}
    term_values |= {name: values for name, values in pd_reference.term_values.items() if name in term_expressions}

    typical_case = VerificationCase(
        "a typical loan",
        # Reversed, so that a feature of several components takes its value from the first.
        values={feature.name: _find_most_common_value(feature) for feature in reversed(features)},
        terms={name: values[0] for name, values in term_values.items()},
    )
    candidates = [
        typical_case,
        *_generate_feature_cases(typical_case, features, scorer.loss_components),
        *_generate_term_cases(typical_case, term_values),
        *pd_reference.generate_cases(typical_case),
    ]

    constant_terms = {}
    for name in term_values:
        constant = parse_constant(term_expressions[name])
        if constant is not None:
            constant_terms[name] = constant

    case_by_inputs: dict[str, VerificationCase] = {}
    for candidate in candidates:
        case = pd_reference.adjust_case(candidate.with_values(candidate.description, terms=constant_terms))
        if case is not None:
            case_by_inputs.setdefault(repr((case.values, case.terms)), case)  # by repr, since NaN != NaN
    return list(case_by_inputs.values())


def parse_constant(expression: str) -> float | None:
    """Return the value of `expression` if it is a finite numeric literal, and otherwise None."""
    try:
        value = float(expression)
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _find_most_common_value(feature: PrintedFeature) -> CaseValue:
    """Return a non-missing value from the bin with the most training loans."""
    examples = [example for example in feature.examples if is_present(example.value)]
    return max(examples, key=lambda example: example.bin.loans).value


def _generate_feature_cases(
    typical_case: VerificationCase,
    features: Sequence[PrintedFeature],
    loss_components: Mapping[str, AdditiveComponent],
) -> Iterator[VerificationCase]:
    for feature in features:
        for value, description in feature.boundary_values:
            assignment = _format_assignment(feature.name, value)
            case = typical_case.with_values(f"{assignment}, {description}", {feature.name: value})
            yield case
            for name, (low, high) in _BOUNDS_BY_COMPONENT.items():
                if name in loss_components:
                    yield _move_within_bounds(case, feature.name, loss_components[name], low, high)


def _move_within_bounds(
    case: VerificationCase, tested_feature: str, component: AdditiveComponent, low: float, high: float
) -> VerificationCase:
    """Change the other features until `component` is within bounds, since clamping would hide a wrong coefficient."""
    description = f"{case.description}, on another loan"
    for feature in component.features:
        if low + _BOUND_MARGIN < component.compute_total(case) < high - _BOUND_MARGIN:
            break
        if feature.name != tested_feature:
            variants = [case.with_values(description, {feature.name: example.value}) for example in feature.examples]
            case = min(variants, key=lambda variant: abs(component.compute_total(variant) - _UNCLAMPED_TARGET))
    return case


def _generate_term_cases(
    typical_case: VerificationCase, term_values: Mapping[str, tuple[float | None, ...]]
) -> Iterator[VerificationCase]:
    for name, values in term_values.items():
        for value in values[1:]:
            yield typical_case.with_values(_format_assignment(name, value), terms={name: value})
    if all(flag in term_values for flag in FLAG_TERMS):
        yield typical_case.with_values("closed and in default", terms=dict.fromkeys(FLAG_TERMS, 1.0))


def _format_assignment(name: str, value: CaseValue) -> str:
    text = "NULL" if value is None else repr(value).removesuffix(".0")
    return f"{name} = {text}"
