"""`Interpreter` and its signature runners."""

import os
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array
from .._errors import ArgumentError, ModelError
from .._reports import build
from ._subgraph import Subgraph
from ._tensors import Details, Interface, by_alias

ALL_CORES = -1


class OpResolverType(Enum):
    """Each gives the results of the reference kernels."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def load_delegate(library: str, options: Mapping[str, object] | None = None) -> NoReturn:
    """Raises what LiteRT does for a delegate that is not there, on which many programs go on without it."""
    raise ValueError(f"enco.litert cannot load the delegate {library}")


class Interpreter:
    """A model with a buffer for each input and output. It serves one thread at a time."""

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
    ) -> None:
        if experimental_delegates or experimental_preserve_all_tensors:
            raise NotImplementedError("enco.litert has no delegates, and keeps only inputs and outputs")
        self._threads = None if num_threads == ALL_CORES else num_threads or 1
        try:
            self._file = read(model_path, model_content)
            main, *signatures = build(list[Interface], _native.tflite_interfaces(self._file))
            self._main = Subgraph(self._file, main, self._threads)
        except (OSError, ModelError) as error:
            raise ValueError(str(error)) from error
        self._signatures = {interface.signature or "": interface for interface in signatures}
        self._subgraphs = {main.subgraph: self._main}

    def allocate_tensors(self) -> None:
        self._main.fit()

    def get_input_details(self) -> list[Details]:
        ports = zip(self._main.interface.inputs, self._main.inputs, strict=True)
        return [tensor.details(buffer) for tensor, buffer in ports]

    def get_output_details(self) -> list[Details]:
        ports = zip(self._main.interface.outputs, self._main.outputs(), strict=True)
        return [tensor.details(buffer) for tensor, buffer in ports]

    def resize_tensor_input(
        self, input_index: int, tensor_size: Sequence[int] | Array, strict: bool = False
    ) -> None:
        self._main.resize(self._input(input_index), tensor_size, strict)

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        self._main.set_input(self._input(tensor_index), value)

    def invoke(self) -> None:
        self._invoke(self._main)

    def get_tensor(self, tensor_index: int) -> Array:
        """A copy of an input or an output."""
        return self._buffer(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives the present buffer of an input or an output, to read or to write."""
        return lambda: self._buffer(tensor_index)

    def reset_all_variables(self) -> None:
        for subgraph in self._subgraphs.values():
            subgraph.reset()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {"inputs": list(by_alias(interface.inputs)), "outputs": list(by_alias(interface.outputs))}
            for key, interface in self._signatures.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        """The key may be left out if there is only one."""
        if signature_key is None and len(self._signatures) == 1:
            (signature_key,) = self._signatures
        if signature_key is None or signature_key not in self._signatures:
            raise ArgumentError(
                f"expected one of the signatures {list(self._signatures)}, found {signature_key!r}"
            )
        interface = self._signatures[signature_key]
        if interface.subgraph not in self._subgraphs:
            self._subgraphs[interface.subgraph] = Subgraph(self._file, interface, self._threads)
        return SignatureRunner(interface, self._subgraphs[interface.subgraph], self._invoke)

    def _invoke(self, subgraph: Subgraph) -> None:
        # Each subgraph has variables of its own here, and so would miss what another has written.
        for other in self._subgraphs.values():
            if other is subgraph or not other.has_run:
                continue
            for name in subgraph.variables:
                if other.variables.get(name):
                    raise NotImplementedError(
                        f"enco.litert cannot share the variable {name!r} between signatures"
                    )
        subgraph.invoke()

    def _input(self, index: int) -> int:
        indices = [tensor.index for tensor in self._main.interface.inputs]
        if index not in indices:
            raise ArgumentError(
                f"tensor {index} is not among the inputs {indices}, and enco.litert keeps only ports"
            )
        return indices.index(index)

    def _buffer(self, index: int) -> Array:
        inputs = [tensor.index for tensor in self._main.interface.inputs]
        outputs = [tensor.index for tensor in self._main.interface.outputs]
        if index in outputs and index not in inputs:
            return self._main.outputs()[outputs.index(index)]
        return self._main.inputs[self._input(index)]


class SignatureRunner:
    """One signature as a function, from `Interpreter.get_signature_runner`."""

    def __init__(self, interface: Interface, subgraph: Subgraph, invoke: Callable[[Subgraph], None]) -> None:
        self._inputs = by_alias(interface.inputs)
        self._outputs = by_alias(interface.outputs)
        self._subgraph = subgraph
        self._invoke = invoke

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, Array]:
        """Resizes the inputs to suit the arrays."""
        if inputs.keys() != self._inputs.keys():
            raise ArgumentError(f"expected the inputs {list(self._inputs)}, found {list(inputs)}")
        for name, value in inputs.items():
            self._subgraph.resize(self._inputs[name], np.shape(value))
            self._subgraph.set_input(self._inputs[name], value)
        self._invoke(self._subgraph)
        outputs = self._subgraph.outputs()
        return {name: outputs[n] for name, n in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        tensors = self._subgraph.interface.inputs
        return {name: tensors[n].details(self._subgraph.inputs[n]) for name, n in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        tensors = self._subgraph.interface.outputs
        return {name: tensors[n].details(self._subgraph.outputs()[n]) for name, n in self._outputs.items()}


def read(path: str | os.PathLike[str] | None, content: bytes | None) -> bytes:
    if path and not content:
        return Path(path).read_bytes()
    if content and not path:
        return bytes(content)
    raise ArgumentError("expected either model_path or model_content")
