"""A PD that the user supplies as a SQL expression."""

from creditsql.features.feature import CountedBin, Feature
from creditsql.models.families import USER_SUPPLIED, PdFamily
from creditsql.models.pd_model import PdModel


class UserSuppliedPd(PdModel):
    """The model file stores only its `expression`, as `given` in the settings."""

    expression: str
    features: tuple[Feature[CountedBin], ...] = ()

    @property
    def family(self) -> PdFamily:
        return USER_SUPPLIED

    @property
    def description(self) -> str:
        return f"given as {self.expression}"


MODEL_CLASS = UserSuppliedPd
