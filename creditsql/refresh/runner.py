"""One refresh: find the pending dates, score them into new partitions, audit them, and publish atomically."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from pathlib import Path

from creditsql.backends.fingerprint import compute_fingerprint
from creditsql.backends.project_lock import STORE_DIRECTORY
from creditsql.backends.run_log import Run, RunLog, RunStatus, ScoredDate
from creditsql.backends.store import Store
from creditsql.compiler.dag import Node, list_upstream, select_nodes
from creditsql.compiler.plan import LOANS, STAGED, Plan, build_plan
from creditsql.compiler.staging import filter_dates
from creditsql.config.finance_rules import is_loan_age_ignored
from creditsql.datasets.portfolio import describe_portfolio
from creditsql.datasets.project_sources import ProjectSources
from creditsql.diagnostics import log, log_step
from creditsql.errors import AuditError, CreditSQLError
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.refresh.change_detector import ChangeDetector, compute_table_fingerprint, find_pending_dates
from creditsql.refresh.keys import check_key_forms, trim_ids
from creditsql.refresh.node_executor import NodeExecutor
from creditsql.refresh.run_builder import RunBuilder
from creditsql.refresh.warehouse import get_utc_now, lock_warehouse
from creditsql.schema.names import AUDIT_PREFIX
from creditsql.scoring.error_context import annotate_setting_errors
from creditsql.sqlgen.nodes import to_identifier

_TYPED_PORTFOLIO_VIEW = "creditsql_portfolio"
_DIGEST_CACHE_FILE = "survey.json"


@dataclass(frozen=True)
class RefreshOptions:
    """The arguments of `Project.refresh`.

    Attributes:
        as_of: The date to publish the portfolio under, or with `snapshot` the only date to score.
        select: Selectors of the nodes to run. Empty for all nodes.
        dry_run: Whether to return the plan without writing anything.
    """

    as_of: date | None = None
    select: Sequence[str] = ()
    dry_run: bool = False


def run_refresh(sources: ProjectSources, store: Store, spec: ScoringSpec, options: RefreshOptions) -> Run:
    """Score the new and changed dates of the portfolio, audit them, and publish them to `store`.

    Returns:
        The run, with the status "published", "unchanged" or "planned". Only a published run is in the run log.

    Raises:
        AuditError: A blocking audit failed. The run is logged as "blocked", and is the error's `run`.
        CreditSQLError: The data or the settings are invalid. The run is logged as "failed".
    """
    if is_loan_age_ignored(spec.settings):
        log.warning("EL applies a whole lifetime's PD to part-repaid loans. Set `term` and `months_on_book` in [loan].")
    if options.dry_run:
        return _RefreshRunner(sources, store, spec, options, store.read_run_log()).run()
    with lock_warehouse(store) as run_log:
        runner = _RefreshRunner(sources, store, spec, options, run_log)
        try:
            return runner.run()
        except (CreditSQLError, OSError) as error:
            with suppress(CreditSQLError, OSError):  # if the disk is full, the next run cleans up
                runner.record_failure(error)
            raise


class _RefreshRunner:
    def __init__(
        self, sources: ProjectSources, store: Store, spec: ScoringSpec, options: RefreshOptions, run_log: RunLog
    ) -> None:
        self._sources = sources
        self._store = store
        self._spec = spec
        self._options = options
        self._run_log = run_log
        self._state = run_log.get_state()
        self._start_time = time.perf_counter()
        self._portfolio = describe_portfolio(sources.settings, options.as_of or date.today())
        self._builder = RunBuilder(
            run_id=run_log.next_run_id,
            parent_run_id=self._state.run.run if self._state.run else None,
            started_at=get_utc_now(),
            model_fingerprint=spec.fingerprint,
        )
        self._executor = NodeExecutor(store, run_log, self._builder)

    def run(self) -> Run:
        with annotate_setting_errors(self._spec, lambda: self._sources.open_role("portfolio"), self._portfolio.where):
            return self._plan_and_publish()

    def record_failure(self, error: Exception) -> None:
        """Log the run as blocked or failed. Of its partitions, only the audit rows of a blocked run are kept."""
        builder = self._builder
        if builder.run_id in self._store.read_run_log().runs:
            return  # it was committed before the error, and the next run repairs the readers' views
        builder.scored_dates, builder.relations, builder.summary = {}, {}, {}
        if isinstance(error, AuditError):
            schemas = builder.partition_schemas
            builder.partition_schemas = {name: schemas[name] for name in schemas if name.startswith(AUDIT_PREFIX)}
            run = error.run = self._finish_run("blocked")
        else:
            builder.partition_schemas = {}
            run = self._finish_run("failed").replace(error=str(error))
        written = [partition for partition in self._store.list_partitions() if partition.run_id == run.run]
        self._store.drop_partitions(partition for partition in written if partition.name not in run.parts)
        self._store.commit_run(self._run_log, run)

    def _plan_and_publish(self) -> Run:
        options, state, builder = self._options, self._state, self._builder
        detector = self._detect_changes()
        nodes = detector.opened.plan.nodes
        selected = select_nodes(nodes, options.select, state.relations) if options.select else set(nodes)
        pending_dates = find_pending_dates(
            detector.digests,
            state,
            self._spec.fingerprint,
            _compute_sql_hash(detector.opened.plan),
            self._portfolio.as_of or options.as_of,
        )
        is_portfolio_empty = not detector.digests  # it is scored, so that the `not_empty` audit reports it
        needs_scoring = STAGED in selected and (bool(pending_dates) or is_portfolio_empty)
        if needs_scoring:
            nodes = detector.open_dates(pending_dates).plan.nodes
        else:
            pending_dates = {}
            selected = {name for name in selected if nodes[name].file or (options.select and name in state.relations)}

        graph_fingerprint = None if options.select else self._compute_graph_fingerprint(nodes)
        if not needs_scoring and graph_fingerprint and state.run and graph_fingerprint == state.run.graph:
            if not options.dry_run:
                detector.save_cache()
            return _build_unchanged_run(state.run)

        builder.pending_dates = pending_dates
        builder.fixed_types = detector.opened.fixed_types if needs_scoring else state.types
        builder.graph_fingerprint = graph_fingerprint
        builder.input_names = self._list_input_names(detector)
        if options.dry_run:
            return builder.build_run("planned").replace(steps=tuple(name for name in nodes if name in selected))

        if needs_scoring:
            self._score_pending_dates(detector)
        else:
            self._reuse_builtin_relations(selected)
        self._run_user_nodes(nodes, selected)
        return self._publish_run(detector)

    def _detect_changes(self) -> ChangeDetector:
        cache_path = self._sources.directory / STORE_DIRECTORY / _DIGEST_CACHE_FILE
        with log_step("Read the portfolio", self._builder.timings):
            return ChangeDetector(
                self._sources, self._spec, self._portfolio, cache(self._build_plan), self._state, cache_path
            )

    def _build_plan(self, column_names: tuple[str, ...]) -> Plan:
        sources = self._sources
        portfolio = replace(self._portfolio, names=column_names)
        user_nodes = sources.nodes.values()
        typed_portfolio = to_identifier(_TYPED_PORTFOLIO_VIEW)
        return build_plan(self._spec, sources.settings, portfolio, user_nodes, sources.engine.dialect, typed_portfolio)

    def _compute_graph_fingerprint(self, nodes: dict[str, Node]) -> str:
        """Hash the user's SQL, and the contents of the sources that it reads after scoring."""
        user_nodes = {name: node for name, node in nodes.items() if node.file}
        post_scoring_names = [name for name, node in user_nodes.items() if node.node_type != "step"]
        upstream_names = list_upstream(user_nodes, post_scoring_names)
        source_names = [name for name in upstream_names if name == LOANS or name in self._sources.settings.sources]
        self._sources.bind_sources(source_names)
        source_fingerprints = [compute_table_fingerprint(self._sources.engine, name) for name in source_names]
        definitions = [(name, node.text, node.severity) for name, node in user_nodes.items()]
        return compute_fingerprint(definitions, source_fingerprints)

    def _list_input_names(self, detector: ChangeDetector) -> tuple[str, ...]:
        """List the portfolio's opened files or its table, and then the entries of [sources]."""
        project_directory = self._sources.directory
        names = []
        for path in map(Path, detector.opened.files):
            is_in_project = path.is_relative_to(project_directory)
            names.append(os.fspath(path.relative_to(project_directory) if is_in_project else path))
        if not names:
            names.append(self._sources.get_source_name("portfolio"))
        return (*names, *self._sources.settings.sources.values())

    def _score_pending_dates(self, detector: ChangeDetector) -> None:
        self._stage_pending_dates(detector)
        self._record_digests(detector)
        builtin_nodes = [
            node for node in detector.opened.plan.nodes.values() if not node.file and node.node_type != "step"
        ]
        stored_types = ("dated", "audit")
        for node in builtin_nodes:
            if node.node_type in stored_types:
                self._executor.execute_node(node)
        self._executor.count_fallbacks()
        self._executor.raise_if_blocked()
        for node in builtin_nodes:
            if node.node_type not in stored_types:
                self._executor.execute_node(node)
        sources, pending_dates = self._sources, self._builder.pending_dates
        check_key_forms(sources.engine, self._spec.settings, sources.settings.data, pending_dates, self._state)

    def _stage_pending_dates(self, detector: ChangeDetector) -> None:
        engine, opened, pending_dates = self._sources.engine, detector.opened, self._builder.pending_dates
        staging_query = opened.plan.nodes[STAGED].query
        with log_step(STAGED, self._builder.timings):
            detector.check_units(pending_dates)
            engine.create_view(
                trim_ids(self._store, self._state, self._spec.settings, opened.typed), _TYPED_PORTFOLIO_VIEW
            )
            engine.create_view(filter_dates(staging_query, pending_dates), STAGED)  # type: ignore[arg-type]

    def _record_digests(self, detector: ChangeDetector) -> None:
        builder, plan = self._builder, detector.opened.plan
        sql_hash = _compute_sql_hash(plan)
        for as_of, digest in detector.digests.items():
            published = self._state.dates.get(as_of)
            if as_of in builder.pending_dates:
                builder.row_count += digest.loans
                builder.scored_dates[as_of] = ScoredDate(
                    run=builder.run_id,
                    model=self._spec.fingerprint,
                    recipe=sql_hash,
                    inputs=plan.inputs,
                    digest=digest.select_columns(plan.inputs),
                )
            elif published and not digest.differs_from(published.digest):
                # Store a digest of the current method and keys, or the next change to this date could go undetected.
                current_digest = digest.select_columns(published.inputs)
                if not current_digest.can_compare(published.digest):
                    builder.scored_dates[as_of] = published.replace(digest=current_digest)

    def _reuse_builtin_relations(self, selected: set[str]) -> None:
        """With no date to score, register the built-in relations as the last scoring run defined them."""
        for name, relation in self._state.relations.items():
            if not relation.table_from_run:
                self._executor.register_relation(name, relation)
                if name in selected:
                    log.info(f"{name} (up to date)")

    def _run_user_nodes(self, nodes: dict[str, Node], selected: set[str]) -> None:
        """Execute the user's selected models and audits, and reuse the published tables of the other models."""
        for name, node in nodes.items():
            if node.file and node.node_type != "step" and name in selected:
                self._sources.bind_sources(node.dependencies)
                self._executor.execute_node(node)
            elif node.node_type == "table" and name in self._state.relations:
                self._executor.register_relation(name, self._state.relations[name])
        self._executor.raise_if_blocked()

    def _publish_run(self, detector: ChangeDetector) -> Run:
        self._executor.record_summary()
        detector.check_files_unchanged()
        detector.save_cache()
        run = self._finish_run("published")
        with log_step("Published"):
            self._store.commit_run(self._run_log, run)
        return run

    def _finish_run(self, status: RunStatus) -> Run:
        return self._builder.build_run(status, seconds=round(time.perf_counter() - self._start_time, 3))


def _compute_sql_hash(plan: Plan) -> str:
    """Hash the built-in SQL that scores and audits a date."""
    return compute_fingerprint([(node.text, node.severity) for node in plan.nodes.values() if not node.file])


def _build_unchanged_run(published: Run) -> Run:
    return Run(
        run=published.run,
        status="unchanged",
        started_at=get_utc_now(),
        model=published.model,
        summary=published.summary,
    )
