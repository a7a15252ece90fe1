"""Estimators as versioned bytes. `docs/format.md` has the layout."""

from .files import load, save
from .kinds import record
from .pickling import restore, state_of

__all__ = ["load", "record", "restore", "save", "state_of"]
