"""The description of each column, for dbt's documentation."""

from creditsql.compiler.loan_columns import list_loan_columns
from creditsql.compiler.mart_columns import list_declared_columns
from creditsql.compiler.outputs import select_id, select_segments
from creditsql.config.model_settings import ModelSettings


def describe_columns(settings: ModelSettings) -> dict[str, str]:
    """Return the descriptions by column name, including those of the scenarios, the segments and the id."""
    columns = [*list_declared_columns(), *list_loan_columns(settings)]
    descriptions = {column.name: column.description for column in columns}
    for segment in select_segments(settings):
        descriptions[segment.name] = f"A segment: {segment.source_name} in the portfolio"
    id_description = "The loan's id" if settings.data.id else "The loan's row number within its date"
    descriptions[select_id(settings).name] = id_description
    return descriptions
