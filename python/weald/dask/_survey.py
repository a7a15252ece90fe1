"""A first pass over the partitions, after which each reads as a part of one table."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import dask
import distributed
import numpy as np
from dask.sizeof import sizeof
from sklearn.base import clone

from .. import _core
from .._base import Base
from .._input import Array, Layout, Training, targets
from .._input.column import TEMPORAL
from .._input.rows import take
from ._job import Job, whole, worker_threads
from ._partitions import Partition, naming

#: About this many of a partition's rows stand for X in its checksum.
_CHECKED_ROWS = 128


class Look(NamedTuple):
    """What one partition holds."""

    layout: Layout
    rows: int
    #: The rows of positive weight.
    present: int
    #: The sum of the sample weights, without the classes' own, if there are any.
    weight: float | None
    bytes: int
    #: The columns of text or categories.
    coded: frozenset[int]
    #: The columns that are all gaps.
    blank: frozenset[int]
    #: For each output: its classes, and their present rows and total weights.
    classes: list[Array]
    counts: list[Array]
    totals: list[Array]
    checksum: int


@dataclass(frozen=True)
class Reader:
    """Reads partitions on the workers. What is None has not been agreed yet."""

    estimator: Base
    layout: Layout | None = None
    classes: list[Array] | None = None
    #: For each output, each class's weight.
    by_class: list[Array] | None = None
    #: The columns whose values are counted, whatever they hold.
    counted: frozenset[int] = frozenset()
    agreement: _core.Agreement | None = None

    def threads(self) -> int:
        return worker_threads(self.estimator.n_jobs)

    def read(self, partition: Partition) -> tuple[Layout, Training, list[Array]]:
        if self.layout is None:
            layout, table = Layout.learn(partition.X)
        else:
            layout, table = self.layout, self.layout.read(partition.X, "the first partition")
        y, classes = self.estimator._read_y(partition.y, table.shape[0], self.classes)
        weights = targets.read_some_weights(partition.sample_weight, len(y))
        if self.by_class is not None:
            weights = targets.weigh_rows(self.by_class, y, weights)
        categorical = sorted(self.counted.union(self.estimator._declared(layout)))
        counts = list(map(len, classes))
        return (
            layout,
            Training(table, y, counts, weights, categorical, None, self.agreement),
            classes,
        )

    def look(self, partition: Partition, number: int) -> tuple[Look | None, Any, Array | None]:
        """Also its census, and the first output's labels of its present rows."""
        with naming(number):
            partition.check()
            if partition.X.shape[0] == 0:
                return None, None, None
            layout, training, classes = self.read(partition)
            census = _core.Census.of(training, self.threads()) if training.n_present else None
        given = targets.read_some_weights(partition.sample_weight, len(training.y))
        weights, columns = training.weights, training.table.columns or ()
        labels = (training.y if weights is None else training.y[weights > 0]).T
        outputs = list(enumerate(training.n_classes))
        look = Look(
            layout,
            len(training.y),
            training.n_present,
            None if given is None else float(given.sum()),
            sizeof(tuple(partition)),
            frozenset(i for i, each in enumerate(columns) if each.values is not None),
            frozenset(i for i, each in enumerate(columns) if each.is_empty()),
            classes,
            [np.bincount(labels[output], None, count) for output, count in outputs],
            [np.bincount(training.y[:, output], weights, count) for output, count in outputs],
            _checksum(training, classes),
        )
        return look, census, np.ascontiguousarray(labels[0]) if classes else None

    def visit(
        self, function: Callable[..., Any], partition: Partition, place: "Place", *arguments: Any
    ) -> Any:
        with naming(place.number):
            partition.check()
            _, training, classes = self.read(partition)
            if _checksum(training, classes) != place.checksum:
                raise ValueError(
                    "X, y or sample_weight changed from one reading to the next, as after a "
                    "shuffle or a random step. Persist the table, or write it out, before the fit."
                )
            return function(training, self.threads(), *arguments)


class Place(NamedTuple):
    number: int
    checksum: int


@dataclass(frozen=True)
class Survey:
    """The whole table, as the client knows it. Partitions without a present row are left out."""

    reader: Reader
    layout: Layout
    #: For each output; empty in regression.
    classes: list[Array]
    agreement: _core.Agreement
    #: For each partition: its `Partition` to come, its number among all, and what it holds.
    partitions: list[Any]
    numbers: list[int]
    looks: list[Look]
    #: Futures of `Reader.look`'s labels, which count among that look's classes.
    labels: list[Any]
    #: By number, every partition that has rows, of any weight, and what it holds.
    with_rows: dict[int, tuple[Any, Look]]
    #: Of all partitions, as in `Look`.
    rows: int
    weight: float | None

    @classmethod
    def take(cls, estimator: Base, partitions: list[Any], room: float, job: Job) -> Self:
        """Up to `room` bytes of the partitions stay on the workers, until `let_go`."""
        reader = Reader(clone(estimator))
        looks, censuses, labels, partitions = _look_at(reader, partitions, room, job)
        seen = [look for look in looks if look is not None]
        if not seen:
            raise ValueError("X has 0 rows in every partition, but needs at least one.")
        layout, classes = _one_layout(seen), _all_classes(seen)
        coded = frozenset[int]().union(*(look.coded for look in seen))
        reader = replace(reader, layout=layout, classes=classes, counted=coded)
        if classes and estimator._class_weight() is not None:
            reader = replace(reader, by_class=_class_weights(estimator, seen, classes))
        if reader.by_class or any((look.layout, look.coded) != (layout, coded) for look in seen):
            looks, censuses, labels, _ = _look_at(reader, partitions, 0, job)
        kept = {i: look for i, look in enumerate(looks) if look is not None and look.present}
        if not kept:
            raise ValueError(targets.NO_WEIGHT)
        [census] = job.reduce(_join, [censuses[i] for i in kept])
        agreement = job.submit(_agree, census, estimator._declared(layout)).result()
        return cls(
            replace(reader, counted=frozenset(), agreement=agreement),
            layout,
            classes,
            agreement,
            [partitions[i] for i in kept],
            list(kept),
            list(kept.values()),
            [labels[i] for i in kept],
            {i: (partitions[i], look) for i, look in enumerate(looks) if look is not None},
            sum(look.rows for look in seen),
            None if seen[0].weight is None else sum(look.weight or 0 for look in seen),
        )

    def visit(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        """For each partition, a delayed `function(training, threads, *its arguments)`.

        Each visit reads anew the partitions that there was no room for.
        """
        visit, reader = dask.delayed(Reader.visit, pure=False), whole(self.reader)
        places = map(Place, self.numbers, (look.checksum for look in self.looks))
        return [
            visit(reader, function, *own)
            for own in zip(self.partitions, places, *arguments, strict=True)
        ]

    def let_go(self) -> None:
        """After the last visit has begun."""
        for partition, _ in self.with_rows.values():
            if isinstance(partition, distributed.Future):
                partition.release()

    def with_weightless(self) -> Self:
        """For visits that must see every row, in its place."""
        partitions, looks = map(list, zip(*self.with_rows.values(), strict=True))
        numbers = list(self.with_rows)
        return replace(self, partitions=partitions, numbers=numbers, looks=looks, labels=[])

    def class_counts(self, output: int = 0) -> Array:
        """Each class's present rows."""
        return _by_class(self.looks, "counts", self.classes, output).astype(np.int64)


def _look_at(
    reader: Reader, partitions: list[Any], room: float, job: Job
) -> tuple[list[Look | None], list[Any], list[Any], list[Any]]:
    look, shared = dask.delayed(_look_and_keep, pure=False), whole(reader)
    tasks = [look(shared, each, number, room > 0) for number, each in enumerate(partitions)]
    looks, censuses, labels, kept = job.compute_items(tasks, 4)
    numbers, seen = {look.key: number for number, look in enumerate(looks)}, {}
    for look in distributed.as_completed(looks, loop=job.client.loop):
        number = numbers[look.key]
        seen[number] = found = look.result()
        room -= found.bytes if found else 0
        if room <= 0 or not found:
            kept[number] = partitions[number]
    return [seen[number] for number in range(len(looks))], censuses, labels, kept


def _look_and_keep(reader: Reader, partition: Partition, number: int, keeps: bool) -> Any:
    return *reader.look(partition, number), partition if keeps else None


def _join(first: _core.Census, *others: _core.Census) -> _core.Census:
    return first.join(*others)


def _agree(census: _core.Census, declared: list[int]) -> _core.Agreement:
    return census.agree(declared)


def _checksum(training: Training, classes: list[Array]) -> int:
    """It is the same however the classes are numbered."""
    y = training.y
    if classes:
        y = np.stack([(np.cumsum(np.bincount(each) > 0, dtype=np.uint32))[each] for each in y.T])
    parts = [y, *_glimpse(training)] + ([] if training.weights is None else [training.weights])
    return hash(tuple(zlib.crc32(np.ascontiguousarray(part).data) for part in parts))


def _glimpse(training: Training) -> Iterator[Array]:
    """A few rows of X. Numbers are rounded, because a sum made again may differ in its last bit."""
    rows = len(training.y)
    table = take(training, np.arange(0, rows, max(1, rows // _CHECKED_ROWS))).table
    numbers = [] if table.grid is None else [table.grid]
    if table.sparse is not None:
        numbers = [table.sparse.data, table.sparse.indices]
    for column in table.columns or ():
        if column.values is None:
            numbers.append(column.data)
        else:
            cells = [None if code < 0 else column.values[code] for code in column.data.tolist()]
            yield np.frombuffer(ascii(cells).encode(), np.uint8)
    with np.errstate(all="ignore"):
        rounded = [each.astype(np.float32) for each in numbers]
    yield from rounded


def _one_layout(looks: list[Look]) -> Layout:
    first = looks[0].layout
    for look in looks:
        if (look.layout.n_features, look.layout.labels) != (first.n_features, first.labels):
            raise ValueError("The partitions of X differ in their columns. Give all the same ones.")
    meanings, zoned = {}, set()
    for column in sorted({column for look in looks for column in look.layout.meanings}):
        # Where a column is all gaps, its type is only a reader's guess.
        telling = [look for look in looks if column not in look.blank] or [
            look for look in looks if column in look.layout.meanings
        ]
        if (meaning := _one_meaning(column, telling)) != "numeric":
            meanings[column] = meaning
        if any(column in look.layout.zoned for look in telling):
            zoned.add(column)
    return replace(first, meanings=meanings, zoned=frozenset(zoned))


def _one_meaning(column: int, looks: list[Look]) -> str:
    found = [(look.layout.meanings.get(column, "numeric"), column in look.coded) for look in looks]
    meanings = {meaning for meaning, _ in found}
    if meanings.isdisjoint(TEMPORAL):
        return "boolean" if meanings == {"boolean"} else "numeric"
    # Text may spell dates, which the next reading finds out.
    meaning, *others = sorted({each[0] for each in found if each != ("numeric", True)})
    if others:
        name = (looks[0].layout.labels or range(column + 1))[column]
        raise ValueError(
            f"Column {name!r} has {meaning} values in some partitions, but {others[0]} values in "
            "others. Convert it to one type."
        )
    return meaning


def _all_classes(looks: list[Look]) -> list[Array]:
    outputs = zip(*(look.classes for look in looks), strict=True)
    return [targets.read_labels(np.concatenate(each)[:, None], None)[1][0] for each in outputs]


def numbers_among(own: Array, classes: Array) -> Array:
    """The place of each of a partition's classes among all."""
    return targets.read_labels(own[:, None], [classes])[0][:, 0]


def by_partition(places: Array, sizes: Any) -> list[Array]:
    """Places among all rows, which ascend, as places in each partition."""
    firsts = np.cumsum(sizes) - sizes
    parts = np.split(places, np.searchsorted(places, firsts[1:]))
    return [part - first for part, first in zip(parts, firsts, strict=True)]


def _by_class(looks: list[Look], field: str, classes: list[Array], output: int) -> Array:
    sums = np.zeros(len(classes[output]))
    for look in looks:
        sums[numbers_among(look.classes[output], classes[output])] += getattr(look, field)[output]
    return sums


def _class_weights(estimator: Base, looks: list[Look], classes: list[Array]) -> list[Array]:
    field = "totals" if estimator._balances_weights else "counts"
    each = targets.for_each_output(estimator._class_weight(), len(classes))
    return [
        targets.weigh_classes(given, np.arange(len(own)), own, _by_class(looks, field, classes, at))
        for at, (given, own) in enumerate(zip(each, classes, strict=True))
    ]
