"""The values that a model takes, and copies of those that its kernels cannot read in place."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Argument = ArrayLike | dict[str, Any]
Sample = ArrayLike | tuple[ArrayLike, ...] | Mapping[str, ArrayLike]
"""The inputs of one run: an array, a tuple of them, or a mapping from their names."""


def arguments(sample: Sample) -> tuple[Argument, ...]:
    if isinstance(sample, Mapping):
        return (dict(sample),)
    return sample if isinstance(sample, tuple) else (sample,)


def conform(value: ArrayLike, wanted: str | None) -> Array:
    """`value` as a row-major, aligned array in this machine's byte order.

    Python's numbers and lists have no element type, so they take the `wanted` one, unless that would change an
    integer. Anything else keeps its type, and is refused later if that is the wrong one.
    """
    array = np.asarray(value)
    if wanted and isinstance(value, int | float | list | tuple) and array.dtype.kind in "biuf":
        with np.errstate(invalid="ignore"):
            converted = array.astype(wanted)
        if converted.dtype.kind == "f" or np.array_equal(converted, array):
            array = converted
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
