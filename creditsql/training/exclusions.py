"""Why a column is not a candidate feature."""

from enum import Enum, auto
from typing import NamedTuple


class ExclusionCode(Enum):
    LEAK = auto()
    PROTECTED_ATTRIBUTE = auto()
    OUTCOME = auto()
    STRATEGY_GROUP = auto()
    ROLE = auto()
    USER_EXCLUDED = auto()
    UNSUPPORTED_TYPE = auto()
    UNREADABLE = auto()
    UNINFORMATIVE = auto()
    HIGH_CARDINALITY = auto()
    INHERITED = auto()


_INHERITABLE_CODES = frozenset(
    {ExclusionCode.LEAK, ExclusionCode.PROTECTED_ATTRIBUTE, ExclusionCode.OUTCOME, ExclusionCode.STRATEGY_GROUP}
)


class Exclusion(NamedTuple):
    """The exclusion of one column.

    Attributes:
        code: The category of the cause. Programs branch on it, never on `reason`.
        reason: The text of the selection table and of `creditsql init`.
    """

    code: ExclusionCode
    reason: str

    @classmethod
    def from_leak(cls, description: str) -> Exclusion:
        return cls(ExclusionCode.LEAK, f"likely leak: {description}")

    @classmethod
    def from_protected_attribute(cls, attribute: str) -> Exclusion:
        return cls(ExclusionCode.PROTECTED_ATTRIBUTE, f"appears to be {attribute}")

    @property
    def is_inheritable(self) -> bool:
        """Whether a column derived from this one is excluded too. A feature derived from an id or a date is not."""
        return self.code in _INHERITABLE_CODES
