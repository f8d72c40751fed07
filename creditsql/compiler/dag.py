"""The directed acyclic graph (DAG) of named queries, and the order in which they run."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePath
from typing import Literal

from creditsql.config.audits import Severity
from creditsql.config.backends import DEFAULT_BACKEND
from creditsql.errors import ProjectError, suggest_closest
from creditsql.schema.names import AUDIT_PREFIX, HIDDEN_PREFIX
from creditsql.sqlgen.nodes import Sql, quote_identifier, to_identifier
from creditsql.sqlgen.templates import render_sql
from creditsql.sqlgen.user_models import render_user_query

NodeType = Literal[
    "step",  # not stored; only later nodes read it
    "dated",  # incremental: stored for the dates being scored
    "history",  # a dated node, over all dates
    "table",  # stored in full by each run
    "summary",  # a small view
    "view",  # a view that is too large to copy
    "audit",  # returns the offending rows
]
_RELATION_NAME_PATTERN = re.compile(r"[a-z][a-z0-9_]{0,39}")


@dataclass(frozen=True)
class Node:
    """One named query.

    Attributes:
        name: The name of the relation that it defines.
        node_type: How it is materialised.
        query: Its SQL. A history has none.
        dependencies: The nodes and sources that it reads.
        description: What it holds or, for an audit, what a failure means.
        dialect: The dialect of `text`.
        public: Whether users can query it.
        severity: For an audit, the effect of a failure.
        file: For a user's model or audit, the path of its file.
    """

    name: str
    node_type: NodeType
    query: Sql | str | None
    dependencies: tuple[str, ...]
    description: str
    dialect: str = DEFAULT_BACKEND.name
    public: bool = True
    severity: Severity = "block"
    file: str | None = None

    @cached_property
    def text(self) -> str:
        if isinstance(self.query, Sql):
            return self.query.to_text(self.dialect)
        return self.query or ""


def build_builtin_node(
    name: str, node_type: NodeType, template: str, description: str, dialect: str, **context: object
) -> Node:
    """Render a template in `sql/` with the variables `context`. Its calls to `ref()` give the dependencies."""
    dependencies: dict[str, None] = {}  # an ordered set

    def resolve_ref(relation: str) -> Sql:
        dependencies[relation] = None
        return to_identifier(relation)

    query = render_sql(template, ref=resolve_ref, **context)
    is_public = node_type in ("summary", "view")
    return Node(name, node_type, query, tuple(dependencies), description, dialect, public=is_public)


def build_user_node(file: str, template: str, node_type: NodeType, dialect: str) -> Node:
    """Render `template`, the text of the user's `file`. The node is named after the file.

    Raises:
        ProjectError: If the file's name or its template is invalid.
    """
    dependencies: dict[str, None] = {}  # an ordered set

    def resolve_ref(relation: str) -> str:
        dependencies[relation.lower()] = None
        return quote_identifier(relation.lower()).to_text(dialect)

    name = check_relation_name(PurePath(file).stem.lower(), file)
    if node_type == "audit":
        name = AUDIT_PREFIX + name
    query = render_user_query(template, file, dialect, resolve_ref)
    return Node(name, node_type, query, tuple(dependencies), f"From {file}", dialect, file=file)


def check_relation_name(name: str, origin: str) -> str:
    """Return `name`, or raise a ProjectError that starts with `origin` if it cannot name a relation."""
    if not _RELATION_NAME_PATTERN.fullmatch(name) or name.startswith((HIDDEN_PREFIX, AUDIT_PREFIX)):
        raise ProjectError(
            f"{origin}: {name!r} cannot name a table. Use up to 40 lower-case letters, digits and underscores, "
            f"starting with a letter but not with {AUDIT_PREFIX} or {HIDDEN_PREFIX}."
        )
    return name


def index_by_name(nodes: Iterable[Node], sources: Collection[str] = ()) -> dict[str, Node]:
    """Return `nodes` by name. Raise ProjectError if two of them, or a node and a source, have the same name."""
    nodes_by_name: dict[str, Node] = {}
    for node in nodes:
        if node.name in nodes_by_name or node.name in sources:
            origin = node.file or nodes_by_name.get(node.name, node).file or "[sources]"
            raise ProjectError(f"{origin}: the name {node.name!r} is taken. Rename it.")
        nodes_by_name[node.name] = node
    return nodes_by_name


def sort_topologically(nodes: Iterable[Node], sources: Collection[str]) -> dict[str, Node]:
    """Return `nodes` by name, each after its dependencies and otherwise in the given order.

    Raises:
        ProjectError: If a name is duplicated, a user's node reads an unknown relation, or the nodes form a cycle.
    """
    nodes_by_name = index_by_name(nodes, sources)
    readable = list(sources)
    readable += [name for name, node in nodes_by_name.items() if node.public and node.node_type != "audit"]
    for node in nodes_by_name.values():
        for name in node.dependencies:
            if node.file and name not in readable:
                hint = suggest_closest(name, readable) or f" It can read: {', '.join(readable)}."
                raise ProjectError(f"{node.file} has ref({name!r}), but no model or source has that name.{hint}")
    try:
        TopologicalSorter({name: node.dependencies for name, node in nodes_by_name.items()}).prepare()
    except CycleError as error:
        raise ProjectError(f"The models form a cycle: {' -> '.join(error.args[1])}. Remove one ref().") from None
    ordered_names = list_upstream(nodes_by_name, nodes_by_name)
    return {name: nodes_by_name[name] for name in ordered_names if name in nodes_by_name}


def list_upstream(nodes: Mapping[str, Node], names: Iterable[str]) -> list[str]:
    """Return `names` and their transitive dependencies, including sources, each after its own dependencies."""
    visited: set[str] = set()
    ordered_names: list[str] = []

    def visit_node(name: str) -> None:
        if name in visited:
            return
        visited.add(name)
        if name in nodes:
            for dependency in nodes[name].dependencies:
                visit_node(dependency)
        ordered_names.append(name)

    for name in names:
        visit_node(name)
    return ordered_names


def find_downstream(sorted_nodes: Mapping[str, Node], names: Iterable[str]) -> set[str]:
    """Return `names` and every node that depends on them. `sorted_nodes` must be in topological order."""
    downstream = set(names)
    for name, node in sorted_nodes.items():
        if downstream.intersection(node.dependencies):
            downstream.add(name)
    return downstream


def select_nodes(sorted_nodes: Mapping[str, Node], selectors: Iterable[str], published: Collection[str]) -> set[str]:
    """Return the names of the nodes that `--select` runs.

    Every node downstream of a selected one runs too, so that no table is older than its inputs. So does any
    dependency that has not been published.

    Args:
        sorted_nodes: The plan's nodes, in topological order.
        selectors: Node names. `+name` also selects everything upstream of the node.
        published: The names of the relations that the warehouse already has.

    Raises:
        ProjectError: If a selector names no node.
    """
    selected: set[str] = set()
    for selector in selectors:
        name = _resolve_selector(selector, sorted_nodes)
        # `loan_scores` is only a view, so selecting it means rescoring the loans.
        if selector.startswith("+") or name.startswith("loan_scores"):
            selected.update(list_upstream(sorted_nodes, [name]))
        else:
            selected.add(name)
    selected &= sorted_nodes.keys()
    while True:
        missing = _find_missing_dependencies(sorted_nodes, selected, published)
        expanded = find_downstream(sorted_nodes, selected | missing)
        if expanded == selected:
            return selected
        selected = expanded


def _resolve_selector(selector: str, nodes: Mapping[str, Node]) -> str:
    name = selector.strip().strip("+").lower()
    for candidate in (name, AUDIT_PREFIX + name):
        if candidate in nodes:
            return candidate
    hint = suggest_closest(name, nodes) or " `refresh --dry-run` lists the steps."
    raise ProjectError(f"--select names {name!r}, but the plan has no such step.{hint}")


def _find_missing_dependencies(nodes: Mapping[str, Node], names: set[str], published: Collection[str]) -> set[str]:
    missing = set()
    for name in names:
        # A published history replaces its dated node, which exists only during a run.
        if nodes[name].node_type == "history" and name in published:
            continue
        for dependency in nodes[name].dependencies:
            if dependency in nodes and dependency not in published and not _is_preparation(nodes[dependency]):
                missing.add(dependency)
    return missing


def _is_preparation(node: Node) -> bool:
    """The user's models upstream of scoring run whenever the loans are opened."""
    return node.node_type == "step" and node.file is not None
