"""The input contract: from what users pass to the buffers that the engine borrows."""

from .column import Array
from .layout import Layout
from .table import Table
from .targets import Training

__all__ = ["Array", "Layout", "Table", "Training"]
