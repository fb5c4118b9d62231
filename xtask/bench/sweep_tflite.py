"""Single TFLite operators on int8, each on a small and on a large feature map."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

SIZES = {"small": (12, 32), "large": (64, 96)}
TYPES = {
    "int8": schema.TensorType.INT8,
    "int32": schema.TensorType.INT32,
    "float32": schema.TensorType.FLOAT32,
}


@dataclass
class Tensor:
    shape: list[int]
    scale: float = 0.05
    zero_point: int = 3
    dtype: str = "int8"
    value: np.ndarray | None = None


@dataclass
class Operator:
    name: str
    inputs: list[Tensor]
    output: Tensor
    options: str = ""
    settings: dict[str, Any] = field(default_factory=dict)


def integers(*values: int | list[int]) -> Tensor:
    value = np.array(values, np.int32)
    return Tensor(list(value.shape), 0, 0, "int32", value)


def weights(*shape: int) -> Tensor:
    return Tensor(list(shape), 0.002, 0, value=np.random.default_rng(0).integers(-127, 128, shape, np.int8))


def operators(side: int, depth: int) -> dict[str, Operator]:
    shape = [1, side, side, depth]
    x, other, y = Tensor(shape), Tensor(shape, 0.03, -7), Tensor(shape, 0.07, 5)
    row, share, real = (
        Tensor([1, 1, 1, depth], 0.03, -7),
        Tensor(shape, 1 / 256, -128),
        Tensor(shape, 0, 0, "float32"),
    )
    bias = Tensor([depth], 0.05 * 0.002, 0, "int32", np.zeros(depth, np.int32))
    halved, doubled = (Tensor([1, length, length, depth]) for length in (side // 2, 2 * side))
    steps, window = (
        {"strideH": 1, "strideW": 1},
        {"strideH": 2, "strideW": 2, "filterHeight": 3, "filterWidth": 3},
    )
    matrices = Tensor([side, side, depth])
    found = [
        *(Operator(name, [x, other], y) for name in ("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE")),
        *(Operator(name, [x, Tensor(shape)], Tensor(shape)) for name in ("MAXIMUM", "MINIMUM")),
        *(Operator(name, [x], y) for name in ("RELU", "HARD_SWISH", "ABS", "GELU", "QUANTIZE")),
        Operator("LOGISTIC", [x], share),
        Operator("TANH", [x], Tensor(shape, 1 / 128, 0)),
        Operator("LEAKY_RELU", [x], y, "LeakyRelu", {"alpha": 0.1}),
        Operator("PRELU", [x, weights(1, 1, depth)], y),
        Operator("DEQUANTIZE", [x], real),
        Operator("SOFTMAX", [x], share, "Softmax", {"beta": 1.0}),
        Operator("L2_NORMALIZATION", [x], Tensor(shape, 1 / 128, 0)),
        *(Operator(name, [x], halved, "Pool2D", window) for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D")),
        Operator("MEAN", [x, integers(1, 2)], row, "Reducer", {"keepDims": True}),
        Operator("SUM", [x, integers(3)], Tensor(shape[:3], 1.0), "Reducer"),
        Operator("REDUCE_MAX", [x, integers(1, 2)], Tensor([1, depth]), "Reducer"),
        Operator(
            "ARG_MAX",
            [x, integers(3)],
            Tensor(shape[:3], 0, 0, "int32"),
            "ArgMax",
            {"outputType": TYPES["int32"]},
        ),
        Operator("RESIZE_BILINEAR", [x, integers(2 * side, 2 * side)], doubled, "ResizeBilinear"),
        Operator(
            "RESIZE_NEAREST_NEIGHBOR", [x, integers(2 * side, 2 * side)], doubled, "ResizeNearestNeighbor"
        ),
        Operator(
            "PAD", [x, integers([0, 0], [1, 1], [1, 1], [0, 0])], Tensor([1, side + 2, side + 2, depth])
        ),
        Operator(
            "CONCATENATION", [x, Tensor(shape)], Tensor([*shape[:3], 2 * depth]), "Concatenation", {"axis": 3}
        ),
        Operator("TRANSPOSE", [x, integers(0, 3, 1, 2)], Tensor([1, depth, side, side])),
        Operator(
            "DEPTH_TO_SPACE",
            [x],
            Tensor([1, 2 * side, 2 * side, depth // 4]),
            "DepthToSpace",
            {"blockSize": 2},
        ),
        Operator("CONV_2D", [x, weights(depth, 3, 3, depth), bias], y, "Conv2D", steps),
        Operator(
            "DEPTHWISE_CONV_2D",
            [x, weights(1, 5, 5, depth), bias],
            y,
            "DepthwiseConv2D",
            steps | {"depthMultiplier": 1},
        ),
        Operator(
            "FULLY_CONNECTED",
            [x, weights(depth, depth), bias],
            Tensor([side * side, depth]),
            "FullyConnected",
        ),
        Operator(
            "BATCH_MATMUL",
            [matrices, Tensor([side, side, depth], 0.01, 0)],
            Tensor([side] * 3, 0.5),
            "BatchMatMul",
            {"adjY": True},
        ),
        Operator(
            "TRANSPOSE_CONV",
            [integers(*doubled.shape), weights(depth, 2, 2, depth), x],
            doubled,
            "TransposeConv",
            {"strideH": 2, "strideW": 2},
        ),
    ]
    named = {operator.name.lower(): operator for operator in found}
    return named | {
        "mul_by_channel": Operator("MUL", [x, row], y),
        "quantize_floats": Operator("QUANTIZE", [real], y),
    }


def table(kind: str, /, **fields: object) -> Any:  # noqa: ANN401  The schema has no types.
    made = getattr(schema, f"{kind}T")()
    vars(made).update(fields)
    return made


def serialise(operator: Operator) -> bytes:
    tensors, buffers = [], [table("Buffer")]
    for n, tensor in enumerate([*operator.inputs, operator.output]):
        quantisation = table("QuantizationParameters", scale=[tensor.scale], zeroPoint=[tensor.zero_point])
        fields = {"shape": tensor.shape, "type": TYPES[tensor.dtype], "name": f"t{n}", "buffer": len(buffers)}
        tensors.append(table("Tensor", **fields, quantization=quantisation if tensor.scale else None))
        buffers.append(
            table(
                "Buffer",
                data=None if tensor.value is None else np.frombuffer(tensor.value.tobytes(), np.uint8),
            )
        )
    count = len(operator.inputs)
    node = table("Operator", inputs=list(range(count)), outputs=[count])
    if operator.options:
        node.builtinOptionsType = getattr(schema.BuiltinOptions, f"{operator.options}Options")
        node.builtinOptions = table(f"{operator.options}Options", **operator.settings)
    given = [n for n, tensor in enumerate(operator.inputs) if tensor.value is None]
    graph = table("SubGraph", tensors=tensors, inputs=given, outputs=[count], operators=[node])
    number = getattr(schema.BuiltinOperator, operator.name)
    code = table("OperatorCode", builtinCode=number, deprecatedBuiltinCode=min(number, 127))
    builder = flatbuffers.Builder()
    builder.Finish(
        table("Model", version=3, operatorCodes=[code], subgraphs=[graph], buffers=buffers).Pack(builder),
        b"TFL3",
    )
    return bytes(builder.Output())


def models() -> Iterator[tuple[str, bytes]]:
    for size, (side, depth) in SIZES.items():
        for name, operator in operators(side, depth).items():
            yield f"{name}_{size}", serialise(operator)
