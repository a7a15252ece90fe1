"""The reverse of the writer. It makes data and the classes in `kinds`, and nothing else."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core
from . import kinds

_PLAIN_DTYPE = re.compile(rf"[<|][{kinds.PLAIN}][1-9]\d*(\[\d*[a-zA-Z]+\])?")
_WORDS_IN_A_RANDOM_STATE = 624


class _NewerError(ValueError):
    """The file names something that this weald lacks."""


def from_bytes(data: bytes, foreign: Sequence[Any] = (), into: Any = None) -> Any:
    """`into` is an empty estimator to fill, which may be of a subclass."""
    reader, described = _Reader(memoryview(data)[_core.unseal(data) :], foreign), {}
    try:
        described = json.loads(reader.part(int.from_bytes(reader.part(8), "little")).tobytes())
        name, attributes = described["estimator"]
        estimator = reader.estimator(name, attributes, into)
        if len(reader.rest):
            raise ValueError("it goes on past its end")
    except _NewerError as error:
        raise ValueError(
            f"This model has the {error}, which weald {_core.VERSION} lacks. It was written by "
            f"weald {str(described.get('written by'))[:20]}: upgrade to that."
        ) from None
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        if str(error).startswith("This "):
            raise
        raise ValueError(
            f"This saved model is damaged: {str(error)[:200]}. Restore it from a copy."
        ) from error
    return estimator


class _Reader:
    def __init__(self, rest: memoryview, foreign: Sequence[Any]) -> None:
        self.rest = rest
        self.foreign = foreign
        self.seen: list[Any] = []

    def part(self, length: int) -> memoryview:
        """Each byte is read once, so a small file cannot fill memory."""
        if not 0 <= length <= len(self.rest):
            raise ValueError("a part of it is out of range")
        part, self.rest = self.rest[:length], self.rest[length:]
        return part

    def estimator(self, name: str, attributes: dict[str, Any], into: Any = None) -> Any:
        kind = kinds.estimator(name)
        if kind is None:
            raise _NewerError(f"estimator {name[:40]!r}")
        estimator = object.__new__(kind) if into is None else into
        self.seen.append(estimator)
        # A parameter that is newer than the file takes its default.
        vars(estimator).update(vars(kind()) | self.fields(attributes))
        return estimator

    def fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: self.value(value) for name, value in fields.items()}

    def value(self, described: Any) -> Any:
        if isinstance(described, list):
            return [self.value(each) for each in described]
        if not isinstance(described, dict):
            return described
        ((tag, content),) = described.items()
        match tag, content:
            case "dict", [keys, values]:
                return dict(zip(self.value(keys), self.value(values), strict=True))
            case _, list() if tag in kinds.COLLECTIONS:
                return kinds.COLLECTIONS[tag](self.value(content))
            case _, str() if tag in kinds.SPELLED:
                return kinds.SPELLED[tag][1](content)
            case "bytes", length:
                return self.part(length).tobytes()
            case "array" | "scalar", [dtype, shape, length] if _PLAIN_DTYPE.fullmatch(dtype):
                array = np.frombuffer(self.part(length), dtype).reshape(shape).copy()
                return array if tag == "array" else array[()]
            case "objects", [list(distinct), codes]:
                return np.fromiter(self.value(distinct), object).take(self.value(codes))
            case "again", index:
                return self.seen[index]
            case "foreign", index:
                return self.foreign[index]
            case "engine", [name, length]:
                self.seen.append(kinds.ENGINE[name](self.part(length).tobytes()))
                return self.seen[-1]
            case "record", [name, fields]:
                return kinds.RECORDS[name](**self.fields(fields))
            case "setting", [name, fields]:
                return kinds.setting(name)(**self.fields(fields))
            case "estimator", [name, attributes]:
                return self.estimator(name, attributes)
            case "random state", list():
                return _random_state(*self.value(content))
        raise ValueError(f"it holds a {tag!r} that makes no sense")


def _random_state(key: Any, position: int, has_gauss: int, gauss: float) -> Any:
    # NumPy trusts the position.
    if not 0 <= position <= _WORDS_IN_A_RANDOM_STATE:
        raise ValueError("its random state is out of range")
    state = np.random.RandomState(0)
    state.set_state(("MT19937", key, position, has_gauss, gauss))
    return state
