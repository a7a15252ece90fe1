"""An estimator's state for pickle: the bytes of `weald.save`, and beside them the rest."""

from typing import Any

from . import kinds
from .reader import from_bytes
from .writer import to_bytes

_SAVED = "_saved_by_weald"


def state_of(estimator: Any) -> dict[str, Any]:
    """Attributes that weald did not set are ordinary entries, which a subclass may edit."""
    own = kinds.parameters(kinds.own_class(estimator))

    def is_theirs(name: str, value: Any) -> bool:
        if name.startswith("_") or name.endswith("_"):
            module = type(value).__module__.partition(".")[0]
            return module not in ("builtins", "numpy", "weald")
        return name not in own

    state = {name: value for name, value in vars(estimator).items() if is_theirs(name, value)}
    foreign: list[Any] = []
    return state | {_SAVED: (to_bytes(estimator, foreign, without=state), foreign)}


def restore(estimator: Any, state: dict[str, Any]) -> None:
    if _SAVED in state:
        data, foreign = state[_SAVED]
        from_bytes(data, foreign, into=estimator)
    vars(estimator).update({name: value for name, value in state.items() if name != _SAVED})
