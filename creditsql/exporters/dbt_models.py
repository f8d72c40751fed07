"""Converts each node of the plan to a dbt model, and adds models for what the refresh does in Python."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from creditsql.compiler.dag import Node, NodeType, find_downstream
from creditsql.compiler.plan import LOANS, PREPARED_WHOLE, SCORED, STAGED, Plan
from creditsql.compiler.staging import AS_OF, OUTCOME, PortfolioOptions, build_portfolio_catalog
from creditsql.config.audits import Severity
from creditsql.config.settings import Settings
from creditsql.exporters.dbt_jinja import (
    AS_OF_EXPRESSION,
    fill_dbt_template,
    format_depends_on,
    format_ref,
    format_source,
)
from creditsql.exporters.dbt_sources import SourceTable
from creditsql.exporters.dbt_verification import build_verification_body
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.schema.data_type import is_exact
from creditsql.schema.names import AUDIT_PREFIX, HIDDEN_PREFIX, find_name, normalize_name
from creditsql.sqlgen.dbt import create_marker, insert_markers, list_output_columns, replace_markers
from creditsql.sqlgen.nodes import Sql, quote_identifier, to_identifier
from creditsql.sqlgen.templates import render_sql
from creditsql.sqlgen.user_models import render_user_query

Materialization = Literal["ephemeral", "table", "view", "incremental"]

# The templates in sql/dbt refer to several of these names literally.
PORTFOLIO_MODEL = f"{HIDDEN_PREFIX}portfolio"
PASSED_COLUMN = f"{HIDDEN_PREFIX}passed"
_DATED_LOANS_MODEL = f"{HIDDEN_PREFIX}dated_loans"
_DIGESTS_MODEL = f"{HIDDEN_PREFIX}digests"
_PENDING_DATES_MODEL = f"{HIDDEN_PREFIX}due_dates"
_AUDITED_DATES_MODEL = f"{HIDDEN_PREFIX}audited_dates"
_BOOKED_DATES_MODEL = f"{HIDDEN_PREFIX}booked_dates"
_VERIFICATION_MODEL = f"{HIDDEN_PREFIX}verify"
_TYPED_SOURCE_PREFIX = f"{HIDDEN_PREFIX}typed_"

_USER_MODELS_DIRECTORY = "own"
_DIRECTORY_AND_MATERIALIZATION: dict[NodeType, tuple[str, Materialization]] = {
    "step": ("staging", "table"),
    "dated": ("scoring", "table"),
    "history": ("history", "incremental"),
    "audit": ("audits", "table"),
    "table": ("marts", "table"),
    "summary": ("marts", "view"),
    "view": ("marts", "view"),
}


@dataclass(frozen=True)
class DbtModel:
    """One SQL file of the dbt project, and its properties."""

    name: str
    directory: str
    materialized: Materialization
    description: str
    body: str
    columns: list[str] = field(default_factory=list)
    severity: Severity | None = None  # set only for an audit


class DbtModelBuilder:
    """Builds the dbt models for `plan`, in `dialect`. The user's SQL files are read from `project_directory`."""

    def __init__(
        self, project_directory: Path, settings: Settings, spec: ScoringSpec, plan: Plan, dialect: str
    ) -> None:
        self._project_directory = project_directory
        self._settings = settings
        self._spec = spec
        self._plan = plan
        self._dialect = dialect
        self._source_names = (LOANS, *settings.sources)
        self._has_snapshots = settings.data.snapshot is not None

    def build_models(self, sources: Mapping[str, SourceTable], portfolio_conversion: Sql | None) -> list[DbtModel]:
        """Return all models of the dbt project.

        Args:
            sources: The source tables that the plan reads, by name.
            portfolio_conversion: The query that casts the columns that staging reads, from the loans or from the
                `prepare` model. None keeps the table's types.
        """
        nodes = self._plan.nodes | {node.name: node for node in self._iter_dbt_audits()}
        history_names = [name for name, node in nodes.items() if node.node_type == "history"]
        models = list(self._iter_typed_source_models(sources, portfolio_conversion))
        for node in nodes.values():
            if node.name != STAGED or not self._has_snapshots:  # with snapshots, staging is split into several models
                models.append(self._convert_node(node))
        models.append(self._build_verification_model())
        models.append(_build_audited_dates_model(nodes, history_names))
        if self._has_snapshots:
            models.extend(self._iter_snapshot_models(history_names))
        return models

    def _iter_typed_source_models(
        self, sources: Mapping[str, SourceTable], portfolio_conversion: Sql | None
    ) -> Iterator[DbtModel]:
        """These are ephemeral, because a view would stop the owner of a PostgreSQL table from dropping it."""
        user_nodes = [node for node in self._plan.nodes.values() if node.file]
        for name, source in sources.items():
            if any(name in node.dependencies for node in user_nodes):
                body = self._format_conversion(source.conversion, name, format_source(name))
                description = f"The source {name}, with typed columns"
                yield DbtModel(_TYPED_SOURCE_PREFIX + name, "staging", "ephemeral", description, body)
        prepare = self._settings.data.prepare
        relation = format_ref(prepare) if prepare else format_source(LOANS)
        body = self._format_conversion(portfolio_conversion, prepare or LOANS, relation)
        description = "The columns that scoring reads, in the model's types"
        yield DbtModel(PORTFOLIO_MODEL, "staging", "ephemeral", description, body)

    def _format_conversion(self, conversion: Sql | None, table_name: str, relation: str) -> str:
        """Format `conversion` with the Jinja expression `relation` in place of the table `table_name`."""
        if conversion is None:
            return f"SELECT * FROM {relation}"
        text = insert_markers(conversion, [table_name], AS_OF).to_text(self._dialect, pretty=True)
        return replace_markers(text, lambda _: relation)

    def _iter_dbt_audits(self) -> Iterator[Node]:
        """Yield audit nodes for the checks that the refresh makes in Python."""
        prepare = self._settings.data.prepare
        severity = self._settings.audits.get_severity(PREPARED_WHOLE, "block")
        if prepare and severity != "skip":
            row_counts = render_sql("datasets/prepared_rows.sql", prepared=quote_identifier(prepare))
            query = render_sql("dbt/prepared_whole.sql", row_counts=row_counts)
            description = f"The model {prepare} changes the number of loans"
            yield Node(AUDIT_PREFIX + PREPARED_WHOLE, "audit", query, (LOANS, prepare), description, severity=severity)
        if self._has_snapshots:
            query = render_sql("dbt/all_dated.sql", digests=to_identifier(_DIGESTS_MODEL))
            yield Node(f"{HIDDEN_PREFIX}all_dated", "audit", query, (_DIGESTS_MODEL,), "Loans have no snapshot date")

    def _convert_node(self, node: Node) -> DbtModel:
        if node.node_type == "history":
            body = fill_dbt_template("history", dated_model=node.dependencies[0])
        elif node.file:
            body = self._format_user_query(node, node.file)
        else:
            body = self._format_builtin_query(node)

        directory, materialized = _DIRECTORY_AND_MATERIALIZATION[node.node_type]
        severity = None
        if node.node_type == "audit":
            body = f"SELECT offending.*, CAST(NULL AS INT) AS {PASSED_COLUMN}\nFROM (\n{body}\n) AS offending"
            severity = node.severity
        elif node.file:
            directory = _USER_MODELS_DIRECTORY
        return DbtModel(node.name, directory, materialized, node.description, body, self._list_columns(node), severity)

    def _format_builtin_query(self, node: Node) -> str:
        assert isinstance(node.query, Sql)
        overrides = {name: format_ref(_TYPED_SOURCE_PREFIX + name) for name in self._source_names}
        overrides[AS_OF] = AS_OF_EXPRESSION
        if node.name == f"{AUDIT_PREFIX}not_empty" and self._has_snapshots:
            # An unchanged portfolio has no pending date and so no scored loans, but it is not empty.
            model_name = f"'{_DIGESTS_MODEL}' if var('as_of', none) is none else '{_PENDING_DATES_MODEL}'"
            overrides[SCORED] = f"{{{{ ref({model_name}) }}}}"
        marked_query = insert_markers(node.query, [*node.dependencies, PORTFOLIO_MODEL], AS_OF)
        text = marked_query.to_text(self._dialect, pretty=True)
        return replace_markers(text, lambda name: overrides.get(name) or format_ref(name))

    def _format_user_query(self, node: Node, file: str) -> str:
        """Each source becomes a CTE with the source's name, because the query may qualify columns with that name."""

        def resolve_ref(name: str) -> str:
            name = name.lower()
            if name in self._source_names:
                return quote_identifier(name).to_text(self._dialect)
            return create_marker(name)

        template = (self._project_directory / file).read_text(encoding="utf-8-sig")
        body = replace_markers(render_user_query(template, file, self._dialect, resolve_ref), format_ref)
        ctes = [
            f"{resolve_ref(name)} AS (SELECT * FROM {format_ref(_TYPED_SOURCE_PREFIX + name)})"
            for name in node.dependencies
            if name in self._source_names
        ]
        if not ctes:
            return body
        return f"WITH {', '.join(ctes)}\nSELECT * FROM (\n{body}\n) AS own_query"

    def _list_columns(self, node: Node) -> list[str]:
        """List the node's public columns. Those of a user's query are unknown."""
        names = []
        if isinstance(node.query, Sql):
            names = list_output_columns(node.query)
        elif node.node_type == "history":
            names = ["*"]
        parent = self._plan.nodes.get(node.dependencies[0]) if node.dependencies else None
        if names == ["*"] and parent and node.node_type != "audit":
            names = self._list_columns(parent)
        return [name for name in names if name != "*" and not name.startswith(HIDDEN_PREFIX)]

    def _iter_snapshot_models(self, history_names: list[str]) -> Iterator[DbtModel]:
        """Yield the models that detect new and changed dates, and that stage only those dates."""
        staging_node = self._plan.nodes[STAGED]
        yield replace(self._convert_node(staging_node), name=_DATED_LOANS_MODEL, materialized="ephemeral")

        body = self._format_builtin_query(
            Node(_DIGESTS_MODEL, "step", self._build_digests(), (_DATED_LOANS_MODEL,), "")
        )
        yield DbtModel(_DIGESTS_MODEL, "staging", "table", "A checksum of each input at each date", body)

        description = "The date named by the variable as_of, or else the new dates, the changed dates and the latest"
        body = fill_dbt_template("due_dates", as_of=AS_OF_EXPRESSION)
        yield DbtModel(_PENDING_DATES_MODEL, "staging", "table", description, body)

        body = (
            f"SELECT *\nFROM {format_ref(_DATED_LOANS_MODEL)}\n"
            f"WHERE {AS_OF} IN (SELECT as_of FROM {format_ref(_PENDING_DATES_MODEL)})"
        )
        yield DbtModel(STAGED, "staging", "table", staging_node.description, body, self._list_columns(staging_node))

        description = "The checksums of the dates in the history. Written last, so that a failed build is retried"
        body = format_depends_on(history_names) + fill_dbt_template("history", dated_model=_DIGESTS_MODEL)
        yield DbtModel(_BOOKED_DATES_MODEL, "history", "incremental", description, body)

    def _build_digests(self) -> Sql:
        """Build the query for the digests. dbt stores their keys and method, so both formats must stay as they are."""
        settings = self._spec.settings
        # A column of an exact type is hashed as text, like one of unknown type: a double would round it.
        inputs = {
            name: None if is_exact(data_type) else data_type
            for name, data_type in self._plan.scoring.inputs.items()
            if name != AS_OF
        }
        catalog = build_portfolio_catalog(self._spec, PortfolioOptions(None))
        id_inputs = catalog.list_referenced([settings.data.id or ""])
        id_columns = [name for name in inputs if find_name(name, id_inputs)]
        hash_sums = render_sql(
            "refresh/digest.sql",
            source=to_identifier(_DATED_LOANS_MODEL),
            has_dates=True,
            adds_exact_hashes=False,
            columns=[(quote_identifier(name), data_type) for name, data_type in inputs.items()],
            id_columns=[(quote_identifier(name), None) for name in id_columns],
        )
        # The outcome's key includes its definition, so that a new definition does not count as changed loans.
        outcome_definition = f"{settings.pd.default}, {settings.pd.observed}, {settings.is_live_portfolio}"
        input_keys = []
        for name, data_type in inputs.items():
            input_keys.append(f"{normalize_name(name)}: {outcome_definition if name == OUTCOME else data_type}")
        method_prefix = ", ".join(map(normalize_name, id_columns)) + ": "
        return render_sql("dbt/digests.sql", hash_sums=hash_sums, input_keys=input_keys, method_prefix=method_prefix)

    def _build_verification_model(self) -> DbtModel:
        body = build_verification_body(self._spec, self._plan, self._dialect)
        description = f"{SCORED} and model {self._spec.fingerprint} give different results on the verification cases"
        return DbtModel(_VERIFICATION_MODEL, "audits", "ephemeral", description, body, severity="block")


def _build_audited_dates_model(nodes: Mapping[str, Node], history_names: list[str]) -> DbtModel:
    """Build the model that every history reads, so that dbt skips the histories if a blocking audit fails."""
    history_dependents = find_downstream(nodes, history_names)
    blocking_audits = [
        name
        for name, node in nodes.items()
        if node.node_type == "audit" and node.severity == "block" and name not in history_dependents
    ]
    body = format_depends_on([*blocking_audits, _VERIFICATION_MODEL])
    body += f"SELECT DISTINCT as_of FROM {format_ref('score_totals')}"
    description = "The dates scored, once the blocking audits have passed"
    return DbtModel(_AUDITED_DATES_MODEL, "history", "table", description, body)
