"""SQL and YAML text for dbt, which renders both with Jinja."""

import json
import re
from collections.abc import Callable, Collection
from uuid import uuid4

from sqlglot import exp

from creditsql.sqlgen.nodes import Sql

_MARKER_PREFIX = f"m{uuid4().hex[:12]}_"  # random, so that no user's text can contain it
_MARKER_PATTERN = re.compile(rf"""["`]?{_MARKER_PREFIX}(\w+)["`]?""", re.IGNORECASE)


def escape_jinja(text: str) -> str:
    """Return a template that renders as `text`. A raw block is not sufficient, because `text` could close it."""
    return re.sub(r"\{(?=[{%#\r])|\r", lambda match: "{{ " + format_jinja_string(match[0]) + " }}", text)


def format_jinja_string(text: str) -> str:
    """Return `text` as a Jinja string literal."""
    return json.dumps(text, ensure_ascii=False)


def create_marker(name: str) -> str:
    """Return a placeholder identifier, which `replace_markers` replaces with the Jinja for `name`."""
    return _MARKER_PREFIX + name


def insert_markers(query: Sql, tables: Collection[str], column: str) -> Sql:
    """Return a copy of `query` with markers for `tables`, and for each CURRENT_DATE whose alias is `column`."""
    tree = query.node.copy()
    for table in tree.find_all(exp.Table):
        if table.name in tables and not table.db:
            table.set("this", exp.to_identifier(create_marker(table.name)))
    for current_date in list(tree.find_all(exp.CurrentDate)):
        if current_date.parent and current_date.parent.alias == column:
            current_date.replace(exp.column(create_marker(column)))
    return Sql(tree)


def replace_markers(text: str, format_jinja: Callable[[str], str]) -> str:
    """Escape `text` for Jinja, and replace each marker with the result of `format_jinja` for its name."""
    return _MARKER_PATTERN.sub(lambda match: format_jinja(match[1].lower()), escape_jinja(text))


def list_output_columns(query: Sql) -> list[str]:
    """Return the names in the outermost SELECT list of `query`."""
    assert isinstance(query.node, exp.Query)
    return query.node.named_selects
