"""The valid values of a setting. One limit applies both to a constant in the project file and to a loan column."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from pydantic import model_validator

from creditsql.schema.frozen_model import FrozenModel
from creditsql.schema.names import find_name

_STRING_LITERAL = r"'([^']*)'"
_NUMBER_LITERAL = r"([-+]?[\d.]*\d\.?(?:e[-+]?\d+)?)"


@dataclass(frozen=True)
class Limit:
    """A closed range of numbers, or a set of strings.

    Attributes:
        low: The minimum.
        high: The maximum.
        advice: The sentence that follows the error for a number out of range.
        choices: The valid strings, in lower case. If there are any, the range is not used.
        confirmed: The wider limit that applies once `accept_changes` confirms the units, if there is one.
        confirmation: The line of `[data]` that would put `confirmed` in force. `resolve` sets it.
        requirement: Replaces the range in `rule`.
    """

    low: float = 0
    high: float = 1
    advice: str = "If it is a percentage, divide it by 100."
    choices: tuple[str, ...] = ()
    confirmed: Limit | None = None
    confirmation: str = ""
    requirement: str = ""

    @property
    def rule(self) -> str:
        """The requirement, as the words that follow "must"."""
        if self.requirement:
            return self.requirement
        if self.choices:
            return f"be {', '.join(self.choices[:-1])} or {self.choices[-1]}"
        return f"lie between {self.low:,.10g} and {self.high:,.10g}"

    @property
    def confirmation_hint(self) -> str:
        """A sentence, after a space, that says how to confirm the units. It is empty if that would change nothing."""
        return f" If the units are right, set {self.confirmation} in [data]." if self.confirmation else ""

    def describe_violation(self, subject: str, value: str) -> str:
        """Return the error message for `subject`, a setting or column that has the invalid `value`."""
        if self.choices:
            return f"{subject} must {self.rule}, but is {value!r}. Map other codes to these with a CASE."
        return f"{subject} must {self.rule}, but is {float(value):g}. {self.advice}{self.confirmation_hint}"

    def resolve(self, key: str, text: str, accepted: Collection[str] | bool) -> Limit:
        """Return the limit in force for the setting `key`, whose SQL is `text`.

        Args:
            key: The setting's name.
            text: Its SQL.
            accepted: The value of `accept_changes`. It confirms the units if it lists `key`, or the column that `text`
                consists of. True confirms nothing, since a percentage would then pass as a fraction unnoticed.
        """
        if self.confirmed is None:
            return self
        names = () if isinstance(accepted, bool) else accepted
        if find_name(key, names) or find_name(text.strip().strip('"'), names):
            return self.confirmed
        return replace(self, confirmation=f'accept_changes = ["{key}"]')

    def check_constant(self, key: str, text: str | None) -> None:
        """Raise ValueError if `text`, the SQL of the setting `key`, is a literal outside the limit."""
        value = self.parse_constant(text or "")
        if value is not None and not self.is_allowed(value):
            raise ValueError(self.describe_violation(f"`{key}`", value))

    def parse_constant(self, text: str) -> str | None:
        """Return the value of the SQL in `text` if it is a single literal of this limit's type, and otherwise None."""
        match = re.fullmatch(_STRING_LITERAL if self.choices else _NUMBER_LITERAL, text.strip())
        if match is None or match[1].count(".") > 1:
            return None
        return match[1].strip().lower()

    def is_allowed(self, value: str) -> bool:
        """Return whether `value`, a result of `parse_constant`, is within the limit."""
        return value in self.choices if self.choices else self.low <= float(value) <= self.high


SHARE = Limit()
YEARLY_RATE = Limit(advice="It is a yearly fraction: write 0.12 for 12%.")
INTEREST_RATE = replace(YEARLY_RATE, confirmed=replace(YEARLY_RATE, low=-0.1, high=10))
MONTHS = Limit(high=1200, advice="It is a number of months.")


class BoundedSettings(FrozenModel):
    """The base class of sections in which keys that take SQL have limits."""

    limits: ClassVar[Mapping[str, Limit]] = {}

    @model_validator(mode="before")
    @classmethod
    def _quote_choices(cls, document: Any) -> Any:
        """Make `repayment = "bullet"` mean the string 'bullet', not a column of that name."""
        if not isinstance(document, dict):
            return document
        literals = {}
        for key, limit in cls.limits.items():
            value = str(document.get(key)).strip().lower()
            if value in limit.choices:
                literals[key] = f"'{value}'"
        return document | literals

    @model_validator(mode="after")
    def _check_constants(self) -> Self:
        for key, limit in self.limits.items():
            if limit.confirmed is None:  # otherwise it depends on [data], so `ModelSettings` checks it
                limit.check_constant(key, getattr(self, key))
        return self
