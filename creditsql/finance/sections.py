"""The finance sections, in the order in which the scoring query computes them."""

from creditsql.config.model_settings import ModelSettings
from creditsql.finance import capital, ecl, inputs, pricing, staging, term_structure
from creditsql.finance.context import FinanceContext
from creditsql.finance.section import FinanceSection
from creditsql.schema.output_column import Dependencies, OutputColumn
from creditsql.sqlgen.cte_builder import CteBuilder

SECTIONS = (inputs.SECTION, term_structure.SECTION, staging.SECTION, ecl.SECTION, capital.SECTION, pricing.SECTION)

# For each mart, the columns that the summary of a run copies, and their keys in that summary.
RUN_SUMMARY_COLUMNS = {mart: keys for section in SECTIONS for mart, keys in section.run_summary.items()}


def list_enabled_sections(settings: ModelSettings) -> list[FinanceSection]:
    return [section for section in SECTIONS if section.is_enabled(settings)]


def list_finance_columns(settings: ModelSettings) -> list[OutputColumn]:
    """Return the per-loan columns of the enabled sections, whether or not their own conditions hold."""
    columns: list[OutputColumn] = []
    for section in list_enabled_sections(settings):
        columns += [*section.columns, *section.list_scenario_columns(settings)]
    return columns


def list_finance_output_names(settings: ModelSettings) -> list[str]:
    """Return the names of the per-loan finance columns that scoring publishes."""
    columns = list_finance_columns(settings)
    return [column.name for column in columns if column.is_published and column.is_enabled(settings)]


def collect_finance_dependencies(settings: ModelSettings) -> Dependencies:
    """Return the direct dependencies of the intermediate results of the enabled sections."""
    dependencies: Dependencies = {}
    for section in list_enabled_sections(settings):
        dependencies |= section.list_intermediates(settings)
    return dependencies


def add_finance_ctes(query: CteBuilder, context: FinanceContext) -> None:
    for section in list_enabled_sections(context.settings):
        section.add_ctes(query, context)
