"""Each tree draws its own bootstrap across all partitions, a few trees at a time.

A tree's draws are dealt among the partitions by their weights, and then among their rows, which
together is one draw from the whole table. They depend on the seed, the tree and the partitions.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._input import Array, Training
from .._input.rows import concatenate, present_rows, take
from ..ensemble import _intervals
from ..ensemble._averaging import SAMPLED
from . import _marks
from ._forest_memory import Memory
from ._forest_parts import Parts, alone
from ._job import whole, worker_threads
from ._survey import Survey


class Order(NamedTuple):
    """What one tree wants of one partition."""

    seed: tuple[int, ...]
    #: From each pool: all rows, or each class if they are balanced.
    draws: list[int]


class Piece(NamedTuple):
    """What some trees drew from one partition."""

    rows: Training
    #: For each tree: its places among the rows, and how often it drew each.
    places: list[Array]
    counts: list[Array]


def grow(parts: Parts, survey: Survey, memory: Memory) -> tuple[dict[str, Any], dict[str, Any]]:
    """The engine's settings, and the fitted attributes that stand for the rows."""
    forest, job, outline = parts.forest, parts.job, parts.outline
    _refuse_options(forest, memory)
    by_class, rows = forest.bootstrap == "balanced", outline.training.n_present
    no_rows = outline.training._replace(y=outline.training.y[:0])
    sampling = forest._sampling(outline._replace(training=no_rows))
    weigh = partial(_weigh, by_class, _intervals.categorical_of(survey.agreement))
    weighed = job.client.gather(job.compute(survey.visit(weigh, _marks.places(survey))))
    weights, hashes = zip(*weighed, strict=True)
    pools = np.array(weights).T
    settings = forest._plan(parts.growth, sampling, rows, float(pools.sum()), parts.seed)
    draws = _draws_by_class(settings, survey) if by_class else [settings["max_samples"] or rows]
    if not (at_once := memory.trees_at_once(sum(draws))):
        raise ValueError(
            f"max_samples={forest.max_samples} draws {sum(draws)} rows for each tree, which are "
            f"too many: {memory.shortfall()}. {_remedy(memory)}"
        )
    while parts.done < forest.n_estimators:
        shares = parts.share_out(at_once)
        orders = [
            [_orders(parts.seed, tree, draws, pools) for tree in own] for own in shares.values()
        ]
        _grow_wave(parts, survey, settings, shares, orders)
    fitted: dict[str, Any] = {"_rows": (rows, None), "_fingerprint": None}
    if not survey.classes:
        fitted |= _marks.fitted(survey, hashes) | {"_leaf_rows": None, "_uncalibrated": SAMPLED}
    return settings | {"across_partitions": True}, fitted


def _refuse_options(forest: Any, memory: Memory) -> None:
    needs = f"needs all rows on one worker: {memory.shortfall()}."
    if not forest.bootstrap:
        raise ValueError(f"bootstrap=False {needs} {_remedy(memory, 'bootstrap=True and ')}")
    for name in ("oob_score", "quantiles"):
        if getattr(forest, name, False):
            raise ValueError(f"{name} {needs} Set {name}=False, or give the workers more memory.")


def _remedy(memory: Memory, also: str = "") -> str:
    if most := memory.most_draws():
        return f"Set {also}max_samples={most} or fewer, or give the workers more memory."
    return "Give the workers more memory."


def _weigh(
    by_class: bool, categorical: list[int], training: Training, threads: int, marked: Array
) -> tuple[list[float], Array]:
    """Each pool's weight, and the hashes of the marked rows."""
    weights, hashes = training.weights, _marks.hashes(training, marked, categorical)
    pools = _pools(training, by_class)
    return [len(rows) if weights is None else weights[rows].sum() for rows in pools], hashes


def _pools(training: Training, by_class: bool) -> list[Array]:
    rows = present_rows(training)
    if not by_class:
        return [rows]
    labels = training.y[rows, 0]
    ends = np.cumsum(np.bincount(labels, minlength=training.n_classes[0]))
    return np.split(rows[np.argsort(labels, kind="stable")], ends[:-1])


def _draws_by_class(settings: dict[str, Any], survey: Survey) -> list[int]:
    """As many from each class that has weight: by default, as the rarest has rows."""
    counts = survey.class_counts()
    classes, share = int(np.count_nonzero(counts)), settings["resampling"]["share"] or 1
    draws = settings["max_samples"] or max(
        classes, int(share * (classes * counts[counts > 0].min()))
    )
    if draws < classes:
        raise ValueError(
            f"max_samples asks for {draws} draws, but must give at least one for each class."
        )
    return [int(each) for each in np.diff(draws * np.cumsum([0, *(counts > 0)]) // classes)]


def _orders(seed: int, tree: int, draws: list[int], pools: Array) -> list[Order]:
    """One for each partition. `pools` has each pool's weight in each."""
    rng, dealt = np.random.default_rng((seed, tree, 0)), np.zeros(pools.shape, np.int64)
    for own, count, weights in zip(dealt, draws, pools, strict=True):
        if count:
            own[weights > 0] = rng.multinomial(count, weights[weights > 0] / weights.sum())
    return [Order((seed, tree, 1 + at), own.tolist()) for at, own in enumerate(dealt.T)]


def _grow_wave(
    parts: Parts,
    survey: Survey,
    settings: dict[str, Any],
    shares: dict[str, range],
    orders: list[list[list[Order]]],
) -> None:
    """`orders` is by worker, tree and partition. The workers keep nothing of a wave."""
    by_class, n_jobs = parts.forest.bootstrap == "balanced", parts.forest.n_jobs
    own_orders = [
        whole([[tree[at] for tree in own] for own in orders]) for at in range(len(survey.looks))
    ]
    pieces = parts.job.compute_items(
        survey.visit(partial(_draw, by_class), own_orders), len(shares)
    )
    models = [
        parts.submit(worker, partial(_grow_trees, settings, n_jobs), trees, *own)
        for (worker, trees), own in zip(shares.items(), pieces, strict=True)
    ]
    del pieces
    parts.collect(models)


def _draw(
    by_class: bool, training: Training, threads: int, orders: list[list[Order]]
) -> list[Piece]:
    """A piece for each worker's trees. Weights act through the draws, and so are left behind."""
    pools, weights = _pools(training, by_class), training.weights
    ends = [None if weights is None else np.cumsum(weights[rows]) for rows in pools]

    def drawn(order: Order) -> tuple[Array, Array]:
        rng = np.random.default_rng(order.seed)
        each = zip(pools, ends, order.draws, strict=True)
        rows = [rows[_pick(rng, len(rows), own, count)] for rows, own, count in each if count]
        return np.unique(np.concatenate([np.zeros(0, np.intp), *rows]), return_counts=True)

    def piece(own: list[Order]) -> Piece:
        rows, counts = zip(*map(drawn, own), strict=True)
        wanted = np.zeros(len(training.y), bool)
        wanted[np.concatenate(rows)] = True
        places = np.cumsum(wanted, dtype=np.int32) - 1
        return Piece(
            take(training._replace(weights=None), np.flatnonzero(wanted)),
            [places[each] for each in rows],
            [each.astype(np.uint32) for each in counts],
        )

    return list(map(piece, orders))


def _pick(rng: np.random.Generator, rows: int, ends: Array | None, count: int) -> Array:
    """`ends` is the running sum of the rows' weights."""
    if ends is None:
        return rng.integers(rows, size=count)
    points: Array = np.sort(rng.random(count)) * ends[-1]
    return np.searchsorted(ends[:-1], points, side="right")


def _grow_trees(settings: dict[str, Any], n_jobs: Any, trees: range, *pieces: Piece) -> _core.Model:
    threads, models = worker_threads(n_jobs), []
    with alone() as watch:
        table = concatenate([piece.rows for piece in pieces])
        starts = np.cumsum([0, *(len(piece.rows.y) for piece in pieces[:-1])])
        for at, tree in enumerate(trees):
            rows = [start + piece.places[at] for start, piece in zip(starts, pieces, strict=True)]
            draws = np.concatenate([piece.counts[at] for piece in pieces])
            sample = take(table, np.concatenate(rows))
            try:
                models.append(_core.fit_forest_drawn(sample, settings, tree, draws, threads, watch))
            except ValueError as error:
                raise ValueError(f"In the sample of tree {tree}: {error}") from None
    return _core.join_forests(*models)
