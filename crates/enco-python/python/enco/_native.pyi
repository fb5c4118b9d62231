import os
from collections.abc import Iterable, Sequence
from typing import Any, final

from numpy.typing import ArrayLike

from ._arrays import Argument, Array
from ._generate import Picking
from ._model import Options

__all__ = [
    "VERSION",
    "Conversation",
    "Generator",
    "Model",
    "Session",
    "Transcript",
    "after_fork_in_child",
    "after_fork_in_parent",
    "before_fork",
    "command",
    "compile",
    "diff",
    "onnx_header",
    "quantize",
    "tflite_interfaces",
]

VERSION: str

@final
class Session:
    """The memory and the state of one line of runs, from `Model.session`. It serves one thread at a time."""

    def run(self, /, *inputs: Argument, **named: ArrayLike) -> list[Array]:
        """Runs the model on arrays, given by position or by name, and returns its outputs."""

    def reset(self, /) -> None:
        """Gives the state its first values again."""

    def set_deadline(self, /, deadline: float | None) -> None:
        """From this reading of `time.monotonic()` on, runs raise `StoppedError` before their next step."""

    def cancel(self, /) -> None:
        """Makes the run in progress, or else the next one, raise `StoppedError`. Any thread may call it."""

@final
class Model:
    @staticmethod
    def load(path: str | os.PathLike[str], choices: Options) -> Model: ...
    @staticmethod
    def from_bytes(bytes: bytes, choices: Options) -> Model: ...
    @staticmethod
    def attach(text: str, values: list[bytes], choices: Options) -> Model: ...
    def detach(self, /) -> tuple[str, list[bytes]]: ...
    def with_options(self, /, choices: Options) -> Model: ...
    def with_outputs(self, /, names: Sequence[str]) -> Model: ...
    def session(self, /) -> Session: ...
    def name(self, /) -> str: ...
    def metadata(self, /) -> dict[str, str]: ...
    def ports(self, /) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]: ...
    def tensors(self, /) -> list[str]: ...
    def variables(self, /) -> dict[str, bool]: ...
    def isa(self, /) -> str: ...
    def threads(self, /) -> int: ...
    def summary(self, /, given: dict[Any, Sequence[int]]) -> tuple[dict[str, Any], str]: ...

@final
class Generator:
    def __new__(cls, folder: str | os.PathLike[str], choices: Options) -> Generator: ...
    def conversation(self, /) -> Conversation: ...
    def transcribe(
        self, /, samples: Array, rate: int, language: str | None, translate: bool, picking: Picking
    ) -> Transcript: ...
    def context(self, /) -> int | None: ...

@final
class Conversation:
    def instruct(self, /, text: str) -> None: ...
    def start(self, /, text: str, is_raw: bool, picking: Picking) -> None: ...
    def step(self, /) -> tuple[tuple[int, str] | None, str | None]: ...

@final
class Transcript:
    def step(self, /) -> tuple[tuple[int, str] | None, str | None]: ...

def command(arguments: Sequence[str]) -> int: ...
def onnx_header(file: bytes | Array) -> dict[str, Any]: ...
def tflite_interfaces(file: bytes) -> list[dict[str, Any]]: ...
def compile(model: Model, folder: str | os.PathLike[str], given: dict[str, Any]) -> dict[str, Any]: ...
def diff(
    model: Model,
    reference: Model | dict[str, ArrayLike],
    samples: Iterable[tuple[Argument, ...]],
    tolerance: float | None,
) -> tuple[dict[str, Any], str]: ...
def quantize(
    model: str | os.PathLike[str],
    samples: Iterable[tuple[Argument, ...] | str],
    output: str | os.PathLike[str],
    weights: str | None,
    max_error: float | None,
    threads: int | None,
) -> tuple[dict[str, Any], str]: ...
def before_fork() -> None: ...
def after_fork_in_parent() -> None: ...
def after_fork_in_child() -> None: ...
