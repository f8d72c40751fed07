"""Renders the HTML templates. The output contains no script and makes no network request."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from creditsql.report.column_formats import format_value


def render_html(template_name: str, **variables: object) -> str:
    """Render the file `template_name` of `templates/`. Values are escaped unless they are `Markup`."""
    return _create_environment().get_template(template_name).render(variables)


def _to_anchor(title: str) -> str:
    return re.sub(r"\W+", "-", title.lower())


@cache
def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("creditsql.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"format_value": format_value, "to_anchor": _to_anchor}
    return environment
