"""Infers outcomes for declined applications from a model of the accepted ones."""

from collections.abc import Callable

import numpy as np

from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import Batch, BinnedRows, concatenate_batches

_PARCEL_COUNT = 10
PdFunction = Callable[[Batch], Array]


def infer_fuzzy(rejects: BinnedRows, predict_pd: PdFunction, odds_multiplier: float) -> BinnedRows:
    """Split each reject into a bad and a good row, weighted by its PD with the odds times `odds_multiplier`."""

    def split_loans(batch: Batch) -> Batch:
        pds = _multiply_odds(predict_pd(batch), odds_multiplier)
        bads = batch._replace(target=np.ones(len(pds)), weight=batch.weight * pds)
        goods = batch._replace(target=np.zeros(len(pds)), weight=batch.weight * (1 - pds))
        return concatenate_batches([bads, goods])

    return rejects.map_batches(split_loans)


def infer_parcelled(rejects: BinnedRows, predict_pd: PdFunction, odds_multiplier: float, accepts: Batch) -> BinnedRows:
    """Label rejects as bad at the default rate of `accepts` in their PD decile, with the odds multiplied."""
    accepted_pds = np.round(predict_pd(accepts), 12)
    edges = np.unique(np.quantile(accepted_pds, np.arange(1, _PARCEL_COUNT) / _PARCEL_COUNT, method="lower"))
    edges = edges[edges > accepted_pds.min()]
    parcels = np.searchsorted(edges, accepted_pds, side="right")
    observed_rates = np.bincount(parcels, accepts.weight * accepts.target) / np.bincount(parcels, accepts.weight)
    parcel_rates = _multiply_odds(observed_rates, odds_multiplier)

    def assign_outcomes(batch: Batch) -> Batch:
        rates = parcel_rates[np.searchsorted(edges, np.round(predict_pd(batch), 12), side="right")]
        return batch._replace(target=(batch.hash_byte + 0.5 < 256 * rates).astype(float))

    return rejects.map_batches(assign_outcomes)


def _multiply_odds(probability: Array, multiplier: float) -> Array:
    return np.asarray(probability * multiplier / (1 - probability + probability * multiplier))
