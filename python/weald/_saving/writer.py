"""An estimator's attributes as a JSON description, and the arrays and models that follow it."""

import json
import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from .. import _core
from . import kinds

_SPELLINGS = {kind: name for name, (kind, _) in kinds.SPELLED.items()}
#: JSON has these as they are.
_LITERAL = frozenset({type(None), bool, int, str})
_JSON = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False)


def to_bytes(
    estimator: Any, foreign: list[Any] | None = None, without: Collection[str] = ()
) -> bytes:
    """What is not data is added to `foreign`, for pickle to keep, or else refused."""
    writer = _Writer(foreign)
    described = {"written by": _core.VERSION, **writer.estimator(estimator, without)}
    text = _JSON.encode(described).encode()
    return _core.seal([len(text).to_bytes(8, "little"), text, *writer.parts])


def not_data(what: str) -> TypeError:
    return TypeError(
        f"{what}, which weald.save cannot keep as data. Use joblib.dump instead, and load only "
        "files that you trust: they can run code."
    )


class _Writer:
    def __init__(self, foreign: list[Any] | None) -> None:
        self.foreign = foreign
        self.parts: list[bytes] = []
        #: The estimators and models so far, numbered in the order in which they begin.
        self.seen: dict[int, int] = {}
        self.attribute = ""

    def estimator(self, estimator: Any, without: Collection[str] = ()) -> dict[str, Any]:
        self.seen[id(estimator)] = len(self.seen)
        attributes, outer = dict(vars(estimator)), self.attribute
        if "_delegate" in attributes:
            # A delegate's attributes are not data either, and would be named in its place.
            delegate = attributes["_delegate"]
            if self.foreign is None:
                raise not_data(
                    f"The model is scikit-learn's ensemble of {type(delegate.estimator_).__name__}"
                )
            attributes = {"_delegate": delegate} | attributes
        for name in without if self.foreign is not None else [*without, "_metadata_request"]:
            attributes.pop(name, None)
        if "_cache" in attributes:
            attributes["_cache"] = {}
        for name, value in attributes.items():
            if type(value) not in _LITERAL:
                self.attribute = outer or name
                attributes[name] = self.value(value)
        self.attribute = outer
        return {"estimator": [kinds.own_class(estimator).__name__, attributes]}

    def value(self, value: Any) -> Any:
        kind: type = type(value)
        if kind in _LITERAL or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return self.each(value)
        if kind is dict:
            return {"dict": [self.each(value), self.each(value.values())]}
        if kind is np.ndarray and value.dtype == object:
            return self.objects(value)
        if (kind is np.ndarray or isinstance(value, np.generic)) and _is_plain(value.dtype):
            little = np.asarray(value, value.dtype.newbyteorder("<"))
            described = [little.dtype.str, little.shape, self.part(little.tobytes())]
            return {"array" if kind is np.ndarray else "scalar": described}
        name = kind.__name__
        if kinds.COLLECTIONS.get(name) is kind:
            return {name: self.each(value if kind is tuple else sorted(value, key=repr))}
        if kind in _SPELLINGS and getattr(value, "tzinfo", None) is None:
            return {_SPELLINGS[kind]: str(value)}
        if kind is bytes:
            return {"bytes": self.part(value)}
        if id(value) in self.seen:
            return {"again": self.seen[id(value)]}
        if kinds.ENGINE.get(name) is kind:
            self.seen[id(value)] = len(self.seen)
            return {"engine": [name, self.part(value.__reduce__()[1][0])]}
        if kinds.RECORDS.get(name) is kind:
            return {"record": [name, self.fields(value, kinds.parameters(kind))]}
        if kinds.estimator(name) is kind:
            return self.estimator(value)
        if self.foreign is None:
            return self.equivalent(value)
        self.foreign.append(value)
        return {"foreign": len(self.foreign) - 1}

    def equivalent(self, value: Any) -> Any:
        """Data that does the same as a parameter, for a file that must do without the object."""
        kind: type = type(value)
        name = kind.__name__
        if kind is np.random.RandomState:
            state: Any = value.get_state(legacy=False)
            if state["bit_generator"] == "MT19937":
                inner = [state["state"]["key"], state["state"]["pos"]]
                return {"random state": self.each([*inner, state["has_gauss"], state["gauss"]])}
        is_fitted = self.attribute == "_init"
        if name in kinds.SETTINGS and kinds.setting(name) is kind and not is_fitted:
            # Defaults are left out, since another scikit-learn may lack their parameters.
            defaults = kinds.parameters(kind)
            given = [key for key in defaults if repr(getattr(value, key)) != repr(defaults[key])]
            return {"setting": [name, self.fields(value, given)]}
        if isinstance(value, dict) or (
            self.attribute == "monotonic_cst" and hasattr(value, "keys")
        ):
            return self.value(dict(value))
        if isinstance(value, range) or hasattr(value, "__array__"):
            array = np.asarray(value)
            array = array.astype(object) if array.dtype.kind == "T" else array
            if array.dtype == object or _is_plain(array.dtype):
                return self.value(array)
        shown = {"_layout": "column label", "_classes": "class label", "_init": "fitted init"}
        raise not_data(f"The model's {shown.get(self.attribute, self.attribute)} is a {name}")

    def each(self, values: Any) -> list[Any]:
        return [value if type(value) in _LITERAL else self.value(value) for value in values]

    def fields(self, value: Any, names: Iterable[str]) -> dict[str, Any]:
        return {name: self.value(getattr(value, name)) for name in names}

    def objects(self, array: Any) -> dict[str, Any]:
        """Each distinct text once: a wide table has one feature type many times over."""
        items = array.ravel().tolist()
        keys = [item if type(item) is str else place for place, item in enumerate(items)]
        distinct = dict(zip(keys, items, strict=True))
        places = {key: place for place, key in enumerate(distinct)}
        codes = np.array([places[key] for key in keys], np.min_scalar_type(len(places)))
        return {"objects": [self.each(distinct.values()), self.value(codes.reshape(array.shape))]}

    def part(self, data: bytes) -> int:
        self.parts.append(data)
        return len(data)


def _is_plain(dtype: np.dtype[Any]) -> bool:
    """Long doubles differ between platforms."""
    return dtype.kind in kinds.PLAIN and dtype.char != "g" and dtype.itemsize > 0
