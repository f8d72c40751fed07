"""The LGD and EAD regressions, as the model file stores them."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from creditsql.features.feature import MAX_BIN_VALUE, Bin, Count, Feature, check_unique_names
from creditsql.schema.frozen_model import FrozenModel


class LossBin(Bin):
    """A bin's coefficient, and the mean target of its training loans."""

    coefficient: Annotated[float, Field(ge=-MAX_BIN_VALUE, le=MAX_BIN_VALUE)]
    mean: float | None = None


class LossFeature(Feature[LossBin]):
    """A feature of a loss regression, with the p-value of its significance test."""

    p_value: float


class LossRegression(FrozenModel):
    """An intercept plus one coefficient for each feature's bin. With no features it is a constant."""

    intercept: float
    decimals: Annotated[int, Field(ge=0, le=8)]
    features: Annotated[tuple[LossFeature, ...], AfterValidator(check_unique_names)]
    loans: Count
    mean: float

    @model_validator(mode="after")
    def _check_rounding(self) -> Self:
        for feature in self.features:
            for entry in feature.bins:
                if round(entry.coefficient, self.decimals) != entry.coefficient:
                    raise ValueError(
                        f"the coefficient {entry.coefficient} of {feature.name!r} "
                        f"has more than {self.decimals} decimals"
                    )
        return self


class RecoveryModel(FrozenModel):
    """The two-stage LGD model: LGD = 1 - probability of any recovery * recovery rate.

    Attributes:
        chance: The log-odds of any recovery. None if every default has a recovery.
        rate: The recovery rate, given a recovery.
    """

    chance: LossRegression | None = None
    rate: LossRegression
