"""Decides what can be measured on a dataset, from the columns that it has."""

from dataclasses import dataclass, field, replace

from creditsql.config.model_settings import ModelSettings
from creditsql.config.review import StrategySettings
from creditsql.diagnostics import log
from creditsql.errors import ProjectError
from creditsql.features.catalog import ColumnCatalog
from creditsql.models.scoring_spec import PD_ONLY, ScoringConfig
from creditsql.readers.source import Source
from creditsql.schema.names import find_name


@dataclass(frozen=True, kw_only=True)
class Observables:
    """What one dataset lets validation score and observe. An expression is None if a column of it is absent.

    Attributes:
        config: The components that can be scored. A past loan is always scored as it stood at origination.
        recovered: The money recovered after default.
        exposure_at_default: The realised exposure, or the amount lent if the settings define none.
        limit: The credit limit.
        has_realised_ccf: Whether the realised conversion factor is known.
        strategy: The cut-off, the group and the terms of profit.
        segments: The columns by which totals are broken down.
        outcome_date: The column with the date on which the outcome became known.
    """

    config: ScoringConfig = PD_ONLY
    recovered: str | None = None
    exposure_at_default: str | None = None
    limit: str | None = None
    has_realised_ccf: bool = False
    strategy: StrategySettings = field(default_factory=StrategySettings)
    segments: tuple[str, ...] = ()
    outcome_date: str | None = None


def can_read(settings: ModelSettings, source: Source, *texts: str | None) -> bool:
    """Return whether `source` has every column that the expressions in `texts` read."""
    references = ColumnCatalog(settings, dict.fromkeys(source.names), {}).list_referenced(filter(None, texts))
    return all(find_name(name, [*source.names, *settings.columns]) for name in references)


def keep_if_readable(settings: ModelSettings, source: Source, text: str | None) -> str | None:
    return text if can_read(settings, source, text) else None


def find_loss_observables(settings: ModelSettings, source: Source) -> Observables:
    """Return the LGD and EAD that can be scored and observed on `source`, with no strategy and no segments."""
    lgd, ead = settings.lgd, settings.ead
    if ead is None or not (ead.amount or ead.given):
        return Observables()
    if not can_read(settings, source, ead.amount, ead.given, ead.limit, ead.ccf):
        return Observables()
    has_lgd = lgd is not None and can_read(settings, source, lgd.given)
    observables = Observables(config=ScoringConfig(at_origination=True, include_lgd=has_lgd), limit=ead.limit)
    if not can_read(settings, source, ead.at_default):
        return observables
    return replace(
        observables,
        recovered=keep_if_readable(settings, source, lgd.recovered) if lgd and has_lgd else None,
        exposure_at_default=ead.at_default or ead.amount or ead.given,
        has_realised_ccf=bool(ead.at_default and ead.amount),
    )


def find_observables(settings: ModelSettings, source: Source) -> Observables:
    """Return everything that can be scored and observed on `source`.

    Raises:
        ProjectError: If `[strategy]` asks for profit, and the settings cannot give it.
    """
    observables = find_loss_observables(settings, source)
    has_el = observables.config.include_losses and observables.config.include_lgd
    return replace(
        observables,
        strategy=_resolve_strategy(settings, source, has_el=has_el),
        segments=tuple(name for name in settings.data.segments if can_read(settings, source, name)),
        outcome_date=keep_if_readable(settings, source, settings.data.outcome_date),
    )


def _resolve_strategy(settings: ModelSettings, source: Source, *, has_el: bool) -> StrategySettings:
    strategy, completed = settings.strategy, _complete_profit_terms(settings)
    has_losses = bool(settings.lgd and settings.ead)
    is_lifetime = settings.pd.horizon == "lifetime"
    is_complete = completed.interest_rate and (completed.term or not is_lifetime)
    if has_losses and is_complete and can_read(settings, source, completed.interest_rate, completed.term):
        strategy = completed
    if strategy.interest_rate and not has_losses:
        raise ProjectError(
            "Profit is interest less expected loss, so `interest_rate` in [strategy] needs [lgd] and [ead]."
        )
    if strategy.interest_rate and is_lifetime and not strategy.term:
        raise ProjectError("Profit over a lifetime needs `term` in [strategy]: each loan's length in months.")
    for key in ("group", "interest_rate", "term"):
        text = getattr(strategy, key)
        if not can_read(settings, source, text):
            log.warning(f"{source.label} lacks a column of `{key}` in [strategy] ({text}), so that is not measured.")
    if not (has_el and can_read(settings, source, strategy.interest_rate, strategy.term)):
        strategy = strategy.without_profit_terms()
    if can_read(settings, source, strategy.group):
        return strategy
    return strategy.model_copy(update={"group": None})


def _complete_profit_terms(settings: ModelSettings) -> StrategySettings:
    """Return `[strategy]`, completed from `[loan]` and from a constant funding rate in `[pricing]`."""
    strategy, loan, pricing = settings.strategy, settings.loan, settings.pricing
    pricing_rate = pricing.limits["funding_rate"].parse_constant(pricing.funding_rate or "") if pricing else None
    # model_copy, because [pricing] allows a negative funding rate and [strategy] does not.
    return strategy.model_copy(
        update={
            "interest_rate": strategy.interest_rate or loan.interest_rate,
            "term": strategy.term or loan.term,
            "funding_rate": strategy.funding_rate or float(pricing_rate or 0),
        }
    )
