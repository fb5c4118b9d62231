"""Generating text and transcribing speech."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._errors import ArgumentError
from ._model import Choices, Options


class Settings(TypedDict, total=False):
    max_tokens: int | None
    """The most new tokens. By default it goes on until the text ends or the context is full."""
    temperature: float | None
    """Samples, from the logits divided by this. By default it picks the likeliest token."""
    top_k: int | None
    """Samples among this many of the likeliest tokens."""
    top_p: float | None
    """Samples among the fewest tokens that together have this probability."""
    repetition_penalty: float
    """Above 1, makes tokens that have come before less likely."""
    stop: str | Sequence[str]
    """Ends the text just before this, or before any of these."""
    seed: int
    """Chooses the random numbers for sampling. The default is 0."""
    ignore_eos: bool
    """Treats the end token like any other."""
    draft: int | None
    """The tokens to guess at a time where the text repeats, from 0 to 11. It changes only the speed."""


@dataclass(frozen=True)
class Picking:
    max_tokens: int | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    repetition_penalty: float = 1.0
    stop: str | Sequence[str] = ()
    seed: int = 0
    ignore_eos: bool = False
    draft: int | None = None

    def __post_init__(self) -> None:
        for name in ("max_tokens", "top_k", "seed", "draft"):
            if (getattr(self, name) or 0) < 0:
                raise ArgumentError(f"{name} must not be negative")

    @property
    def stops(self) -> list[str]:
        return [self.stop] if isinstance(self.stop, str) else list(self.stop)


class Piece(NamedTuple):
    """A token, and the text that it completes. That is whole characters, and may be empty."""

    token: int
    text: str


class Pieces(Iterator[Piece]):
    """The pieces of one text. Each is computed when it is asked for, so to stop is to ask for no more."""

    __module__ = "enco"

    def __init__(self, step: Callable[[], tuple[tuple[int, str] | None, str | None]]) -> None:
        self._step = step
        self.end: str | None = None
        """Why the text has ended, once it has: `"eos"`, `"stop"`, `"max_tokens"` or `"context"`."""

    def __next__(self) -> Piece:
        piece, self.end = self._step()
        if piece is None:
            raise StopIteration
        return Piece(*piece)

    def text(self) -> str:
        """All the rest."""
        return "".join(piece.text for piece in self)

    def close(self) -> None:
        """Gives no more."""
        self._step = lambda: (None, self.end)


class Conversation:
    """The messages of a chat with their cache, from `Generator.conversation`. It serves one thread at a time.

    Starting a text closes the one before.
    """

    __module__ = "enco"

    def __init__(self, native: _native.Conversation) -> None:
        self._native = native
        self._pieces = Pieces(native.step)

    def reply(self, text: str, **settings: Unpack[Settings]) -> Pieces:
        """Adds a message of the user's, and starts the reply. Without a chat template it is `complete`."""
        return self._start(text, False, Picking(**settings))

    def complete(self, text: str, **settings: Unpack[Settings]) -> Pieces:
        """Starts on a text just as it is, apart from the messages."""
        return self._start(text, True, Picking(**settings))

    def _start(self, text: str, is_raw: bool, picking: Picking) -> Pieces:
        self._native.start(text, is_raw, picking)
        self._pieces.close()
        self._pieces = Pieces(self._native.step)
        return self._pieces


class Generator:
    """A language or speech model, from the folder that optimum or ONNX Runtime GenAI's builder has written.

    Threads may share it, and all that it starts shares its weights.
    """

    __module__ = "enco"

    def __init__(self, folder: str | os.PathLike[str], **choices: Unpack[Choices]) -> None:
        self._native = _native.Generator(folder, Options(**choices))

    @property
    def context(self) -> int | None:
        """The most tokens that a prompt and its continuation can have, if the folder says so."""
        return self._native.context()

    def conversation(self, system: str | None = None) -> Conversation:
        """A new conversation, perhaps with a system message."""
        native = self._native.conversation()
        if system is not None:
            native.instruct(system)
        return Conversation(native)

    def transcribe(
        self,
        samples: ArrayLike,
        rate: int,
        *,
        language: str | None = None,
        translate: bool = False,
        **settings: Unpack[Settings],
    ) -> Pieces:
        """Starts to write down a sound of any length, given as floats of one channel from -1 to 1."""
        sound = np.asarray(samples)
        if sound.ndim != 1 or sound.dtype.kind != "f":
            raise ArgumentError(
                f"expected one channel of floats, found {sound.dtype} in the shape {sound.shape}"
            )
        if rate <= 0:
            raise ArgumentError("the rate must be positive")
        sound = np.require(sound, np.float32, ["C", "A"])
        return Pieces(self._native.transcribe(sound, rate, language, translate, Picking(**settings)).step)
