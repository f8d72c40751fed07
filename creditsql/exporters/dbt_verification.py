"""The dbt model that verifies the exported scoring SQL on every build."""

from creditsql.compiler.plan import SCORED, Plan
from creditsql.exporters.dbt_jinja import fill_dbt_template
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.sqlgen.dbt import escape_jinja, format_jinja_string
from creditsql.sqlgen.deployed_query import DeployedQuery
from creditsql.sqlgen.nodes import Sql
from creditsql.verification.query_check import QueryChecker


def build_verification_body(spec: ScoringSpec, plan: Plan, dialect: str) -> str:
    """Return a dbt model that runs the file of `scored_loans` on verification cases, and selects the mismatches."""
    scoring_query = plan.nodes[SCORED].query
    assert isinstance(scoring_query, Sql)
    text = scoring_query.to_text(dialect, pretty=True)
    deployed = DeployedQuery(text, dialect, SCORED)
    check = QueryChecker(spec).build_check(deployed, plan.scoring, dialect, SCORED)

    formulas = []
    for key in check.compared:
        item = deployed.items[key]
        # Include the neighbouring character on each side, so that text added around the formula is detected.
        start = len(text[: item.start].rstrip()) - 1
        formulas.append(format_jinja_string(text[start : item.end + 1]))
    edits = [_format_edit(text, start, end, replacement) for start, end, replacement in sorted(check.edits)]
    return fill_dbt_template(
        "verify",
        formulas="".join(f"\n  {formula}," for formula in formulas),
        edits="".join(f"\n  {edit}," for edit in edits),
        head=escape_jinja(check.head),
        tail=escape_jinja(check.tail),
    )


def _format_edit(text: str, start: int, end: int, replacement: str) -> str:
    """Return the Jinja pair `(old, new)` that replaces `text[start:end]`.

    dbt replaces the first occurrence of `old`, so `old` is extended until that occurrence is the one at `start`.
    """
    context_end = end + 1
    while text.find(text[start:context_end]) < start:
        context_end += 1
    old = format_jinja_string(text[start:context_end])
    new = format_jinja_string(replacement + text[end:context_end])
    return f"({old}, {new})"
