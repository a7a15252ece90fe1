"""How many threads `n_jobs` stands for."""

import os
from functools import cache, lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

from . import _core


@cache
def _openmp_runtimes() -> list[Any]:
    """scikit-learn's OpenMP runtime holds the limit that joblib and threadpoolctl set."""
    return list(ThreadpoolController().select(user_api="openmp").lib_controllers)


@lru_cache(maxsize=1)
def _cores(affinity: frozenset[int]) -> int:
    """Reading the cgroup quota is slow, so it is done again only if the affinity changes."""
    return _core.available_cores()


def thread_count(n_jobs: int | None) -> int:
    """A positive `n_jobs` is taken as it is. None and -1 mean all usable cores, -2 all but one."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    affinity = frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ())
    usable = min([_cores(affinity), *(runtime.num_threads for runtime in _openmp_runtimes())])
    return max(1, int(usable + 1 + (n_jobs or -1)))
