"""`InferenceSession`"""

import os
import secrets
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array
from .._errors import ArgumentError
from .._model import load
from ._binding import IOBinding
from ._descriptions import ModelMetadata, NodeArg, describe
from ._options import RunOptions, SessionOptions
from ._providers import CPU, ProviderOptions, Providers, check_providers
from ._value import OrtValue

SEED_BITS = 64

_seed: int | None = None


def set_seed(seed: int) -> None:
    """Chooses the numbers that the random operators of later sessions draw."""
    global _seed
    _seed = seed % 2**SEED_BITS


class InferenceSession:
    """A model that is ready to run. Threads may share it."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        *,
        disabled_optimizers: Sequence[str] = (),
        enable_fallback: bool = True,
    ) -> None:
        check_providers(providers)
        self._options = sess_options or SessionOptions()
        for lacking in ("enable_profiling", "optimized_model_filepath"):
            if getattr(self._options, lacking):
                raise NotImplementedError(f"enco.onnxruntime lacks SessionOptions.{lacking}")
        threads = self._options.intra_op_num_threads
        seed = secrets.randbits(SEED_BITS) if _seed is None else _seed
        self._model = load(path_or_bytes, threads=threads if threads > 0 else None, seed=seed)
        # A mapping reads only the few pages that have the header's fields.
        file = path_or_bytes if isinstance(path_or_bytes, bytes) else np.memmap(path_or_bytes, mode="r")
        self._metadata = ModelMetadata(**_native.onnx_header(file))
        self._inputs = [describe(port) for port in self._model.inputs]
        self._outputs = [describe(port) for port in self._model.outputs]
        self._positions = {output.name: n for n, output in enumerate(self._outputs)}
        self._idle: list[_native.Session] = []

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike | OrtValue | None],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        """The outputs of these names, or else all of them."""
        for name in output_names or ():
            if name not in self._positions:
                raise ArgumentError(f"there is no output {name!r}, only {list(self._positions)}")
        feed = {name: value for name, value in input_feed.items() if value is not None}
        outputs = self._run(feed, run_options or RunOptions())
        return [outputs[self._positions[name]] for name in output_names] if output_names else outputs

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(array) for array in self.run(output_names, input_dict_ort_values, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if not iobinding._outputs:
            raise ArgumentError("no output is bound")
        iobinding._receive(self.run(list(iobinding._outputs), iobinding._inputs, run_options))

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None: to enco, every initializer is a constant."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        check_providers(providers)

    def disable_fallback(self) -> None:
        """Has no effect with one provider."""

    def enable_fallback(self) -> None:
        """Has no effect with one provider."""

    def _run(self, feed: dict[str, ArrayLike | OrtValue], options: RunOptions) -> list[Array]:
        # Unlike `Model.run` this never resets, so each call draws new random numbers. A session that has
        # failed may need a reset, and is let go.
        try:
            session = self._idle.pop()
        except IndexError:
            session = self._model.session()
        options._enter(session)
        try:
            outputs = session.run(feed)
        finally:
            is_reusable = options._leave(session)
        if is_reusable:
            self._idle.append(session)
        return outputs
