"""A tensor, which is always an array in the host's memory."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from .._arrays import Array
from .._errors import ArgumentError
from ._providers import check_device
from ._types import element_type as find_type


class OrtValue:
    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """It shares the memory of a row-major array."""
        check_device(device_type)
        return cls(np.require(numpy_obj, requirements="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: int | DTypeLike, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        check_device(device_type)
        return cls(np.zeros(shape, find_type(element_type).numpy_name))

    def numpy(self) -> Array:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return find_type(self._array.dtype).tensor_name

    def element_type(self) -> int:
        return find_type(self._array.dtype).code

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True

    def has_value(self) -> bool:
        return True

    def update_inplace(self, data: Array) -> None:
        if (data.dtype, data.shape) != (self._array.dtype, self._array.shape):
            raise ArgumentError(
                f"a buffer of {self._array.dtype}{self.shape()} cannot take {data.dtype}{list(data.shape)}"
            )
        np.copyto(self._array, data)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = np.asarray(self._array, dtype)
        return array.copy() if copy else array
