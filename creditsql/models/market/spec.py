"""A market-implied PD, as the model file stores it."""

from typing import Literal

from creditsql.models.pd_model import Predictor


class MarketModel(Predictor):
    """Its inputs are in the settings, under `[pd.merton]` or `[pd.cds]`."""

    type: Literal["merton", "cds"]

    @property
    def description(self) -> str:
        prices = "share prices, by Merton's model" if self.type == "merton" else "credit spreads or bond prices"
        return f"implied by {prices}" + (", then calibrated" if self.calibration else "")


MODEL_CLASS = MarketModel
