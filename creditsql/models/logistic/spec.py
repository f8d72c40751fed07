"""Logistic regression on raw features, as the model file stores it."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from creditsql.features.binning import NumericBinning
from creditsql.features.feature import CountedBin, Feature
from creditsql.models.pd_model import Coefficient, Predictor


class LogisticBin(CountedBin):
    coefficient: float | None = None  # of a category, or of a missing number that is not imputed
    std_error: float | None = None
    p_value: float | None = None


class LogisticFeature(Feature[LogisticBin]):
    """A number adds coefficient x value to the log-odds, and a category its bin's coefficient."""

    coefficient: float | None = None
    std_error: float | None = None
    p_value: float | None = None
    fill_rule: str | None = None  # SQL, tried first for a missing or infinite number
    fill: float | None = None  # tried next
    reference: float = 0.0  # its contribution for the average loan, which reasons compare with

    @model_validator(mode="after")
    def _check_coefficients(self) -> Self:
        if isinstance(self.binning, NumericBinning):
            required = [self.coefficient, self.bins[-1].coefficient if self.fill is None else self.fill]
        else:
            required = [entry.coefficient for entry in self.bins]
        if None in required:
            raise ValueError(f"{self.name!r} lacks a coefficient, or a fill for its missing values")
        return self


class LogisticModel(Predictor):
    """The log-odds of default are `intercept` plus the contribution of each feature."""

    type: Literal["logistic"] = "logistic"
    intercept: float
    intercept_std_error: float | None = None
    features: Annotated[tuple[LogisticFeature, ...], Field(min_length=1)]  # type: ignore[assignment]

    @property
    def expressions(self) -> list[str]:
        return [feature.fill_rule for feature in self.features if feature.fill_rule]

    @property
    def description(self) -> str:
        return f"a logistic regression on {len(self.features)} features"

    def list_coefficients(self) -> list[Coefficient]:
        rows = [Coefficient("intercept", self.intercept, self.intercept_std_error)]
        for feature in self.features:
            rows.append(Coefficient(feature.name, feature.coefficient, feature.std_error, feature.p_value))
            for entry in feature.bins:
                name = f"{feature.name} = {entry.bin}"
                rows.append(Coefficient(name, entry.coefficient, entry.std_error, entry.p_value))
        return [row for row in rows if row.coefficient is not None]


MODEL_CLASS = LogisticModel
