"""LiteRT's Python interface, on enco.

Import `Interpreter` from here, or call `install` so that other people's programs get it from
`ai_edge_litert.interpreter` and `tflite_runtime.interpreter`.
"""

from .. import _stand_in
from ._interpreter import Interpreter, OpResolverType, SignatureRunner, load_delegate

__all__ = ["Interpreter", "OpResolverType", "SignatureRunner", "install", "load_delegate"]


def install() -> None:
    """Makes LiteRT's modules give this one, also in the processes that `multiprocessing` starts."""
    _stand_in.install(__name__)
