"""The exceptions and the options."""

from enco.onnxruntime._errors import (
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
    RuntimeException,
)
from enco.onnxruntime._options import GraphOptimizationLevel, RunOptions, SessionOptions

__all__ = [
    "Fail",
    "GraphOptimizationLevel",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "NoSuchFile",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
]
