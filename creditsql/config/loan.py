"""The `[loan]` and `[default_curve]` sections of the project file."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from creditsql.config.limits import INTEREST_RATE, MONTHS, BoundedSettings, Limit
from creditsql.schema.frozen_model import FrozenModel, SqlText
from creditsql.schema.ordering import format_numbers

_MAX_CURVE_POINTS = 36  # each point adds a term to every lifetime sum in the SQL


class LoanSettings(BoundedSettings):
    """The `[loan]` section: the contractual terms from which a repayment schedule is computed."""

    interest_rate: SqlText | None = None
    term: SqlText | None = None
    months_on_book: SqlText | None = None
    remaining_term: SqlText | None = None
    repayment: SqlText | None = None
    payment_months: Literal[1, 3, 6, 12] = 1

    limits = {  # noqa: RUF012
        "interest_rate": INTEREST_RATE,
        "term": Limit(1, MONTHS.high, MONTHS.advice),
        "months_on_book": MONTHS,
        "remaining_term": Limit(0, MONTHS.high, "It is a number of months, and 0 for a loan past its maturity."),
        "repayment": Limit(choices=("amortising", "bullet", "revolving")),
    }

    @property
    def is_seasoned(self) -> bool:
        """Whether loans are measured at their current age, not at origination."""
        return bool(self.months_on_book or self.remaining_term)


def _validate_curve(points: dict[int, float]) -> dict[int, float]:
    """Return the cumulative default rates in order of month."""
    sorted_points = dict(sorted(points.items()))
    rates = list(sorted_points.values())
    if any(earlier > later for earlier, later in pairwise(rates)) or not any(rates):
        raise ValueError(f"the cumulative default rate must exceed 0 and never fall, got {format_numbers(rates)}")
    if len(rates) > _MAX_CURVE_POINTS:
        raise ValueError(
            f"the curve must have at most {_MAX_CURVE_POINTS} points, got {len(rates)}. Use one for each year"
        )
    return sorted_points


Cumulative = Annotated[dict[PositiveInt, Annotated[float, Field(ge=0, lt=1)]], AfterValidator(_validate_curve)]


class CurveSettings(FrozenModel):
    """The `[default_curve]` section: the timing of defaults over months on book.

    The curve is fitted if `months_observed` is set, or supplied as `cumulative`. With neither, the hazard is constant.
    """

    months_observed: SqlText | None = None
    defaulted: SqlText | None = None
    cumulative: Cumulative | None = None
    behavioural: bool = False

    @model_validator(mode="after")
    def _check_curve_source(self) -> Self:
        if self.months_observed and self.cumulative:
            raise ValueError("set `months_observed` to fit the curve or `cumulative` to supply it, not both")
        if self.defaulted and not self.months_observed:
            raise ValueError(f"`defaulted` ({self.defaulted}) is used to fit the curve, which needs `months_observed`")
        return self

    @property
    def is_constant(self) -> bool:
        """Whether the hazard is the same in every month."""
        return not (self.months_observed or self.cumulative)
