"""The public result of a validation, whose methods return data frames."""

from __future__ import annotations  # so that inspect.signature works without the lazy imports

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from creditsql.config.review import Period, ValidationSettings
from creditsql.errors import ProjectError, suggest_closest
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.validation import calibration, losses, ranking, strategy
from creditsql.validation.strategy import Cutoff
from creditsql.validation.totals import Totals

if TYPE_CHECKING:
    from creditsql.validation.plots import Plots
    from creditsql.validation.refits import Refitter

# "history" is the past loans of a model that creditsql did not fit. "portfolio" is loans without an outcome.
_SAMPLE_ORDER = ("training", "holdout", "history", "later", "portfolio")
_MAIN_SAMPLE_PRIORITY = ("holdout", "history", "later", "training", "portfolio")

type Summarizer = Callable[[pd.DataFrame], pd.DataFrame]


@dataclass(frozen=True, repr=False)
class Validation:
    """A model's performance on each sample of loans. Only `cross_validation` and `walk_forward` read the loans again.

    A method raises `ProjectError` if the loans lack the outcomes or columns that it requires, or if `sample` is not
    one of `samples`. The parameters `score` and `pd` select a cut-off, as in `cutoff`.

    Attributes:
        spec: The model that was validated.
        totals: The scored loans, aggregated in SQL.
        options: The `[validation]` settings.
        open_refitter: Opens the loans for refitting, given the maximum number of loans to keep.
        matches_training_data: Whether the counts of training loans and defaults equal those recorded at the fit.
            None if they could not be compared.
    """

    spec: ScoringSpec
    totals: Totals
    options: ValidationSettings
    open_refitter: Callable[[int], AbstractContextManager[Refitter]]
    matches_training_data: bool | None = None

    @property
    def samples(self) -> list[str]:
        """The names of the samples that have loans."""
        present_samples = set(self.totals.cells["sample"])
        return [sample for sample in _SAMPLE_ORDER if sample in present_samples]

    @property
    def main_sample(self) -> str:
        """The default sample for cut-off analysis: the holdout, if there is one."""
        return min(self.samples, key=_MAIN_SAMPLE_PRIORITY.index)

    @property
    def has_outcomes(self) -> bool:
        return bool(self.totals.cells["defaults"].notna().any())

    @property
    def loss_measures(self) -> set[str]:
        """The outputs of the LGD and EAD models for which the loans have realised values."""
        return set(self.totals.losses.get("measure", ()))

    @property
    def plots(self) -> Plots:
        """The charts of these results. The first use imports Matplotlib."""
        from creditsql.validation.plots import Plots

        return Plots(self, self.spec.settings.horizon)

    def get_histogram(self, sample: str | None = None) -> pd.DataFrame:
        """Return the totals by PD, score, rating and group of `sample`, by default the main sample."""
        return self._filter_sample(self.totals.cells, sample or self.main_sample)

    def metrics(self) -> pd.DataFrame:
        """Return AUC with its 95% interval, Gini, KS, average precision, Brier score and log loss, by sample."""
        return self._summarize_samples(lambda rows: pd.DataFrame([ranking.compute_metrics(ranking.group_by_pd(rows))]))

    def curves(self) -> pd.DataFrame:
        """Return the points of the ROC, CAP, KS and precision-recall curves, by sample."""
        return self._summarize_samples(lambda rows: ranking.compute_curves(ranking.group_by_pd(rows)))

    def gains(self) -> pd.DataFrame:
        """Return the default rate, cumulative share of defaults, lift and KS by sample and decile, highest PD first."""
        return self._summarize_samples(lambda rows: ranking.compute_gains(ranking.group_by_pd(rows)))

    def cutoff(self, score: float | None = None, pd: float | None = None) -> Cutoff:
        """Return the specified cut-off, or else that of `[strategy]`, or else the first sample's score of maximum KS.

        Args:
            score: The lowest approved score.
            pd: The highest approved PD.

        Raises:
            ProjectError: If both are specified, or `pd` is outside [0, 1].
        """
        if score is not None or pd is not None:
            return Cutoff(score, pd)
        settings = self.spec.settings.strategy
        if settings.has_cutoff:
            return Cutoff(settings.cutoff, settings.cutoff_pd)
        return strategy.find_max_ks_cutoff(self.get_histogram(self.samples[0]))

    def confusion(self, *, score: float | None = None, pd: float | None = None) -> pd.DataFrame:
        """Return the confusion matrix at a cut-off, by sample. A declined loan is predicted bad."""
        cutoff = self.cutoff(score, pd)
        return self._summarize_samples(lambda rows: _build_confusion_matrix(rows, cutoff))

    def classification(self, *, score: float | None = None, pd: float | None = None) -> pd.DataFrame:
        """Return precision, recall, F1, specificity and accuracy at a cut-off, by sample and class."""
        cutoff = self.cutoff(score, pd)
        return self._summarize_samples(
            lambda rows: ranking.compute_classification_metrics(_build_confusion_matrix(rows, cutoff))
        )

    def calibration(self) -> pd.DataFrame:
        """Return the mean PD and the default rate by sample and rating, with Jeffreys and binomial p-values."""
        return self._summarize_samples(lambda rows: calibration.summarize_by_rating(rows, self.spec.ratings))

    def calibration_tests(self) -> pd.DataFrame:
        """Return the Jeffreys and binomial tests of each whole sample, and Hosmer-Lemeshow over its ratings."""
        was_fitted = self.spec.development.training is not None

        def run_tests(histogram: pd.DataFrame) -> pd.DataFrame:
            ratings = calibration.summarize_by_rating(histogram, self.spec.ratings)
            is_training = histogram["sample"].iloc[0] == "training"
            return calibration.summarize_calibration(ratings, is_in_sample=was_fitted and is_training)

        return self._summarize_samples(run_tests)

    def by_vintage(self, sample: str | None = None, period: Period | None = None) -> pd.DataFrame:
        """Return predicted and realised defaults and losses by origination period.

        Args:
            sample: By default, all samples together.
            period: "year", "quarter" or "month". By default, the shortest that gives at most 24 vintages.
        """
        if "vintage" not in self.totals.vintages:
            raise ProjectError("Vintage analysis requires `date` in [data]: the origination date of each loan.")
        if period:
            period = self._override_options(period=period).period
        return calibration.summarize_by_vintage(self._filter_sample(self.totals.vintages, sample), period)

    def by_segment(self, sample: str | None = None) -> pd.DataFrame:
        """Return predicted and realised defaults and losses by segment value, by default over all samples."""
        if self.totals.segments.empty:
            raise ProjectError("Segment analysis requires `segments` in [data], naming columns that these loans have.")
        return calibration.summarize_by_segment(self._filter_sample(self.totals.segments, sample))

    def loss_metrics(self) -> pd.DataFrame:
        """Return correlation, gAUC, MSE and residuals of the recovery rate, LGD and CCF, and of a constant baseline."""
        return self._summarize_rates(lambda rows: pd.DataFrame([losses.compute_rate_metrics(rows, self.spec)]))

    def residuals(self) -> pd.DataFrame:
        """Return the distribution of realised minus predicted for the recovery rate, LGD and CCF."""
        return self._summarize_rates(losses.compute_residual_distribution)

    def first_stage(self, threshold: float = 0.5) -> pd.DataFrame:
        """Return the AUC and accuracy of the probability of a nonzero recovery, and those of a constant baseline.

        Args:
            threshold: The lowest probability that predicts a recovery.
        """
        return self._summarize_first_stage(
            lambda rows: pd.DataFrame([losses.compute_first_stage_metrics(rows, self.spec, threshold)])
        )

    def first_stage_confusion(self, threshold: float = 0.5) -> pd.DataFrame:
        """Return the confusion matrix of `first_stage` at `threshold`, by sample."""
        return self._summarize_first_stage(lambda rows: losses.build_first_stage_confusion_matrix(rows, threshold))

    def strategy(self, sample: str | None = None) -> pd.DataFrame:
        """Return the approval rate, bad rate, exposure, EL and profit by cut-off, by default on the main sample."""
        return strategy.build_cutoff_table(self.get_histogram(sample))

    def at_cutoff(
        self, *, score: float | None = None, pd: float | None = None, sample: str | None = None
    ) -> pd.Series[float]:
        """Return the columns of `strategy` at one cut-off, by default on the main sample."""
        return strategy.evaluate_cutoff(self.get_histogram(sample), self.cutoff(score, pd))

    def find_cutoff(
        self,
        *,
        approval_rate: float | None = None,
        bad_rate: float | None = None,
        most_profit: bool = False,
        sample: str | None = None,
    ) -> pd.Series[float]:
        """Return the row of `strategy` that meets one target.

        Args:
            approval_rate: Select the highest cut-off that approves at least this fraction of the loans.
            bad_rate: Select the lowest cut-off with at most this bad rate, or mean PD if there are no outcomes.
            most_profit: Select the cut-off with the highest expected profit.
            sample: By default, the main sample.

        Raises:
            ProjectError: Unless exactly one valid target is specified.
            DataError: If no cut-off meets the target.
        """
        return strategy.find_cutoff(self.strategy(sample), approval_rate, bad_rate, most_profit)

    def adverse_impact(
        self,
        *,
        score: float | None = None,
        pd: float | None = None,
        reference: str | None = None,
        sample: str | None = None,
    ) -> pd.DataFrame:
        """Return each group's approval rate at a cut-off, and its ratio to that of the reference group.

        Args:
            score: The lowest approved score.
            pd: The highest approved PD.
            reference: By default, the group with the highest approval rate among those with at least 30 loans.
            sample: By default, all samples together.
        """
        histogram = self._filter_sample(self.totals.cells, sample)
        if "group" not in histogram or histogram["group"].isna().all():
            raise ProjectError("Adverse impact requires `group` in [strategy], naming a column that these loans have.")
        return strategy.compute_adverse_impact(histogram, self.cutoff(score, pd), reference)

    def cross_validation(self, folds: int | None = None) -> pd.DataFrame:
        """Refit the PD model without each random fold, and return its metrics on that fold.

        Args:
            folds: At least 2. By default, `folds` in `[validation]`.
        """
        fold_count = self._override_options(folds=folds).folds or ValidationSettings().folds
        with self.open_refitter(self.options.refit_loans) as refitter:
            return refitter.cross_validation(fold_count)

    def walk_forward(self, periods: int | None = None, period: Period | None = None) -> pd.DataFrame:
        """Refit the PD model on the data known before each of the latest periods, and return its metrics on it.

        Args:
            periods: The number of periods to test. By default, `periods` in `[validation]`.
            period: "year", "quarter" or "month". By default, `period` in `[validation]`.
        """
        options = self._override_options(periods=periods, period=period)
        with self.open_refitter(options.refit_loans) as refitter:
            return refitter.walk_forward(options.periods or ValidationSettings().periods, options.period)

    def __repr__(self) -> str:
        heading = f"Validation of model {self.spec.fingerprint}, horizon {self.spec.settings.horizon or 'not stated'}"
        table = self.metrics() if self.has_outcomes else self.at_cutoff().to_frame().T
        return f"{heading}\n{table.to_string(index=False, float_format='{:.6g}'.format)}"

    def _override_options(self, **arguments: object) -> ValidationSettings:
        """Return `options` with the `arguments` that are not None, validated."""
        overrides = {key: value for key, value in arguments.items() if value is not None}
        return ValidationSettings.parse_document(self.options.model_dump() | overrides, "Invalid argument")

    def _filter_sample(self, table: pd.DataFrame, sample: str | None) -> pd.DataFrame:
        if sample is None:
            return table
        if sample not in self.samples:
            hint = suggest_closest(sample, self.samples) or f" The samples are: {', '.join(self.samples)}."
            raise ProjectError(f"Unknown sample {sample!r}.{hint}")
        return table[table["sample"] == sample]

    def _summarize_samples(self, summarize: Summarizer) -> pd.DataFrame:
        if not self.has_outcomes:
            raise ProjectError("This metric requires outcomes: set `default` in [pd], and pass loans with its columns.")
        return _concatenate_tables({sample: summarize(self.get_histogram(sample)) for sample in self.samples}, "sample")

    def _summarize_loss_measure(self, measure: str, summarize: Summarizer) -> pd.DataFrame:
        measure_rows = self.totals.losses[self.totals.losses["measure"] == measure]
        tables = {}
        for sample in self.samples:
            loss_histogram = self._filter_sample(measure_rows, sample)
            if not loss_histogram.empty:
                tables[sample] = summarize(loss_histogram)
        return _concatenate_tables(tables, "sample")

    def _summarize_rates(self, summarize: Summarizer) -> pd.DataFrame:
        rates = [rate for rate in losses.LABEL_BY_RATE if rate in self.loss_measures]
        if not rates:
            raise ProjectError(
                "This metric requires defaulted loans with `recovered` in [lgd] or `at_default` in [ead]."
            )
        return _concatenate_tables({rate: self._summarize_loss_measure(rate, summarize) for rate in rates}, "measure")

    def _summarize_first_stage(self, summarize: Summarizer) -> pd.DataFrame:
        if losses.FIRST_STAGE not in self.loss_measures:
            raise ProjectError("There is no first stage: it requires a fitted LGD, and defaults with zero recovery.")
        return self._summarize_loss_measure(losses.FIRST_STAGE, summarize)


def _build_confusion_matrix(histogram: pd.DataFrame, cutoff: Cutoff) -> pd.DataFrame:
    is_declined = ~strategy.is_approved(histogram, cutoff)
    return ranking.build_confusion_matrix(ranking.to_event_counts(histogram), is_declined)


def _concatenate_tables(tables: dict[str, pd.DataFrame], key_column: str) -> pd.DataFrame:
    """Concatenate the values of `tables`, with their keys as a first column named `key_column`."""
    return pd.concat(tables, names=[key_column, None]).reset_index(level=0).reset_index(drop=True)
