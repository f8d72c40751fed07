"""The `[audits]` section of the project file."""

from typing import Literal, Self

from pydantic import NonNegativeFloat, model_validator

from creditsql.config.pd import Share
from creditsql.schema.frozen_model import FrozenModel

Severity = Literal["block", "warn", "skip"]


class AuditSettings(FrozenModel):
    """The `[audits]` section: the thresholds of the built-in audits, and overrides of any audit's severity."""

    max_psi: NonNegativeFloat = 0.25
    max_missing_rise: Share = 0.1
    max_unseen: Share = 0.05
    block: tuple[str, ...] = ()
    warn: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check_unique_names(self) -> Self:
        for name in self.audit_names:
            if self.audit_names.count(name) > 1:
                raise ValueError(f"the audit {name!r} must appear only once in `block`, `warn` and `skip`")
        return self

    @property
    def audit_names(self) -> tuple[str, ...]:
        """The audits whose severity is overridden."""
        return (*self.block, *self.warn, *self.skip)

    def get_severity(self, audit: str, default: Severity) -> Severity:
        """Return the severity that this section gives `audit`, or `default` if it gives none."""
        if audit in self.block:
            return "block"
        if audit in self.warn:
            return "warn"
        if audit in self.skip:
            return "skip"
        return default
