"""The sections of the project file that define the scores. The model file records them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

from pydantic import Field, model_validator

from creditsql.config.data import DataSettings
from creditsql.config.finance import CapitalSettings, PricingSettings, ProvisionSettings, Scenarios
from creditsql.config.limits import INTEREST_RATE, BoundedSettings, Limit
from creditsql.config.loan import CurveSettings, LoanSettings
from creditsql.config.losses import EadSettings, LgdSettings
from creditsql.config.pd import PdSettings
from creditsql.config.review import StrategySettings
from creditsql.schema.data_type import DataType
from creditsql.schema.frozen_model import FrozenModel, SqlText
from creditsql.schema.names import normalize_name

_FINANCE_CONDITIONS = ("stage_2", "stage_3", "transactor")
_LOCATION_KEYS = ("train", "portfolio", "rejects", "database", "portfolio_where", "engine", "schema_name")


class FinanceInput(NamedTuple):
    """A SQL expression that gives a finance section one value for each loan."""

    section: str
    text: str
    limit: Limit | None  # None for a condition

    @property
    def data_type(self) -> DataType:
        if self.limit is None:
            return "boolean"
        return "text" if self.limit.choices else "number"


class ModelSettings(FrozenModel):
    """Each section is valid on its own. `Settings` and `ScoringSpec` check the sections against each other."""

    data: DataSettings = DataSettings()
    columns: dict[str, SqlText] = Field(default_factory=dict)
    pd: PdSettings
    lgd: LgdSettings | None = None
    ead: EadSettings | None = None
    strategy: StrategySettings = StrategySettings()
    loan: LoanSettings = LoanSettings()
    default_curve: CurveSettings = CurveSettings()
    provision: ProvisionSettings | None = None
    scenarios: Scenarios = Field(default_factory=dict)
    capital: CapitalSettings | None = None
    pricing: PricingSettings | None = None

    @model_validator(mode="after")
    def _check_unique_names(self) -> Self:
        if len({normalize_name(name) for name in self.columns}) < len(self.columns):
            raise ValueError("two names in [columns] differ only in letter case")
        if len({normalize_name(name) for name in self.data.segments}) < len(self.data.segments):
            raise ValueError("a column is listed twice in data.segments")
        return self

    @model_validator(mode="after")
    def _check_constant_rates(self) -> Self:
        effective_rate = self.provision.effective_rate if self.provision else None
        for key, text in (("interest_rate", self.loan.interest_rate), ("effective_rate", effective_rate)):
            if text:
                INTEREST_RATE.resolve(key, text, self.data.accept_changes).check_constant(key, text)
        return self

    @property
    def fits_lgd(self) -> bool:
        return self.lgd is not None and self.lgd.given is None

    @property
    def fits_ead(self) -> bool:
        return self.ead is not None and self.ead.fitted

    @property
    def fits_curve(self) -> bool:
        return self.default_curve.months_observed is not None

    @property
    def fits_loss_components(self) -> bool:
        """Whether any component other than PD is fitted."""
        return self.fits_lgd or self.fits_ead or self.fits_curve

    @property
    def requires_fit(self) -> bool:
        return self.pd.is_fitted or self.fits_loss_components

    @property
    def has_current_balance(self) -> bool:
        """Whether exposure is measured from what each loan owes today, not from what was lent."""
        return self.ead is not None and self.ead.balance is not None

    @property
    def is_live_portfolio(self) -> bool:
        """Whether a row describes a loan's current state. An open loan's final outcome is then unknown."""
        return self.has_current_balance or bool(self.data.closed or self.data.in_default)

    @property
    def loan_terms(self) -> LoanSettings:
        """`[loan]`, completed from `[strategy]` and `[ead]`."""
        is_revolving = self.ead is not None and self.ead.limit is not None
        # model_copy skips the range check, which applies to a value from [strategy] only when it is used.
        return self.loan.model_copy(
            update={
                "interest_rate": self.loan.interest_rate or self.strategy.interest_rate,
                "term": self.loan.term or self.strategy.term,
                "repayment": self.loan.repayment or ("'revolving'" if is_revolving else "'amortising'"),
            }
        )

    @property
    def finance_inputs(self) -> dict[str, FinanceInput]:
        """The per-loan SQL of `[loan]`, `[provision]`, `[capital]` and `[pricing]`, by key."""
        sections: dict[str, BoundedSettings | None] = {
            "loan": self.loan_terms,
            "provision": self.provision,
            "capital": self.capital,
            "pricing": self.pricing,
        }
        fallbacks = {"funding_rate": repr(self.strategy.funding_rate)}
        inputs = {}
        for section_name, section in sections.items():
            if section is None:
                continue
            for key in (*section.limits, *_FINANCE_CONDITIONS):
                if hasattr(section, key) and (text := getattr(section, key) or fallbacks.get(key)):
                    limit = section.limits.get(key)
                    limit = limit and limit.resolve(key, text, self.data.accept_changes)
                    inputs[key] = FinanceInput(section_name, text, limit)
        return inputs

    @property
    def confirmed_rates(self) -> tuple[str, ...]:
        """The keys of the rates whose units `accept_changes` confirms. Unlike its other names, they affect scores."""
        return tuple(key for key, value in self.finance_inputs.items() if value.limit == INTEREST_RATE.confirmed)

    @property
    def outcomes(self) -> list[str]:
        """The expressions whose values are known only after origination."""
        texts = [self.pd.default]
        if self.lgd:
            texts.append(self.lgd.recovered)
        if self.ead:
            texts.append(self.ead.at_default)
        texts += [self.default_curve.months_observed, self.default_curve.defaulted]
        return [text for text in texts if text]

    @property
    def expressions(self) -> list[str]:
        """The column names and SQL that a refresh may read, in addition to the features."""
        data = self.data
        texts = [data.id, data.date, data.snapshot, *data.segments, data.closed, data.in_default]
        texts += [self.pd.given, self.pd.default, self.pd.observed]
        if self.pd.market:
            texts += self.pd.market.terms.values()
        if self.lgd:
            texts.append(self.lgd.given)
        if self.ead:
            texts += [self.ead.given, self.ead.amount, self.ead.balance, self.ead.limit, self.ead.ccf]
        texts += [finance_input.text for finance_input in self.finance_inputs.values()]
        return [text for text in texts if text]

    @property
    def horizon(self) -> str | None:
        """The PD's horizon as a label, such as "12 months" or "lifetime"."""
        months = self.pd.horizon
        if not isinstance(months, int):
            return months
        return "1 month" if months == 1 else f"{months} months"

    @property
    def basis(self) -> str | None:
        """The label of the exposure from which expected loss is measured."""
        if self.ead is None:
            return None
        if self.has_current_balance:
            return "current balance"
        return "given exposure" if self.ead.given else "at origination"

    @property
    def labelled_basis(self) -> str | None:
        """`basis` for the summaries, where a market-implied PD must not be mistaken for a default rate."""
        labels = [self.basis, "market-implied PD" if self.pd.is_market_implied else None]
        return ", ".join(filter(None, labels)) or None

    def to_model_settings(self) -> ModelSettings:
        """Return what a model file records. It omits locations, so that the same rows give the same file."""
        sections = {name: getattr(self, name) for name in ModelSettings.model_fields}
        sections["data"] = self.data.without_file_options().replace(
            accept_changes=self.confirmed_rates, **dict.fromkeys(_LOCATION_KEYS)
        )
        return ModelSettings(**sections)

    def to_flat_dict(self) -> dict[str, object]:
        """Return every setting under its dotted name, such as `pd.horizon`."""
        return dict(_flatten_table(self.model_dump(mode="json", exclude_none=True)))


def _flatten_table(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten_table(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
