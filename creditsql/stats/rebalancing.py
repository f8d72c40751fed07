"""Changes the class balance of the loans that the coefficients are fitted on. Calibration reverses the change."""

import numpy as np

from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import Batch, BinnedRows

_NEIGHBOUR_COUNT = 5
_MAX_SEEDS = 10_000
_MAX_SYNTHETIC_LOANS = 100_000


def weight_majority_down(rows: BinnedRows, majority_class: int, ratio: float) -> BinnedRows:
    """Multiply the majority's weights by `ratio`. Weighting the minority up would overstate the sample size."""

    def scale_weights(batch: Batch) -> Batch:
        return batch._replace(weight=batch.weight * np.where(batch.target == majority_class, ratio, 1))

    return rows.map_batches(scale_weights)


def sample_majority_down(rows: BinnedRows, majority_class: int, ratio: float) -> BinnedRows:
    """Keep a share `ratio` of the majority, selected by each loan's hash."""

    def filter_batch(batch: Batch) -> Batch:
        is_kept = (batch.target != majority_class) | (batch.hash_byte < max(ratio * 256, 1))
        return Batch(*(array[..., is_kept] for array in batch))

    return rows.map_batches(filter_batch)


def apply_smote(
    rows: BinnedRows, majority_class: int, added_weight: float, woe: list[Array], range_counts: list[int]
) -> BinnedRows:
    """Add synthetic loans between minority loans and their nearest neighbours.

    It works on bin indexes, since imbalanced-learn's SMOTE rejects missing values. Two ranges are interpolated; any
    other pair of bins gives the bin of the nearer loan.

    Args:
        rows: The loans.
        majority_class: The more frequent target, 0 or 1.
        added_weight: The total weight of the synthetic loans.
        woe: Each feature's weight of evidence by bin, in which distances are measured.
        range_counts: Each feature's number of ranges; 0 for a categorical feature.
    """
    from sklearn.neighbors import NearestNeighbors

    sample, rng = rows.sample, np.random.default_rng(0)
    is_minority = sample.target != majority_class
    seeds, seed_of_loan = np.unique(sample.codes[:, is_minority], axis=1, return_inverse=True)  # in a fixed order
    weights = np.bincount(seed_of_loan, sample.weight[is_minority])
    selected = np.sort(rng.permutation(len(weights))[:_MAX_SEEDS])
    seeds, weights = seeds[:, selected], np.round(weights[selected], 9)
    count = int(min(added_weight, _MAX_SYNTHETIC_LOANS))
    if count < 1 or not len(selected):
        return rows

    coordinates = np.round(np.array([table[codes] for table, codes in zip(woe, seeds, strict=True)]).T, 6)
    neighbour_count = min(_NEIGHBOUR_COUNT + 1, len(selected))  # each seed is its own nearest neighbour
    search = NearestNeighbors(n_neighbors=neighbour_count, algorithm="kd_tree").fit(coordinates)
    _, neighbours = search.kneighbors(coordinates)
    origins = rng.choice(len(selected), count, p=weights / weights.sum())
    partners = neighbours[origins, rng.integers(min(1, neighbour_count - 1), neighbour_count, count)]

    start, end, fraction = seeds[:, origins].astype(int), seeds[:, partners].astype(int), rng.random(count)
    are_ranges = np.maximum(start, end) < np.array(range_counts)[:, None]
    codes = np.where(are_ranges, np.rint(start + fraction * (end - start)), np.where(fraction < 0.5, start, end))
    synthetic = Batch(
        codes=codes.astype(np.uint8),
        target=np.full(count, 1 - majority_class),
        weight=np.full(count, added_weight / count),
        hash_byte=np.zeros(count),
    )
    return rows.concatenate_rows(BinnedRows.from_batch(rows.sizes, synthetic))
