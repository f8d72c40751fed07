"""Calibrates a market-implied PD to observed defaults. It has no other parameter to fit."""

from functools import partial

from creditsql.models.fitted_model import FittedModel
from creditsql.models.market.spec import MarketModel
from creditsql.training.baseline import Baseline
from creditsql.training.calibration import fit_calibration
from creditsql.training.pd_fit_context import PdFitContext
from creditsql.training.predictor import PredictorFit, fit_predictor


def fit_pd(model: FittedModel, context: PdFitContext) -> FittedModel:
    """Return `model`, which holds the uncalibrated `MarketModel`, with its calibration and ratings.

    Raises:
        DataError: If the market-implied PD does not rank the training loans.
    """
    return fit_predictor(model, context, partial(_calibrate_market_model, model))


def _calibrate_market_model(model: FittedModel, context: PdFitContext) -> PredictorFit:
    histogram = Baseline.from_training_data(model, context.training).training
    calibration = fit_calibration(context.settings, histogram, histogram)
    return PredictorFit(MarketModel.model_validate({"type": context.settings.method, "calibration": calibration}))
