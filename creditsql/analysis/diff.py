"""What differs between two models: their settings, bins and points, and their effect on the portfolio."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from datetime import date

import pandas as pd

from creditsql.compiler.outputs import SelectedColumn, list_output_names, select_id
from creditsql.compiler.scoring_query import compile_scoring, get_fastest_style
from creditsql.compiler.staging import PortfolioOptions, build_portfolio_catalog
from creditsql.config.settings import Settings
from creditsql.datasets.portfolio import build_empty_portfolio_error, describe_open_portfolio, stage_portfolio
from creditsql.datasets.project_sources import ProjectSources
from creditsql.datasets.sampler import count_rows
from creditsql.errors import DataError
from creditsql.models.fitted_model import FittedModel
from creditsql.models.scoring_spec import ScoringConfig, ScoringSpec, resolve_scoring_spec
from creditsql.models.tables import list_importance_rows, list_loss_rows, list_scorecard_rows
from creditsql.readers.source import Source
from creditsql.sqlgen.nodes import Sql, to_identifier
from creditsql.sqlgen.templates import render_sql

_ParameterKey = tuple[str, str, str | None]  # model, feature, bin


@dataclass(frozen=True)
class Difference:
    """The result of `Project.diff`.

    Attributes:
        settings: setting, old, new.
        bins: model, feature, bin, change, old, new. The values are points or coefficients.
        migration: old_rating, new_rating, loans, old_el, new_el.
        swaps: old_decision, new_decision, loans, new_ead, old_el, new_el. Empty without a cut-off.
        totals: measure, old, new, change.
    """

    settings: pd.DataFrame
    bins: pd.DataFrame
    migration: pd.DataFrame
    swaps: pd.DataFrame
    totals: pd.DataFrame

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the five data frames by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


def diff_models(sources: ProjectSources, old: FittedModel, new: FittedModel, as_of: date | None) -> Difference:
    """Compare `old` with `new`, and score the project's portfolio at `as_of`, by default its latest date, with both.

    Raises:
        DataError: If the portfolio has no loans, or its ids are missing or repeated.
    """
    source, engine = sources.open_role("portfolio"), sources.engine
    options = describe_open_portfolio(sources.settings, source, as_of)
    old_scores = _stage_scores(source, _resolve_for_portfolio(old, sources.settings), options, as_of)
    new_scores = _stage_scores(source, _resolve_for_portfolio(new, sources.settings), options, as_of)
    groups = engine.fetch_arrow(render_sql("analysis/diff.sql", old=old_scores, new=new_scores)).to_pandas()
    loan_count = count_rows(engine, old_scores)
    if not loan_count:
        raise build_empty_portfolio_error(source, as_of)
    if groups["loans"].sum() != loan_count:
        raise DataError(f"Ids in {source.label} are missing or repeated, so its loans cannot be compared.")

    setting_rows = [
        (name, _format_setting(old_value), _format_setting(new_value))
        for name, _, old_value, new_value in _iter_changes(_collect_settings(old), _collect_settings(new))
    ]
    bin_rows = [(*key, *change) for key, *change in _iter_changes(_collect_parameters(old), _collect_parameters(new))]
    by_rating = groups.groupby(["old_rating", "new_rating"], dropna=False)
    by_decision = groups.groupby(["old_decision", "new_decision"], dropna=True)
    return Difference(
        settings=pd.DataFrame(setting_rows, columns=["setting", "old", "new"]),
        bins=pd.DataFrame(bin_rows, columns=["model", "feature", "bin", "change", "old", "new"]),
        migration=by_rating[["loans", "old_el", "new_el"]].sum(min_count=1).reset_index(),
        swaps=by_decision[["loans", "new_ead", "old_el", "new_el"]].sum(min_count=1).reset_index(),
        totals=_compute_totals(groups),
    )


def _resolve_for_portfolio(model: FittedModel, project: Settings) -> ScoringSpec:
    """The project says what the portfolio's columns mean. The model keeps its own LGD, EAD and any cut-off."""
    settings = model.settings
    ead = settings.ead
    if ead and project.ead:
        ead = ead.replace(balance=project.ead.balance)
    strategy = settings.strategy if settings.strategy.has_cutoff else project.strategy
    # EL alone is compared. Of the finance settings, only a loan's age and the default curve affect it.
    settings = settings.replace(
        data=project.data,
        columns=project.columns | settings.columns,
        ead=ead,
        strategy=strategy.without_profit_terms(),
        loan=project.loan_terms,
        default_curve=settings.default_curve if project.fits_curve else project.default_curve,
    )
    return resolve_scoring_spec(model, ScoringConfig(settings=settings, include_finance=False))


def _stage_scores(source: Source, spec: ScoringSpec, options: PortfolioOptions, as_of: date | None) -> Sql:
    engine, output_names = source.engine, list_output_names(spec.settings)
    names = [name for name in ("pd", "rating", "ead", "el", "decision") if name in output_names]
    outputs = [replace(select_id(spec.settings), name="loan")]
    outputs += [SelectedColumn(name, "measure", name) for name in names]
    columns, style = build_portfolio_catalog(spec, options), get_fastest_style(engine.dialect)
    inputs = compile_scoring(spec, to_identifier("staged"), outputs, columns, style).inputs
    loans, _ = stage_portfolio(source, spec, options, inputs, as_of)
    scores = compile_scoring(spec, loans, outputs, columns, style).sql
    return engine.stage_query(render_sql("analysis/diff_side.sql", scores=scores, has_decision="decision" in names))


def _compute_totals(groups: pd.DataFrame) -> pd.DataFrame:
    sums = groups.sum(numeric_only=True, min_count=1)
    totals_by_side = {}
    for side in ("old", "new"):
        totals_by_side[side] = {
            "pd": sums[f"{side}_pd"] / sums[f"{side}_rated"],
            "ead": sums[f"{side}_ead"],
            "el": sums[f"{side}_el"],
            "approved": groups["loans"][groups[f"{side}_decision"] == "approve"].sum(min_count=1),
        }
    totals = pd.DataFrame(totals_by_side).dropna(how="all")
    return totals.assign(change=totals["new"] - totals["old"]).rename_axis("measure").reset_index()


def _collect_settings(model: FittedModel) -> dict[str, object]:
    """Return the settings, and the fitted values that belong to no feature."""
    values: dict[str, object] = {"fingerprint": model.fingerprint, "PD model": model.pd_description}
    values |= model.settings.to_flat_dict()
    values["rating cuts"] = model.ratings.cuts
    if model.scorecard:
        link = model.scorecard.link.model_dump(exclude_defaults=True)
        values |= {f"score to PD: {name}": value for name, value in link.items()}
    if model.predictor and model.predictor.calibration:
        values |= {f"calibration: {name}": value for name, value in model.predictor.calibration if value}
    return values


def _collect_parameters(model: FittedModel) -> dict[_ParameterKey, object]:
    parameters: dict[_ParameterKey, object] = {}
    for row in list_scorecard_rows(model):
        parameters["pd", row["feature"], row["bin"]] = row["points"]
    if model.predictor:
        for term in model.predictor.list_coefficients():
            parameters["pd", term.feature, None] = term.coefficient
    for row in list_importance_rows(model):
        parameters["pd", row["feature"], "importance"] = row["importance"]
    for row in list_loss_rows(model):
        parameters[row["model"], row["feature"], row["bin"]] = row["coefficient"]
    return parameters


def _iter_changes[Key](old: dict[Key, object], new: dict[Key, object]) -> Iterator[tuple[Key, str, object, object]]:
    """Yield the key, the type of change, and the old and new value of each entry that differs."""
    for key in old | new:
        if old.get(key) == new.get(key):
            continue
        if key not in old:
            change = "added"
        elif key not in new:
            change = "removed"
        else:
            change = "changed"
        yield key, change, old.get(key), new.get(key)


def _format_setting(value: object) -> str | None:
    return None if value is None else str(value)
