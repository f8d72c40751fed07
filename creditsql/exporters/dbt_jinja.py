"""Builds the Jinja expressions that dbt renders in an exported model."""

from collections.abc import Iterable
from string import Template

from creditsql.resources import locate_resource_directory
from creditsql.schema.names import HIDDEN_PREFIX

# dbt's variable `as_of`, by default today. Parsing rejects anything but a date, so its raw text never reaches the SQL.
AS_OF_EXPRESSION = (
    "CAST('{{ modules.datetime.date.fromisoformat(var('as_of', modules.datetime.date.today()) | string) }}' AS DATE)"
)


def format_ref(name: str) -> str:
    """Return dbt's reference to the model `name`."""
    return f"{{{{ ref('{name}') }}}}"


def format_source(name: str) -> str:
    """Return dbt's reference to the source table `name`."""
    return f"{{{{ source('{HIDDEN_PREFIX}{name}', '{name}') }}}}"


def format_depends_on(names: Iterable[str]) -> str:
    """Return SQL comments that make dbt build the models `names` first."""
    return "".join(f"-- depends_on: {format_ref(name)}\n" for name in names)


def fill_dbt_template(name: str, **values: str) -> str:
    """Substitute `values` into `sql/dbt/<name>.jinja`. Its placeholders are `$name`, because its Jinja is for dbt."""
    path = locate_resource_directory("sql") / "dbt" / f"{name}.jinja"
    return Template(path.read_text(encoding="utf-8")).substitute(values).rstrip()
