"""The `[strategy]` and `[validation]` sections of the project file."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from creditsql.config.pd import Rate
from creditsql.schema.frozen_model import FrozenModel, SqlText

Period = Literal["year", "quarter", "month"]


class StrategySettings(FrozenModel):
    """The `[strategy]` section: the approval cut-off, and the inputs of its profit and fairness analyses."""

    cutoff: float | None = None
    cutoff_pd: Rate | None = None
    group: str | None = None
    interest_rate: SqlText | None = None
    term: SqlText | None = None
    funding_rate: Annotated[float, Field(ge=0, lt=1)] = 0.0

    @model_validator(mode="after")
    def _check_single_cutoff(self) -> Self:
        if self.cutoff is not None and self.cutoff_pd is not None:
            raise ValueError(
                f"set a score in `cutoff` or a PD in `cutoff_pd`, not both, got {self.cutoff:g} and {self.cutoff_pd:g}"
            )
        return self

    @property
    def has_cutoff(self) -> bool:
        return self.cutoff is not None or self.cutoff_pd is not None

    def without_profit_terms(self) -> Self:
        """Return a copy without the keys that only the profit analysis reads."""
        return self.replace(interest_rate=None, term=None, funding_rate=0.0)


class ValidationSettings(FrozenModel):
    """The `[validation]` section: the report's tests. It affects no score, so the model file does not store it."""

    later: str | None = None
    later_where: SqlText | None = None
    folds: NonNegativeInt = 5
    periods: NonNegativeInt = 4
    period: Period | None = None
    refit_loans: Annotated[int, Field(ge=100)] = 200_000

    @model_validator(mode="after")
    def _check_folds(self) -> Self:
        if self.folds == 1:
            raise ValueError("`folds` must be 2 or more, or 0 for no cross-validation, got 1")
        return self
