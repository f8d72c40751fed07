"""Aggregates the scored loans in SQL. Every validation metric is computed from these few small tables."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import date

import pandas as pd

from creditsql.config.limits import INTEREST_RATE, Limit
from creditsql.datasets.sampler import count_rows
from creditsql.errors import DataError
from creditsql.features.binning import MISSING
from creditsql.finance.schedule import add_balance_months
from creditsql.sqlgen.cte_builder import CteBuilder, CteChain
from creditsql.sqlgen.nodes import Sql, to_identifier
from creditsql.sqlgen.templates import render_sql
from creditsql.validation.dataset import ValidationDataset

# The additive columns. Those that the settings or the data do not provide are absent.
SUMS = (
    *("loans", "defaults", "expected_defaults", "priced_loans", "amount", "ead", "el"),
    *("realised_loss", "unfinished", "profit", "realised_profit"),
)
MAX_EXACT_LOANS = 1_000_000  # above this, PDs that do not come from integer points are grouped on a grid
_INVALID_RATE = 5  # a value of `violation` in validation/totals.sql
_GRID_STEPS = 5_000  # cells in one unit of log-odds
_BY_PD, _BY_VINTAGE = -2, -1  # values of `grouping_set`; a segment's is its index


@dataclass(frozen=True)
class Totals:
    """The sums of one or more samples. Each table has a `sample` column."""

    cells: pd.DataFrame  # by pd, score, rating and group
    vintages: pd.DataFrame  # by `vintage`, in months since year 0
    segments: pd.DataFrame  # by segment and value
    losses: pd.DataFrame  # see `sql/validation/losses.sql`
    unscored: pd.DataFrame  # the number of rows without a PD

    @classmethod
    def from_samples(cls, samples: Sequence[Totals]) -> Totals:
        """Concatenate the tables of `samples`."""
        tables = {}
        for field in fields(cls):
            frames = [getattr(sample, field.name) for sample in samples]
            nonempty_frames = [frame for frame in frames if len(frame)]
            tables[field.name] = pd.concat(nonempty_frames or frames[:1], ignore_index=True)
        return cls(**tables)

    @property
    def last_date(self) -> date | None:
        """The latest origination date."""
        dates: list[date] = self.vintages["last_date"].dropna().tolist() if "last_date" in self.vintages else []
        return max(dates, default=None)


def list_sum_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in SUMS if name in table]


def aggregate_scores(dataset: ValidationDataset, sample: str) -> Totals:
    """Score and aggregate `dataset`. Held-out loans are labelled "holdout", and the others `sample`.

    Raises:
        DataError: If an outcome, a weight, a user-supplied PD or LGD, or an interest rate is invalid.
    """
    rows = _fetch_rows(dataset, _compile_totals(dataset), sample)
    sum_columns = list_sum_columns(rows)
    rows[sum_columns] = rows[sum_columns].astype(float)
    _check_violations(rows, dataset)
    unscored = rows[(rows["grouping_set"] == _BY_PD) & rows["cell"].isna()][["sample", "records"]]
    rows = rows[rows["loans"] > 0]

    def select_table(is_selected: pd.Series[bool], *keys: str) -> pd.DataFrame:
        return rows.loc[is_selected, ["sample", *(key for key in keys if key in rows), "records", *sum_columns]]

    cells = select_table(rows["grouping_set"] == _BY_PD, "cell", "lowest_pd", "highest_pd", "score", "rating", "group")
    segments = select_table(rows["grouping_set"] >= 0, "grouping_set", "segment_value")
    segments = segments.rename(columns={"grouping_set": "segment", "segment_value": "value"})
    segments["segment"] = segments["segment"].map(dict(enumerate(dataset.observables.segments)))
    return Totals(
        cells=_assign_pds(cells).astype({"rating": int}).fillna({"group": MISSING}),
        vintages=select_table(rows["grouping_set"] == _BY_VINTAGE, "vintage", "last_date"),
        segments=segments.fillna({"value": MISSING}),
        losses=_aggregate_losses(dataset, sample) if len(cells) else pd.DataFrame(),
        unscored=unscored,
    )


def _compile_totals(dataset: ValidationDataset) -> Sql:
    settings, observables = dataset.spec.settings, dataset.observables
    strategy = observables.strategy
    has_el = bool(settings.lgd and settings.ead)
    output_names = ["score", "pd", "rating"]
    if settings.ead:
        output_names += ["amount", "ead"]
    if has_el:
        output_names += ["lgd", "el"]
    return render_sql(
        "validation/totals.sql",
        scores=dataset.compile_scores(output_names),
        segments=[to_identifier(f"creditsql_segment_{index}") for index in range(len(observables.segments))],
        has_ead=settings.ead is not None,
        has_el=has_el,
        has_realised_loss=has_el and observables.recovered is not None,
        has_interest=strategy.interest_rate is not None,
        has_term=strategy.term is not None,
        has_group=strategy.group is not None,
        has_date=dataset.training.roles.date is not None,
        grid_steps=_GRID_STEPS if _has_too_many_pds(dataset) else None,
        cutoff_pd=strategy.cutoff_pd,
        schedule=_build_schedule(dataset),
        funding_rate=strategy.funding_rate,
        rate_limit=_resolve_rate_limit(dataset),
    )


def _resolve_rate_limit(dataset: ValidationDataset) -> Limit:
    accepted = dataset.training.source.settings.accept_changes
    return INTEREST_RATE.resolve("interest_rate", dataset.observables.strategy.interest_rate or "", accepted)


def _build_schedule(dataset: ValidationDataset) -> CteChain:
    """Return the CTEs that add `balance_months`, on which interest is earned, to the CTE `scored`."""
    strategy, horizon = dataset.observables.strategy, dataset.spec.settings.pd.horizon
    horizon_months = horizon if isinstance(horizon, int) else None
    query = CteBuilder("scored", required=set())
    if strategy.interest_rate and strategy.term:
        add_balance_months(query, to_identifier("annual_rate"), to_identifier("term_months"), horizon_months)
    elif strategy.interest_rate:  # without a term, the balance is constant
        query.add_cte("opening_balances").add_column("balance_months", horizon_months or 12)
    return query.build_chain()


def _fetch_rows(dataset: ValidationDataset, query: Sql, sample: str) -> pd.DataFrame:
    rows: pd.DataFrame = dataset.training.engine.fetch_arrow(query).to_pandas()
    return rows.assign(sample=rows["held_out"].map({True: "holdout", False: sample}))


def _has_too_many_pds(dataset: ValidationDataset) -> bool:
    scorecard = dataset.spec.scorecard
    if scorecard and all(float(entry.points).is_integer() for feature in scorecard.features for entry in feature.bins):
        return False
    return count_rows(dataset.training.engine, dataset.relation) > MAX_EXACT_LOANS


def _assign_pds(cells: pd.DataFrame) -> pd.DataFrame:
    """A cell is one PD. On the grid, it gets the mean PD of its loans."""
    if "lowest_pd" in cells:
        by_cell = cells.groupby("cell")
        mean_pd = by_cell["expected_defaults"].transform("sum") / by_cell["loans"].transform("sum")
        # The bounds undo rounding, so that loans with one PD keep exactly that PD.
        bounds = by_cell["lowest_pd"].transform("min"), by_cell["highest_pd"].transform("max")
        cells = cells.assign(cell=mean_pd.clip(*bounds)).drop(columns=["lowest_pd", "highest_pd"])
    return cells.rename(columns={"cell": "pd"})


def _check_violations(rows: pd.DataFrame, dataset: ValidationDataset) -> None:
    settings, roles = dataset.spec.settings, dataset.training.roles
    rate_limit = _resolve_rate_limit(dataset)
    too_low = f"below {rate_limit.low:g}" if rate_limit.low else "negative"
    message_by_violation = {
        1: f"`default` ({roles.default}) is neither true nor false, nor 0 or 1,",
        2: f"`weight` ({roles.weight}) is missing, negative or infinite",
        3: f"The given PD ({settings.pd.given}) is not between 0 and 1",
        4: f"The given LGD ({settings.lgd.given if settings.lgd else None}) is not between 0 and 1",
        _INVALID_RATE: f"`interest_rate` ({dataset.observables.strategy.interest_rate}) must be a yearly fraction, "
        f"0.12 for 12%, but is {too_low} or above {rate_limit.high:g}",
    }
    for violation, message in message_by_violation.items():
        is_counted = (rows["violation"] == violation) & (rows["grouping_set"] == _BY_PD)
        if loan_count := int(rows.loc[is_counted, "records"].sum()):
            label = dataset.training.source.label
            confirmation = rate_limit.confirmation_hint if violation == _INVALID_RATE else ""
            raise DataError(f"{message} for {loan_count:,} loans of {label}. Correct the expression.{confirmation}")


def _aggregate_losses(dataset: ValidationDataset, sample: str) -> pd.DataFrame:
    """Make a second pass, over the defaulted loans alone."""
    observables, recovery = dataset.observables, dataset.spec.recovery
    measures = []
    if observables.recovered:
        if recovery and recovery.chance:
            measures.append("recovery_chance")
        if recovery:
            measures.append("recovery_rate")
        measures.append("lgd")
    output_names = list(measures)
    if observables.has_realised_ccf:
        measures.append("ccf")
        output_names += ["amount", "ead"]
    if not measures or dataset.training.roles.default is None:
        return pd.DataFrame()
    query = render_sql(
        "validation/losses.sql",
        scores=dataset.compile_scores(output_names),
        measures=measures,
        has_recoveries=observables.recovered is not None,
        has_limit=observables.limit is not None,
    )
    rows = _fetch_rows(dataset, query, sample)
    return rows.assign(measure=rows["measure"].map(dict(enumerate(measures))))
