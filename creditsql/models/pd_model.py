"""The interface that every PD model implements. `families.py` lists the implementations."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

from creditsql.features.feature import CountedBin, Feature
from creditsql.models.calibration import Calibration
from creditsql.models.families import PdFamily, get_family
from creditsql.schema.frozen_model import FrozenModel


class Coefficient(NamedTuple):
    """One row of a PD model's table of coefficients."""

    feature: str
    coefficient: float | None
    std_error: float | None = None
    p_value: float | None = None


class PdModel(FrozenModel):
    """The parameters of a probability of default (PD) model.

    Attributes:
        features: The binned inputs, against whose training counts drift is measured.
    """

    if TYPE_CHECKING:  # each subclass declares the field, because the order of fields is part of the file format

        @property
        def features(self) -> tuple[Feature[Any], ...]: ...

    @property
    @abstractmethod
    def family(self) -> PdFamily: ...

    @property
    @abstractmethod
    def description(self) -> str:
        """A noun phrase that completes "PD is ..."."""

    @property
    def expressions(self) -> list[str]:
        """The SQL expressions that it was fitted on, in addition to its features."""
        return []

    @property
    def importances(self) -> dict[str, float | None]:
        """Each feature's importance, for a model that has no coefficients."""
        return {}

    def list_coefficients(self) -> list[Coefficient]:
        return []

    def check_size(self, dialect: str) -> None:
        """Raise ProjectError if the model is too large to run in `dialect`."""


class Predictor(PdModel):
    """A PD model whose output is a probability, from which the score is derived."""

    type: str
    calibration: Calibration | None = None
    features: tuple[Feature[CountedBin], ...] = ()

    @property
    def family(self) -> PdFamily:
        return get_family(self.type)


def parse_predictor(document: object) -> Predictor:
    """Validate the `predictor` of a model file with the class of the family that its `type` names.

    Raises:
        ValueError: If `type` is missing or names no family of predictors, or the rest is invalid.
    """
    if isinstance(document, Predictor):
        return document
    method = document.get("type") if isinstance(document, dict) else None
    model_class = get_family(str(method)).load_module("spec").MODEL_CLASS
    if not issubclass(model_class, Predictor):
        raise ValueError(f"type {method!r} belongs under `scorecard`")
    predictor: Predictor = model_class.model_validate(document)
    return predictor
