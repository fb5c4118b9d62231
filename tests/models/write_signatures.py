"""Writes signatures.tflite, a model with several entry points, beside this script."""

from pathlib import Path

from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

OPERATORS = ["ADD", "SUB", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE"]


def tensor(
    name: str, declared: list[int], kind: int = schema.TensorType.FLOAT32, buffer: int = 0
) -> schema.TensorT:
    """A length of -1 is open."""
    stored = [abs(length) for length in declared]
    signature = declared if stored != declared else None
    return schema.TensorT(name=name, type=kind, shape=stored, shapeSignature=signature, buffer=buffer)


def operator(name: str, inputs: list[int], outputs: list[int], options: object = None) -> schema.OperatorT:
    tag = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T")) if options else 0
    return schema.OperatorT(OPERATORS.index(name), inputs, outputs, tag, options)


def signature(
    key: str, subgraph: int, inputs: dict[str, int], outputs: dict[str, int]
) -> schema.SignatureDefT:
    def ports(indices: dict[str, int]) -> list[schema.TensorMapT]:
        return [schema.TensorMapT(name, index) for name, index in indices.items()]

    return schema.SignatureDefT(
        inputs=ports(inputs), outputs=ports(outputs), signatureKey=key, subgraphIndex=subgraph
    )


def main() -> None:
    handle = tensor("handle", [], schema.TensorType.RESOURCE)
    find_total = operator("VAR_HANDLE", [], [0], schema.VarHandleOptionsT("", "total"))
    initialise = operator("CALL_ONCE", [], [], schema.CallOnceOptionsT(4))
    add_to_total = [initialise, find_total, operator("READ_VARIABLE", [0], [2]), operator("ADD", [1, 2], [3])]
    sums = [handle, *(tensor(name, [1]) for name in ("step", "old", "new"))]
    pairs = [tensor(name, [-1, 2]) for name in ("subtract_b:0", "subtract_a:0", "Call:1")]
    subgraphs = [
        schema.SubGraphT(
            [tensor("Call:0", [1, 2]), tensor("double_x:0", [1, 2])], [1], [0], [operator("ADD", [1, 1], [0])]
        ),
        schema.SubGraphT(pairs, [0, 1], [2], [operator("SUB", [1, 0], [2])]),
        schema.SubGraphT(sums, [1], [3], [*add_to_total, operator("ASSIGN_VARIABLE", [0, 3], [])]),
        schema.SubGraphT(sums, [1], [3], add_to_total),
        schema.SubGraphT(
            [handle, tensor("zero", [1], buffer=1)],
            [],
            [],
            [find_total, operator("ASSIGN_VARIABLE", [0, 1], [])],
        ),
    ]
    codes = [getattr(schema.BuiltinOperator, name) for name in OPERATORS]
    model = schema.ModelT(
        version=3,
        operatorCodes=[
            schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code) for code in codes
        ],
        subgraphs=subgraphs,
        buffers=[schema.BufferT(), schema.BufferT([0] * 4)],
        signatureDefs=[
            signature("double", 0, {"x": 1}, {"twice": 0}),
            signature("subtract", 1, {"b": 0, "a": 1}, {"difference": 2}),
            signature("count", 2, {"step": 1}, {"total": 3}),
            signature("peek", 3, {"step": 1}, {"total": 3}),
        ],
    )
    flatbuffer_utils.write_model(model, Path(__file__).with_name("signatures.tflite"))


if __name__ == "__main__":
    main()
