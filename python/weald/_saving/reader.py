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
_FAULTS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def from_bytes(data: bytes, foreign: Sequence[Any] = (), into: Any = None) -> Any:
    """`into` is an empty estimator to fill, which may be of a subclass."""
    reader = _Reader(memoryview(data)[_core.unseal(data) :], foreign)
    try:
        described = json.loads(reader.part(int.from_bytes(reader.part(8), "little")).tobytes())
        if _release(described["written by"]) > _release(_core.VERSION):
            reader.newer = described["written by"][:20]
        name, attributes = described["estimator"]
        estimator = reader.estimator(name, attributes, into)
        if len(reader.rest):
            raise ValueError("it goes on past its end")
    except _FAULTS as error:
        if str(error).startswith("This "):
            raise
        cause = str(error)[:200]
        raise ValueError(
            f"This model is from weald {reader.newer}, and {_core.VERSION} cannot read it: "
            f"{cause}. Upgrade weald."
            if reader.newer
            else f"This saved model is damaged: {cause}. Restore it from a copy."
        ) from error
    return estimator


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


class _Reader:
    def __init__(self, rest: memoryview, foreign: Sequence[Any]) -> None:
        self.rest = rest
        self.foreign = foreign
        self.seen: list[Any] = []
        #: The release that wrote this, if it is later than the running one.
        self.newer = ""

    def part(self, length: int) -> memoryview:
        """Each byte is read once, so a small file cannot fill memory."""
        if not 0 <= length <= len(self.rest):
            raise ValueError("a part of it is out of range")
        part, self.rest = self.rest[:length], self.rest[length:]
        return part

    def estimator(self, name: str, attributes: dict[str, Any], into: Any = None) -> Any:
        kind = kinds.estimator(name)
        if kind is None:
            raise ValueError(f"it holds an unknown {name!r}")
        defaults = vars(kind())
        unknown = [key for key in attributes if key not in defaults and "_" not in key[0] + key[-1]]
        if self.newer and unknown:
            raise ValueError(f"it has the parameter {unknown[0]!r}")
        estimator = object.__new__(kind) if into is None else into
        self.seen.append(estimator)
        # A parameter that is newer than the file takes its default.
        vars(estimator).update(defaults | self.fields(attributes))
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
