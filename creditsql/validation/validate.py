"""Finds a model's samples of loans, in a project or in a data frame, and aggregates their scores."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.config.data import ReaderOptions
from creditsql.config.review import StrategySettings, ValidationSettings
from creditsql.config.settings import ResourceSettings, Settings
from creditsql.datasets.project_sources import ProjectSources, open_project_sources
from creditsql.diagnostics import log
from creditsql.errors import DataError, ProjectError
from creditsql.models.fitted_model import FittedModel
from creditsql.models.scoring_spec import ScoringConfig, ScoringSpec, resolve_scoring_spec
from creditsql.readers.opening import open_source
from creditsql.readers.source import Source
from creditsql.validation.dataset import (
    ValidationDataset,
    has_holdout,
    is_development_data,
    open_development_data,
    open_test_data,
)
from creditsql.validation.observables import can_read
from creditsql.validation.results import Validation
from creditsql.validation.totals import Totals, aggregate_scores

if TYPE_CHECKING:
    from creditsql.validation.refits import Refitter


def validate_project(spec: ScoringSpec, project_directory: Path, settings: Settings) -> Validation:
    """Measure `spec` on a project's training, holdout and out-of-time loans, or failing those on its portfolio.

    Raises:
        DataError: If a sample that the settings name has no loans with a PD.
    """
    with open_project_sources(project_directory, settings) as sources:
        samples = []
        matches_training_data = last_training_date = None
        train = _open_training_source(sources)
        if train and _has_outcomes(spec, train) and can_read(spec.settings, train, spec.settings.pd.given):
            development = aggregate_scores(open_development_data(spec, train), _get_first_sample_name(spec))
            samples.append(development)
            matches_training_data, last_training_date = _compare_with_fit(spec, development), development.last_date
        if later := _open_later_loans(spec, sources, last_training_date):
            is_explicit = settings.validation.later or settings.validation.later_where
            samples.append(_aggregate_nonempty(later, "later") if is_explicit else aggregate_scores(later, "later"))
        if all(sample.cells.empty for sample in samples):
            source = sources.open_role("portfolio")
            portfolio = open_test_data(spec, source, settings.data.portfolio_where, has_outcomes=False)
            samples = [_aggregate_nonempty(portfolio.filter_latest_snapshot(), "portfolio")]

    @contextmanager
    def open_refitter(max_loans: int) -> Iterator[Refitter]:
        with open_project_sources(project_directory, settings) as sources:
            dataset = open_development_data(spec, sources.open_role("train"), all_columns=True)
            rejects = sources.open_role("rejects") if settings.data.rejects else None
            with _open_refitter(spec, dataset, rejects, max_loans) as refitter:
                yield refitter

    return Validation(spec, Totals.from_samples(samples), settings.validation, open_refitter, matches_training_data)


def validate_data(
    spec: ScoringSpec,
    resources: ResourceSettings | None,
    reader_options: ReaderOptions,
    data: Any,
    later: Any,
    rejects: Any,
    strategy_keywords: dict[str, Any],
) -> Validation:
    """Measure `spec` on files or data frames.

    Args:
        spec: The model.
        resources: The limits of the DuckDB engine.
        reader_options: How files are read.
        data: Split into training and holdout if it is what the fit saw, and otherwise one sample.
        later: An out-of-time sample, or None.
        rejects: Declined applications for the refits, or None.
        strategy_keywords: Keys of `[strategy]` that replace the model's.
    """
    strategy = _override_strategy(spec, strategy_keywords)
    # The new terms of profit apply to validation alone, so the finance sections do not have to agree with them.
    model = FittedModel(**dict(spec) | {"settings": spec.settings.replace(strategy=strategy)})
    decision_rule = spec.settings.strategy.replace(
        cutoff=strategy.cutoff, cutoff_pd=strategy.cutoff_pd, group=strategy.group
    )
    spec = resolve_scoring_spec(spec, ScoringConfig(strategy=decision_rule))
    with DuckDBEngine(resources) as engine:
        source = open_source(engine, data, reader_options)
        if later is None:
            development = _open_if_development_data(model, source)
        else:
            development = open_development_data(model, source)
        if development:
            samples = [_aggregate_nonempty(development, _get_first_sample_name(spec))]
        elif _has_outcomes(spec, source):
            samples = [_aggregate_nonempty(open_test_data(model, source), "later" if has_holdout(spec) else "history")]
        else:
            samples = [_aggregate_nonempty(open_test_data(model, source, has_outcomes=False), "portfolio")]
        if later is not None:
            later_source = open_source(engine, later, reader_options)
            samples.append(_aggregate_nonempty(open_test_data(model, later_source), "later"))

    @contextmanager
    def open_refitter(max_loans: int) -> Iterator[Refitter]:
        open_loans = open_development_data if development else open_test_data
        with DuckDBEngine(resources) as engine:
            dataset = open_loans(model, open_source(engine, data, reader_options), all_columns=True)
            rejects_source = None if rejects is None else open_source(engine, rejects, reader_options)
            with _open_refitter(spec, dataset, rejects_source, max_loans) as refitter:
                yield refitter

    matches_training_data = _compare_with_fit(spec, samples[0]) if development else None
    return Validation(spec, Totals.from_samples(samples), ValidationSettings(), open_refitter, matches_training_data)


def _override_strategy(spec: ScoringSpec, keywords: dict[str, Any]) -> StrategySettings:
    strategy = spec.settings.strategy.model_dump()
    if keywords.keys() & {"cutoff", "cutoff_pd"}:
        strategy |= {"cutoff": None, "cutoff_pd": None}
    return StrategySettings.parse_document(strategy | keywords, "Wrong keyword")


@contextmanager
def _open_refitter(
    spec: ScoringSpec, dataset: ValidationDataset, rejects: Source | None, max_loans: int
) -> Iterator[Refitter]:
    """The folds are fitted in process, where their many small queries are fastest."""
    from creditsql.validation.refits import Refitter  # loads the fitting libraries

    engine = dataset.training.engine
    with nullcontext(engine) if isinstance(engine, DuckDBEngine) else DuckDBEngine() as local_engine:
        yield Refitter(spec, dataset, rejects, max_loans, local_engine)


def _open_training_source(sources: ProjectSources) -> Source | None:
    """A machine that scores a portfolio often has the model, but not the loans that it was fitted on."""
    data = sources.settings.data
    try:
        return sources.open_role("train") if data.train else None
    except DataError as error:
        if data.portfolio is None:
            raise
        log.warning(f"The model is not tested on its training data, which cannot be read. {error}")
        return None


def _open_if_development_data(model: FittedModel, source: Source) -> ValidationDataset | None:
    data = model.settings.data
    split_expressions = (data.id, data.borrower, data.weight, data.train_where)
    if not (
        has_holdout(model) and _has_outcomes(model, source) and can_read(model.settings, source, *split_expressions)
    ):
        return None
    dataset = open_development_data(model, source)
    return dataset if is_development_data(model, dataset.count_by_split()) else None


def _open_later_loans(
    spec: ScoringSpec, sources: ProjectSources, last_training_date: date | None
) -> ValidationDataset | None:
    """Open the loans that `[validation]` names, or else the portfolio's loans that postdate the training data."""
    data, options = sources.settings.data, sources.settings.validation
    if options.later or options.later_where:
        if spec.settings.pd.default is None:
            raise ProjectError("Later loans are tested on their outcomes, so set `default` in [pd].")
        source = sources.open_named(options.later) if options.later else sources.open_role("train")
        return open_test_data(spec, source, options.later_where)

    repeats_loans = data.snapshot is not None
    has_unknown_outcomes = spec.settings.is_live_portfolio and not spec.settings.pd.observed
    is_all_training_data = data.portfolio in (None, data.train) and not data.train_where
    if last_training_date is None or repeats_loans or has_unknown_outcomes or is_all_training_data:
        return None
    source = sources.open_role("portfolio")
    if not (_has_outcomes(spec, source) and can_read(spec.settings, source, data.date)):
        return None
    return open_test_data(spec, source, data.portfolio_where, last_training_date)


def _get_first_sample_name(spec: ScoringSpec) -> str:
    return "training" if has_holdout(spec) else "history"


def _has_outcomes(model: FittedModel, source: Source) -> bool:
    pd_settings = model.settings.pd
    return pd_settings.default is not None and can_read(
        model.settings, source, pd_settings.default, pd_settings.observed
    )


def _aggregate_nonempty(dataset: ValidationDataset, sample: str) -> Totals:
    totals = aggregate_scores(dataset, sample)
    if totals.cells.empty:
        roles = dataset.training.roles
        conditions = " and ".join(filter(None, [roles.where, roles.observed]))
        filter_text = f" that meet {conditions}" if conditions else ""
        outcome_text = " and a known outcome" if roles.default else ""
        raise DataError(f"{dataset.training.source.label} has no loans{filter_text} with a PD{outcome_text}.")
    return totals


def _compare_with_fit(spec: ScoringSpec, totals: Totals) -> bool | None:
    sums = totals.cells.groupby("sample")[["loans", "defaults"]].sum()
    counts = {sample == "holdout": (loans, defaults) for sample, loans, defaults in sums.itertuples()}
    return is_development_data(spec, counts)
