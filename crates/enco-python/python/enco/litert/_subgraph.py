"""One entry point of a file as a model and a session, with a buffer for each port."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array
from .._errors import ArgumentError, ModelError
from .._model import Model, load
from ._tensors import Interface


class Subgraph:
    def __init__(self, file: bytes, interface: Interface, threads: int | None) -> None:
        self.interface = interface
        self.has_run = False
        self._file = file
        self._threads = threads
        self._resized: dict[int, tuple[int, ...]] = {}
        self._model = self._load({})
        self._session = self._model.session()
        self.variables = self._model._native.variables()
        """For each by name, whether a run may change it."""
        ports = zip(interface.inputs, self._model.inputs, strict=True)
        self.inputs = [np.zeros(tensor.shape, port.dtype) for tensor, port in ports]
        self._outputs: list[Array] | None = None
        self._is_fitted = True

    def resize(self, position: int, shape: Sequence[int] | Array, strict: bool = False) -> None:
        lengths = tuple(int(length) for length in shape)
        tensor = self.interface.inputs[position]
        if strict and not tensor.admits(lengths):
            raise RuntimeError(f"input {tensor.name!r} cannot be strictly resized to {list(lengths)}")
        if lengths != self.inputs[position].shape:
            self.inputs[position] = np.zeros(lengths, self.inputs[position].dtype)
            self._outputs = None
            self._is_fitted = False

    def fit(self) -> None:
        """Loads the file again if the inputs have been given shapes that it does not leave open."""
        if self._is_fitted:
            return
        ports = enumerate(zip(self.interface.inputs, self.inputs, strict=True))
        resized = {n: buffer.shape for n, (tensor, buffer) in ports if not tensor.admits(buffer.shape)}
        if resized != self._resized:
            if self.has_run and any(self.variables.values()):
                raise NotImplementedError("enco.litert cannot keep variables when a fixed length changes")
            self._model = self._load(resized)
            self._session = self._model.session()
            self._resized = resized
        self._is_fitted = True

    def set_input(self, position: int, value: ArrayLike) -> None:
        array = np.asarray(value)
        buffer = self.inputs[position]
        if (array.dtype, array.shape) != (buffer.dtype, buffer.shape):
            raise ArgumentError(
                f"input {self.interface.inputs[position].name!r}: expected {buffer.dtype}{list(buffer.shape)}, "
                f"found {array.dtype}{list(array.shape)}"
            )
        np.copyto(buffer, array)

    def invoke(self) -> None:
        self.fit()
        try:
            self._outputs = self._session.run(*self.inputs)
        except ModelError as error:
            raise RuntimeError(str(error)) from error
        self.has_run = True

    def outputs(self) -> list[Array]:
        """Those of the last run, or zeros in the shapes that the next will give, as far as those are known."""
        if self._outputs is None:
            ports = zip(self._output_shapes(), self._model.outputs, strict=True)
            self._outputs = [np.zeros(shape, port.dtype) for shape, port in ports]
        return self._outputs

    def reset(self) -> None:
        self._session.reset()
        self.has_run = False

    def _output_shapes(self) -> list[tuple[int, ...]]:
        self.fit()
        shapes = [buffer.shape for buffer in self.inputs]
        is_as_declared = shapes == [tensor.shape for tensor in self.interface.inputs]
        plan = None if is_as_declared else self._model.inspect(dict(enumerate(shapes))).plan
        return plan.output_shapes if plan else [tensor.shape for tensor in self.interface.outputs]

    def _load(self, resized: dict[int, tuple[int, ...]]) -> Model:
        return load(self._file, signature=self.interface.signature, resize=resized, threads=self._threads)
