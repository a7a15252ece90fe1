"""Carries boosting's requests to the binned partitions, and their answers back."""

from typing import Any

from .. import _core
from ._job import FAN_IN, Job, worker_threads


class Pieces:
    """Each request is one task for each worker. Dask makes a lost piece anew, and the engine
    then sends what that piece has missed."""

    def __init__(self, futures: list[Any], rows: list[int], job: Job) -> None:
        self._futures, self._rows, self._job = futures, rows, job
        self._by_worker: list[list[Any]] = []

    def ask(self, request: bytes, gathers_rows: bool, starts_over: bool) -> list[bytes]:
        job = self._job
        if starts_over:
            self._by_worker.clear()
            self._futures = job.even_out(self._futures, self._rows)
            self._by_worker = job.by_worker(self._futures)
        answers = job.map(_serve, self._by_worker, request=request, n_jobs=job.n_jobs)
        answers = job.reduce(_join, answers, None, most=FAN_IN)
        if gathers_rows:
            answers = [job.submit(_join, request, *answers)]
        return job.round_trip(answers)


def _serve(pieces: list[_core.Piece], request: bytes, n_jobs: int | None) -> bytes:
    return _core.serve_pieces(pieces, request, worker_threads(n_jobs))


def _join(request: bytes | None, *answers: bytes) -> bytes:
    return _core.join_answers(list(answers), request)
