"""Inputs and outputs that are named once, for many runs."""

import ctypes
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from .._arrays import Array
from .._errors import ArgumentError
from ._providers import check_device
from ._types import element_type as find_type
from ._value import OrtValue


class IOBinding:
    """Inputs are read where they lie. An output that has a buffer is copied into it."""

    def __init__(self, session: object) -> None:
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = OrtValue(arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: int | DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The caller keeps the memory alive."""
        check_device(device_type)
        self._inputs[name] = value_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without a buffer, each run gives a new array."""
        check_device(device_type)
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise ArgumentError("a buffer needs an element type and a shape")
        else:
            self._outputs[name] = value_at(buffer_ptr, element_type, shape)

    def get_outputs(self) -> list[OrtValue]:
        """Those of the last run, in the order in which they were bound."""
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Has nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """Has nothing to wait for."""

    def _receive(self, arrays: list[Array]) -> None:
        self._results.clear()
        for buffer, array in zip(self._outputs.values(), arrays, strict=True):
            if buffer is not None:
                buffer.update_inplace(array)
            self._results.append(buffer or OrtValue(array))


def value_at(address: int, element_type: int | DTypeLike, shape: Sequence[int]) -> OrtValue:
    dtype = np.dtype(find_type(element_type).numpy_name)
    size = math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or (size and not address):
        raise ArgumentError(f"there is no buffer of the shape {list(shape)} at the address {address}")
    memory = (ctypes.c_byte * size).from_address(address)
    return OrtValue(np.frombuffer(memoryview(memory), dtype).reshape(shape))
