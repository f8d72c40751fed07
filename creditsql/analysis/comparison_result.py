"""The result of `creditsql compare`. It is stored in `target/` for the report."""

import hashlib

from creditsql.models.fitted_model import FittedModel
from creditsql.schema.frozen_model import FrozenModel

COMPARISON_FILE = "comparison.json"


class ModelMetrics(FrozenModel):
    """One model on the holdout. Differences are from the first model, the champion."""

    model: str
    auc: float
    auc_low: float | None
    auc_high: float | None
    auc_difference: float | None
    p_value: float | None
    pd: float
    default_rate: float
    brier: float
    log_loss: float
    hosmer_lemeshow_p: float | None
    el: float | None
    realised_loss: float | None
    sql_bytes: int
    seconds: float
    description: str


class CalibrationBand(FrozenModel):
    """One decile of the holdout, by one model's PD."""

    model: str
    loans: float
    pd: float
    default_rate: float


class Comparison(FrozenModel):
    """The field names are the keys of the stored file."""

    champion: str  # from `compute_champion_digest`
    loans: float
    contenders: tuple[ModelMetrics, ...]
    bands: tuple[CalibrationBand, ...]
    notes: tuple[str, ...] = ()


def compute_champion_digest(model: FittedModel) -> str:
    """Hash what a comparison depends on. Unlike the fingerprint, it does not change with a cut-off or a segment."""
    components = model.model_dump_json(include={"scorecard", "predictor", "recovery", "ccf"}, exclude_defaults=True)
    settings = model.settings.model_dump_json(include={"pd": {"given", "merton", "cds"}, "lgd": True, "ead": True})
    return hashlib.sha256((components + settings).encode()).hexdigest()[:16]
