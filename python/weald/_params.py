"""Checks estimators' parameters against tables of what each may be."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state


class ParameterError(ValueError, TypeError):
    """A bad parameter. As in scikit-learn, either base class catches it."""


class Allowed(NamedTuple):
    #: Empty for a value that messages do not advertise.
    description: str
    admits: Callable[[Any], bool]


Rules = Mapping[str, list[Allowed]]


def integer(low: int, high: int | None = None) -> Allowed:
    span = f"[{low}, inf)" if high is None else f"[{low}, {high}]"
    most = 2**63 - 1 if high is None else high
    return Allowed(
        f"an int in the range {span}", lambda v: isinstance(v, Integral) and low <= int(v) <= most
    )


def real(span: str, *, ints: bool = True) -> Allowed:
    """`span` is written as in "(0, 1]". With `ints=False`, an int is left to mean a count."""
    low, high = map(float, span[1:-1].split(","))

    def admits(value: Any) -> bool:
        if not isinstance(value, Real) or (isinstance(value, Integral) and not ints):
            return False
        at_end = (value == low and span[0] == "[") or (value == high and span[-1] == "]")
        return at_end or low < float(value) < high

    return Allowed(f"a float in the range {span}", admits)


def one_of(*options: str) -> Allowed:
    listed = ", ".join(map(repr, options))
    return Allowed(f"a str among {{{listed}}}", lambda v: isinstance(v, str) and v in options)


def instance(kind: type, description: str) -> Allowed:
    return Allowed(description, lambda value: isinstance(value, kind))


def with_methods(*names: str) -> Allowed:
    return Allowed(
        f"an object implementing {' and '.join(map(repr, names))}",
        lambda value: all(callable(getattr(value, name, None)) for name in names),
    )


NONE = Allowed("None", lambda value: value is None)
BOOL = Allowed("a bool", lambda value: isinstance(value, bool | np.bool_))
CALLABLE = Allowed("a callable", callable)
ARRAY = Allowed("an array-like", lambda v: hasattr(v, "__len__") and not isinstance(v, str | dict))
DICT = instance(dict, "a dict")
LIST = instance(list, "a list")
TREES = integer(1, 2**24)
VERBOSE = [integer(0), BOOL]
COMMON: Rules = {
    "categorical_features": [ARRAY, one_of("from_dtype"), NONE],
    "n_jobs": [Allowed("an int other than 0", lambda v: isinstance(v, Integral) and v != 0), NONE],
    "random_state": [integer(0, 2**32 - 1), instance(np.random.RandomState, "a RandomState"), NONE],
}


def describe(choices: list[Allowed]) -> str:
    *others, last = (choice.description for choice in choices if choice.description)
    return f"{', '.join(others)} or {last}" if others else last


def check(owner: str, values: Mapping[str, Any], rules: Rules) -> None:
    for name, choices in rules.items():
        if not any(choice.admits(values[name]) for choice in choices):
            raise ParameterError(
                f"The {name!r} parameter of {owner} must be {describe(choices)}. "
                f"Got {values[name]!r} instead."
            )


def count_or_share(value: float, of: int) -> int:
    """An int is a count. A float is a share of `of`, rounded up."""
    return int(value) if isinstance(value, Integral) else math.ceil(value * of)


def draw_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**32, dtype=np.uint64))
