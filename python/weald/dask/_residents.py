"""Partitions that stay on the workers, and answer one request after another."""

from collections.abc import Callable, Sequence
from typing import Any

import dask
from dask.task_spec import List, TaskRef

from ._job import Job, worker_threads

#: A request of this many bytes goes to the cluster once, rather than with each task.
_LONG = 1 << 15

#: Takes a worker's partitions, a request and threads.
Serve = Callable[[list[Any], bytes, int], bytes]


class Residents:
    def __init__(self, futures: list[Any], rows: Sequence[int], job: Job) -> None:
        self._futures, self._rows, self._job = futures, rows, job
        self._by_worker: list[Any] = []

    def settle(self) -> None:
        """Spread them evenly and note where they are: at first, and after a worker is lost."""
        self._futures = self._job.even_out(self._futures, self._rows)
        self._groups = self._job.by_worker(self._futures)
        # Keys cost the client and the scheduler less in each task than futures do.
        self._by_worker = [List(*(TaskRef(each.key) for each in group)) for group in self._groups]

    def ask(self, serve: Serve, request: bytes) -> list[Any]:
        """A future of each worker's answer."""
        job = self._job
        same = (serve, share(request, job), job.n_jobs)
        return job.map(_answer, self._by_worker, *([each] * len(self._by_worker) for each in same))


def share(request: bytes, job: Job) -> Any:
    """What to give many tasks for `request`."""
    if len(request) < _LONG:
        return request
    # Unlike scattered data, a task outlives any worker. Dask would warn of its size.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": 2 * len(request)}):
        return job.submit(bytes, request)


def _answer(partitions: list[Any], serve: Serve, request: bytes, n_jobs: int | None) -> bytes:
    return serve(partitions, request, worker_threads(n_jobs))
