"""`creditsql import`: builds a model from a points table."""

from dataclasses import dataclass, replace

from creditsql.config.model_settings import ModelSettings
from creditsql.config.scales import ScoreLink
from creditsql.datasets.roles import DatasetRoles
from creditsql.datasets.training_data import open_training_data
from creditsql.diagnostics import DiagnosticLog
from creditsql.errors import DataError, ProjectError
from creditsql.features.binning import NumericBinning
from creditsql.importers.feature_parser import ParsedFeature, parse_feature
from creditsql.importers.imported_model import (
    apply_project_settings,
    compute_baseline,
    record_diagnostics,
    record_feature_types,
)
from creditsql.importers.points_table import PointsRow, PointsTable
from creditsql.importers.scorecard_features import build_scorecard_feature, normalize_points, with_average_reference
from creditsql.models.development import Development, Performance
from creditsql.models.fitted_model import FittedModel
from creditsql.models.scorecard.spec import Scorecard, ScorecardFeature
from creditsql.readers.source import Source
from creditsql.schema.data_type import DataType
from creditsql.schema.names import find_name, normalize_name
from creditsql.training.calibration import recalibrate_link

_MAX_RELATIVE_BIAS = 0.15  # of the mean PD against the default rate
_PROVISIONAL_LOG_ODDS_RANGE = 10


@dataclass(frozen=True)
class BaselineDataset:
    """The loans against which drift is measured: the project's training data, or else its portfolio.

    Attributes:
        source: The loans.
        where: The SQL condition that selects them.
        has_outcomes: Whether `default` in `[pd]` can be computed on them.
    """

    source: Source
    where: str | None
    has_outcomes: bool


def import_scorecard(
    table: PointsTable,
    settings: ModelSettings,
    current: FittedModel | None,
    dataset: BaselineDataset | None,
    *,
    calibrate: bool,
) -> FittedModel:
    """Build a PD model from a points table.

    Args:
        table: The points table.
        settings: The project's settings.
        current: The project's model. If `table` is an edit of its scorecard, its scale and its ratings are kept.
        dataset: The loans that supply the column types and the baseline.
        calibrate: Fit the PD of each score to the outcomes in `dataset`.

    Raises:
        ProjectError: If nothing defines the PD of a score, or `settings` take the PD from another source.
        DataError: If the bins are invalid, or the scorecard ranks `dataset` in reverse.
    """
    if calibrate and not (dataset and dataset.has_outcomes):
        raise ProjectError("--calibrate needs loans with outcomes: set `train` in [data] and `default` in [pd].")
    diagnostics = DiagnosticLog()
    base_model = current if current and _is_edit(table, current) else None
    table, column_types = _resolve_columns(table, settings, base_model, dataset)
    features = _build_features(table, column_types, base_model, diagnostics)
    if calibrate:
        link = _build_provisional_link(features, table.base_points or 0)
    else:
        link = _select_link(settings, base_model, diagnostics)
    base_points = normalize_points(table.base_points) if table.base_points else None
    scorecard = Scorecard(features=features, link=link, base=base_points)

    model = _initialize_model(settings, base_model).replace(imported=table.name, scorecard=scorecard, predictor=None)
    feature_types = {feature.name: _select_feature_type(feature, column_types[feature.name]) for feature in features}
    model = record_feature_types(model, feature_types)
    if dataset and calibrate:
        model = model.replace(scorecard=scorecard.replace(link=_calibrate_link(model, link, dataset, diagnostics)))

    has_counts = all(map(_has_loan_counts, features))
    if dataset and (dataset.has_outcomes or not has_counts):
        model = _fit_baseline(model, dataset, diagnostics, keep_ratings=base_model is not None)
    elif not has_counts:
        diagnostics.add_warning(
            "no_baseline",
            "There are no baseline loans, so drift is not measured, and reason codes compare a loan with the "
            "unweighted average of a feature's bins. Set `train` in [data], or add a column `loans` to the table, and "
            "import it again.",
        )
    return record_diagnostics(_update_references(model, base_model), diagnostics)


def _list_scorecard_features(model: FittedModel | None) -> tuple[ScorecardFeature, ...]:
    if model is None or model.scorecard is None:
        return ()
    return model.scorecard.features


def _list_bin_points(feature: ScorecardFeature) -> list[tuple[str, float]]:
    return [(entry.bin, entry.points) for entry in feature.bins]


def _has_loan_counts(feature: ScorecardFeature) -> bool:
    return any(entry.loans for entry in feature.bins)


def _is_edit(table: PointsTable, current: FittedModel) -> bool:
    """Return whether at least half of the table's rows are on the current scorecard, with the same points."""
    if table.is_scorecardpy:
        return False
    current_bins = {feature.name: set(_list_bin_points(feature)) for feature in _list_scorecard_features(current)}
    row_count = unchanged_count = 0
    for name, rows in table.features.items():
        row_count += len(rows)
        unchanged_count += sum((row.label, row.points) in current_bins.get(name, ()) for row in rows)
    return 2 * unchanged_count >= row_count


def _resolve_columns(
    table: PointsTable, settings: ModelSettings, base_model: FittedModel | None, dataset: BaselineDataset | None
) -> tuple[PointsTable, dict[str, DataType | None]]:
    """Return `table` with its features named as in `dataset`, and the type of each feature's column if it is known."""
    if dataset:
        roles = DatasetRoles(required_columns=tuple(settings.data.types))
        training = open_training_data(dataset.source, settings, roles)
        table = replace(table, features={training.resolve_column(name): rows for name, rows in table.features.items()})
        training.require_readable(training.columns.list_referenced(table.features))
        column_types = {name: training.columns.get_type(name) for name in table.features}
    else:
        declared_types = {normalize_name(name): data_type for name, data_type in settings.data.types.items()}
        column_types = {name: declared_types.get(normalize_name(name)) for name in table.features}
    if base_model:
        column_types = {name: base_model.get_column_type(name) or data_type for name, data_type in column_types.items()}
    return table, column_types


def _select_feature_type(feature: ScorecardFeature, column_type: DataType | None) -> DataType:
    if isinstance(feature.binning, NumericBinning):
        return column_type or "number"
    return "boolean" if column_type == "boolean" else "text"


def _build_features(
    table: PointsTable,
    column_types: dict[str, DataType | None],
    base_model: FittedModel | None,
    diagnostics: DiagnosticLog,
) -> tuple[ScorecardFeature, ...]:
    previous_binnings = {feature.name: feature.binning for feature in _list_scorecard_features(base_model)}
    features = []
    imputed_bins = []
    for name in table.features:
        parsed = parse_feature(table, name, column_types[name], previous_binnings.get(name))
        fallback_points, rule = _choose_fallback_points(table, parsed)
        rows = [PointsRow("", fallback_points) if row is None else row for row in parsed.rows]
        features.append(build_scorecard_feature(name, parsed.binning, rows))
        absent_labels = [label for label, row in zip(parsed.binning.labels, parsed.rows, strict=True) if row is None]
        if absent_labels:
            imputed_bins.append(f"{name} ({' and '.join(absent_labels)}: {fallback_points:g}, {rule})")
    if imputed_bins:
        diagnostics.add_warning(
            "missing_bins",
            f"{table.name} has no row for these bins, so they were given points: {'; '.join(imputed_bins)}.",
        )
    return tuple(features)


def _choose_fallback_points(table: PointsTable, parsed: ParsedFeature) -> tuple[float, str]:
    """Return the points of a Missing or Unseen bin that the table lacks, and a description of the rule."""
    if table.is_scorecardpy:
        return 0, "as in scorecardpy"
    rows = [row for row in parsed.rows if row is not None]
    loan_count = sum(row.loans for row in rows)
    if not loan_count:
        return min(row.points for row in rows), "the lowest"
    mean_points = sum(row.points * row.loans for row in rows) / loan_count
    has_integer_points = all(row.points % 1 == 0 for row in rows)
    return round(mean_points, 0 if has_integer_points else 4), "the average"


def _select_link(settings: ModelSettings, base_model: FittedModel | None, diagnostics: DiagnosticLog) -> ScoreLink:
    """Return the link of the edited scorecard, unless `[pd.scale]` has changed, and otherwise that of `[pd.scale]`."""
    configured_link = settings.pd.scale.fixed_link
    if base_model and base_model.scorecard and configured_link in (None, base_model.settings.pd.scale.fixed_link):
        diagnostics.add_info(
            "edited_scorecard",
            f"The table is an edit of model {base_model.fingerprint}, so each score keeps its PD and its rating.",
        )
        return base_model.scorecard.link
    if configured_link is None:
        raise ProjectError(
            "A points table does not define the PD of a score. Set `base_score`, `base_odds` (good to bad) and `pdo` "
            "in [pd.scale]; scorecardpy's defaults are 600, 19 and 50. Or add --calibrate, to fit them to `train`."
        )
    return configured_link


def _build_provisional_link(features: tuple[ScorecardFeature, ...], base_points: float) -> ScoreLink:
    """Return a link that maps the score range to moderate log-odds, as the starting point of a calibration."""
    points = [[entry.points for entry in feature.bins] for feature in features]
    min_score = base_points + sum(map(min, points))
    max_score = base_points + sum(map(max, points))
    factor = (max_score - min_score) / _PROVISIONAL_LOG_ODDS_RANGE
    return ScoreLink(offset=(min_score + max_score) / 2, factor=factor or 1)


def _calibrate_link(
    model: FittedModel, provisional_link: ScoreLink, dataset: BaselineDataset, diagnostics: DiagnosticLog
) -> ScoreLink:
    # The outcome diagnostics are discarded here, because `_fit_baseline` reports them.
    _, histogram = compute_baseline(model, dataset.source, DiagnosticLog(), has_outcomes=True, where=dataset.where)
    link = recalibrate_link(provisional_link, histogram, model.settings.pd.long_run_rate)
    diagnostics.add_info("calibrated", f"The PD of each score was fitted to the defaults in {dataset.source.label}.")
    return link


def _initialize_model(settings: ModelSettings, base_model: FittedModel | None) -> FittedModel:
    """Return the model to which the imported scorecard is added."""
    if settings.pd.given or settings.pd.market:
        raise ProjectError("[pd] takes its PD from `given` or from market prices. Remove that to import a scorecard.")
    if base_model is None:
        return FittedModel.from_settings(settings.replace(pd=settings.pd.replace(method="scorecard")))
    rescaled_settings = base_model.settings.replace(pd=base_model.settings.pd.replace(scale=settings.pd.scale))
    model = base_model.replace(settings=rescaled_settings, development=Development(), score_counts=())
    return apply_project_settings(model, settings)


def _fit_baseline(
    model: FittedModel, dataset: BaselineDataset, diagnostics: DiagnosticLog, *, keep_ratings: bool
) -> FittedModel:
    """Record the counts of `dataset`. If it has outcomes, also check the PD and fit the ratings."""
    model, histogram = compute_baseline(
        model, dataset.source, diagnostics, has_outcomes=dataset.has_outcomes, where=dataset.where
    )
    loan_count = histogram.counts.loans.sum()
    diagnostics.add_info(
        "baseline_sample",
        f"Drift and reason codes are measured against the {loan_count:,.0f} loans of {dataset.source.label}.",
    )
    if not dataset.has_outcomes:
        return model
    pd_settings = model.settings.pd
    _check_performance(histogram.measure_performance(), pd_settings.long_run_rate, diagnostics)
    if keep_ratings or pd_settings.user_supplied_ratings:
        return model
    return model.replace(ratings=histogram.fit_ratings(pd_settings.ratings))


def _check_performance(performance: Performance, long_run_rate: float | None, diagnostics: DiagnosticLog) -> None:
    mean_pd = performance.mean_pd or 0
    default_rate = performance.defaults / performance.loans
    summary = (
        f"On the baseline loans the AUC is {performance.auc:.3f}, "
        f"and the mean PD is {mean_pd:.2%} against a default rate of {default_rate:.2%}."
    )
    if (performance.auc or 0) < 0.5:
        raise DataError(
            f"{summary} The scorecard ranks them in reverse: a higher score must be safer. "
            "Check `default`, or negate the points."
        )
    relative_bias = mean_pd / (long_run_rate or default_rate) - 1
    if abs(relative_bias) > _MAX_RELATIVE_BIAS:
        diagnostics.add_warning("calibration_bias", f"{summary} Check [pd.scale], or import it with --calibrate.")
    else:
        diagnostics.add_info("baseline_performance", summary)


def _update_references(model: FittedModel, base_model: FittedModel | None) -> FittedModel:
    """Set the reference points. A feature that an edit left unchanged keeps its own, and so its rank as a reason."""
    if model.scorecard is None:
        return model
    previous_features = {feature.name: feature for feature in _list_scorecard_features(base_model)}
    features = []
    for feature in model.scorecard.features:
        previous_name = find_name(feature.name, previous_features)
        if previous_name and _list_bin_points(previous_features[previous_name]) == _list_bin_points(feature):
            features.append(feature.replace(reference=previous_features[previous_name].reference))
        else:
            features.append(with_average_reference(feature))
    return model.replace(scorecard=model.scorecard.replace(features=tuple(features)))
