"""An estimator's attributes as a JSON description, and the arrays and models that follow it."""

import json
import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from .. import _core
from . import kinds

_SPELLINGS = {kind: name for name, (kind, _) in kinds.SPELLED.items()}


def to_bytes(
    estimator: Any, foreign: list[Any] | None = None, without: Collection[str] = ()
) -> bytes:
    """What is not data is added to `foreign`, for pickle to keep, or else refused."""
    writer = _Writer(foreign)
    described = {"written by": _core.VERSION, **writer.estimator(estimator, without)}
    text = json.dumps(described, separators=(",", ":"), allow_nan=False).encode()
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
        attributes, outer = {}, self.attribute
        # A delegate's attributes are not data either, and would be named in its place.
        for name, value in sorted(vars(estimator).items(), key=lambda item: item[0] != "_delegate"):
            if name == "_delegate" and self.foreign is None:
                raise not_data(
                    f"The model is scikit-learn's ensemble of {type(value.estimator_).__name__}"
                )
            if (name == "_metadata_request" and self.foreign is None) or name in without:
                continue
            self.attribute = outer or name
            attributes[name] = self.value({} if name == "_cache" else value)
        self.attribute = outer
        return {"estimator": [kinds.own_class(estimator).__name__, attributes]}

    def value(self, value: Any) -> Any:
        kind = type(value)
        name = kind.__name__
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return self.each(value)
        if kind is dict:
            return {"dict": [self.each(value), self.each(value.values())]}
        if kinds.COLLECTIONS.get(name) is kind:
            return {name: self.each(value if kind is tuple else sorted(value, key=repr))}
        if kind in _SPELLINGS and getattr(value, "tzinfo", None) is None:
            return {_SPELLINGS[kind]: str(value)}
        if kind is bytes:
            return {"bytes": self.part(value)}
        if kind is np.ndarray and value.dtype == object:
            return self.objects(value)
        if (kind is np.ndarray or isinstance(value, np.generic)) and _is_plain(value.dtype):
            little = np.asarray(value, value.dtype.newbyteorder("<"))
            described = [little.dtype.str, little.shape, self.part(little.tobytes())]
            return {"array" if kind is np.ndarray else "scalar": described}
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
        name = type(value).__name__
        if type(value) is np.random.RandomState:
            state: Any = value.get_state(legacy=False)
            if state["bit_generator"] == "MT19937":
                inner = [state["state"]["key"], state["state"]["pos"]]
                return {"random state": self.each([*inner, state["has_gauss"], state["gauss"]])}
        is_fitted = self.attribute == "_init"
        if name in kinds.SETTINGS and kinds.setting(name) is type(value) and not is_fitted:
            # Defaults are left out, since another scikit-learn may lack their parameters.
            defaults = kinds.parameters(type(value))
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
        return [self.value(value) for value in values]

    def fields(self, value: Any, names: Iterable[str]) -> dict[str, Any]:
        return {name: self.value(getattr(value, name)) for name in names}

    def objects(self, array: Any) -> dict[str, Any]:
        """Each distinct text once: a wide table has one feature type many times over."""
        keys = [item if type(item) is str else place for place, item in enumerate(array.flat)]
        distinct = dict(zip(keys, array.flat, strict=True))
        places = dict(zip(distinct, range(len(distinct)), strict=True))
        codes = np.array([places[key] for key in keys], np.min_scalar_type(len(places)))
        return {"objects": [self.each(distinct.values()), self.value(codes.reshape(array.shape))]}

    def part(self, data: bytes) -> int:
        self.parts.append(data)
        return len(data)


def _is_plain(dtype: np.dtype[Any]) -> bool:
    """Long doubles differ between platforms."""
    return dtype.kind in kinds.PLAIN and dtype.char != "g" and dtype.itemsize > 0
