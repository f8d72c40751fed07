"""The report's read access to the published summary tables."""

from collections.abc import Sequence
from datetime import date
from functools import cached_property

import pandas as pd

from creditsql.backends.engine import Engine
from creditsql.backends.run_log import Run, RunLog, WarehouseState
from creditsql.scoring.scorer import to_data_frame
from creditsql.sqlgen.nodes import to_table
from creditsql.sqlgen.templates import render_sql


class PublishedWarehouse:
    """Reads published relations as data frames, and caches them.

    Args:
        engine: An engine bound to one published run, so that all sections see the same data. It must stay open while
            the report is built. If None, nothing has been published and every relation reads as empty.
        runs: The run log, oldest run first.
    """

    def __init__(self, engine: Engine | None, runs: Sequence[Run]) -> None:
        self.runs = runs
        self._engine = engine
        self._cache: dict[tuple[str, date | None], pd.DataFrame] = {}

    @property
    def exists(self) -> bool:
        return self._engine is not None

    @cached_property
    def latest_date(self) -> date | None:
        """The latest published reporting date."""
        summary = self.read_all_dates("portfolio_summary")
        return None if summary.empty else pd.Timestamp(summary["as_of"].max()).date()

    def get_scoring_run(self) -> Run:
        """Return the run that scored the latest date, or the last run if there is no date."""
        if self.latest_date is None:
            return self.runs[-1]
        run_id = self._state.dates[self.latest_date].run
        return next(run for run in self.runs if run.run == run_id)

    def has_latest_rows(self, relation: str) -> bool:
        """Return whether the optional `relation` is published and has rows for the latest date."""
        return relation in self._state.relations and not self.read_latest_date(relation).empty

    def read_all_dates(self, relation: str) -> pd.DataFrame:
        return self._read_relation(relation, None)

    def read_latest_date(self, relation: str) -> pd.DataFrame:
        return self._read_relation(relation, self.latest_date)

    @cached_property
    def _state(self) -> WarehouseState:
        return RunLog(self.runs).get_state()

    def _read_relation(self, relation: str, as_of: date | None) -> pd.DataFrame:
        if self._engine is None:
            return pd.DataFrame()
        if (relation, as_of) not in self._cache:
            query = render_sql("report/published.sql", relation=to_table(relation), as_of=as_of)
            self._cache[relation, as_of] = to_data_frame(self._engine.fetch_arrow(query))
        return self._cache[relation, as_of]
