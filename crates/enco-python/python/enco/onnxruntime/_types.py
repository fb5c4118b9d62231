"""ONNX's element types."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._errors import ArgumentError


class ElementType(NamedTuple):
    code: int
    onnx_name: str
    numpy_name: str

    @property
    def tensor_name(self) -> str:
        return f"tensor({self.onnx_name})"


TYPES = [
    ElementType(1, "float", "float32"),
    ElementType(2, "uint8", "uint8"),
    ElementType(3, "int8", "int8"),
    ElementType(4, "uint16", "uint16"),
    ElementType(5, "int16", "int16"),
    ElementType(6, "int32", "int32"),
    ElementType(7, "int64", "int64"),
    ElementType(9, "bool", "bool"),
    ElementType(10, "float16", "float16"),
    ElementType(11, "double", "float64"),
    ElementType(12, "uint32", "uint32"),
    ElementType(13, "uint64", "uint64"),
]


def element_type(given: int | DTypeLike) -> ElementType:
    """From ONNX's code for it, or from NumPy's type."""
    key = given if isinstance(given, int) else np.dtype(given).name
    for known in TYPES:
        if key in (known.code, known.numpy_name):
            return known
    raise ArgumentError(f"enco has no tensors of the element type {key}")
