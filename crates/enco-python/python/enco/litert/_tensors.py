"""A file's ports, and the dictionaries that LiteRT describes them with."""

from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from .._arrays import Array

OPEN = -1


class QuantizationParameters(TypedDict):
    scales: Array
    zero_points: Array
    quantized_dimension: int
    block_size: int


class Details(TypedDict):
    name: str
    index: int
    shape: Array
    shape_signature: Array
    dtype: type[np.generic]
    quantization: tuple[float, int]
    quantization_parameters: QuantizationParameters
    sparsity_parameters: dict[str, Any]


@dataclass(frozen=True)
class Tensor:
    """`enco_tflite::DeclaredTensor`"""

    alias: str | None
    name: str
    index: int
    shape: tuple[int, ...]
    shape_signature: tuple[int, ...]
    scales: list[float]
    zero_points: list[int]
    axis: int

    def admits(self, shape: tuple[int, ...]) -> bool:
        declared = self.shape_signature or self.shape
        if len(declared) != len(shape):
            return False
        return all(length in (OPEN, given) for length, given in zip(declared, shape, strict=True))

    def details(self, buffer: Array) -> Details:
        is_uniform = len(self.scales) == len(self.zero_points) == 1
        return Details(
            name=self.name,
            index=self.index,
            shape=np.array(buffer.shape, np.int32),
            shape_signature=np.array(self.shape_signature or buffer.shape, np.int32),
            dtype=buffer.dtype.type,
            quantization=(self.scales[0], self.zero_points[0]) if is_uniform else (0.0, 0),
            quantization_parameters=QuantizationParameters(
                scales=np.array(self.scales, np.float32),
                zero_points=np.array(self.zero_points, np.int32),
                quantized_dimension=self.axis,
                block_size=0,
            ),
            sparsity_parameters={},
        )


@dataclass(frozen=True)
class Interface:
    """`enco_tflite::Interface`"""

    signature: str | None
    subgraph: int
    inputs: list[Tensor]
    outputs: list[Tensor]


def by_alias(tensors: list[Tensor]) -> dict[str, int]:
    """The position of each tensor that a signature names. LiteRT sorts them by that name."""
    return dict(sorted((tensor.alias, n) for n, tensor in enumerate(tensors) if tensor.alias))
