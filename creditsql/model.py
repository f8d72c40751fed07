"""The Python interface to a fitted model."""

from __future__ import annotations  # so that inspect.signature works without the lazy imports

import os
from collections.abc import Mapping, Sequence
from functools import partial
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from creditsql.backends.registry import open_engine
from creditsql.compiler.outputs import select_outputs
from creditsql.compiler.scoring_query import get_fastest_style
from creditsql.config.data import ReaderOptions
from creditsql.config.settings import ResourceSettings, Settings
from creditsql.errors import ProjectError, escape_control_characters
from creditsql.files import write_text
from creditsql.models.development import Candidate, FeatureCombination, TreeTrial
from creditsql.models.fitted_model import FittedModel
from creditsql.models.model_file import read_model_file
from creditsql.models.scoring_spec import resolve_scoring_spec
from creditsql.readers.opening import open_source
from creditsql.scoring.applicant import ApplicantScorer, build_applicant_frame
from creditsql.scoring.scorer import Scorer, SourceOpener, to_data_frame
from creditsql.scoring.table_query import compile_table_query
from creditsql.sqlgen.expressions import parse_table

if TYPE_CHECKING:
    import pandas as pd

    from creditsql.plots.style import Plot
    from creditsql.validation.results import Validation

PathLike = str | os.PathLike[str]


def fit(data: Any, **settings: Any) -> Model:
    """Fit a model.

    Example:
        fit(loans, default="bad", id="id", lgd={"given": 0.9}, ead={"amount": "funded_amnt"})

    Args:
        data: A file, a glob, or a pandas, Polars or Arrow table. With `database` or `engine`, the name of a table.
        **settings: Keys of the project file's `[data]`, `[pd]` and `[strategy]`, and a dictionary for each other
            section. `rejects` accepts the same values as `data`.

    Raises:
        ProjectError: If a setting is unknown or invalid.
        DataError: If the loans cannot be read, or cannot support the fit.
    """
    from creditsql.training.fit_model import fit_model

    rejects, database = settings.pop("rejects", None), settings.pop("database", None)
    parsed = Settings.from_keywords(settings)
    if not parsed.requires_fit:
        return Model(FittedModel.from_settings(parsed), parsed.resources)
    with open_engine(parsed.data.engine, Path.cwd(), parsed.resources) as engine:
        train = open_source(engine, data, parsed.data, database)
        rejects_source = None if rejects is None else open_source(engine, rejects, parsed.data, database)
        return Model(fit_model(parsed, train, rejects_source), parsed.resources)


def load(path: PathLike) -> Model:
    """Open a model file. It is JSON, so opening it runs no code.

    Raises:
        ProjectError: If the file is unreadable, invalid or from a newer release.
    """
    return Model(read_model_file(Path(path)))


class Model:
    """PD, LGD and EAD models, ready to score loans or to be written as SQL. `fit`, `load` and `convert` return one."""

    def __init__(
        self, model: FittedModel, resources: ResourceSettings | None = None, reader_options: ReaderOptions | None = None
    ) -> None:
        self.spec = resolve_scoring_spec(model)
        self._resources = resources
        self._reader_options = reader_options or self.spec.settings.data
        self._scorer = Scorer(self.spec, resources)
        self._applicant_scorer = ApplicantScorer(self.spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_json, (self.spec.to_json(),)

    @property
    def fingerprint(self) -> str:
        """A hash of everything that affects a score."""
        return self.spec.fingerprint

    @property
    def holdout_auc(self) -> float | None:
        """The AUC on the holdout sample, or None if there is none."""
        holdout = self.spec.development.holdout
        return holdout.auc if holdout else None

    def save(self, path: PathLike) -> None:
        """Write the model file to `path`, atomically."""
        write_text(Path(path), self.spec.to_json())

    def score(
        self, data: Any, columns: Sequence[str] | None = None, *, prepared: bool = False, **options: Any
    ) -> pd.DataFrame:
        """Score loans in memory.

        Args:
            data: A file, a glob or a table, or one applicant as a dictionary or a Series.
            columns: The output and input columns to return. Defaults to the id, the segments and every output.
            prepared: Confirms that the loans have passed through the project's `prepare` model, if it has one.
            **options: The keys of `[data]` that say how a file is read, such as `day_first`, and `accept_changes`.

        Returns:
            One row for each loan, in the order of `data`, and with its index if it is a pandas data frame.

        Raises:
            DataError: If an input is absent, unreadable, out of range or in other units than in training, if an id
                in the result is repeated, or if a file is modified while it is read.
            ProjectError: If a name in `columns` or `options` is unknown.
        """
        import pandas as pd

        self._check_prepared(prepared)
        if isinstance(data, Mapping | pd.Series):
            data = build_applicant_frame(data)
        scores = None
        if isinstance(data, pd.DataFrame) and len(data) == 1 and not any(data.index.names) and not options:
            scores = self._applicant_scorer.score(data.columns.tolist(), data.to_numpy(object)[0], columns)
        if scores is None:
            scorer, open_data = self._apply_options(options)
            scores, summary = scorer.fetch_scores(data, open_data, columns)
            summary.log_missing()
        frame = to_data_frame(scores)
        if isinstance(data, pd.DataFrame):  # so that the result aligns when it is assigned back
            frame.index = data.index.set_names([None if name in frame.columns else name for name in data.index.names])
        return frame

    def score_file(
        self,
        data: Any,
        output: PathLike,
        columns: Sequence[str] | None = None,
        *,
        prepared: bool = False,
        **options: Any,
    ) -> int:
        """Score loans into a file, in bounded memory. The other parameters and the errors are those of `score`.

        Args:
            output: A path that ends in .csv, .csv.gz or .parquet.

        Returns:
            The number of loans.
        """
        self._check_prepared(prepared)
        scorer, open_data = self._apply_options(options)
        summary = scorer.write_scores(data, open_data, columns, Path(output))
        summary.log_missing()
        return summary.row_count

    def to_sql(
        self, table: str, dialect: str = "duckdb", columns: Sequence[str] | None = None, *, plain: bool = False
    ) -> str:
        """Return one query that scores a table.

        Args:
            table: The table's name, as it would follow FROM.
            dialect: The SQL dialect.
            columns: The output and input columns to select. Defaults to the id, the segments and every output.
            plain: Write one CASE for each feature and model, which is slower but easier to audit.

        Raises:
            ProjectError: If `dialect` is unknown, or the model is too large for it.
        """
        self.spec.check_size(dialect)
        outputs = select_outputs(self.spec.settings, columns, None)
        style = "plain" if plain else get_fastest_style(dialect)
        return compile_table_query(self.spec, parse_table(table), outputs, style).to_text(dialect, pretty=True)

    def scorecard(self) -> pd.DataFrame:
        """Return the scorecard: feature, bin, points, loans, defaults and weight of evidence (woe)."""
        from creditsql.models.tables import SCORECARD_COLUMNS, list_scorecard_rows

        return _build_frame(list_scorecard_rows(self.spec), SCORECARD_COLUMNS)

    def binning_table(self, feature: str | None = None) -> pd.DataFrame:
        """Return the loans, default rate, weight of evidence and information value of each bin.

        Args:
            feature: The name of one candidate. Defaults to all of them.

        Raises:
            ProjectError: If `feature` was not a candidate.
        """
        from creditsql.models.tables import list_binning_rows

        return _build_frame(list_binning_rows(self.spec, feature))

    def selection(self) -> pd.DataFrame:
        """Return each column with its statistics, whether it is in the model, and the reason."""
        rows = [candidate.model_dump() for candidate in self.spec.development.candidates]
        return _build_frame(rows, Candidate.list_keys()).rename(columns={"name": "feature"})

    def combinations(self) -> pd.DataFrame:
        """Return the best combinations in the search over groups, and the baseline with all features."""
        rows = [combination.model_dump() for combination in self.spec.development.combinations]
        return _build_frame(rows, FeatureCombination.list_keys())

    def coefficients(self) -> pd.DataFrame:
        """Return each model's features with their p-values, and any coefficients and standard errors."""
        from creditsql.models.tables import list_coefficient_rows

        columns = ["model", "feature", "coefficient", "std_error", "p_value"]
        return _build_frame(list_coefficient_rows(self.spec), columns)

    def importance(self) -> pd.DataFrame:
        """Return each feature's share of the gain of all splits. Empty unless the PD is a tree ensemble."""
        from creditsql.models.tables import list_importance_rows

        return _build_frame(list_importance_rows(self.spec), ["feature", "importance"])

    def trials(self) -> pd.DataFrame:
        """Return the tree counts and depths that cross-validation tried."""
        return _build_frame([trial.model_dump() for trial in self.spec.development.trials], TreeTrial.list_keys())

    def loss_models(self) -> pd.DataFrame:
        """Return the bins and coefficients of the LGD and EAD models."""
        from creditsql.models.tables import list_loss_rows

        return _build_frame(list_loss_rows(self.spec), ["model", "feature", "bin", "coefficient", "loans", "mean"])

    def rating_scale(self) -> pd.DataFrame:
        """Return each rating's PD range, from `pd_from` up to but excluding `pd_to`."""
        from creditsql.models.tables import list_rating_rows

        return _build_frame(list_rating_rows(self.spec))

    def validate(self, data: Any, later: Any = None, *, rejects: Any = None, **strategy: Any) -> Validation:
        """Measure the model on loans.

        Args:
            data: Split into training and holdout if these are the loans of the fit, and otherwise one sample.
            later: An out-of-time sample.
            rejects: Declined applications, for the refits.
            **strategy: Keys of `[strategy]` that replace the model's, and `accept_changes`.

        Raises:
            DataError: If a sample has no loan with a PD, or holds an invalid outcome, weight or rate.
        """
        from creditsql.validation.validate import validate_data

        accepted = strategy.pop("accept_changes", self._reader_options.accept_changes)
        reader_options = self._reader_options.with_keywords({"accept_changes": accepted})
        return validate_data(self.spec, self._resources, reader_options, data, later, rejects, strategy)

    def plot_feature(self, feature: str) -> Plot:
        """Plot the distribution of the candidate `feature` by outcome, with its default rate and weight of evidence."""
        from creditsql.plots.features import plot_feature

        return plot_feature(self.binning_table(feature))

    def plot_correlations(self) -> Plot:
        """Plot the correlations between the weights of evidence of the leading candidates.

        Raises:
            ProjectError: If the PD is not a scorecard that creditsql fitted.
        """
        from creditsql.plots.features import plot_correlations

        if self.spec.development.correlations is None:
            raise ProjectError("This PD was not fitted here, so it has no candidates to correlate.")
        return plot_correlations(self.spec.development.correlations)

    def _apply_options(self, options: Mapping[str, Any]) -> tuple[Scorer, SourceOpener]:
        """`accept_changes` can confirm the units of an interest rate, which changes the scoring query."""
        reader_options = self._reader_options.with_keywords(options)
        open_data = partial(open_source, settings=reader_options)
        if "accept_changes" not in options or isinstance(reader_options.accept_changes, bool):
            return self._scorer, open_data
        settings = self.spec.settings
        data = settings.data.replace(accept_changes=(*settings.confirmed_rates, *reader_options.accept_changes))
        return Scorer(self.spec.replace(settings=settings.replace(data=data)), self._resources), open_data

    def _check_prepared(self, prepared: bool) -> None:
        name = self.spec.settings.data.prepare
        if name and not prepared:
            raise ProjectError(
                f"This model takes loans as the project's models/{name}.sql gives them. Score raw loans with "
                "Project.score, or pass prepared=True if these have been through it."
            )

    def _build_overview(self) -> tuple[str, pd.DataFrame]:
        """Return a headline, and the table that best describes the PD model."""
        spec = self.spec
        headline = f"creditsql model {self.fingerprint}, horizon {spec.settings.horizon or 'not stated'}"
        if self.holdout_auc:
            headline += f", holdout AUC {self.holdout_auc:.3f}"
        if spec.predictor:
            importance = self.importance()
            table = self.coefficients() if importance.empty else importance
            return f"{headline}. PD is {spec.predictor.description}.", table
        if spec.settings.pd.given:
            headline += f". PD is given: {spec.settings.pd.given}"
        return headline, self.scorecard()

    def __repr__(self) -> str:
        headline, table = self._build_overview()
        return escape_control_characters(headline if table.empty else f"{headline}\n{table.to_string(index=False)}")

    def _repr_html_(self) -> str:
        headline, table = self._build_overview()
        return f"<p>{escape(headline)}</p>{table.to_html(index=False, float_format='{:.4g}'.format)}"


def _build_frame(rows: list[dict[str, Any]], columns: list[str] | None = None) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(rows, columns=columns)


def _from_json(text: str) -> Model:
    """Pickles refer to this function by name."""
    return Model(FittedModel.from_json(text, "The pickled model"))
