"""The plan: every query of a refresh. `refresh` runs it, and `compile` prints it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from creditsql.backends.run_log_tables import RUN_LOG_TABLES
from creditsql.compiler.builtin_nodes import build_builtin_nodes, build_template_variables, has_balance
from creditsql.compiler.dag import Node, list_upstream, sort_topologically
from creditsql.compiler.loan_columns import list_loan_columns
from creditsql.compiler.monitoring import Monitoring, build_monitoring
from creditsql.compiler.outputs import SelectedColumn, list_output_checks, select_outputs, select_segments
from creditsql.compiler.range_checks import VIOLATION_COLUMNS, RangeCheck
from creditsql.compiler.scoring_query import BIN_NUMBER_PREFIX, ScoringQuery, compile_scoring, get_fastest_style
from creditsql.compiler.staging import AS_OF, OUTCOME, PortfolioOptions, build_portfolio_catalog, compile_staging
from creditsql.config.audits import AuditSettings
from creditsql.config.model_settings import ModelSettings
from creditsql.config.settings import Settings
from creditsql.errors import ProjectError, suggest_closest
from creditsql.features.scope import ColumnScope
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.schema.data_type import DataType
from creditsql.schema.names import AUDIT_PREFIX, HIDDEN_PREFIX
from creditsql.sqlgen.nodes import Sql, quote_identifier, to_identifier

LOANS = "loans"
STAGED = "staged_loans"
SCORED = "scored_loans"
PREPARED_WHOLE = "prepared_whole"  # an audit that runs whenever loans are prepared, so also for fitting

# For each dated node whose history is public: the name and the description of that history.
_PUBLIC_HISTORIES = {
    SCORED: ("loan_scores_history", "Each loan at each date"),
    "scoring_model": ("models", "The model file that scored each date"),
    "dated_scorecard": ("scorecard_history", "The scorecard that scored each date"),
}


@dataclass(frozen=True)
class Plan:
    nodes: dict[str, Node]  # in topological order
    inputs: dict[str, DataType | None]  # the columns that staging reads from the portfolio
    scoring: ScoringQuery


def build_plan(
    spec: ScoringSpec,
    settings: Settings,
    portfolio: PortfolioOptions,
    user_nodes: Iterable[Node],
    dialect: str,
    source: Sql | None = None,
) -> Plan:
    """Build the DAG of a refresh.

    Args:
        spec: The model and its settings.
        settings: The project's settings, for `prepare`, `[sources]` and `[audits]`.
        portfolio: The portfolio's columns, filter and as-of date.
        user_nodes: The user's models and audits.
        dialect: The dialect of the queries.
        source: The relation that staging reads. By default, the model that `prepare` names, or `loans`.

    Raises:
        ProjectError: If the model is too large for `dialect`, the user's nodes are invalid, or `[audits]` names an
            unknown audit.
    """
    spec.check_size(dialect)
    loans = settings.data.prepare or LOANS
    monitoring = build_monitoring(spec)
    checks = list_output_checks(spec.settings, select_outputs(spec.settings, None, None))
    catalog = build_portfolio_catalog(spec, portfolio)
    staged_catalog = replace(catalog, types={**catalog.types, AS_OF: "date", OUTCOME: None})

    outputs = _select_stored_outputs(spec.settings, monitoring, checks)
    scoring = compile_scoring(spec, to_identifier(STAGED), outputs, staged_catalog, get_fastest_style(dialect))
    passthrough_columns = {
        name: data_type for name, data_type in scoring.inputs.items() if name not in (AS_OF, OUTCOME)
    }
    staging = compile_staging(spec, portfolio, source or quote_identifier(loans), passthrough_columns)
    variables = build_template_variables(
        spec, settings.audits, monitoring, checks, ColumnScope(staged_catalog), is_backtest=portfolio.is_training_data
    )
    nodes = [
        Node(STAGED, "step", staging.sql, (loans,), "The loans to score, with their dates", dialect, public=False),
        Node(SCORED, "dated", scoring.sql, (STAGED,), "Bins, points, PD, LGD, EAD and EL", dialect, public=False),
        *build_builtin_nodes(spec.settings, dialect, variables),
    ]
    nodes += [_build_history_node(node) for node in nodes if node.node_type == "dated"]
    nodes += _resolve_user_nodes(list(user_nodes), loans)
    nodes = _apply_audit_settings(nodes, settings.audits)
    return Plan(sort_topologically(nodes, [LOANS, *settings.sources]), staging.inputs, scoring)


def _select_stored_outputs(
    settings: ModelSettings, monitoring: Monitoring, checks: Sequence[RangeCheck]
) -> list[SelectedColumn]:
    """Return the columns of `scored_loans`: the published ones, then the hidden ones that totals and audits read."""
    outputs = select_outputs(settings, None, None)
    outputs.insert(1 + len(select_segments(settings)), SelectedColumn("as_of", "column", AS_OF))

    bin_columns = [f"{BIN_NUMBER_PREFIX}{index}" for index in range(monitoring.feature_count)]
    outputs += [SelectedColumn(HIDDEN_PREFIX + name, "measure", name) for name in ("amount", *bin_columns)]
    columns = list_loan_columns(settings)
    if checks:
        columns += VIOLATION_COLUMNS
    outputs += [SelectedColumn(column.stored_as, "measure", column.name) for column in columns if column.stored_as]
    if has_balance(settings):
        outputs.append(SelectedColumn(f"{HIDDEN_PREFIX}balance", "measure", "drawn"))
    return [*outputs, SelectedColumn(OUTCOME, "column", OUTCOME)]


def _build_history_node(dated: Node) -> Node:
    default = (f"{dated.name}_history", f"{dated.description}, at each date")
    name, description = _PUBLIC_HISTORIES.get(dated.name, default)
    is_public = dated.name in _PUBLIC_HISTORIES
    return Node(name, "history", None, (dated.name,), description, dated.dialect, public=is_public)


def _resolve_user_nodes(user_nodes: list[Node], loans: str) -> list[Node]:
    """Reject reserved names. The models that prepare the relation `loans` are not stored."""
    for node in user_nodes:
        if node.name in RUN_LOG_TABLES:
            raise ProjectError(f"{node.file}: the name {node.name!r} is taken. Rename it.")
    upstream = list_upstream({node.name: node for node in user_nodes}, [loans])
    return [replace(node, node_type="step") if node.name in upstream else node for node in user_nodes]


def _apply_audit_settings(nodes: list[Node], settings: AuditSettings) -> list[Node]:
    """Return `nodes` with the configured severities, and without the skipped audits."""
    audit_names = [PREPARED_WHOLE]
    audit_names += [node.name.removeprefix(AUDIT_PREFIX) for node in nodes if node.node_type == "audit"]
    for name in settings.audit_names:
        if name not in audit_names:
            hint = suggest_closest(name, audit_names) or f" The audits are: {', '.join(audit_names)}."
            raise ProjectError(f"[audits] names {name!r}, but there is no such audit.{hint}")

    configured = []
    for node in nodes:
        if node.node_type != "audit":
            configured.append(node)
            continue
        severity = settings.get_severity(node.name.removeprefix(AUDIT_PREFIX), node.severity)
        if severity != "skip":
            configured.append(replace(node, severity=severity))
    return configured
