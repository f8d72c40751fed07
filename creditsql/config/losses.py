"""The `[lgd]` and `[ead]` sections: loss given default and exposure at default."""

from typing import Self

from pydantic import model_validator

from creditsql.config.pd import CandidateSettings
from creditsql.schema.frozen_model import SqlText


class LgdSettings(CandidateSettings):
    recovered: SqlText | None = None

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.recovered is None and self.given is None:
            raise ValueError("set `recovered`, the money recovered after default, or take the LGD as `given`")
        return self


class EadSettings(CandidateSettings):
    amount: SqlText | None = None
    at_default: SqlText | None = None
    balance: SqlText | None = None
    limit: SqlText | None = None
    ccf: SqlText | None = None

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if not (self.amount or self.balance or self.given):
            raise ValueError("set `amount`, the amount lent or drawn, or take the EAD as `given`")
        if self.at_default and not self.amount:
            raise ValueError("`at_default` needs `amount`, to which it is compared")
        if self.limit and not (self.at_default or self.ccf or self.given):
            raise ValueError("`limit` needs `at_default` to fit a conversion factor, or a given `ccf`")
        return self

    @property
    def fitted(self) -> bool:
        """Whether the credit conversion factor is fitted."""
        return bool(self.at_default) and not (self.given or self.ccf)
