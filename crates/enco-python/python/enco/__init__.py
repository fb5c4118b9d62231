"""Runs TFLite, circle, ONNX and Caffe models on NumPy arrays, and compiles them into C and Rust libraries.

Start with `load`, with `Generator` for text and speech, or with `quantize`.
"""

import os
import sys

from . import _native
from ._errors import ArgumentError, CompileError, Error, ModelError, StoppedError
from ._generate import Conversation, Generator, Piece, Pieces
from ._model import Model, load
from ._native import Session
from ._quantize import Loss, Quantization, quantize
from ._reports import Diff, Difference, Library, Plan, Port, Summary, Top1, Unsupported

__version__ = _native.VERSION
__all__ = [
    "ArgumentError",
    "CompileError",
    "Conversation",
    "Diff",
    "Difference",
    "Error",
    "Generator",
    "Library",
    "Loss",
    "Model",
    "ModelError",
    "Piece",
    "Pieces",
    "Plan",
    "Port",
    "Quantization",
    "Session",
    "StoppedError",
    "Summary",
    "Top1",
    "Unsupported",
    "load",
    "quantize",
]

if sys.platform != "win32":
    os.register_at_fork(
        before=_native.before_fork,
        after_in_parent=_native.after_fork_in_parent,
        after_in_child=_native.after_fork_in_child,
    )
