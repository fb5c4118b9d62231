"""ONNX Runtime's Python interface, on enco.

Import it under that name, or call `install` so that other people's `import onnxruntime` gives it.
"""

from .. import _stand_in
from . import capi
from ._binding import IOBinding
from ._descriptions import ModelMetadata, NodeArg
from ._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from ._providers import get_all_providers, get_available_providers, get_device
from ._session import InferenceSession, set_seed
from ._value import OrtValue

# Programs compare it with the release that brought what they need, so it is that of the interface.
__version__ = "1.32.0"
__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "install",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]


def install() -> None:
    """Makes `import onnxruntime` give this module, also in the processes that `multiprocessing` starts."""
    _stand_in.install(__name__)


def set_default_logger_severity(severity: int) -> None:
    """Has no effect, since enco logs nothing."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect, since enco logs nothing."""


def disable_telemetry_events() -> None:
    """Has no effect, since enco sends nothing."""
