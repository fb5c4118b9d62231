"""Writes TFLite files one operator at a time, which no converter does for the signal operators."""

from collections.abc import Sequence

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from flatbuffers import flexbuffers


def type_code(dtype: str) -> int:
    return getattr(schema.TensorType, dtype.upper())


class Writer:
    """A model of one subgraph. Tensors are known by their indices."""

    def __init__(self) -> None:
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.model = schema.ModelT()
        self.model.version = 3
        self.model.subgraphs = [self.graph]
        self.model.buffers = [schema.BufferT()]
        self.model.operatorCodes = []

    def tensor(self, name: str, dtype: str, shape: Sequence[int]) -> int:
        tensor = schema.TensorT()
        tensor.name = name
        tensor.type = type_code(dtype)
        tensor.shape = list(shape)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, name: str, values: np.ndarray) -> int:
        index = self.tensor(name, values.dtype.name, values.shape)
        buffer = schema.BufferT()
        buffer.data = np.frombuffer(values.tobytes(), np.uint8)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(buffer)
        return index

    def quantise(self, tensor: int, scale: float, zero_point: int) -> None:
        parameters = schema.QuantizationParametersT()
        parameters.scale = [scale]
        parameters.zeroPoint = [zero_point]
        self.graph.tensors[tensor].quantization = parameters

    def builtin(self, name: str, inputs: list[int], outputs: list[int]) -> None:
        code = schema.OperatorCodeT()
        code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, name)
        operator = schema.OperatorT()
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs, operator.outputs = inputs, outputs
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)

    def signal(self, name: str, inputs: list[int], outputs: list[int], **options: int) -> None:
        self.builtin("CUSTOM", inputs, outputs)
        self.model.operatorCodes[-1].customCode = f"Signal{name}"
        self.graph.operators[-1].customOptions = list(flexbuffers.Dumps(options))

    def finish(self, inputs: list[int], outputs: list[int]) -> bytes:
        self.graph.inputs, self.graph.outputs = inputs, outputs
        return bytes(flatbuffer_utils.convert_object_to_bytearray(self.model))
