"""Estimators as versioned bytes. `docs/format.md` has the layout."""

from .files import load, save
from .kinds import record
from .reader import from_bytes
from .writer import to_bytes

__all__ = ["from_bytes", "load", "record", "save", "to_bytes"]
