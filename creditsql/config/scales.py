"""The score scale and the rating scale."""

from math import log
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from creditsql.schema.frozen_model import FrozenModel
from creditsql.schema.ordering import check_strictly_increasing


class ScoreLink(FrozenModel):
    """The function from a score to the log-odds of default.

    It is (offset - score) / factor, or piecewise linear through `knots`, which are pairs of score and log-odds.
    """

    offset: float
    factor: PositiveFloat
    knots: tuple[tuple[float, float], ...] = ()

    @model_validator(mode="after")
    def _check_knots(self) -> Self:
        check_strictly_increasing([score for score, _ in self.knots], "the scores of `knots`")
        log_odds = [value for _, value in reversed(self.knots)]
        check_strictly_increasing(log_odds, "the log-odds of `knots`, from the last to the first,")
        return self

    @classmethod
    def from_odds(cls, base_score: float, base_odds: float, pdo: float) -> Self:
        """Return the linear link with these scaling parameters.

        Args:
            base_score: The score at `base_odds`.
            base_odds: The odds of good to bad at `base_score`.
            pdo: The points to double the odds.
        """
        factor = pdo / log(2)
        return cls(offset=base_score - factor * log(base_odds), factor=factor)


class RatingScale(FrozenModel):
    """The PDs that separate the ratings. Rating 1 has the PDs below the first cut."""

    cuts: tuple[Annotated[float, Field(gt=0, lt=1)], ...]
    labels: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check_cuts_and_labels(self) -> Self:
        check_strictly_increasing(self.cuts, "`cuts`")
        rating_count = len(self.cuts) + 1
        if self.labels and len(self.labels) != rating_count:
            raise ValueError(f"`labels` must have one label for each of {rating_count} ratings, got {len(self.labels)}")
        return self
