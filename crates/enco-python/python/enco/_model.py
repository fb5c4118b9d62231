"""Loading a model, and all that can be done with one."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Argument, Array, Sample, arguments, conform
from ._errors import ArgumentError
from ._reports import Diff, Library, Port, Summary, build

Shapes = Mapping[str, Sequence[int]] | Mapping[int, Sequence[int]]
"""Shapes by the name or the position of their input."""


class Choices(TypedDict, total=False):
    threads: int | None
    """The most threads that one run uses. The default is one for each core."""
    isa: str | None
    """An instruction set to use rather than the best, such as `"avx2"` or `"portable"`."""
    unoptimized: bool
    """Simplifies and fuses nothing."""
    frugal: bool
    """Plans for the least memory, at some cost in time."""
    seed: int
    """Chooses the numbers that random operators draw. The default is 0."""
    backend: Literal["cpu", "gpu"]
    """Where to compute. The CPU takes what the GPU cannot do."""
    adapter: int
    """Which of the GPUs that `enco devices` lists. The default is 0."""


@dataclass(frozen=True)
class Options:
    threads: int | None = None
    isa: str | None = None
    unoptimized: bool = False
    frugal: bool = False
    seed: int = 0
    backend: str = "cpu"
    adapter: int = 0
    rounding: str = "standard"
    signature: str | None = None
    resize: dict[int, Sequence[int]] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict)


def load(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview,
    *,
    rounding: Literal["standard", "tflite-micro"] = "standard",
    signature: str | None = None,
    resize: Mapping[int, Sequence[int]] | None = None,
    **choices: Unpack[Choices],
) -> "Model":
    """Loads a model from its path, or from the contents of its file. The file is not needed afterwards.

    `rounding` says whose integer results it is to give: its format's own engine's, or TensorFlow Lite Micro's.
    For a TFLite file, `signature` is the key of the one to load, and `resize` gives inputs, by position, other
    shapes than it declares.
    """
    options = Options(rounding=rounding, signature=signature, resize=dict(resize or {}), **choices)
    if isinstance(source, bytes | bytearray | memoryview):
        return Model(_native.Model.from_bytes(bytes(source), options), options)
    return Model(_native.Model.load(source, options), options)


class Model:
    """A model that is ready to run, from `load`. It never changes, threads may share it, and it pickles."""

    __module__ = "enco"

    def __init__(self, native: _native.Model, options: Options) -> None:
        self._native = native
        self._options = options
        self._idle: list[_native.Session] = []

    @property
    def name(self) -> str:
        """The name that the file gives it, or empty."""
        return self._native.name()

    @property
    def metadata(self) -> dict[str, str]:
        """What else the file says about it."""
        return self._native.metadata()

    @property
    def inputs(self) -> list[Port]:
        """What it takes, in order."""
        return build(list[Port], self._native.ports()[0])

    @property
    def outputs(self) -> list[Port]:
        """What it gives, in order."""
        return build(list[Port], self._native.ports()[1])

    @property
    def tensors(self) -> list[str]:
        """The names of all that it computes outside branches and loops."""
        return self._native.tensors()

    @property
    def isa(self) -> str:
        """The instruction set that it runs on."""
        return self._native.isa()

    @property
    def threads(self) -> int:
        """The most threads that one run uses."""
        return self._native.threads()

    def run(self, /, *inputs: Argument, **named: ArrayLike) -> list[Array]:
        """Runs it on arrays, given by position or by name, and returns its outputs.

        Each call starts from the model's first state. To carry state from run to run, use a `session`.
        """
        # Popping and appending are atomic, so each thread has a session to itself.
        try:
            session = self._idle.pop()
        except IndexError:
            session = self._native.session()
        try:
            return session.run(*inputs, **named)
        finally:
            session.reset()
            self._idle.append(session)

    def session(self) -> _native.Session:
        """A new session, whose state has its first values."""
        return self._native.session()

    def with_options(self, **choices: Unpack[Choices]) -> "Model":
        """The same model with these options changed."""
        if unknown := choices.keys() - Choices.__annotations__:
            raise TypeError(f"with_options() cannot change {unknown.pop()!r}")
        return self._with(replace(self._options, **choices))

    def with_constants(self, values: Mapping[str, ArrayLike]) -> "Model":
        """The same model with these inputs turned into constants."""
        types = {port.name: port.type for port in self.inputs}
        arrays = {name: conform(value, types.get(name)).copy() for name, value in values.items()}
        return self._with(replace(self._options, constants=self._options.constants | arrays))

    def with_outputs(self, names: Sequence[str]) -> "Model":
        """The same model with these of its `tensors` as its outputs."""
        return Model(self._native.with_outputs(names), self._options)

    def inspect(self, shapes: Shapes | None = None) -> Summary:
        """Describes it, and plans it for these shapes or its own."""
        fields, text = self._native.summary(dict(shapes or {}))
        return build(Summary, fields | {"_text": text})

    def diff(
        self,
        samples: Iterable[Sample],
        reference: "Model | Mapping[str, ArrayLike] | None" = None,
        *,
        tolerance: float | None = None,
    ) -> Diff:
        """Runs it beside a reference on each sample, and compares every tensor that both have.

        The reference is another model, saved tensors by name, or else this model unoptimised. The samples suit
        the reference, and are quantised anew where this model takes another type. `tolerance` is a share of a
        tensor's largest element. Without it, integers must be identical and floats agree to 1e-4.
        """
        if isinstance(samples, np.ndarray | Mapping):
            raise ArgumentError("expected a list of samples, as in [image] or [(tokens, mask)]")
        if tolerance is not None and not tolerance >= 0:
            raise ArgumentError(f"the tolerance cannot be {tolerance}")
        if reference is None:
            reference = self.with_options(unoptimized=True)
        other = reference._native if isinstance(reference, Model) else dict(reference)
        fields, text = _native.diff(self._native, other, map(arguments, samples), tolerance)
        if not fields["samples"]:
            raise ArgumentError("there are no samples to compare on")
        return build(Diff, fields | {"_text": text})

    def compile(
        self,
        folder: str | os.PathLike[str],
        *,
        emit: Literal["c", "rust", "nnapi"] = "c",
        name: str = "net",
        target: str | None = None,
        cpu: str | None = None,
        isa: str | None = None,
        optimize: Literal["speed", "size"] | None = None,
        feature_level: str = "1.3",
        shapes: Shapes | None = None,
        max_ram: int | None = None,
        self_test: Sample | None = None,
    ) -> Library:
        """Writes a library into `folder`, as `enco compile` does. A C library needs Cargo.

        Without a `target` it is for this machine and its processor. `self_test` is a sample to build in with
        this machine's answer, for the device to check; it then decides the shapes.
        """
        request = {
            "emit": emit,
            "name": name,
            "target": target,
            "cpu": cpu,
            "isa": isa,
            "optimize": optimize,
            "feature_level": feature_level,
            "shapes": dict(shapes or {}),
            "max_ram": max_ram,
            "self_test": None if self_test is None else arguments(self_test),
        }
        return build(Library, _native.compile(self._native, folder, request))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (*self._native.detach(), self._options)

    def __repr__(self) -> str:
        inputs = [port.name for port in self.inputs]
        outputs = [port.name for port in self.outputs]
        return f"<enco.Model {inputs} -> {outputs}>"

    def _with(self, options: Options) -> "Model":
        return Model(self._native.with_options(options), options)


def _restore(text: str, values: list[bytes], options: Options) -> Model:
    return Model(_native.Model.attach(text, values, options), options)
