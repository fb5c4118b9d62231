"""ONNX Runtime's names for the exceptions."""

from .._errors import ArgumentError, Error, ModelError

Fail = Error
InvalidArgument = ArgumentError
NoSuchFile = FileNotFoundError
# enco does not tell these apart.
InvalidGraph = InvalidProtobuf = RuntimeException = ModelError
