"""The distribution of a column in training. Scoring compares its input with it, to detect a change of units."""

from creditsql.schema.frozen_model import FrozenModel


class ColumnProfile(FrozenModel):
    """Summary statistics of one training column.

    Attributes:
        missing: The share of loans with no value.
        zeros: The share of the numbers that are 0. None if the column has only a few distinct values.
        range: The minimum and the maximum, each rounded outwards if fewer than ten loans have it.
        sizes: The 1st, 5th, 50th, 95th and 99th percentiles of the non-zero absolute values.
        rare: The share of the text values that occur only once or are in no bin.
    """

    missing: float
    zeros: float | None = None
    range: tuple[float, float] | None = None
    sizes: tuple[float, float, float, float, float] | None = None
    rare: float | None = None
