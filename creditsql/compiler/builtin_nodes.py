"""The totals, audits and marts that read the scored loans."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from creditsql.compiler.dag import Node, NodeType, build_builtin_node
from creditsql.compiler.loan_terms import list_loan_terms
from creditsql.compiler.monitoring import Monitoring, TrainingBin
from creditsql.compiler.outputs import list_output_names, select_id, select_segments
from creditsql.compiler.range_checks import RangeCheck
from creditsql.compiler.staging import AS_OF
from creditsql.config.audits import AuditSettings, Severity
from creditsql.config.model_settings import ModelSettings
from creditsql.features.scope import BoundExpression, ColumnScope
from creditsql.finance.sections import list_enabled_sections
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.models.tables import SCORECARD_COLUMNS, list_scorecard_rows
from creditsql.schema.names import AUDIT_PREFIX
from creditsql.sqlgen.nodes import Sql, quote_identifier, to_values_table

# Each node is named after its template.
_DATED_NODES = {
    "staging/score_totals.sql": "Sums for each score",
    "staging/segment_totals.sql": "Sums for each value of each segment",
    "staging/scoring_model.sql": "The model file",
    "staging/dated_scorecard.sql": "The scorecard",
    "monitoring/bin_totals.sql": "Loans in each training bin",
    "monitoring/group_psi.sql": "PSI for the portfolio and for each segment",
}
_AUDITS: dict[str, tuple[Severity, str]] = {
    "audits/not_empty.sql": ("block", "The portfolio has no loans"),
    "audits/unique_ids.sql": ("block", "Ids are missing or repeated"),
    "audits/reconciled.sql": ("block", "Rows or balances differ from the source's"),
    "audits/valid_figures.sql": ("block", "A given value or a figure is out of range, or an amount is infinite"),
    "audits/all_scored.sql": ("warn", "Loans have no figure, because an amount or a given value is missing"),
    "audits/missing_values.sql": ("warn", "More values are missing than in training"),
    "audits/unseen_values.sql": ("warn", "Categories were not seen in training"),
    "audits/psi.sql": ("warn", "The loans have drifted from the training loans"),
}
_SUMMARIES = {
    "marts/portfolio_summary.sql": "Totals for each date",
    "marts/segment_summary.sql": "Totals for each date and segment",
    "marts/rating_summary.sql": "Totals for each date and rating",
    "marts/score_summary.sql": "Totals for each date and score",
    "marts/scorecard.sql": "The scorecard that scored the latest date",
    "monitoring/stability.sql": "PSI of the score and of each feature",
    "monitoring/bin_counts.sql": "Each bin's share of the loans, at each date and in training",
}
_VIEWS = {
    "marts/loan_scores.sql": "Each loan at the latest date",
    "monitoring/segment_stability.sql": "PSI within each segment",
    "monitoring/rating_migration.sql": "Loans by their rating at one date and at the next",
}
_BACKTEST_DESCRIPTION = "Predicted against observed defaults, where the outcome is known"


def has_balance(settings: ModelSettings) -> bool:
    """Return whether the totals include the current balance."""
    ead = settings.ead
    return bool(ead and ead.balance and not ead.given)


def build_template_variables(
    spec: ScoringSpec,
    audit_settings: AuditSettings,
    monitoring: Monitoring,
    checks: Sequence[RangeCheck],
    staged_scope: ColumnScope,
    *,
    is_backtest: bool,
) -> dict[str, object]:
    """Return the variables of the built-in nodes' templates. `staged_scope` binds the columns of the staged loans."""
    settings = spec.settings
    return {
        "spec": spec,
        "settings": settings,
        "audit_settings": audit_settings,
        "id": quote_identifier(select_id(settings).name),
        "segments": [(column.name, quote_identifier(column.name)) for column in select_segments(settings)],
        "output_names": list_output_names(settings),
        "has_balance": has_balance(settings),
        "checks": checks,
        "is_backtest": is_backtest,
        "monitoring": monitoring,
        "training_bins": to_values_table(TrainingBin._fields, monitoring.bins) if monitoring.bins else None,
        "scorecard_rows": _build_scorecard_table(spec),
        "scope": staged_scope,
        "staged_date": staged_scope.bind_value(AS_OF),
        "reconciled_amounts": _bind_reconciled_amounts(settings, staged_scope),
    }


def build_builtin_nodes(settings: ModelSettings, dialect: str, variables: dict[str, object]) -> list[Node]:
    """Return the nodes downstream of the scored loans. `variables` come from `build_template_variables`."""

    def build_node(template: str, node_type: NodeType, description: str, **extra_variables: object) -> Node:
        name = PurePosixPath(template).stem
        if node_type == "audit":
            name = AUDIT_PREFIX + name
        return build_builtin_node(name, node_type, template, description, dialect, **variables, **extra_variables)

    nodes = [build_node(template, "dated", description) for template, description in _DATED_NODES.items()]
    for template, (severity, description) in _AUDITS.items():
        nodes.append(replace(build_node(template, "audit", description), severity=severity))
    nodes += [build_node(template, "summary", description) for template, description in _SUMMARIES.items()]
    nodes += [build_node(template, "view", description) for template, description in _VIEWS.items()]
    nodes.append(build_node(_select_backtest_template(settings), "view", _BACKTEST_DESCRIPTION))

    for section in list_enabled_sections(settings):
        for relation in section.relations:
            if not relation.condition(settings):
                continue
            node = build_node(
                relation.template, relation.node_type, relation.description, summed_columns=section.summed_columns
            )
            nodes.append(replace(node, severity="warn") if node.node_type == "audit" else node)
    return nodes


def _select_backtest_template(settings: ModelSettings) -> str:
    can_track_loans = settings.data.in_default and settings.data.id and isinstance(settings.pd.horizon, int)
    return "monitoring/live/backtest.sql" if can_track_loans else "monitoring/backtest.sql"


def _build_scorecard_table(spec: ScoringSpec) -> Sql | None:
    rows = []
    for position, row in enumerate(list_scorecard_rows(spec), start=1):
        rows.append([position, *(row[name] for name in SCORECARD_COLUMNS)])
    return to_values_table(["position", *SCORECARD_COLUMNS], rows) if rows else None


def _bind_reconciled_amounts(settings: ModelSettings, scope: ColumnScope) -> dict[str, BoundExpression]:
    texts = {term.name: term.text for term in list_loan_terms(settings)}
    amounts = {}
    if "amount" in texts:
        amounts["amount"] = scope.bind_expression(texts["amount"])
    if has_balance(settings):
        amounts["balance"] = scope.bind_expression(texts["drawn"])
    return amounts
