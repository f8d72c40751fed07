"""Builds the check of one deployed query: a SQL statement that returns a row for each mismatch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from creditsql.compiler.bit_packing import SqlStyle
from creditsql.compiler.outputs import select_id, select_outputs
from creditsql.compiler.plan import LOANS
from creditsql.compiler.scoring_query import ScoringQuery, build_column_catalog, compile_scoring
from creditsql.errors import ProjectError
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.schema.data_type import DataType
from creditsql.schema.names import find_name
from creditsql.sqlgen.constant_rows import format_constant_rows
from creditsql.sqlgen.deployed_query import DeployedQuery, TextEdit
from creditsql.sqlgen.nodes import Sql, quote_identifier, to_identifier
from creditsql.sqlgen.templates import render_sql
from creditsql.verification.case_generation import generate_cases
from creditsql.verification.cases import Indeterminate, format_value
from creditsql.verification.expected import CheckedOutput, ReferenceScorer
from creditsql.verification.input_bindings import InputBinding, InputBindings, plan_bindings
from creditsql.verification.result import Mismatch

# Names that `sql/verification/check.sql` defines.
_CASE_LOANS_CTE = "creditsql_probe_loans"
_CASE_NUMBER_COLUMN = "creditsql_probe"
# Table names in that template, which are replaced by text after it is rendered.
_CASE_ROWS_PLACEHOLDER = "creditsql_probe_rows"
_DEPLOYED_QUERY_PLACEHOLDER = "creditsql_deployed_query"

_MAX_IDENTIFIER_LENGTH = 63  # PostgreSQL's limit


@dataclass(frozen=True)
class QueryCheck:
    """The check of one deployed query. Its statement is `head`, the query with `edits` applied, and `tail`.

    Attributes:
        head: The SQL before the deployed query.
        edits: The edits that make the deployed query read the verification cases.
        tail: The SQL after the deployed query.
        outputs: The output columns whose values are checked.
        formula_labels: The formulas that are compared as text, as the user wrote them.
        compared: The aliases of the select items that are not executed, and so must have the same text as the model's.
        text_mismatches: One mismatch for each of those items that differs or is absent.
    """

    head: str
    edits: list[TextEdit]
    tail: str
    outputs: list[CheckedOutput]
    formula_labels: list[str]
    compared: list[str]
    text_mismatches: list[Mismatch]

    def build_statement(self, deployed: DeployedQuery) -> str:
        return f"{self.head}\n{deployed.apply_edits(self.edits)}\n{self.tail}"


class _CaseColumn(NamedTuple):
    """A column of the loans that the deployed query reads."""

    name: Sql
    source: Sql | None  # the column of the table of cases that holds its text, or None for NULL
    data_type: DataType | None


class QueryChecker:
    """Builds checks of deployed queries against one model.

    Attributes:
        scorer: The reference implementation of the model.
        cases: The verification cases. The first is the typical loan.
        expected_results: For each case, the expected value of each checked output.
    """

    def __init__(self, spec: ScoringSpec) -> None:
        self._spec = spec
        self.scorer = ReferenceScorer(spec)
        self.cases = generate_cases(self.scorer, self.compile_query(None).terms)
        self.expected_results = [self.scorer.score_case(case) for case in self.cases]

    def compile_query(self, output_names: Sequence[str] | None, style: SqlStyle = "plain") -> ScoringQuery:
        """Compile the model for `output_names`, or for the default output columns if that is None."""
        outputs = select_outputs(self._spec.settings, output_names, None)
        return compile_scoring(self._spec, to_identifier(LOANS), outputs, build_column_catalog(self._spec), style)

    def build_check(self, deployed: DeployedQuery, scoring: ScoringQuery, dialect: str, origin: str) -> QueryCheck:
        """Build the check of `deployed`.

        Args:
            deployed: The query to check.
            scoring: The model's query for the same outputs, which defines the inputs and the formulas.
            dialect: The SQL dialect of `deployed`, and of the check.
            origin: The name of `deployed` in error messages.

        Raises:
            ProjectError: If `deployed` returns none of the checked output columns.
        """
        outputs = [output for output in self.scorer.checked_outputs if has_output(deployed, output.name)]
        if not outputs:
            raise ProjectError(f"{origin} returns none of the model's output columns, such as score or pd.")
        bindings = plan_bindings(self._spec, scoring, self.cases[0])
        compiled = DeployedQuery(scoring.sql.to_text(dialect), dialect, "The model's SQL")

        formula_labels = dict(bindings.formula_labels)
        for name, rule in self.scorer.pd_reference.fill_rules.items():
            formula_labels[f"effect_{scoring.scope.get_slug(name)}"] = f"fill for {name} = {rule}"
        compared_aliases = self._list_text_compared_aliases(compiled, bindings, list(formula_labels))
        text_mismatches = [
            Mismatch.from_changed_formula(formula_labels.get(alias, alias))
            for alias in compared_aliases
            if alias not in deployed.items or deployed.items[alias].words != compiled.items[alias].words
        ]

        # Each formula is replaced by a column of the cases that holds its result.
        substitute_by_alias = {
            alias: f"creditsql_set_{alias}"[:_MAX_IDENTIFIER_LENGTH]
            for alias in bindings.formulas
            if alias in compiled.items and alias in deployed.items
        }
        id_output = select_id(self._spec.settings).name
        joins_on_id = bool(bindings.id_column and (deployed.outputs is None or find_name(id_output, deployed.outputs)))
        columns, case_table = self._build_case_table(bindings, substitute_by_alias, outputs, dialect)
        query = render_sql(
            "verification/check.sql",
            id_column=quote_identifier(bindings.id_column) if bindings.id_column else None,
            is_id_text=bindings.id_column is not None and scoring.inputs[bindings.id_column] == "text",
            columns=columns,
            join_key=quote_identifier(id_output) if joins_on_id else to_identifier(_CASE_NUMBER_COLUMN),
            outputs=outputs,
            any_value=Indeterminate.ANY.value,
            text_mismatches=text_mismatches,
        )
        head, _, tail = query.to_text(dialect, pretty=True).rpartition(_DEPLOYED_QUERY_PLACEHOLDER)
        return QueryCheck(
            head=head.replace(_CASE_ROWS_PLACEHOLDER, case_table, 1) + "(",
            edits=_build_edits(deployed, substitute_by_alias, joins_on_id=joins_on_id),
            tail=")" + tail,
            outputs=outputs,
            formula_labels=list(formula_labels.values()),
            compared=compared_aliases,
            text_mismatches=text_mismatches,
        )

    def _list_text_compared_aliases(
        self, compiled: DeployedQuery, bindings: InputBindings, formula_aliases: Sequence[str]
    ) -> list[str]:
        """Return the formulas and the finance columns, with the select items that they depend on."""
        executed_aliases = set(compiled.list_upstream(["score", "pd", "lgd", "ead"]))
        aliases = compiled.list_upstream(formula_aliases)
        for alias in compiled.list_upstream([*self.scorer.text_compared_outputs, *bindings.formulas]):
            if alias not in executed_aliases:
                aliases.append(alias)
        return list(dict.fromkeys(aliases))

    def _build_case_table(
        self,
        bindings: InputBindings,
        substitute_by_alias: dict[str, str],
        outputs: Sequence[CheckedOutput],
        dialect: str,
    ) -> tuple[list[_CaseColumn], str]:
        """Return the columns of the loans, and the SQL of a constant table with one row for each case."""
        named_bindings: list[tuple[Sql, InputBinding]] = []
        for name, binding in bindings.inputs.items():
            if name != bindings.id_column:
                named_bindings.append((quote_identifier(name), binding))
        for alias, substitute in substitute_by_alias.items():
            named_bindings.append((to_identifier(substitute), bindings.formulas[alias]))

        table: dict[str, Sequence[int | str | None]] = {
            "probe": range(1, len(self.cases) + 1),
            "about": [case.description for case in self.cases],
        }
        columns = []
        for position, (identifier, binding) in enumerate(named_bindings, start=1):
            source = None
            if binding.format_case:
                table[f"case_value_{position}"] = [binding.format_case(case) for case in self.cases]
                source = to_identifier(f"case_value_{position}")
            columns.append(_CaseColumn(identifier, source, binding.data_type))
        for output in outputs:
            table[f"expected_{output.name}"] = [format_value(results[output.name]) for results in self.expected_results]
        rows = tuple(zip(*table.values(), strict=True))
        return columns, format_constant_rows(tuple(table), rows, dialect)


def has_output(deployed: DeployedQuery, name: str) -> bool:
    """Return whether `deployed` returns the column `name`. One whose columns are unknown is assumed to."""
    return not deployed.outputs or name in deployed.outputs


def _build_edits(deployed: DeployedQuery, substitute_by_alias: dict[str, str], *, joins_on_id: bool) -> list[TextEdit]:
    """Make `deployed` read the cases, use the substitutes for its formulas, and return the case number."""
    passthrough_columns = list(substitute_by_alias.values())
    if not joins_on_id:
        passthrough_columns.append(_CASE_NUMBER_COLUMN)
    edits = list(deployed.replace_source(_CASE_LOANS_CTE, passthrough_columns))
    for alias, substitute in substitute_by_alias.items():
        edits.append(deployed.replace_item(alias, substitute))
    if not joins_on_id:
        edits.extend(deployed.add_output(_CASE_NUMBER_COLUMN))
    return edits
