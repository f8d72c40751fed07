"""Bins each feature independently, and replaces its values by their weights of evidence."""

import numpy as np

from creditsql.compiler.scoring_query import build_column_catalog
from creditsql.config.model_settings import ModelSettings
from creditsql.datasets.outcomes import check_outcomes
from creditsql.datasets.training_data import open_training_data, read_in_training_units, validate_split
from creditsql.diagnostics import DiagnosticLog
from creditsql.features.scope import ColumnScope
from creditsql.models.fitted_model import FittedModel
from creditsql.readers.source import Source
from creditsql.sqlgen.templates import render_sql
from creditsql.stats.arrays import Array
from creditsql.training.binned_dataset import DEFAULT_MIN_BIN_SHARE, prebin_candidates
from creditsql.training.candidates import collect_candidates
from creditsql.training.coarse_binning import CoarseBinning, merge_by_default_rate
from creditsql.training.profiles import build_units_model


def fit_univariate_bins(settings: ModelSettings, source: Source) -> tuple[list[CoarseBinning], FittedModel]:
    """Return the optimal bins of each candidate in `source`, and a model that records their types and units."""
    training, diagnostics = validate_split(open_training_data(source, settings)), DiagnosticLog()
    candidates = collect_candidates(training, check_outcomes(training, diagnostics), diagnostics)
    dataset, _ = prebin_candidates(training, candidates)
    dataset = dataset.with_default_bin_share(DEFAULT_MIN_BIN_SHARE)
    units_model = build_units_model([feature.name for feature in dataset.features], training, candidates.sample)
    return list(map(merge_by_default_rate, dataset.features, dataset.counts, strict=True)), units_model


def encode_woe(source: Source, binnings: list[CoarseBinning], units_model: FittedModel) -> Array:
    """Return the weights of evidence, with one row for each loan of `source` in order and one column for each binning.

    Raises:
        DataError: If a column of `source` is not in the units that `units_model` records.
    """
    scope = ColumnScope(build_column_catalog(units_model))
    features = [
        (scope.bind_feature(coarse.name, coarse.binning), coarse.binning, coarse.compute_woe().tolist())
        for coarse in binnings
    ]
    relation = read_in_training_units(source, scope.inputs, units_model).relation
    sql = render_sql("training/weights_of_evidence.sql", scope=scope, source=relation, features=features)
    return np.column_stack([column.to_numpy() for column in source.engine.fetch_arrow(sql).columns])
