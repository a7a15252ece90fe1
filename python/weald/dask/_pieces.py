"""Carries boosting's requests to the binned partitions, and their answers back."""

from typing import Any

from .. import _core
from ._job import FAN_IN, Job
from ._residents import Residents


class Pieces:
    """Each request is one task for each worker. Dask makes a lost piece anew, and the engine
    then sends what that piece has missed."""

    def __init__(self, futures: list[Any], rows: list[int], job: Job) -> None:
        self._pieces, self._job = Residents(futures, rows, job), job

    def ask(self, request: bytes, gathers_rows: bool, starts_over: bool) -> list[bytes]:
        job = self._job
        if starts_over:
            self._pieces.settle()
        answers = job.reduce(_join, self._pieces.ask(_serve, request), None, most=FAN_IN)
        if gathers_rows:
            answers = [job.submit(_join, request, *answers)]
        return job.round_trip(answers)


def _serve(pieces: list[_core.Piece], request: bytes, threads: int) -> bytes:
    return _core.serve_pieces(pieces, request, threads)


def _join(request: bytes | None, *answers: bytes) -> bytes:
    return _core.join_answers(list(answers), request)
