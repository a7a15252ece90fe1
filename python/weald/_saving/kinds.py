"""The only classes that a saved estimator may name. Their names are part of the format."""

import datetime
import inspect
from decimal import Decimal
from importlib import import_module
from typing import Any, TypeVar

from .. import _core

Kind = TypeVar("Kind", bound=type)

RECORDS: dict[str, type] = {}
#: The engine's models, which are bytes of their own.
ENGINE = {
    name: kind
    for name, kind in vars(_core).items()
    if isinstance(kind, type) and "__reduce__" in vars(kind)
}
COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
#: Kept as their text, each with what reads it.
SPELLED: dict[str, tuple[type, Any]] = {
    "float": (float, float),
    "decimal": (Decimal, Decimal),
    "date": (datetime.date, datetime.date.fromisoformat),
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
}
#: scikit-learn's classes that are only their parameters when an estimator is given them.
SETTINGS = {
    name: f"sklearn.{module}"
    for module, names in {
        "tree": "DecisionTreeClassifier DecisionTreeRegressor ExtraTreeClassifier "
        "ExtraTreeRegressor",
        "model_selection": "GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut LeaveOneOut "
        "ShuffleSplit StratifiedGroupKFold StratifiedKFold StratifiedShuffleSplit TimeSeriesSplit",
    }.items()
    for name in names.split()
}
#: NumPy's kinds of plain values: flags, numbers, text and times.
PLAIN = "biufUSmM"


def record(kind: Kind) -> Kind:
    """Let a dataclass or a named tuple be saved by its fields."""
    RECORDS[kind.__name__] = kind
    return kind


def estimator(name: str) -> Any:
    """weald's estimator of this name, or None."""
    kind = vars(import_module("weald")).get(name)
    return kind if isinstance(kind, type) and hasattr(kind, "fit") else None


def own_class(instance: Any) -> Any:
    """The weald estimator that this is, or that its class derives from."""
    return next(kind for kind in type(instance).__mro__ if estimator(kind.__name__) is kind)


def setting(name: str) -> Any:
    return getattr(import_module(SETTINGS[name]), name)


def parameters(kind: type) -> dict[str, Any]:
    """Each of a constructor's parameters, with its default."""
    return {name: each.default for name, each in inspect.signature(kind).parameters.items()}
