"""A verification case: one synthetic loan, which `verify.json` and `verify.sql` call a probe."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import TypeGuard

CaseValue = float | str | None  # a date is its age in months, and a boolean is "true" or "false"


class Indeterminate(Enum):
    """A result that depends on floating-point rounding, such as the rating of a PD on a cut. Any value passes."""

    ANY = "*"


ExpectedValue = float | str | Indeterminate | None


@dataclass(frozen=True)
class VerificationCase:
    """The inputs of one synthetic loan.

    Attributes:
        description: What the case tests. It is reported with each mismatch.
        values: The value of each feature.
        terms: The value of each term of the scoring query: amounts, user-supplied rates, and flags as 1 or 0.
    """

    description: str
    values: Mapping[str, CaseValue]
    terms: Mapping[str, float | None] = field(default_factory=dict)

    def with_values(
        self, description: str, values: Mapping[str, CaseValue] = {}, terms: Mapping[str, float | None] = {}
    ) -> VerificationCase:
        """Return a copy with `description`, in which `values` and `terms` override this case's."""
        return VerificationCase(description, {**self.values, **values}, {**self.terms, **terms})

    def get_term(self, name: str) -> float | None:
        """Return the term `name`, or None if it is absent, NULL or NaN."""
        value = self.terms.get(name)
        return None if value is None or math.isnan(value) else value


def is_present(value: CaseValue) -> TypeGuard[float | str]:
    """Return whether `value` is neither NULL nor NaN."""
    if isinstance(value, float):
        return not math.isnan(value)
    return value is not None


def format_value(value: ExpectedValue) -> str | None:
    """Return `value` as text that every engine casts to the same value, or None for NULL."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Indeterminate):
        return str(value.value)
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return repr(value).removesuffix(".0")
