"""A project directory with a `creditsql.toml`. Each command of the command line is one method."""

from __future__ import annotations  # so that inspect.signature works without the lazy imports

import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.backends.engine import Engine
from creditsql.backends.registry import open_engine, open_store
from creditsql.backends.run_log import Run
from creditsql.backends.store import Store
from creditsql.config.data import ReaderOptions
from creditsql.config.settings import Settings
from creditsql.datasets.project_sources import ProjectSources, open_project_sources
from creditsql.diagnostics import log, log_step
from creditsql.errors import ProjectError
from creditsql.files import detect_modification
from creditsql.model import Model, PathLike
from creditsql.models.fitted_model import FittedModel
from creditsql.models.model_file import archive_model_file, find_model_file, read_imported_model, read_model_file
from creditsql.models.scoring_spec import ScoringConfig, list_pending_settings, resolve_scoring_spec
from creditsql.readers.source import Source
from creditsql.refresh.warehouse import bind_warehouse, prune_runs, rollback_run
from creditsql.scoring.scorer import Scorer, to_data_frame
from creditsql.scoring.summary import ScoreSummary
from creditsql.scoring.unique_ids import UNIQUE_IDS
from creditsql.sqlgen.nodes import to_literal

if TYPE_CHECKING:
    import pandas as pd

    from creditsql.analysis.diff import Difference
    from creditsql.report.document import Report
    from creditsql.validation.results import Validation
    from creditsql.verification.result import VerificationResult

PROJECT_FILE = "creditsql.toml"


class Project:
    """A project file, with the model and the warehouse that go with it.

    Every method raises ProjectError for an invalid setting or argument, and DataError for loans that cannot be read.
    An `as_of` is a date or an ISO date string.

    Args:
        folder: The directory that holds `creditsql.toml`.
    """

    def __init__(self, folder: PathLike = ".") -> None:
        self.directory = Path(folder).expanduser().resolve()
        self.target = self.directory / "target"
        self.model_file = self.directory / "model.json"
        self.settings = _read_settings(self.directory / PROJECT_FILE)

    def __repr__(self) -> str:
        return f"Project({os.fspath(self.directory)!r})"

    def fit(self, *, replace: bool = False) -> Model:
        """Fit the models, and write `model.json`.

        Args:
            replace: Archive an imported PD and fit a new one. By default an imported PD is kept.
        """
        from creditsql.training.fit_model import fit_model

        imported = read_imported_model(self.model_file)
        if imported and not replace:
            from creditsql.importers.project_import import fit_with_imported_pd

            model = fit_with_imported_pd(self.directory, self.settings, imported)
            log.warning(f"The PD imported from {imported.imported} is kept. `creditsql fit --replace` fits a new one.")
        elif self.settings.requires_fit:
            with self._open_sources() as sources:
                rejects = sources.open_role("rejects") if self.settings.data.rejects else None
                model = fit_model(self.settings, sources.open_role("train"), rejects)
        else:
            model = FittedModel.from_settings(self.settings)
        if imported and replace:
            archive_model_file(self.model_file, model)
        return self._save_model(model)

    def import_card(self, table: PathLike, *, calibrate: bool = False, **options: Any) -> Model:
        """Make a points table the project's model, and archive the previous model.

        Args:
            table: A CSV or Excel file.
            calibrate: Fit the PD of each score to the training data.
            **options: The keys of `[data]` that say how the file is read, such as `sheet`.
        """
        from creditsql.importers.project_import import import_points_table

        path = Path(table) if Path(table).exists() else self.directory / table
        reader_options = ReaderOptions().with_keywords(options)
        current = read_model_file(self.model_file) if self.model_file.is_file() else None
        model = import_points_table(self.directory, self.settings, current, path, reader_options, calibrate=calibrate)
        archive_model_file(self.model_file, model)
        return self._save_model(model)

    def compare(self, methods: Sequence[str] = ()) -> pd.DataFrame:
        """Compare challengers with the project's model on one holdout. The next report includes the result.

        Args:
            methods: Names of PD methods, or paths of model files.

        Returns:
            One row of metrics for each model, starting with the project's.
        """
        import pandas as pd

        from creditsql.analysis.project_comparison import compare_challengers

        names = [methods] if isinstance(methods, str) else list(map(os.fspath, methods))
        can_refit = self.settings.requires_fit and not read_imported_model(self.model_file)
        champion = None if can_refit else self.model().spec
        comparison = compare_challengers(self.directory, self.settings, champion, names, self.target)
        for note in comparison.notes:
            log.warning(note)
        return pd.DataFrame([metrics.model_dump() for metrics in comparison.contenders])

    def model(self) -> Model:
        """Return the saved model, with the project file's settings that need no fit applied."""
        settings = self.settings
        if not settings.requires_fit:
            return Model(FittedModel.from_settings(settings), settings.resources, settings.data)
        if not self.model_file.exists():
            raise ProjectError(f"There is no model.json in {self.directory}. Run `creditsql fit` first.")
        spec = resolve_scoring_spec(read_model_file(self.model_file), ScoringConfig(settings=settings))
        if spec.imported and settings.pd.scale.fixed_link not in (None, spec.settings.pd.scale.fixed_link):
            log.warning("[pd.scale] has changed since the model was imported. Import it again to apply that.")
        if pending_settings := list_pending_settings(spec, settings):
            changed = ", ".join(pending_settings)
            log.warning(f"{PROJECT_FILE} has changed since the fit ({changed}). Run `creditsql fit` to apply that.")
        return Model(spec, settings.resources, settings.data)

    def validate(self) -> Validation:
        """Measure the model on its training, holdout and out-of-time loans."""
        from creditsql.validation.validate import validate_project

        return validate_project(self.model().spec, self.directory, self.settings)

    def review(self, *, refits: bool = True) -> Report:
        """Return the report without writing it.

        Args:
            refits: Include cross-validation and the walk-forward test, which take most of the time.
        """
        from creditsql.analysis.comparison_result import COMPARISON_FILE
        from creditsql.report.context import ReportContext
        from creditsql.report.document import build_report
        from creditsql.report.warehouse import PublishedWarehouse
        from creditsql.validation.validate import validate_project

        model = self.model()
        with log_step("Validated the model"):
            validation = validate_project(model.spec, self.directory, self.settings)
        with self.open_warehouse() if self.has_warehouse else nullcontext() as engine:
            context = ReportContext(
                project_name=self.directory.name,
                model=model,
                validation=validation,
                warehouse=PublishedWarehouse(engine, self.runs() if engine else []),
                comparison_path=self.target / COMPARISON_FILE,
                include_refits=refits,
            )
            return build_report(context)

    def report(self, *, refits: bool = True) -> Path:
        """Write `target/report.html`, and its tables as `target/report.xlsx`. `refits` is as for `review`.

        Returns:
            The path of the HTML file.
        """
        return self.review(refits=refits).write_files(self.target)

    def compile(self, dialect: str = "duckdb") -> Path:
        """Write the SQL for `dialect` to a directory under `target/`, and return that directory."""
        from creditsql.exporters.sql_files import write_sql

        return write_sql(self.directory, self.settings, self.model().spec, dialect, self.target / dialect)

    def verify(self, sql: PathLike | None = None, *, dialect: str | None = None) -> VerificationResult:
        """Check on generated loans that deployed SQL gives the model's results, and write `target/verify.json`.

        Args:
            sql: A file with a scoring query. Defaults to what `compile` wrote and what a refresh runs.
            dialect: The dialect of the SQL. Defaults to that of the project's engine.

        Raises:
            DataError: If a result differs. Its `evidence` is the verification result.
        """
        from creditsql.verification.verifier import delete_verification_result, verify_deployment

        delete_verification_result(self.directory)  # first, since loading the model can fail
        sql_path = None if sql is None else Path(sql).expanduser().absolute()
        return verify_deployment(self.directory, self.settings, self.model().spec, sql_path, dialect)

    def export_dbt(self, folder: PathLike | None = None, *, dialect: str | None = None) -> Path:
        """Write the refresh as a dbt project, and return its directory.

        Args:
            folder: A new directory, or an existing dbt project. Defaults to `dbt/`.
            dialect: Defaults to that of the project's engine.
        """
        from creditsql.exporters.dbt_project import export_dbt

        spec = self.model().spec
        output_directory = Path(folder or self.directory / "dbt").expanduser().resolve()
        with self._open_sources() as sources:
            export_dbt(sources, spec, output_directory, dialect or sources.engine.dialect)
        return output_directory

    def score(self, data: Any, output: PathLike, columns: Sequence[str] | None = None) -> int:
        """Score loans through the project's `prepare` model. The parameters are those of `Model.score_file`.

        Returns:
            The number of loans.
        """
        summary = self.write_scores(data, output, columns)
        summary.log_missing()
        return summary.row_count

    def write_scores(self, data: Any, output: PathLike, columns: Sequence[str] | None = None) -> ScoreSummary:
        """Score loans as `score` does, and return the number of loans and of missing values in each output."""

        def open_data(engine: DuckDBEngine, loans: Any) -> Source:
            return ProjectSources(self.directory, self.settings, engine).open_file(loans)

        scorer = Scorer(
            self.model().spec, self.settings.resources, self.settings.audits.get_severity(UNIQUE_IDS, "block")
        )
        return scorer.write_scores(data, open_data, columns, Path(output))

    def refresh(self, as_of: date | str | None = None, *, select: Sequence[str] = (), dry_run: bool = False) -> Run:
        """Score the dates that are new or changed, audit them, and publish them atomically.

        Args:
            as_of: The portfolio's date, by default today. With a `snapshot` column, a date to score again.
            select: The names of the steps to run. Defaults to all.
            dry_run: Return the plan without running it.

        Raises:
            AuditError: If a blocking audit fails. Nothing is published.
        """
        from creditsql.refresh.runner import RefreshOptions, run_refresh

        options = RefreshOptions(_parse_date(as_of), [select] if isinstance(select, str) else select, dry_run)
        spec = self.model().spec
        with self._open_store() as store:
            return run_refresh(ProjectSources(self.directory, self.settings, store.engine), store, spec, options)

    def build(self, as_of: date | str | None = None) -> Run:
        """Fit, refresh for `as_of` and write the report. Return the run."""
        as_of_date = _parse_date(as_of)
        self.fit()
        run = self.refresh(as_of_date)
        self.report()
        return run

    def query(self, sql: str) -> pd.DataFrame:
        """Return the rows of `sql`, one SELECT over the warehouse."""
        with self.open_warehouse() as engine:
            engine.check_is_query(sql)
            return to_data_frame(engine.fetch_arrow(sql))

    def runs(self) -> list[Run]:
        """Return the run log, oldest first."""
        with self._open_store() as store:
            return list(store.read_run_log().runs.values())

    def rollback(self) -> Run:
        """Publish the previous run again, and return the rollback's entry in the run log."""
        with self._open_store() as store:
            return rollback_run(store)

    def prune(self, keep: int = 3) -> int:
        """Delete the partitions that the last `keep` published runs do not need, and return their number."""
        with self._open_store() as store:
            return prune_runs(store, keep)

    def diff(self, old: Model | PathLike, new: Model | PathLike, as_of: date | str | None = None) -> Difference:
        """Return what differs between two models, and the effect on the portfolio.

        Args:
            old: A model, a model file, or the fingerprint of a model in the warehouse.
            new: The same.
            as_of: The portfolio's date. Defaults to the latest.
        """
        from creditsql.analysis.diff import diff_models

        old_model, new_model = self._find_model(old), self._find_model(new)
        with self._open_sources() as sources:
            return diff_models(sources, old_model, new_model, _parse_date(as_of))

    def stress(
        self, changes: Mapping[str, str], *, by: str | None = None, as_of: date | str | None = None
    ) -> pd.DataFrame:
        """Return the portfolio's totals as they are and with some values changed. Nothing is published.

        Args:
            changes: New SQL for input columns, `pd` or `lgd`.
            by: A column by which to group the totals.
            as_of: The portfolio's date. Defaults to the latest.
        """
        from creditsql.analysis.stress import run_stress_test

        spec = self.model().spec
        with self._open_sources() as sources, detect_modification(sources.list_files("portfolio")):
            return run_stress_test(sources, spec, changes, by, _parse_date(as_of))

    def open_engine(self) -> Engine:
        """Return a new session on the project's engine. Use it as a context manager."""
        return open_engine(self.settings.data.engine, self.directory, self.settings.resources)

    @contextmanager
    def open_warehouse(self) -> Iterator[Engine]:
        """Yield an engine on which every query sees the same published run."""
        with self._open_store() as store:
            bind_warehouse(store)
            yield store.engine

    def relations(self) -> list[str]:
        """Return the names of the published relations."""
        with self._open_store() as store:
            relations = store.read_run_log().get_state().relations
        return [name for name, relation in relations.items() if relation.public]

    @property
    def has_warehouse(self) -> bool:
        """Whether any run has been published."""
        if self.settings.data.engine and not self.settings.data.schema_name:
            return False
        return any(run.status == "published" for run in self.runs())

    def _open_sources(self) -> AbstractContextManager[ProjectSources]:
        return open_project_sources(self.directory, self.settings)

    @contextmanager
    def _open_store(self) -> Iterator[Store]:
        with self.open_engine() as engine:
            yield open_store(engine, self.directory, self.settings.data.schema_name)

    def _save_model(self, fitted: FittedModel) -> Model:
        model = Model(fitted, self.settings.resources, self.settings.data)
        model.save(self.model_file)
        return model

    def _find_model(self, reference: Model | PathLike) -> FittedModel:
        if isinstance(reference, Model):
            return reference.spec
        name = os.fspath(reference)
        if path := find_model_file(name, self.directory):
            return read_model_file(path)
        if self.has_warehouse:
            with self.open_warehouse() as engine:
                fingerprint = to_literal(name).to_text(engine.dialect)
                for (text,) in engine.run_query(f"SELECT model_file FROM models WHERE model = {fingerprint} LIMIT 1"):
                    return FittedModel.from_json(text, f"Model {name}")
        raise ProjectError(f"{name} is neither a model file nor the fingerprint of a model in the warehouse.")


def _read_settings(path: Path) -> Settings:
    if not path.is_file():
        raise ProjectError(f"There is no {PROJECT_FILE} in {path.parent}. Name the directory with -C, or run `init`.")
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ProjectError(f"{PROJECT_FILE} is not valid TOML in UTF-8: {error}.") from None
    settings = Settings.parse_document({"pd": {}} | document, PROJECT_FILE)
    if spill_directory := settings.resources.spill_folder:
        resources = settings.resources.replace(spill_folder=os.fspath(path.parent / spill_directory))
        return settings.replace(resources=resources)
    return settings


def _parse_date(value: date | str | None) -> date | None:
    if isinstance(value, datetime):
        return value.date()
    if not isinstance(value, str):
        return value
    try:
        return date.fromisoformat(value)
    except ValueError:
        raise ProjectError(f"{value!r} is not a date. Write it as 2024-01-31.") from None
