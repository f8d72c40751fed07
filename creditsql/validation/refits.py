"""Cross-validation and walk-forward tests. Each fold repeats the whole fit of PD, from bins to points."""

from dataclasses import dataclass, replace
from datetime import date

import pandas as pd

from creditsql.backends.engine import Engine
from creditsql.config.data import ReaderOptions
from creditsql.config.review import Period
from creditsql.datasets.sampler import compute_hash_threshold, count_rows
from creditsql.diagnostics import suppress_logging
from creditsql.errors import DataError, ProjectError
from creditsql.models.fitted_model import FittedModel
from creditsql.readers.source import Source
from creditsql.sqlgen.templates import render_sql
from creditsql.training.fit_model import fit_pd_model
from creditsql.validation import ranking
from creditsql.validation.dataset import ValidationDataset, build_test_roles, open_dataset
from creditsql.validation.observables import Observables
from creditsql.validation.periods import MONTHS_PER_PERIOD, choose_period, format_period, get_first_day
from creditsql.validation.totals import aggregate_scores

_METRICS = ["loans", "defaults", "default_rate", "pd", "auc", "auc_low", "auc_high", "gini", "ks", "brier", "log_loss"]
_MAX_PERIODS = 12


@dataclass(frozen=True)
class Fold:
    """Tests on random fold `index` of `count`, or on the loans originated from `start` until `end`."""

    index: int = 0
    count: int = 1
    start: date | None = None
    end: date | None = None
    train_before: date | None = None  # the training loans were originated before this date


class Refitter:
    """Stages a bounded sample of the loans once, and fits PD on folds of it."""

    def __init__(
        self, model: FittedModel, dataset: ValidationDataset, rejects: Source | None, max_loans: int, engine: Engine
    ) -> None:
        """Stage about `max_loans` loans of `dataset` on `engine`, where the folds are fitted.

        Raises:
            ProjectError: If creditsql did not fit the PD of `model`.
        """
        if model.development.training is None:
            raise ProjectError("This PD was not fitted here, so there is nothing to fit again in each fold.")
        self._settings = model.settings
        self._dataset = dataset
        self._rejects = rejects
        self._engine = engine
        source_engine = dataset.training.engine
        hash_threshold = compute_hash_threshold(count_rows(source_engine, dataset.relation), max_loans)
        self.is_sampled = hash_threshold is not None
        sample = render_sql("validation/refit_sample.sql", loans=dataset.relation, hash_threshold=hash_threshold)
        if engine is source_engine:
            self._sample = engine.stage_query(sample)
        else:
            self._sample = engine.register_table(source_engine.fetch_arrow(sample))

    def cross_validation(self, folds: int) -> pd.DataFrame:
        """Return the metrics on each of `folds` random folds, after a fit to the others."""
        rows = [{"fold": index + 1} | self._evaluate_fold(Fold(index, folds)) for index in range(folds)]
        return _build_table(rows, "fold")

    def walk_forward(self, periods: int, period: Period | None) -> pd.DataFrame:
        """Return the metrics on each of the last `periods` periods, after a fit to what was known before it.

        Raises:
            ProjectError: If the loans have no origination date.
        """
        if self._dataset.training.roles.date is None:
            raise ProjectError("A walk-forward test needs `date` in [data]: when each loan was made.")
        months = [month for (month,) in self._engine.run_query(render_sql("validation/months.sql", loans=self._sample))]
        period = period or choose_period(months, _MAX_PERIODS)
        period_months = MONTHS_PER_PERIOD[period]
        # A default is known at once and a good loan only when its horizon ends, so younger loans would be all bad.
        horizon = self._settings.pd.horizon
        lag_months = horizon if isinstance(horizon, int) and self._dataset.observables.outcome_date else 0
        starts = sorted({month // period_months * period_months for month in months})
        testable_starts = [start for start in starts if start - lag_months > min(months)]
        rows = []
        for start in testable_starts[-periods:]:
            fold = Fold(
                start=get_first_day(start),
                end=get_first_day(start + period_months),
                train_before=get_first_day(start - lag_months),
            )
            rows.append({"period": format_period(start, period)} | self._evaluate_fold(fold))
        return _build_table(rows, "period")

    def _evaluate_fold(self, fold: Fold) -> dict[str, object]:
        """A fold that cannot be fitted, for example for lack of defaults, gives the reason in place of metrics."""
        roles = replace(self._dataset.training.roles, where=None, holdout=0.0, loss_expressions=())
        try:
            with suppress_logging():
                model = fit_pd_model(self._settings, self._open_fold(fold, is_test=False), self._rejects, roles)
        except DataError as error:
            return {"note": str(error)}
        test_source = self._open_fold(fold, is_test=True)
        test_dataset = open_dataset(model, test_source, build_test_roles(model, test_source), Observables())
        cells = aggregate_scores(test_dataset, "test").cells
        if cells.empty:
            return {"note": "The fold has no loans to test on."}
        return {
            "training_loans": model.development.training.loans if model.development.training else None,
            "features": sum(candidate.kept for candidate in model.development.candidates),
            **ranking.compute_metrics(ranking.group_by_pd(cells)),
        }

    def _open_fold(self, fold: Fold, *, is_test: bool) -> Source:
        training = self._dataset.training
        query = render_sql(
            "validation/fold.sql",
            loans=self._sample,
            names=training.source.names,
            has_outcome_date=self._dataset.observables.outcome_date is not None,
            fold=fold,
            is_test=is_test,
        )
        types = {name: data_type for name, data_type in training.columns.types.items() if data_type}
        relation, sql_types = self._engine.create_view(query), self._engine.describe_columns(query)
        return Source(self._engine, "This fold", relation, sql_types, ReaderOptions(types=types))


def _build_table(rows: list[dict[str, object]], key: str) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=[key, "training_loans", "features", *_METRICS, "note"])
