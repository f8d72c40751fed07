"""The published views on PostgreSQL. Replacing one preserves users' grants on it, and users' views that read it."""

from collections.abc import Mapping

from creditsql.backends.fingerprint import compute_fingerprint
from creditsql.backends.postgres.engine import PostgresEngine, format_identifier, format_literal, is_in_use_error
from creditsql.errors import DataError
from creditsql.sqlgen.nodes import to_table

OWNER_COMMENT = "Published by creditsql"  # starts the comment of each relation that creditsql may replace


class PublishedViews:
    """Inspects the relations in `schema`, and replaces the views that creditsql created there."""

    def __init__(self, engine: PostgresEngine, schema: str) -> None:
        self._engine = engine
        self._schema = schema

    def read_comments(self) -> dict[str, str]:
        """Return the comment of every relation in the schema, by name. A missing comment is empty."""
        rows = self._engine.run_query(
            "SELECT relname, COALESCE(obj_description(oid, 'pg_class'), '') FROM pg_class "
            f"WHERE relnamespace = to_regnamespace({format_literal(self._schema)})"
        )
        return dict(rows)

    def read_column_types(self, name: str) -> dict[str, str]:
        """Return PostgreSQL's type of each column of the relation `name`. Empty if it does not exist."""
        return self._describe_relation(self._qualify_name(name))

    def list_dependencies(self, name: str) -> set[str]:
        """Return the names of the relations that the view `name` reads."""
        rows = self._engine.run_query(
            "SELECT relname FROM pg_rewrite JOIN pg_depend ON objid = pg_rewrite.oid "
            "JOIN pg_class ON pg_class.oid = refobjid "
            f"WHERE ev_class = to_regclass({format_literal(self._qualify_name(name))})"
        )
        return {dependency for (dependency,) in rows}

    def replace_all(self, queries: Mapping[str, str]) -> None:
        """Make `queries` the published views, by name. A view whose query is unchanged is not locked or replaced.

        Raises:
            DataError: If a view that must change is locked, or must be dropped but has dependents.
        """
        comments = self.read_comments()
        existing_views = [name for name, comment in comments.items() if comment.startswith(f"{OWNER_COMMENT} (")]
        for name in sorted({*queries, *existing_views}):
            comment = f"{OWNER_COMMENT} ({compute_fingerprint(queries.get(name))})"
            try:
                if name not in queries:
                    self._check_no_dependents(name, "the project no longer defines it")
                    self._engine.run_query(f"DROP VIEW {self._qualify_name(name)}")
                elif comments.get(name) != comment:
                    self._replace_view(name, queries[name])
                    self._engine.run_query(f"COMMENT ON VIEW {self._qualify_name(name)} IS '{comment}'")
            except DataError as error:
                if not is_in_use_error(error):
                    raise
                raise DataError(
                    f"The columns or the SQL of {self._schema}.{name} have changed, and a transaction that read it is "
                    "still open. Nothing was published. Try again when it has ended."
                ) from error

    def _replace_view(self, name: str, query: str) -> None:
        view = self._qualify_name(name)
        old_types = self.read_column_types(name)
        new_types = self._describe_relation(self._engine.format_query(self._engine.create_view(query)))
        only_appends_columns = list(new_types.items())[: len(old_types)] == list(old_types.items())
        if not only_appends_columns and not self._list_dependents(name):
            grants = self._list_grant_statements(name)
            self._engine.run_query("; ".join([f"DROP VIEW {view}", f"CREATE VIEW {view} AS {query}", *grants]))
            return

        # CREATE OR REPLACE can only append columns. A removed column stays as NULL, as it does in the history.
        for column, old_type in old_types.items():
            if column in new_types and new_types[column] != old_type:
                reason = f"its column {column} has changed from {old_type} to {new_types[column]}"
                self._check_no_dependents(name, reason)
        select_items = []
        for column in old_types | new_types:
            if column in new_types:
                select_items.append(format_identifier(column))
            else:
                select_items.append(f"NULL::{old_types[column]} AS {format_identifier(column)}")
        self._engine.run_query(
            f"CREATE OR REPLACE VIEW {view} AS SELECT {', '.join(select_items)} FROM ({query}) AS published"
        )

    def _check_no_dependents(self, name: str, reason: str) -> None:
        dependents = self._list_dependents(name)
        if dependents:
            raise DataError(
                f"{self._schema}.{name} must be dropped, because {reason}. But it is read by {', '.join(dependents)}, "
                "and creditsql never drops your objects. Nothing was published. Drop them, and recreate them later."
            )

    def _list_dependents(self, name: str) -> list[str]:
        rows = self._engine.run_query(
            "SELECT DISTINCT COALESCE(CAST(CAST(ev_class AS REGCLASS) AS TEXT), pg_describe_object(classid, objid, 0)) "
            "FROM pg_depend LEFT JOIN pg_rewrite ON pg_rewrite.oid = objid "
            f"WHERE refobjid = to_regclass({format_literal(self._qualify_name(name))}) AND deptype = 'n' "
            "AND ev_class IS DISTINCT FROM refobjid"
        )
        return sorted(dependent for (dependent,) in rows)

    def _list_grant_statements(self, name: str) -> list[str]:
        view = format_literal(self._qualify_name(name))
        rows = self._engine.run_query(
            f"SELECT FORMAT('GRANT %s ON %s TO %s%s', privilege_type, {view}, "
            "CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE CAST(CAST(grantee AS REGROLE) AS TEXT) END, "
            "CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) "
            f"FROM pg_class, ACLEXPLODE(relacl) WHERE pg_class.oid = to_regclass({view})"
        )
        return [statement for (statement,) in rows]

    def _describe_relation(self, qualified_name: str) -> dict[str, str]:
        """A type includes its collation, unless that is the default."""
        rows = self._engine.run_query(
            "SELECT attname, format_type(atttypid, atttypmod) || CASE WHEN attcollation = typcollation THEN '' "
            "ELSE ' COLLATE ' || CAST(attcollation AS REGCOLLATION) END "
            "FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid "
            f"WHERE attrelid = to_regclass({format_literal(qualified_name)}) AND attnum > 0 ORDER BY attnum"
        )
        return dict(rows)

    def _qualify_name(self, name: str) -> str:
        return self._engine.format_query(to_table(self._schema, name))
