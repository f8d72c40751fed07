"""Scores the training loans with the production SQL, to obtain the counts that the model file stores."""

from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from creditsql.compiler.outputs import SelectedColumn
from creditsql.compiler.scoring_query import compile_scoring, get_fastest_style
from creditsql.datasets.training_data import TrainingData
from creditsql.errors import DataError
from creditsql.features.feature import Feature
from creditsql.models.fitted_model import FittedModel
from creditsql.models.scoring_spec import PD_ONLY, resolve_scoring_spec
from creditsql.sqlgen.nodes import Sql, to_identifier
from creditsql.sqlgen.templates import render_sql
from creditsql.stats.rounding import to_count
from creditsql.training.score_histogram import CELLS_PER_LOG_ODDS, ScoreHistogram

_PASSTHROUGH_COLUMNS = ("creditsql_outcome", "creditsql_weight", "creditsql_held_out")


@dataclass(frozen=True)
class Baseline:
    """The distribution of a model's outputs on its development data.

    Attributes:
        training: The PDs of the training loans.
        holdout: The PDs of the holdout.
        score_counts: Training loans and defaults, by integer score.
        bin_counts: Training loans and defaults by bin, for each feature of the PD.
    """

    training: ScoreHistogram
    holdout: ScoreHistogram
    score_counts: pd.DataFrame
    bin_counts: list[pd.DataFrame]

    @classmethod
    def from_training_data(cls, model: FittedModel, training: TrainingData) -> Self:
        """Score `training` with the PD of `model`.

        Raises:
            DataError: If no training loan has a PD.
            ProjectError: If the model is too large for the engine.
        """
        engine = training.engine
        model.check_size(engine.dialect)
        bin_columns = [f"bin_number_{index}" for index in range(len(model.pd_features))]
        sql = render_sql(
            "training/baseline.sql",
            scores=engine.stage_query(_build_scoring_query(model, training, bin_columns)),
            bin_columns=[to_identifier(name) for name in bin_columns],
            resolution=CELLS_PER_LOG_ODDS,
        )
        rows = engine.fetch_arrow(sql).to_pandas().astype({"held_out": bool}).sort_values(["cell", "integer_score"])
        training_rows, holdout_rows = rows[~rows["held_out"]], rows[rows["held_out"]]
        if training_rows.empty:
            raise DataError(f"No training loan of {training.source.label} gets a PD. Check the model's input columns.")
        return cls(
            training=_build_histogram(training_rows),
            holdout=_build_histogram(holdout_rows),
            score_counts=_sum_counts(training_rows, "integer_score"),
            bin_counts=[_sum_counts(training_rows, name) for name in bin_columns],
        )

    def record_counts(self, model: FittedModel) -> FittedModel:
        """Return `model` with these counts, against which a refresh measures drift."""
        features = tuple(map(_with_counts, model.pd_features, self.bin_counts, strict=True))
        score_counts = tuple(
            (int(score), to_count(loans), to_count(defaults))
            for score, loans, defaults in self.score_counts.itertuples()
        )
        if model.scorecard:
            model = model.replace(scorecard=model.scorecard.replace(features=features))
        if model.predictor:
            model = model.replace(predictor=model.predictor.replace(features=features))
        return model.replace(score_counts=score_counts)


def _build_scoring_query(model: FittedModel, training: TrainingData, bin_columns: list[str]) -> Sql:
    """Create a view of the training loans, and return the query that scores it."""
    engine, query = training.engine, training.create_query()
    outputs = [SelectedColumn(name, "measure", name) for name in ("pd", "score", *bin_columns)]
    outputs += [SelectedColumn(name, "column", name) for name in _PASSTHROUGH_COLUMNS]
    input_types = {name: data_type for name, data_type in training.columns.types.items() if data_type}
    typed_model = model.replace(types=input_types, derived_types=dict(training.columns.derived_types))
    spec = resolve_scoring_spec(typed_model, PD_ONLY)
    columns = replace(training.columns, types={**training.columns.types, **dict.fromkeys(_PASSTHROUGH_COLUMNS)})
    view_name = engine.generate_name()
    scoring = compile_scoring(spec, to_identifier(view_name), outputs, columns, get_fastest_style(engine.dialect))

    input_names = [training.source.require_column(name) for name in scoring.inputs if name not in _PASSTHROUGH_COLUMNS]
    training.require_readable(input_names)
    inputs = {name: query.scope.bind_raw_input(name) for name in input_names}
    loans_sql = query.render_template("validation/loans.sql", inputs=inputs, role_columns={}, originated_after=None)
    engine.create_view(loans_sql, view_name)
    return scoring.sql


def _build_histogram(rows: pd.DataFrame) -> ScoreHistogram:
    cells = rows.loc[rows["cell"].notna(), ["loans", "defaults", "expected"]]
    loans, defaults, expected_defaults = cells.to_numpy(float).T
    return ScoreHistogram.from_pds(expected_defaults / loans, loans, defaults)


def _sum_counts(rows: pd.DataFrame, key: str) -> pd.DataFrame:
    return rows.groupby(key)[["loans", "defaults"]].sum()


def _with_counts(feature: Feature[Any], counts: pd.DataFrame) -> Feature[Any]:
    rows = counts.reindex(range(len(feature.bins)), fill_value=0).to_numpy(float)
    bins = tuple(
        feature_bin.replace(loans=to_count(loans), defaults=to_count(defaults))
        for feature_bin, (loans, defaults) in zip(feature.bins, rows, strict=True)
    )
    return feature.replace(bins=bins)
