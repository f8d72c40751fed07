"""Finds the as-of dates of the portfolio, and detects which have changed since they were scored."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path

from creditsql.backends.engine import Engine
from creditsql.backends.fingerprint import compute_fingerprint
from creditsql.backends.run_log import Digest, WarehouseState
from creditsql.compiler.plan import Plan
from creditsql.compiler.staging import PortfolioOptions, build_portfolio_catalog, compile_staging, filter_dates
from creditsql.datasets.project_sources import ProjectSources
from creditsql.errors import DataError, ProjectError
from creditsql.files import read_file_signatures
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.readers.opening import open_source
from creditsql.readers.source import Source, TypedRelation
from creditsql.refresh.digest_cache import FileBatch, load_batches, save_batches
from creditsql.refresh.project_schema import read_portfolio
from creditsql.schema.data_type import DataType, generalize_type, is_integer_sql_type, map_sql_type
from creditsql.schema.names import find_name, normalize_name
from creditsql.scoring.unit_checks import check_units
from creditsql.sqlgen.nodes import Sql, quote_identifier
from creditsql.sqlgen.templates import render_sql


def compute_table_fingerprint(engine: Engine, name: str) -> str:
    """Hash the columns and rows of the relation `name`. The order of the rows has no effect."""
    relation = quote_identifier(name)
    sql_types = engine.describe_columns(f"SELECT * FROM {relation.to_text(engine.dialect)}")
    columns = [(quote_identifier(column), map_sql_type(sql_type)) for column, sql_type in sql_types.items()]
    query = render_sql(
        "refresh/digest.sql", source=relation, columns=columns, id_columns=[], has_dates=False, adds_exact_hashes=True
    )
    return compute_fingerprint(sql_types, engine.run_query(query))


@dataclass(frozen=True)
class OpenedPortfolio:
    """Some or all of the portfolio's files, and the plan for the columns that they have."""

    files: Sequence[str]
    source: Source
    plan: Plan
    required_columns: dict[str, DataType | None]  # the inputs of the plan, and of the models of published dates
    typed: TypedRelation
    fixed_types: dict[
        str, DataType
    ]  # the project's schema, including the inputs that these files are the first to type


class ChangeDetector:
    """Computes a digest of each as-of date, reading only the files that have no cached digests.

    Args:
        sources: The project's data sources.
        spec: The model and settings to score with.
        portfolio: How the portfolio is filtered and dated.
        build_plan: Returns the plan for a portfolio with the given column names.
        state: The published state of the warehouse.
        cache_path: The file that caches the digests.

    Attributes:
        digests: The digest of each date in the portfolio.
        opened: The files that are open. `open_dates` may replace it.

    Raises:
        DataError: The portfolio cannot be read, or a loan has no date.
    """

    def __init__(
        self,
        sources: ProjectSources,
        spec: ScoringSpec,
        portfolio: PortfolioOptions,
        build_plan: Callable[[tuple[str, ...]], Plan],
        state: WarehouseState,
        cache_path: Path,
    ) -> None:
        self._sources = sources
        self._engine = sources.engine
        self._spec = spec
        self._portfolio = portfolio
        self._build_plan = build_plan
        self._cache_path = cache_path
        self._state = state

        data = sources.settings.data
        self._published_inputs: dict[str, DataType | None] = {}
        for as_of, scored in state.dates.items():
            if data.snapshot or as_of == portfolio.as_of:
                self._published_inputs |= scored.inputs
        self._file_signatures = read_file_signatures(sources.list_files("portfolio"))
        self._uses_cache = bool(data.snapshot and self._file_signatures and not data.prepare)
        self._hash_version = compute_fingerprint(self._engine.run_query(render_sql("refresh/hash_probe.sql")))

        self.opened: OpenedPortfolio
        self._batches = self._collect_batches()
        self.digests = _merge_digests(self._batches)

    def open_dates(self, dates: Iterable[date]) -> OpenedPortfolio:
        """Open the files that hold `dates`, unless they are open already."""
        required_dates = set(dates)
        files: list[str] = []
        for batch in self._batches:
            if required_dates & batch.dates.keys():
                files.extend(batch.files)
        if not set(files) <= set(self.opened.files):
            self.opened = self._open_files(sorted(files))
        return self.opened

    def check_units(self, dates: Iterable[date]) -> None:
        """Check the units of each date separately: among many dates, one in wrong units would look like outliers."""
        typed, data = self.opened.typed, self._sources.settings.data
        staged = self._create_staged_view(typed.relation)
        sample = typed.sample()
        if sample:
            staged_sample = self._create_staged_view(sample)
            sample = self._engine.stage_query(f"SELECT * FROM {staged_sample.to_text(self._engine.dialect)}")
        for as_of in dates:
            get_sample = partial(_filter_sample, sample, as_of)
            loans = TypedRelation(filter_dates(staged, [as_of]), typed.data_types, sample=get_sample)
            label = f"{self.opened.source.label} at {as_of}" if data.snapshot else self.opened.source.label
            check_units(self._engine, self._spec, loans, label, accepted=data.accept_changes)

    def check_files_unchanged(self) -> None:
        """Raise `DataError` if a portfolio file was modified after the digests were computed."""
        if read_file_signatures(map(Path, self._file_signatures)) != self._file_signatures:
            raise DataError("The portfolio changed while it was being read. Run the refresh again once it is complete.")

    def save_cache(self) -> None:
        """Write the digests to the cache file, if they differ from its contents."""
        if self._uses_cache and self._batches != load_batches(self._cache_path):
            save_batches(self._cache_path, self._batches)

    def _collect_batches(self) -> list[FileBatch]:
        """Return the cached batches that are still valid, and one new batch of the other files. Sets `opened`."""
        cached = load_batches(self._cache_path) if self._uses_cache else []
        valid = [batch for batch in cached if batch.files.items() <= self._file_signatures.items()]
        uncached_files = [file for file in self._file_signatures if not any(file in batch.files for batch in valid)]
        is_fully_cached = bool(valid) and not uncached_files
        # Some file is always opened, because the plan depends on the portfolio's column names.
        self.opened = self._open_files(list(valid[-1].files) if is_fully_cached else uncached_files)
        if any(batch.recipe != self._compute_settings_hash() for batch in valid):
            self.opened = self._open_files(list(self._file_signatures))
            return [self._digest_opened_files()]
        if is_fully_cached:
            return valid
        return [*valid, self._digest_opened_files()]

    def _open_files(self, files: Sequence[str]) -> OpenedPortfolio:
        if len(files) == len(self._file_signatures):
            source = self._sources.open_role("portfolio")
        else:
            source = open_source(self._engine, list(map(Path, files)), self._sources.settings.data)
        plan = self._build_plan(tuple(source.names))
        required_columns = dict(plan.inputs)
        for name, data_type in self._published_inputs.items():
            if find_name(name, source.names) and not find_name(name, plan.inputs):
                required_columns[name] = data_type
        state, where = self._state, self._portfolio.where
        typed, fixed_types = read_portfolio(
            source, self._spec, required_columns, state.types, where=where, has_history=bool(state.dates)
        )
        return OpenedPortfolio(files, source, plan, required_columns, typed, fixed_types)

    def _compute_settings_hash(self) -> str:
        """Hash everything besides the files' contents that a digest depends on."""
        required_columns = sorted(self.opened.required_columns.items(), key=str)
        data_settings = self._sources.settings.data.model_dump()
        fixed_types = sorted(self.opened.fixed_types.items())
        derived_columns = self._spec.settings.columns
        return compute_fingerprint(self._hash_version, required_columns, fixed_types, data_settings, derived_columns)

    def _create_staged_view(self, typed_relation: Sql) -> Sql:
        portfolio = replace(self._portfolio, names=self.opened.source.names)
        staging = compile_staging(self._spec, portfolio, typed_relation, self.opened.required_columns)
        return self._engine.create_view(staging.sql)

    def _list_respelled_ids(self, id_columns: Sequence[tuple[str, DataType | None]]) -> list[str]:
        """Return the components of a composite id that the published digests hash as 1.0, but now read as 1."""
        published_run, source = self._state.run, self.opened.source
        if len(id_columns) < 2 or published_run is None or published_run.format > 1:
            return []
        names = []
        for name, _ in id_columns:
            sql_type = source.sql_types[source.require_column(name)]
            is_converted = map_sql_type(sql_type) == "number" and not is_integer_sql_type(sql_type)
            if is_converted and self.opened.typed.data_types[name] == "integer":
                names.append(name)
        return names

    def _digest_opened_files(self) -> FileBatch:
        opened, data = self.opened, self._spec.settings.data
        staged = self._create_staged_view(opened.typed.relation)
        # Every numeric type is hashed as a double, so that a change among them is not a change of the loans.
        data_types = {name: generalize_type(data_type) for name, data_type in opened.typed.data_types.items()}
        id_inputs = build_portfolio_catalog(self._spec, self._portfolio).list_referenced([data.id] if data.id else [])
        id_columns = [(name, data_type) for name, data_type in data_types.items() if find_name(name, id_inputs)]
        query = render_sql(
            "refresh/digest.sql",
            source=staged,
            has_dates=True,
            adds_exact_hashes=True,
            columns=[(quote_identifier(name), data_type) for name, data_type in data_types.items()],
            id_columns=[(quote_identifier(name), data_type) for name, data_type in id_columns],
        )
        method = compute_fingerprint(self._hash_version, id_columns, *self._list_respelled_ids(id_columns))
        column_keys = [f"{normalize_name(name)}:{data_type}" for name, data_type in data_types.items()]
        column_keys += [f"{normalize_name(name)}:exact" for name in data_types]
        digests = {}
        for as_of, loan_count, *hash_sums in self._engine.run_query(query):
            if as_of is None:
                raise DataError(f"{loan_count:,} loans in {opened.source.label} have no date in {data.snapshot!r}.")
            sums = zip(column_keys, hash_sums, strict=True)
            columns = {key: int(hash_sum) for key, hash_sum in sums if hash_sum is not None}
            digests[as_of] = Digest(loans=loan_count, method=method, columns=columns)
        signatures = {file: self._file_signatures[file] for file in opened.files}
        return FileBatch(files=signatures, recipe=self._compute_settings_hash(), dates=digests)


def find_pending_dates(
    digests: Mapping[date, Digest],
    state: WarehouseState,
    model_fingerprint: str,
    sql_hash: str,
    requested_date: date | None,
) -> dict[date, str]:
    """Return the dates to score, in ascending order, each with the reason.

    A new model or new SQL applies only to `requested_date`, or without one to the latest date.

    Args:
        digests: The digest of each date in the portfolio.
        state: The published state of the warehouse.
        model_fingerprint: The fingerprint of the scoring spec.
        sql_hash: The hash of the built-in SQL that scores and audits a date.
        requested_date: The only date to consider, or None for all dates.

    Raises:
        ProjectError: The portfolio has no loans at `requested_date`.
    """
    if requested_date and digests and requested_date not in digests:
        raise ProjectError(
            f"The portfolio has no loans at {requested_date}. It runs from {min(digests)} to {max(digests)}."
        )
    current_date = requested_date or max([*digests, *state.dates], default=None)
    pending_dates = {}
    for as_of, digest in sorted(digests.items()):
        if requested_date and as_of != requested_date:
            continue
        scored = state.dates.get(as_of)
        if scored is None:
            pending_dates[as_of] = "new date"
        elif digest.differs_from(scored.digest):
            pending_dates[as_of] = "changed loans"
        elif as_of == current_date and scored.model != model_fingerprint:
            pending_dates[as_of] = "new model"
        elif as_of == current_date and (
            scored.recipe != sql_hash or not digest.select_columns(scored.inputs).can_compare(scored.digest)
        ):
            pending_dates[as_of] = "changed SQL or settings"
    return pending_dates


def _merge_digests(batches: Iterable[FileBatch]) -> dict[date, Digest]:
    """Combine the digests by date, since one date's loans may span several batches."""
    merged: dict[date, Digest] = {}
    for batch in batches:
        for as_of, digest in batch.dates.items():
            merged[as_of] = merged[as_of].merge_with(digest) if as_of in merged else digest
    return merged


def _filter_sample(sample: Sql | None, as_of: date) -> Sql | None:
    return filter_dates(sample, [as_of]) if sample else None
