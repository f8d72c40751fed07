"""A model's components as lists of rows, for data frames, the warehouse and the report."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from creditsql.errors import ProjectError, suggest_closest
from creditsql.features.feature import CountedBin, Feature
from creditsql.models.fitted_model import FittedModel
from creditsql.models.scorecard.spec import ScorecardFeature
from creditsql.schema.names import find_name
from creditsql.stats.binned_rows import EventCounts
from creditsql.stats.discrimination import compute_information_values, compute_woe

TableRow = dict[str, Any]
SCORECARD_COLUMNS = ["feature", "bin", "points", "loans", "defaults", "woe"]
BASE_ROW = "Base points"


def list_scorecard_rows(model: FittedModel) -> list[TableRow]:
    """Return one row of `SCORECARD_COLUMNS` for each bin. Empty if the PD is not a scorecard."""
    scorecard = model.scorecard
    if scorecard is None:
        return []
    rows: list[TableRow] = []
    if scorecard.base:
        rows.append(dict(zip(SCORECARD_COLUMNS, (BASE_ROW, "All loans", scorecard.base, 0, 0, 0.0), strict=True)))
    for feature in scorecard.features:
        for row in iter_bin_rows(feature):
            rows.append({column: row[column] for column in SCORECARD_COLUMNS})
    return rows


def list_binning_rows(model: FittedModel, name: str | None = None) -> list[TableRow]:
    """Return the model's bins for its features, and the univariate bins of the dropped candidates.

    Raises:
        ProjectError: If `name`, which selects one feature, was not a candidate.
    """
    features = {feature.name: feature for feature in (*model.pd_features, *model.development.binnings)}
    if name is None:
        return [row for feature in features.values() for row in iter_bin_rows(feature)]
    match = find_name(name, features)
    if match is None:
        raise ProjectError(f"{name!r} was not a candidate for the PD model.{suggest_closest(name, features)}")
    return list(iter_bin_rows(features[match]))


def list_coefficient_rows(model: FittedModel) -> list[TableRow]:
    """Return the terms of the PD model, then those of each LGD and EAD regression."""
    selection_p_values = {candidate.name: candidate.p_value for candidate in model.development.candidates}
    rows: list[TableRow] = []
    for term in model.pd_model.list_coefficients():
        p_value = selection_p_values.get(term.feature) if term.p_value is None else term.p_value
        rows.append({"model": "pd", **term._asdict(), "p_value": p_value})
    for name, regression in model.regressions.items():
        rows.append({"model": name, "feature": "intercept", "coefficient": regression.intercept})
        for feature in regression.features:
            rows.append({"model": name, "feature": feature.name, "p_value": feature.p_value})
    return rows


def list_importance_rows(model: FittedModel) -> list[TableRow]:
    """Return the features of the PD model that have an importance, the most important first."""
    importances = sorted(model.pd_model.importances.items(), key=lambda item: -(item[1] or 0))
    return [{"feature": name, "importance": importance} for name, importance in importances]


def list_loss_rows(model: FittedModel) -> list[TableRow]:
    """Return the intercept and the bins of each LGD and EAD regression."""
    rows: list[TableRow] = []
    for name, regression in model.regressions.items():
        intercept = {"bin": None, "loans": regression.loans, "coefficient": regression.intercept}
        rows.append({"model": name, "feature": "intercept", **intercept, "mean": regression.mean})
        for feature in regression.features:
            rows += [{"model": name, "feature": feature.name, **loss_bin.model_dump()} for loss_bin in feature.bins]
    return rows


def list_rating_rows(model: FittedModel) -> list[TableRow]:
    """Return each rating with its label, if it has one, and its PD range."""
    labels = model.ratings.labels
    rows: list[TableRow] = []
    for index, (pd_from, pd_to) in enumerate(pairwise((0.0, *model.ratings.cuts, 1.0))):
        label = {"rating_label": labels[index]} if labels else {}
        rows.append({"rating": index + 1, **label, "pd_from": pd_from, "pd_to": pd_to})
    return rows


def iter_bin_rows(feature: ScorecardFeature | Feature[CountedBin]) -> Iterator[TableRow]:
    """Yield the counts, weight of evidence, information value and points of each bin."""
    counts = EventCounts(*np.array([(entry.loans, entry.defaults) for entry in feature.bins], dtype=float).T)
    total_loans = float(counts.loans.sum())
    woes = information_values = np.zeros(len(feature.bins))  # an imported scorecard may have no counts
    if 0 < counts.events.sum() < total_loans:
        woes, information_values = compute_woe(counts), compute_information_values(counts)
    for entry, woe, information_value in zip(feature.bins, woes, information_values, strict=True):
        yield {
            "feature": feature.name,
            "bin": entry.bin,
            "loans": entry.loans,
            "share": entry.loans / (total_loans or 1),
            "defaults": entry.defaults,
            "default_rate": entry.defaults / entry.loans if entry.loans else None,
            "woe": float(woe),
            "iv": float(information_value),
            "points": getattr(entry, "points", None),
        }
