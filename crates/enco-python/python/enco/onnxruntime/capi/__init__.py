"""The places that programs import ONNX Runtime's exceptions and classes from.

These modules are loaded again under the name `onnxruntime`, so they define nothing and import by full names.
"""

from . import onnxruntime_inference_collection, onnxruntime_pybind11_state

__all__ = ["onnxruntime_inference_collection", "onnxruntime_pybind11_state"]
