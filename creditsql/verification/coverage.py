"""Describes for `verify.json` what a verification covers: its cases, and what they do and do not prove."""

from collections.abc import Iterator, Sequence

from creditsql.compiler.outputs import list_output_names
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.verification.cases import format_value
from creditsql.verification.query_check import QueryChecker
from creditsql.verification.result import CaseRecord, CheckedSql

_PASSTHROUGH_OUTPUTS = ("closed", "in_default", "horizon", "pd_basis")  # copied from the inputs or the settings


def describe_proven(checker: QueryChecker, checked_sql: CheckedSql) -> Iterator[str]:
    """Yield one sentence for each fact that follows from `checked_sql` having passed."""
    yield f"{len(checker.cases):,} verification cases return the model's {', '.join(checked_sql.results)}."
    if checker.scorer.spec.features:
        yield "They cover each bin, each cut and its neighbours, and missing, special and unseen values."
    yield checker.scorer.pd_reference.coverage
    if checked_sql.formulas:
        yield f"These formulas have the same text as in the model: {'; '.join(checked_sql.formulas)}."
    if checked_sql.compared:
        yield f"The SQL for {', '.join(checked_sql.compared)} has the same text as the compiled model."


def describe_not_proven(spec: ScoringSpec, checked_queries: Sequence[CheckedSql]) -> Iterator[str]:
    """Yield one sentence for each limitation of the verification of `checked_queries`."""
    if any(checked_sql.formulas for checked_sql in checked_queries):
        yield "Formulas are not run, because they cannot be solved for their inputs. The cases set their results."
    if any(checked_sql.compared for checked_sql in checked_queries):
        yield "No case checks the arithmetic of provisions, capital or prices, which no scorecard prints."
    for checked_sql in checked_queries:
        covered_outputs = {*checked_sql.results, *checked_sql.compared, *_PASSTHROUGH_OUTPUTS}
        unchecked_outputs = [name for name in list_output_names(spec.settings) if name not in covered_outputs]
        if unchecked_outputs:
            yield f"Not checked in {checked_sql.sql}: {', '.join(unchecked_outputs)}."
        if not checked_sql.same_as_compiled:
            yield f"{checked_sql.sql} differs from the compiled model. It may contain a rule that no case triggers."
    yield "The loan data, and whatever reads or prepares it before this SQL, is not checked."


def build_case_records(checker: QueryChecker) -> Iterator[CaseRecord]:
    """Yield the record of each verification case."""
    typical_inputs: dict[str, str | None] = {}
    for index, case in enumerate(checker.cases):
        inputs = {name: format_value(value) for name, value in {**case.values, **case.terms}.items()}
        if index == 0:
            typical_inputs = inputs
        else:
            inputs = {name: text for name, text in inputs.items() if text != typical_inputs[name]}
        expected = {name: format_value(value) for name, value in checker.expected_results[index].items()}
        yield CaseRecord(probe=index + 1, about=case.description, values=inputs, expected=expected)
