import os

import pytest

from tests.support.caches import empty_cache

# Set before torch loads: the programs under test are tiny, and a thread pool does not survive the oracle's forks.
for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")


@pytest.fixture(scope="session", autouse=True)
def _cache_of_wider_fixtures():
    with empty_cache():
        yield


@pytest.fixture(autouse=True)
def cache_folder():
    with empty_cache() as folder:
        yield folder
