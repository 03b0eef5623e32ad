"""Writing a formula in Python's operators, and getting ONNX nodes for it."""

from functools import partialmethod
from typing import Any

import numpy as np
from onnx import helper
from onnx.numpy_helper import from_array

OPSET = 17


class Tensor:
    """The result of an ONNX operator. Its inputs are tensors, or arrays that become constants."""

    __array_ufunc__ = None  # So that `array * tensor` comes here.

    def __init__(self, operator: str, *inputs: Any, **attributes: Any) -> None:
        self.operator, self.inputs, self.attributes = operator, inputs, attributes

    def _apply(self, operator: str, other: Any, *, is_second: bool = False) -> "Tensor":
        other = other if isinstance(other, Tensor) else np.asarray(other, dtype=np.float64)
        return Tensor(operator, other, self) if is_second else Tensor(operator, self, other)

    __add__ = __radd__ = partialmethod(_apply, "Add")
    __mul__ = __rmul__ = partialmethod(_apply, "Mul")
    __sub__ = partialmethod(_apply, "Sub")
    __rsub__ = partialmethod(_apply, "Sub", is_second=True)
    __truediv__ = partialmethod(_apply, "Div")
    __pow__ = partialmethod(_apply, "Pow")
    __matmul__ = partialmethod(_apply, "MatMul")

    def cast(self, dtype: Any) -> "Tensor":
        return Tensor("Cast", self, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def above(self, threshold: Any) -> "Tensor":
        """1.0 or 0.0."""
        return self._apply("Greater", threshold).cast(np.float64)

    def take(self, indices: Any, axis: int = 1) -> "Tensor":
        return Tensor("Gather", self, np.asarray(indices, dtype=np.int64), axis=axis)

    def sum(self, axis: int, *, keepdims: bool = True) -> "Tensor":
        return Tensor("ReduceSum", self, np.array([axis], dtype=np.int64), keepdims=int(keepdims))

    def argmax(self) -> "Tensor":
        """For each row, the first of its largest columns."""
        return Tensor("ArgMax", self, axis=1, keepdims=0)


def side_by_side(tensors: list[Tensor]) -> Tensor:
    return Tensor("Concat", *tensors, axis=1)


def emit(outputs: dict[str, Tensor], scope: Any, container: Any) -> None:
    """Give skl2onnx the nodes that these outputs need. A str as an input names one that exists."""
    names: dict[int, str] = {}
    waiting: list[Any] = []

    def name_of(value: Any) -> str:
        if isinstance(value, str):
            return value
        if id(value) not in names:
            names[id(value)] = scope.get_unique_variable_name(f"svm_{len(names)}")
            waiting.append(value)
        return names[id(value)]

    for name, tensor in outputs.items():
        container.add_node("Identity", [name_of(tensor)], [name], name=f"{name}_output")
    while waiting:  # skl2onnx sorts the nodes afterwards.
        value = waiting.pop()
        name = names[id(value)]
        if isinstance(value, Tensor):
            inputs = [name_of(given) for given in value.inputs]
            container.add_node(value.operator, inputs, [name], name=name, **value.attributes)
        else:
            kind = helper.np_dtype_to_tensor_dtype(value.dtype)
            content = list(map(str.encode, value)) if value.dtype == object else from_array(value)
            container.add_initializer(name, kind, value.shape, content)
