"""The calibration of a predicted PD."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from creditsql.schema.frozen_model import FrozenModel
from creditsql.schema.ordering import check_strictly_increasing, format_numbers


class Calibration(FrozenModel):
    """The function from a model's raw log-odds to calibrated log-odds.

    Attributes:
        intercept: The intercept of the linear calibration.
        slope: The slope of the linear calibration.
        knots: Pairs of raw and calibrated log-odds. If there are any, the function is piecewise linear through them.
        floor: The raw PD is first clamped to [floor, 1 - floor].
    """

    intercept: float = 0.0
    slope: PositiveFloat = 1.0
    knots: tuple[tuple[float, float], ...] = ()
    floor: Annotated[float, Field(ge=1e-15, lt=0.5)] = 1e-12

    @model_validator(mode="after")
    def _check_knots(self) -> Self:
        check_strictly_increasing([raw for raw, _ in self.knots], "the raw log-odds of `knots`")
        calibrated = [value for _, value in self.knots]
        if any(low > high for low, high in pairwise(calibrated)):
            raise ValueError(f"the calibrated log-odds of `knots` must not decrease, got {format_numbers(calibrated)}")
        return self
