"""The classes."""

from enco.onnxruntime._binding import IOBinding
from enco.onnxruntime._session import InferenceSession
from enco.onnxruntime._value import OrtValue

__all__ = ["IOBinding", "InferenceSession", "OrtValue"]
