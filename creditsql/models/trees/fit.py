"""Fits a random forest or histogram gradient boosting with scikit-learn."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from threadpoolctl import threadpool_limits

from creditsql.config.pd_methods import BoostingSettings, ForestSettings, TreeSettings
from creditsql.errors import DataError
from creditsql.features.binning import CategoricalBinning
from creditsql.models.development import TreeTrial
from creditsql.models.fitted_model import FittedModel
from creditsql.models.trees.sklearn_reader import MAX_MAGNITUDE, EncodedColumn, Encoding, read_trees
from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import EventCounts
from creditsql.stats.discrimination import compute_auc
from creditsql.stats.performance import compute_log_loss
from creditsql.stats.rare_values import ObservedValues
from creditsql.stats.rounding import round_significant
from creditsql.training.calibration import fit_calibration
from creditsql.training.design_matrix import sample_design_matrix
from creditsql.training.pd_fit_context import PdFitContext
from creditsql.training.predictor import PredictorFit, fit_predictor
from creditsql.training.score_histogram import ScoreHistogram
from creditsql.training.sklearn_adapter import TreeNodes, read_boosting_trees, read_forest_trees

_PRIOR_LOANS = 20  # shrinks a small category's default rate towards the overall rate
_MIN_PD = 1e-5  # a forest can predict exactly 0, which has no log-odds


class _EnsembleSize(NamedTuple):
    tree_count: int
    depth: int


class TreeTrainer(ABC):
    """Samples and encodes the training loans, and fits a scikit-learn estimator to any subset of them.

    Raises:
        DataError: If every feature is empty.
    """

    def __init__(self, context: PdFitContext, options: TreeSettings) -> None:
        self.options = options
        self.design = design = sample_design_matrix(context, options.sample)
        names = [name for name, values in design.columns.items() if not np.isnan(values).all()]
        if not names:
            raise DataError("Every feature is empty, so there is nothing to fit. List others in `features`.")
        categorical_names = [name for name in names if isinstance(design.binnings[name], CategoricalBinning)]
        # Boosting moves categorical columns to the front, so they start there.
        self._columns = [
            EncodedColumn(name, self._encode_categories(design.count_by_category(name))) for name in categorical_names
        ]
        self._columns += [EncodedColumn(name) for name in names if name not in categorical_names]
        self.encoding = Encoding(list(self._columns), design.binnings)
        self.matrix = self.encode_columns(design.columns)

    def encode_columns(self, columns: dict[str, Array]) -> Array:
        """Convert `columns`, which have the form of `DesignMatrix.columns`, to the estimator's matrix."""
        encoded = []
        for column in self._columns:
            values = columns[column.feature]
            if column.by_bin is None:
                encoded.append(np.clip(values, -MAX_MAGNITUDE, MAX_MAGNITUDE))
            else:
                encoded.append(column.by_bin[values.astype(int)])
        return np.column_stack(encoded)

    def fit_estimator(self, size: _EnsembleSize, rows: Array | slice = slice(None)) -> Any:
        """Return an estimator fitted to `rows` of the matrix."""
        estimator = self._create_estimator(
            size.tree_count, max_depth=size.depth, min_samples_leaf=self.options.min_leaf, random_state=0
        )
        weight = self.design.weight[rows]
        with threadpool_limits(1, "openmp"):  # boosting's threads stall on a busy machine, and gain little on a sample
            return estimator.fit(self.matrix[rows], self.design.target[rows], None if (weight == 1).all() else weight)

    def predict_out_of_fold(self, tree_counts: list[int], depth: int) -> dict[int, Array]:
        """Return each loan's PD from a fit to the other folds, for each of `tree_counts`.

        Each fold is fitted once: a smaller ensemble is a prefix of the largest.

        Raises:
            DataError: If the other folds have only one class.
        """
        folds = self.design.sample_hash % self.options.folds
        pds = {tree_count: np.zeros(len(folds)) for tree_count in tree_counts}
        for fold in np.unique(folds):
            is_test = folds == fold
            if len(np.unique(self.design.target[~is_test])) < 2:
                raise DataError(
                    "There are too few defaults to cross-validate. Set `trees` and `depth` to one value each."
                )
            estimator = self.fit_estimator(_EnsembleSize(max(tree_counts), depth), ~is_test)
            for tree_count, stage_pds in enumerate(self._predict_stages(estimator, self.matrix[is_test]), start=1):
                if tree_count in pds:
                    pds[tree_count][is_test] = stage_pds
        return pds

    @abstractmethod
    def move_rare_thresholds(self, estimator: Any) -> None:
        """Move the thresholds of `estimator` off rare values, in place. Each row of the matrix keeps its leaves."""

    def _move_thresholds(self, trees: list[TreeNodes], precision: type[np.floating[Any]]) -> None:
        """`precision` is the type to which the estimator casts a value before comparing it."""
        for index, column in enumerate(self._columns):
            if column.by_bin is not None:
                continue
            observed = ObservedValues(self.matrix[:, index].astype(precision).astype(float))
            for tree in trees:
                for node in np.flatnonzero(tree.column == index):
                    tree.threshold[node] = observed.raise_if_rare(tree.threshold[node])

    @abstractmethod
    def _encode_categories(self, counts: EventCounts) -> Array:
        """Return the matrix value of each bin of a categorical feature."""

    @abstractmethod
    def _create_estimator(self, tree_count: int, **parameters: int) -> Any: ...

    @abstractmethod
    def _predict_stages(self, estimator: Any, matrix: Array) -> Iterator[Array]:
        """Yield the PDs from the first tree, the first two trees, and so on."""


class _ForestTrainer(TreeTrainer):
    def __init__(self, context: PdFitContext) -> None:
        super().__init__(context, context.settings.forest or ForestSettings())

    def move_rare_thresholds(self, estimator: Any) -> None:
        self._move_thresholds(read_forest_trees(estimator), np.float32)

    def _encode_categories(self, counts: EventCounts) -> Array:
        """Rank the categories by smoothed default rate. An unseen category gets the overall rate."""
        loans, defaults = counts
        prior_weight = _PRIOR_LOANS * self.design.weight.mean()
        rates = (defaults + prior_weight * defaults.sum() / loans.sum()) / (loans + prior_weight)
        _, ranks = np.unique(np.round(rates, 12), return_inverse=True)
        return np.asarray(ranks, dtype=float)

    def _create_estimator(self, tree_count: int, **parameters: int) -> Any:
        return RandomForestClassifier(tree_count, n_jobs=-1, **parameters)

    def _predict_stages(self, estimator: Any, matrix: Array) -> Iterator[Array]:
        pd_sums, rounded_matrix = np.zeros(len(matrix)), matrix.astype(np.float32)
        for tree_count, tree in enumerate(estimator.estimators_, start=1):
            pd_sums += tree.predict_proba(rounded_matrix)[:, 1]
            yield pd_sums / tree_count


class _BoostingTrainer(TreeTrainer):
    def __init__(self, context: PdFitContext) -> None:
        options = context.settings.boosting or BoostingSettings()
        self._learning_rate = options.learning_rate
        super().__init__(context, options)

    def move_rare_thresholds(self, estimator: Any) -> None:
        self._move_thresholds(read_boosting_trees(estimator), np.float64)

    def _encode_categories(self, counts: EventCounts) -> Array:
        """Number the observed categories, which boosting splits natively. An unseen category is missing."""
        is_observed = counts.loans > 0
        return np.where(is_observed, np.cumsum(is_observed) - 1, np.nan)

    def _create_estimator(self, tree_count: int, **parameters: int) -> Any:
        return HistGradientBoostingClassifier(
            max_iter=tree_count,
            learning_rate=self._learning_rate,
            l2_regularization=5.0,
            max_leaf_nodes=None,
            early_stopping=False,
            categorical_features=[column.by_bin is not None for column in self._columns],
            **parameters,
        )

    def _predict_stages(self, estimator: Any, matrix: Array) -> Iterator[Array]:
        with threadpool_limits(1, "openmp"):
            for probabilities in estimator.staged_predict_proba(matrix):
                yield probabilities[:, 1]


_TRAINER_BY_METHOD: dict[str, Callable[[PdFitContext], TreeTrainer]] = {
    "forest": _ForestTrainer,
    "boosting": _BoostingTrainer,
}


def fit_pd(model: FittedModel, context: PdFitContext) -> FittedModel:
    """Return `model` with a fitted `TreeEnsemble`. Lists of `trees` or `depth` are searched by cross-validation.

    Raises:
        DataError: If there are too few defaults to cross-validate, or no tree has a split.
        ProjectError: If the ensemble is too large to compile.
    """
    return fit_predictor(model, context, _fit_tree_ensemble)


def _fit_tree_ensemble(context: PdFitContext) -> PredictorFit:
    settings = context.settings
    trainer = _TRAINER_BY_METHOD[settings.method](context)
    tree_counts, depths = _list_choices(trainer.options.trees), _list_choices(trainer.options.depth)
    best_size = _EnsembleSize(tree_counts[0], depths[0])
    histograms = {}
    if len(tree_counts) * len(depths) > 1 or settings.calibration:
        histograms = _run_cross_validation(trainer, tree_counts, depths)
    trials = {size: _build_trial(size, histogram) for size, histogram in histograms.items()}
    if trials:
        best_size = min(trials, key=lambda size: trials[size].log_loss)
        trials[best_size] = trials[best_size].replace(chosen=True)
    if len(trials) > 1:
        context.diagnostics.add_info(
            "tree_search",
            f"Cross-validation chose {best_size.tree_count} trees of depth {best_size.depth}, "
            f"the best of {len(trials)} tried.",
        )

    estimator = trainer.fit_estimator(best_size)
    trainer.move_rare_thresholds(estimator)
    predictor = read_trees(estimator, trainer.encoding)
    if settings.calibration or settings.long_run_rate:
        in_sample = trainer.design.build_histogram(estimator.predict_proba(trainer.matrix)[:, 1])
        out_of_sample = histograms.get(best_size, in_sample)
        predictor = predictor.replace(calibration=fit_calibration(settings, out_of_sample, in_sample, _MIN_PD))
    return PredictorFit(predictor, "no tree splits on it", trainer.design.sample_size, tuple(trials.values()))


def _list_choices(setting: int | tuple[int, ...]) -> list[int]:
    return [setting] if isinstance(setting, int) else sorted(set(setting))


def _run_cross_validation(
    trainer: TreeTrainer, tree_counts: list[int], depths: list[int]
) -> dict[_EnsembleSize, ScoreHistogram]:
    histograms = {}
    for depth in depths:
        for tree_count, pds in trainer.predict_out_of_fold(tree_counts, depth).items():
            histograms[_EnsembleSize(tree_count, depth)] = trainer.design.build_histogram(pds)
    return histograms


def _build_trial(size: _EnsembleSize, histogram: ScoreHistogram) -> TreeTrial:
    pds = np.clip(histogram.pds, _MIN_PD, 1 - _MIN_PD)
    return TreeTrial(
        trees=size.tree_count,
        depth=size.depth,
        auc=round_significant(compute_auc(histogram.counts), 6),
        log_loss=round_significant(compute_log_loss(pds, histogram.counts), 7),
    )
