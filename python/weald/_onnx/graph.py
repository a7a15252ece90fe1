"""Writes an ONNX graph in place, so that large arrays are copied as seldom as can be."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper

from .. import _core
from .._input import Array

#: The name of a tensor in the graph, or a constant.
Value = str | Array

#: protobuf's limit, less room for what is not counted.
MOST_BYTES = 2**31 - 2**20
_ML = "ai.onnx.ml"
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
#: More than a node or a constant takes besides its arrays.
_OVERHEAD = 200
#: How protobuf marks `AttributeProto.ints` in their packed form.
_PACKED_INTS = bytes([AttributeProto.INTS_FIELD_NUMBER << 3 | 2])


def integers(*values: int) -> Array:
    return np.array(values, np.int64)


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    """The columns choose their names first, and the graph's own give way to them."""

    def __init__(self, owner: str) -> None:
        self.owner = owner
        self.model = onnx.ModelProto(
            ir_version=10,
            opset_import=[helper.make_opsetid("", 21), helper.make_opsetid(_ML, 5)],
            producer_name="weald",
            producer_version=_core.VERSION,
        )
        self.model.graph.name = owner
        self._current = self.model.graph
        self._taken, self._numbers, self._bytes = {""}, count(), 0

    def claim(self, name: str) -> str:
        """`name`, with underscores added until it is one that nothing else has."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def input(self, name: str, dtype: Any, shape: list[int], about: str = "") -> str:
        """`name` has been claimed, and `shape` is that of one row."""
        self._spend(_OVERHEAD + 8 * len(name) + len(about))
        self._current.input.append(_described(name, dtype, shape, about))
        return name

    def output(self, name: str, value: str, dtype: Any, shape: list[int]) -> None:
        name = self.claim(name)
        self._current.node.add(op_type="Identity", input=[value], output=[name])
        self._current.output.append(_described(name, dtype, shape, ""))

    def note(self, key: str, text: str) -> None:
        self._spend(len(text.encode()))
        self.model.metadata_props.add(key=key, value=text)

    def constant(self, array: Array) -> str:
        tensor = self._current.initializer.add()
        self._fill(tensor, array)
        tensor.name = self._fresh("constant")
        return str(tensor.name)

    def op(self, kind: str, *inputs: Value, title: str = "", **attributes: Any) -> str:
        """An operator's output. An array of int64 or of text is a list, any other a tensor."""
        return self.ops(kind, 1, *inputs, title=title, **attributes)[0]

    def ops(
        self, kind: str, outputs: int, *inputs: Value, title: str = "", **attributes: Any
    ) -> list[str]:
        self._spend(_OVERHEAD)
        given = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        names = [self._fresh(kind) for _ in range(outputs)]
        node = self._current.node.add(
            op_type=kind,
            domain=_ML if kind in _ML_OPERATORS else "",
            name=title or names[0],
            input=given,
            output=names,
        )
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                self._set(node.attribute.add(name=key), value)
            else:
                node.attribute.append(helper.make_attribute(key, value))
        return names

    def cast(self, value: str, dtype: Any) -> str:
        return self.op("Cast", value, to=element_type(dtype))

    def take(self, value: str, columns: Array | int) -> str:
        """Some columns of a matrix, or one as a vector."""
        return self.op("Gather", value, np.asarray(columns, np.int64), axis=1)

    def column(self, vector: str) -> str:
        return self.op("Unsqueeze", vector, integers(1))

    def join(self, matrices: list[str]) -> str:
        return matrices[0] if len(matrices) == 1 else self.op("Concat", *matrices, axis=1)

    def finite(self, matrix: str, message: str) -> str:
        """The same numbers, but the run fails unless all are finite.

        ONNX has no assertion. An index out of range is an error, which names its node.
        """
        is_bad = self.op("Not", self.op("Less", self.op("Abs", matrix), np.array(np.inf)))
        zeros = self.op("Gather", np.zeros(1), self.cast(is_bad, np.int64), title=message)
        return self.op("Add", matrix, zeros)

    @contextmanager
    def subgraph(self, name: str) -> Iterator[onnx.GraphProto]:
        """Within this, all goes to the body of a loop."""
        outer, self._current = self._current, onnx.GraphProto(name=name)
        try:
            yield self._current
        finally:
            self._current = outer

    def _fresh(self, kind: str) -> str:
        return self.claim(f"{kind}:{next(self._numbers)}")

    def _set(self, attribute: AttributeProto, array: Array) -> None:
        if array.dtype == np.int64:
            packed = _core.varints(np.ascontiguousarray(array))
            # In the file, each has a byte of its own in front.
            self._spend(len(packed) + len(array))
            attribute.type = AttributeProto.INTS
            attribute.MergeFromString(_PACKED_INTS + _core.varints(integers(len(packed))) + packed)
        elif array.dtype == object:
            attribute.type = AttributeProto.STRINGS
            attribute.strings.extend(self._encoded(array))
        else:
            attribute.type = AttributeProto.TENSOR
            self._fill(attribute.t, array)

    def _fill(self, tensor: onnx.TensorProto, array: Array) -> None:
        self._spend(_OVERHEAD)
        tensor.data_type = element_type(array.dtype)
        tensor.dims.extend(array.shape)
        if array.dtype == object:
            tensor.string_data.extend(self._encoded(array))
        else:
            self._spend(array.nbytes)
            tensor.raw_data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()

    def _encoded(self, texts: Array) -> list[bytes]:
        encoded = [text.encode(errors="backslashreplace") for text in texts.tolist()]
        self._spend(sum(map(len, encoded)) + 6 * len(encoded))
        return encoded

    def _spend(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MOST_BYTES:
            raise ValueError(
                f"This {self.owner} needs more than the 2 GB that protobuf allows an ONNX model. "
                "Fit a smaller one: with fewer n_estimators, a larger min_samples_leaf, or "
                "max_leaf_nodes."
            )


def _described(name: str, dtype: Any, shape: list[int], about: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), ["rows", *shape], about)
