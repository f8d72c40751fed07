"""Mutual exclusion between refreshes of one schema on Spark, which has no locks.

If two sessions create the same view, one fails. So the lease is a numbered view that records its holder and the time
of its last renewal. A session takes over an expired lease by creating the view with the next number.
"""

import re
import socket
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from creditsql.backends.project_lock import lock_project_directory
from creditsql.backends.schema_store import create_lock_error
from creditsql.backends.spark.engine import SparkEngine
from creditsql.errors import CreditSQLError, DataError, ProjectError
from creditsql.schema.names import HIDDEN_PREFIX
from creditsql.sqlgen.nodes import to_literal, to_table

RENEWAL_SECONDS = 30
EXPIRY_SECONDS = 600
_VIEW_PREFIX = f"{HIDDEN_PREFIX}lease_"


class Lease:
    """The writers' lock on one schema.

    Args:
        engine: The session that holds the lease.
        schema: The schema, optionally qualified with its catalog.
        list_relation_names: Returns the current names of the tables and views in `schema`.
        project_directory: Identifies the holder, together with the host name.
    """

    def __init__(
        self,
        engine: SparkEngine,
        schema: str,
        list_relation_names: Callable[[], Collection[str]],
        project_directory: Path,
    ) -> None:
        self._engine = engine
        self._schema = schema
        self._list_relation_names = list_relation_names
        self._project_directory = project_directory
        self._holder = f"{socket.gethostname()}:{project_directory}"
        self._generation = 0  # the number of this holder's view

    @contextmanager
    def acquire_lease(self) -> Iterator[None]:
        """Hold and renew the lease for a `with` block.

        Raises:
            DataError: If another holder's lease has not expired.
        """
        # The file lock proves that any lease from this same directory belongs to a process that has ended.
        with lock_project_directory(self._project_directory):
            self._create_next_generation()
            stop_event = threading.Event()
            renewal_thread = threading.Thread(target=self._renew_until, args=[stop_event], daemon=True)
            renewal_thread.start()
            try:
                yield
            finally:
                stop_event.set()
                renewal_thread.join()
                with suppress(CreditSQLError):  # the lease has another holder, or will expire
                    self.check_is_held()
                    self._drop_view(self._generation)

    def check_is_held(self) -> None:
        """Raise DataError if another session has taken over the lease."""
        if max(self._list_generations(), default=0) == self._generation:
            holder, _ = self._read_holder_and_age(self._generation)
            if holder == self._holder:
                return
        raise DataError("This refresh stalled, and another took over its lease. Nothing was published.")

    def _create_next_generation(self) -> None:
        previous_generations = self._list_generations()
        self._generation = max(previous_generations, default=0) + 1
        try:
            if previous_generations:
                holder, age_seconds = self._read_holder_and_age(max(previous_generations))
                if holder != self._holder and age_seconds < EXPIRY_SECONDS:
                    raise create_lock_error(self._schema)
            self._write_view("CREATE")
        except ProjectError:
            if self._list_generations() == previous_generations:  # not a race with another session
                raise
            raise create_lock_error(self._schema) from None
        for generation in previous_generations:
            self._drop_view(generation)

    def _renew_until(self, stop_event: threading.Event) -> None:
        while not stop_event.wait(RENEWAL_SECONDS):
            with suppress(CreditSQLError):  # `check_is_held` detects a lost lease
                self._write_view("ALTER")

    def _write_view(self, command: Literal["CREATE", "ALTER"]) -> None:
        # The server's clock, which all holders share. A SELECT from VALUES does not wait for an executor.
        ((timestamp,),) = self._engine.run_query("SELECT * FROM VALUES (UNIX_TIMESTAMP())")
        holder = self._engine.format_query(to_literal(self._holder))
        query = f"SELECT * FROM VALUES ({holder}, {timestamp}L) AS lease (holder, renewed)"
        self._engine.run_query(f"{command} VIEW {self._format_view_name(self._generation)} AS {query}")

    def _drop_view(self, generation: int) -> None:
        self._engine.run_query(f"DROP VIEW IF EXISTS {self._format_view_name(generation)}")

    def _read_holder_and_age(self, generation: int) -> tuple[str, int]:
        """The age is the number of seconds since the last renewal."""
        view = self._format_view_name(generation)
        return self._engine.run_query(f"SELECT holder, UNIX_TIMESTAMP() - renewed FROM {view}")[0]

    def _list_generations(self) -> list[int]:
        names = [name for name in self._list_relation_names() if re.fullmatch(rf"{_VIEW_PREFIX}\d+", name)]
        return [int(name.removeprefix(_VIEW_PREFIX)) for name in names]

    def _format_view_name(self, generation: int) -> str:
        return self._engine.format_query(to_table(*self._schema.split("."), f"{_VIEW_PREFIX}{generation}"))
