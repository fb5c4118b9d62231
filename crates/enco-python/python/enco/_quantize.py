"""Quantising a float model, file to file."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from . import _native
from ._arrays import Sample, arguments
from ._errors import ArgumentError
from ._reports import build


@dataclass(frozen=True)
class Loss:
    """What the rounding of a node's inputs and weights costs."""

    node: str
    share: float
    """Its estimated share of the outputs' squared error."""


@dataclass(frozen=True)
class Quantization:
    """A quantised model beside its float original, on samples that were held back. It prints as a table."""

    calibrated: int
    held_back: int
    outliers: int
    """The samples that were left out, since their values are far larger than the others'."""
    float_bytes: int
    bytes: int
    float_ms: float
    ms: float
    error: float
    """The root mean square of the difference, as a share of that of the output where it is greatest."""
    top1_agreement: float | None
    wider_nodes: list[str]
    """Those that got more bits than the others."""
    losses: list[Loss]
    """The nodes that lose most, the worst first."""
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def quantize(
    model: str | os.PathLike[str],
    samples: Iterable[Sample | str],
    output: str | os.PathLike[str],
    *,
    weights: Literal["int4", "int8"] | None = None,
    max_error: float | None = None,
    threads: int | None = None,
) -> Quantization:
    """Writes a quantised copy of a float ONNX or TFLite file, as `enco quantize` does.

    `samples` is gone through once, and may be a generator of any length. Each is the inputs of one run, or a
    text for a language model. `output` must not exist.
    """
    if isinstance(samples, np.ndarray | Mapping | str | os.PathLike):
        raise ArgumentError("expected an iterable of samples, as in [image, ...] or [(tokens, mask), ...]")
    each = (sample if isinstance(sample, str) else arguments(sample) for sample in samples)
    fields, text = _native.quantize(model, each, output, weights, max_error, threads)
    return build(Quantization, fields | {"_text": text})
