"""The input contract: from what users pass to the buffers that the engine borrows."""

from .layout import Layout
from .table import Table
from .targets import Training, class_weights, read_labels, read_values, read_weights

__all__ = [
    "Layout",
    "Table",
    "Training",
    "class_weights",
    "read_labels",
    "read_values",
    "read_weights",
]
