"""What `inspect`, `diff` and `compile` return."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

import numpy as np

T = TypeVar("T")


@dataclass(frozen=True)
class Port:
    """An input or an output, as the model declares it."""

    name: str
    type: str
    shape: tuple[int | str | None, ...] | None
    """An open axis is its name, or `None`. If even the rank is open, so is the whole."""
    scale: float | None
    """If it is quantised, `real = scale * (stored - zero_point)`."""
    zero_point: int | None
    range: tuple[float, ...] | None
    """If it is quantised, the least and the greatest real number that it can hold."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.type)


@dataclass(frozen=True)
class Plan:
    """The cost of a run on one set of shapes."""

    input_shapes: list[tuple[int, ...]]
    output_shapes: list[tuple[int, ...]]
    steps: int
    macs: int
    """The multiply-accumulates of convolutions and matrix products."""
    arena_bytes: int
    arena_lower_bound: int
    state_bytes: int


@dataclass(frozen=True)
class Unsupported:
    """A node that no backend takes."""

    name: str
    op: str
    reason: str


@dataclass(frozen=True)
class Summary:
    """A description of a model. It prints as `enco inspect` does."""

    name: str
    metadata: dict[str, str]
    inputs: list[Port]
    outputs: list[Port]
    operators: dict[str, int]
    weights: int
    weight_bytes: int
    plan: Plan | None
    no_plan: str | None
    """Why there is no plan."""
    unsupported: list[Unsupported]
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text.rstrip()


@dataclass(frozen=True)
class Top1:
    """In how many rows of scores both sides pick the same class."""

    agreed: int
    rows: int


@dataclass(frozen=True)
class Difference:
    """How one tensor differs from its reference, in real numbers and over all samples."""

    name: str
    type: str
    other_shape: tuple[int, ...] | None
    """The reference's shape, if that is another."""
    elements: int
    unequal: int
    largest: float
    """The largest magnitude in the reference."""
    worst: float
    """The largest difference of one element."""
    error: float
    """The root mean square of the differences, as a share of that of the reference."""
    added: float
    """`error`, less the greatest among the tensors that it is computed from."""
    saturated: float
    """The share of the reference's elements that lie outside its quantised range."""
    departs: bool
    """Whether it is beyond the tolerance."""
    top1: Top1 | None


@dataclass(frozen=True)
class Diff:
    """The differences between a model and its reference. It prints as a table."""

    samples: int
    tensors: list[Difference]
    outputs: list[Difference]
    first_departure: Difference | None
    """The first tensor that is beyond the tolerance."""
    greatest_loss: Difference | None
    """The one that adds most to the error."""
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text.rstrip()


@dataclass(frozen=True)
class Library:
    """A compiled model."""

    files: list[Path]
    ram_bytes: int
    """Scratch, state, inputs and outputs together."""
    scratch_bytes: int
    state_bytes: int
    weight_bytes: int
    code_bytes: int | None
    """Known for a C library on an ELF target."""


def build(kind: Callable[..., T], value: object) -> T:
    """Turns the native module's dictionaries and lists into the classes above, as their annotations say."""
    return _convert(kind, value)


def _convert(kind: Any, value: Any) -> Any:  # noqa: ANN401
    origin = get_origin(kind)
    parameters = get_args(kind)
    if value is None:
        return None
    if origin is UnionType:
        return _convert(parameters[0], value)
    if origin in (list, tuple):
        return origin(_convert(parameters[0], item) for item in value)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(*(_convert(member.type, value[member.name]) for member in dataclasses.fields(kind)))
    return value
