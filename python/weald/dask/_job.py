"""The tasks of one fit."""

import operator
import sys
import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self

import dask
import distributed

#: A task adds up at most this many results.
FAN_IN = 8
#: The results of round trips are let go together, once they are so many or so large.
_KEPT_RESULTS, _KEPT_BYTES = 64, 16 << 20


def worker_threads(n_jobs: int | None) -> int:
    """The threads for a task. Dask sets OMP_NUM_THREADS=1, whatever its worker has."""
    own = int(distributed.get_worker().state.nthreads)
    if n_jobs is not None and n_jobs > 0:
        return min(own, int(n_jobs))
    return max(1, own + 1 + (n_jobs or -1))


def whole(value: Any) -> Any:
    """`value` as one node of a graph: sent once, and not searched for tasks."""
    return dask.delayed(value, name=f"weald-shared-{uuid.uuid4().hex}", traverse=False)


class Job:
    """Leaving it lets go of every task that it started, even if a traceback still has them."""

    def __init__(self, client: Any, n_jobs: int | None) -> None:
        self.client, self.n_jobs = client, n_jobs
        self._futures: weakref.WeakSet[Any] = weakref.WeakSet()
        self._awaited: list[Any] = []
        self._awaited_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for future in list(self._futures):
            future.release()

    def workers(self) -> dict[str, int]:
        """Each worker's address and threads."""
        self.client.wait_for_workers(1)
        return dict(self.client.nthreads())

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        future = self.client.submit(function, *arguments, pure=False, **options)
        self._futures.add(future)
        return future

    def map(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        """Like `submit` for each item, but in one message. It takes no keywords, as Dask keys a
        large one by its name alone, and so would give a task that of an earlier call."""
        futures = self.client.map(function, *arguments, pure=False)
        self._futures.update(futures)
        return list(futures)

    def compute(self, tasks: Sequence[Any]) -> list[Any]:
        """A future for each delayed task."""
        futures = self.client.compute(list(tasks))
        self._futures.update(futures)
        return list(futures)

    def compute_items(self, tasks: Sequence[Any], count: int) -> list[list[Any]]:
        """For tasks that each give `count` things: each thing's futures, task by task."""
        item = dask.delayed(operator.getitem, pure=False)
        futures = self.compute([item(task, at) for task in tasks for at in range(count)])
        return [futures[at::count] for at in range(count)]

    def round_trip(self, futures: Sequence[Any]) -> list[Any]:
        """Their results. The client sends a message at most every 10 ms, so one that lets results
        go can hold up the next tasks. It is sent seldom, and just after some."""
        if len(self._awaited) >= _KEPT_RESULTS or self._awaited_bytes >= _KEPT_BYTES:
            self._awaited, self._awaited_bytes = [], 0
        results = list(self.client.gather(futures))
        self._awaited += futures
        self._awaited_bytes += sum(map(sys.getsizeof, results))
        return results

    def reduce(
        self, join: Callable[..., Any], futures: Sequence[Any], *first: Any, most: int = 1
    ) -> list[Any]:
        """Apply `join(*first, *neighbours)` on the cluster, until at most `most` are left."""
        while len(futures) > most:
            starts = range(0, len(futures), FAN_IN)
            futures = [self.submit(join, *first, *futures[at : at + FAN_IN]) for at in starts]
        return list(futures)

    def _holders(self, futures: Sequence[Any]) -> list[str | None]:
        """A worker that holds each future, once all are done."""
        with self.client.as_current():
            distributed.wait(futures)
        for future in futures:
            if future.status != "finished":
                future.result()  # It raises, or waits while a lost one is made again.
        holders = self.client.who_has(futures)
        return [min(holders.get(future.key, ()), default=None) for future in futures]

    def by_worker(self, futures: Sequence[Any]) -> list[list[Any]]:
        """The futures, grouped by the worker that holds them."""
        groups = dict[str | None, list[Any]]()
        for holder, future in zip(self._holders(futures), futures, strict=True):
            groups.setdefault(holder, []).append(future)
        return list(groups.values())

    def even_out(self, futures: Sequence[Any], sizes: Sequence[int]) -> list[Any]:
        """The same values, after moving those that would keep one worker busy the longest."""
        holders, threads, moved = self._holders(futures), self.workers(), list(futures)
        loads = dict.fromkeys(threads, 0)
        for holder, size in zip(holders, sizes, strict=True):
            if holder in loads:
                loads[holder] += size
        even = sum(sizes) / sum(threads.values())
        for at in sorted(range(len(moved)), key=lambda at: -sizes[at]):
            source, size = holders[at], sizes[at]
            target = min(loads, key=lambda worker: (loads[worker] + size) / threads[worker])
            after = max(even, (loads[target] + size) / threads[target])
            if source in loads and loads[source] / threads[source] > after:
                loads[source], loads[target] = loads[source] - size, loads[target] + size
                moved[at] = self.submit(_same, moved[at], workers=target, allow_other_workers=True)
        return moved


def _same(value: Any) -> Any:
    return value
