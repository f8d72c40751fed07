"""The one sampler. Each loan has a hash that depends on that loan alone; a sample is the loans below a threshold."""

from creditsql.backends.engine import Engine
from creditsql.sqlgen.nodes import Sql
from creditsql.sqlgen.templates import render_sql

HASH_RANGE = 2_147_483_647  # the hashes of `sql/datasets/training_rows.sql` are below this


def compute_hash_threshold(row_count: float, sample_size: int, *, max_unsampled: int | None = None) -> int | None:
    """Return the hash below which about `sample_size` of `row_count` loans fall.

    Args:
        row_count: The number of loans.
        sample_size: The expected size of the sample.
        max_unsampled: The largest `row_count` that is used whole. Defaults to `sample_size`.

    Returns:
        The threshold, or None if all loans are used.
    """
    if row_count <= (sample_size if max_unsampled is None else max_unsampled):
        return None
    return int(HASH_RANGE * sample_size / row_count)


def count_rows(engine: Engine, relation: Sql) -> int:
    ((row_count,),) = engine.run_query(render_sql("datasets/count.sql", source=relation))
    return int(row_count)
