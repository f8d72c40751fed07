"""Builds queries over the training loans, on top of `sql/datasets/training_rows.sql`."""

import zlib
from dataclasses import dataclass, field

from creditsql.datasets.roles import DatasetRoles
from creditsql.features.catalog import ColumnCatalog
from creditsql.features.scope import BoundExpression, ColumnScope
from creditsql.schema.data_type import DataType
from creditsql.schema.names import normalize_name
from creditsql.sqlgen.nodes import Sql
from creditsql.sqlgen.templates import render_sql

_MULTIPLIER_RANGE = 1_000_003


@dataclass(frozen=True)
class Target:
    """What one model predicts.

    Attributes:
        name: The target's name in `sql/datasets/targets.sql`.
        expressions: The user's SQL for each column from which the template computes it.
        mean_undrawn: The mean undrawn limit, which normalizes the weights of a conversion factor.
    """

    name: str
    expressions: dict[str, str] = field(default_factory=dict)
    mean_undrawn: float = 1.0


DEFAULT_TARGET = Target("default")


@dataclass(frozen=True)
class _BoundTarget:
    name: str
    terms: dict[str, BoundExpression]
    mean_undrawn: float


class TrainingQuery:
    """One query under construction. Bind the columns that it needs through `scope`, then render it."""

    def __init__(self, source: Sql, columns: ColumnCatalog, roles: DatasetRoles, *, spread_duplicates: bool) -> None:
        self.scope = scope = ColumnScope(columns)
        self.source = source
        self.spread_duplicates = spread_duplicates
        self.holdout = roles.holdout
        self.where = scope.bind_optional(roles.where)
        self.default = scope.bind_optional(roles.default)
        self.observed = scope.bind_optional(roles.observed)
        self.weight = scope.bind_optional(roles.weight)
        self.id_columns = [(scope.bind_raw(name), columns.get_type(name)) for name in roles.id_columns]
        self.hashed_columns = [] if self.id_columns else self._bind_hashed_columns(columns)

    def render_template(self, template: str, target: Target | None = None, **context: object) -> Sql:
        """Render `template` with this query as `query`, with `target` bound, and with `context`."""
        if target is not None:
            terms = {name: self.scope.bind_expression(text) for name, text in target.expressions.items()}
            context["target"] = _BoundTarget(target.name, terms, target.mean_undrawn)
        return render_sql(template, query=self, **context)

    def _bind_hashed_columns(self, columns: ColumnCatalog) -> list[tuple[Sql, DataType, int]]:
        """Hash all columns, so that the split does not depend on the features or on the order of the columns."""
        hashed = []
        for name in sorted(columns.types, key=normalize_name):
            if data_type := columns.types[name]:
                multiplier = zlib.crc32(normalize_name(name).encode()) % _MULTIPLIER_RANGE + 1
                hashed.append((self.scope.bind_non_missing(name), data_type, multiplier))
        return hashed
