"""What the finance sections require of each other, and of the rest of the project file."""

from collections.abc import Iterator
from itertools import chain

from creditsql.config.model_settings import ModelSettings
from creditsql.config.pd_methods import NEEDS_CALIBRATION


def uses_term_ccf(settings: ModelSettings) -> bool:
    """Return whether EAD is what a new term loan will owe at default, which differs from what it owes today."""
    ead = settings.ead
    return bool(ead and (ead.fitted or ead.ccf) and not (ead.given or ead.limit or ead.balance))


def is_loan_age_ignored(settings: ModelSettings) -> bool:
    """Return whether EL charges partly repaid loans with the defaults of months that they have already survived."""
    has_current_el = settings.lgd is not None and settings.has_current_balance
    return has_current_el and _covers_original_term(settings) and not settings.loan.is_seasoned


def find_finance_violation(settings: ModelSettings, *, horizon_may_follow: bool = False) -> str | None:
    """Return the message of the first rule that `settings` violate, or None.

    Args:
        settings: The sections to check.
        horizon_may_follow: Accept a missing `horizon`, because an imported model may supply it.
    """
    violations = chain(
        _check_term_structure(settings, horizon_may_follow),
        _check_provision(settings),
        _check_pricing(settings),
    )
    return next(violations, None)


def _covers_original_term(settings: ModelSettings) -> bool:
    return settings.pd.horizon == "lifetime" and not settings.default_curve.behavioural


def find_strategy_violation(settings: ModelSettings) -> str | None:
    """Return the message of the first conflict between `[strategy]` and the finance sections, or None."""
    loan, strategy = settings.loan_terms, settings.strategy
    for key in ("interest_rate", "term"):
        if getattr(strategy, key) not in (None, getattr(loan, key)):
            return f"`{key}` in [strategy] differs from that in [loan]. State it once, in [loan]"
    if (strategy.term or strategy.funding_rate) and not (loan.interest_rate or settings.pricing):
        return "`term` and `funding_rate` in [strategy] are for profit, which needs `interest_rate`"
    return None


def _check_term_structure(settings: ModelSettings, horizon_may_follow: bool) -> Iterator[str]:
    loan, curve = settings.loan_terms, settings.default_curve
    sections = [f"[{name}]" for name in ("provision", "capital", "pricing") if getattr(settings, name)]
    if sections and not (settings.lgd and settings.ead):
        yield f"{sections[0]} needs both [lgd] and [ead]. Each can be fitted, or `given`"
    if not (sections or loan.is_seasoned):
        return
    subject = sections[0] if sections else "A seasoned loan's PD"
    if sections and settings.pd.is_market_implied:
        yield f"{subject} cannot use this PD: {NEEDS_CALIBRATION}"
    if settings.pd.horizon is None and not horizon_may_follow:
        yield f'{subject} needs `horizon` in [pd]: the months that the PD covers, or "lifetime"'
    if settings.pd.horizon == "lifetime" and not (loan.term or (curve.behavioural and loan.remaining_term)):
        yield f"{subject} needs `term` in [loan], in months, since the PD covers the loan's lifetime"
    needs_maturity = bool(settings.provision or settings.pricing)
    if needs_maturity and not (loan.term or loan.remaining_term):
        yield f"{subject} needs `term` or `remaining_term` in [loan], in months (expected life for revolving credit)"
    if loan.is_seasoned and uses_term_ccf(settings):
        yield "A seasoned loan needs `balance` in [ead]: what it owes now, not what it was lent"

    reads_maturity = needs_maturity or _covers_original_term(settings)
    derives_remaining_term = reads_maturity and not loan.remaining_term and loan.repayment != "'revolving'"
    depends_on_age = derives_remaining_term or not curve.is_constant
    if depends_on_age and (loan.is_seasoned or settings.has_current_balance) and not loan.months_on_book:
        yield f"{subject} needs `months_on_book` in [loan] for a live portfolio: a loan's future depends on its age"


def _check_provision(settings: ModelSettings) -> Iterator[str]:
    provision, scenarios, loan = settings.provision, settings.scenarios, settings.loan_terms
    if provision is None:
        if scenarios:
            yield "[scenarios] weight the provision, so they need [provision]"
        return
    if not (provision.effective_rate or loan.interest_rate):
        yield "[provision] needs `interest_rate` in [loan], or its own `effective_rate`: 0 leaves ECL undiscounted"
    if not scenarios and (provision.through_the_cycle or provision.forecast_months):
        yield "`through_the_cycle` and `forecast_months` in [provision] need [scenarios]"
    shifts_pd = provision.through_the_cycle or any(scenario.z for scenario in scenarios.values())
    if shifts_pd and not provision.correlation:
        yield "A scenario's `z` needs `correlation` in [provision]. Basel has 0.04 for cards and 0.15 for mortgages"
    if provision.origination_pd and settings.pd.horizon == "lifetime" and not loan.term:
        yield "`origination_pd` needs `term` in [loan], since it covers the loan's lifetime"
    has_stage_rule = provision.days_past_due or provision.origination_pd or provision.stage_2
    if provision.standard == "ifrs9" and settings.has_current_balance and not has_stage_rule:
        yield "IFRS 9 stages a live portfolio, so [provision] needs `days_past_due`, `origination_pd` or `stage_2`"


def _check_pricing(settings: ModelSettings) -> Iterator[str]:
    pricing = settings.pricing
    if pricing is None:
        return
    if not (pricing.funding_rate or settings.strategy.funding_rate):
        yield "[pricing] needs `funding_rate`: the yearly cost of the money lent, such as 0.03"
    if not (pricing.capital_share or settings.capital):
        yield "[pricing] needs [capital], or its own `capital_share`: the capital held for each unit of exposure"
