"""A binned feature, with the training counts of each bin."""

from itertools import zip_longest
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator

from creditsql.features.binning import Binning
from creditsql.schema.frozen_model import FrozenModel
from creditsql.schema.names import normalize_name

Count = NonNegativeInt | NonNegativeFloat  # fractional under sample weights
MAX_BIN_VALUE = 1_000_000  # keeps every sum within a BIGINT


class Bin(FrozenModel):
    """A bin's label, and the number of training loans in it."""

    bin: str
    loans: Count


class CountedBin(Bin):
    """A bin that also counts its defaults."""

    defaults: Count


class Feature[AnyBin: Bin](FrozenModel):
    """A feature's binning, with one entry in `bins` for each of the binning's labels."""

    name: str
    binning: Annotated[Binning, Field(discriminator="type")]
    bins: tuple[AnyBin, ...]

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        actual_labels = [entry.bin for entry in self.bins]
        for actual, expected in zip_longest(actual_labels, self.binning.labels):
            if actual != expected:
                raise ValueError(
                    f"the bins of {self.name!r} do not match its cuts or groups: expected {expected!r}, got {actual!r}"
                )
        return self


def check_unique_names(features: tuple[Feature[Any], ...]) -> tuple[Feature[Any], ...]:
    """Return `features`. Raise ValueError if two have the same normalized name."""
    keys = [normalize_name(feature.name) for feature in features]
    for feature, key in zip(features, keys, strict=True):
        if keys.count(key) > 1:
            raise ValueError(f"the feature {feature.name!r} is listed twice")
    return features
