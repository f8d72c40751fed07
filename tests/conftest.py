import gc
import os

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

pytest_plugins = ["servers"]


def pytest_configure():
    # Each worker has one core. Busy-waiting threads would take CPU time from the other workers.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


def pytest_collection_finish():
    """Reduce garbage collection: building SQL allocates many objects, and each pass would scan all loaded modules."""
    gc.freeze()
    gc.set_threshold(50_000)
