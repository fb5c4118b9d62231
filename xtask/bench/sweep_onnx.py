"""Single ONNX operators and short idioms."""

from collections.abc import Iterator

import numpy as np
from onnx import TensorProto, helper, numpy_helper, parser, shape_inference

CHANNELS, HEIGHT, WIDTH, ROWS, DEPTH, LENGTH = 64, 56, 60, 250, 640, 3000

# The map `x`, the rows `a` and `b`, the sequence `s`, and the heads `q`, `k` and `v`.
INPUTS = {
    "x": [1, CHANNELS, HEIGHT, WIDTH],
    "a": [ROWS, DEPTH],
    "b": [ROWS, DEPTH],
    "s": [1, CHANNELS, LENGTH],
}
INPUTS |= {name: [1, 6, ROWS, 64] for name in "qkv"}

# Any other name is one of the constants.
BODIES = {
    **{
        op.lower(): f"y = {op}(a)"
        for op in (
            "Sin",
            "Cos",
            "Tan",
            "Atan",
            "Exp",
            "Erf",
            "Tanh",
            "Sigmoid",
            "Softplus",
            "Mish",
            "Elu",
            "Round",
        )
    },
    **{op.lower(): f"t = Abs(a) y = {op}(t)" for op in ("Log", "Sqrt")},
    **{op.lower(): f"y = {op}(a)" for op in ("Softmax", "LogSoftmax", "Hardmax", "Trilu")},
    "pow": "t = Abs(a) y = Pow(t, b)",
    "mod": "y = Mod<fmod=1>(a, b)",
    "where": "t = Greater(a, b) y = Where(t, a, b)",
    "cast_int64": "y = Cast<to=7>(a)",
    "cast_half": "t = Cast<to=10>(a) y = Cast<to=1>(t)",
    "chain": "t = Mul(a, b) u = Add(t, a) w = Tanh(u) r = Mul(w, b) y = Sub(r, a)",
    "snake": "t = Mul(s, per_channel_1d) u = Sin(t) w = Mul(u, u) r = Div(w, per_channel_1d) y = Add(s, r)",
    "prelu": "y = PRelu(x, per_channel)",
    "softmax_channels": "y = Softmax<axis=1>(x)",
    "argmax_rows": "y = ArgMax<axis=1>(a)",
    "argmax_channels": "y = ArgMax<axis=1>(x)",
    "top_k": "y, t = TopK(a, ten)",
    "cumsum": "y = CumSum(a, one)",
    "nonzero": "t = Greater(a, b) y = NonZero(t)",
    "mean_columns": "y = ReduceMean(a, first)",
    "max_channels": "y = ReduceMax(x, second)",
    "l2_rows": "y = ReduceL2(a, second)",
    "log_sum_exp": "y = ReduceLogSumExp(a, second)",
    "layer_norm": "y = LayerNormalization(a, per_column, per_column)",
    "instance_norm": "y = InstanceNormalization(x, channels, channels)",
    "group_norm": "y = GroupNormalization<num_groups=4>(x, channels, channels)",
    "lrn": "y = LRN<size=5>(x)",
    "transpose": "y = Transpose(a)",
    "transpose_heads": "y = Transpose<perm=[0,2,1,3]>(q)",
    "depth_to_space": "y = DepthToSpace<blocksize=2>(x)",
    "concat_columns": "y = Concat<axis=1>(a, b)",
    "slice_steps": "y = Slice(x, origin, far, spatial, twos)",
    "pad_reflect": 'y = Pad<mode="reflect">(x, borders)',
    "tile": "y = Tile(a, twos)",
    "gather_rows": "y = Gather(a, i)",
    "gather_columns": "y = Gather<axis=1>(a, i)",
    "gather_elements": "y = GatherElements<axis=1>(a, places)",
    "scatter_elements": 'y = ScatterElements<axis=1, reduction="add">(a, places, b)',
    "one_hot": "t = ArgMax<axis=1, keepdims=0>(a) y = OneHot(t, depth, off_on)",
    "resize_nearest": 'y = Resize<mode="nearest">(x, "", double)',
    "resize_linear": 'y = Resize<mode="linear">(x, "", double)',
    "resize_cubic": 'y = Resize<mode="cubic">(x, "", double)',
    "grid_sample": "y = GridSample(x, grid)",
    "max_pool_5": "y = MaxPool<kernel_shape=[5,5], pads=[2,2,2,2]>(x)",
    "average_pool": "y = AveragePool<kernel_shape=[3,3], strides=[2,2]>(x)",
    "conv_dilated": "y = Conv<dilations=[2,2], pads=[2,2,2,2]>(x, filter3)",
    "conv_groups": "y = Conv<group=4, pads=[1,1,1,1]>(x, grouped)",
    "conv_transposed": "y = ConvTranspose<strides=[2,2]>(x, filter3)",
    "conv_1d": "y = Conv<pads=[3,3]>(s, filter7)",
    "conv_transposed_1d": "y = ConvTranspose<strides=[4]>(s, filter7)",
    "attention": "t = Transpose<perm=[0,1,3,2]>(k) u = MatMul(q, t) w = Softmax(u) y = MatMul(w, v)",
    "attention_one_query": "r = Slice(q, first, second, third) t = Transpose<perm=[0,1,3,2]>(k) "
    "u = MatMul(r, t) w = Softmax(u) y = MatMul(w, v)",
    "einsum": 'y = Einsum<equation="bhqd,bhkd->bqk">(q, k)',
    "lstm": "t = Unsqueeze(a, second) y = LSTM<hidden_size=128>(t, lstm_w, lstm_r)",
    "gru": "t = Unsqueeze(a, second) y = GRU<hidden_size=128, linear_before_reset=1>(t, gru_w, gru_r)",
    "stft": "t = Reshape(a, signal) y = STFT(t, hop, hann)",
    "suppression": "t = Slice(a, first, second, first) u = Reshape(t, scores) w = Tile(u, eight) "
    "y = NonMaxSuppression(boxes, w, depth, half)",
}


def constants() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 600, (1, 8 * DEPTH, 2))
    whole: dict[str, object] = {"ten": [10], "one": 1, "first": [0], "second": [1], "third": [2], "hop": 256}
    whole |= {
        "origin": [0, 0],
        "far": [999, 999],
        "spatial": [2, 3],
        "twos": [2, 2],
        "borders": [0, 0, 2, 2] * 2,
    }
    whole |= {"depth": [DEPTH], "signal": [1, -1, 1], "scores": [1, 1, -1], "eight": [1, 1, 8]}
    whole |= {"i": rng.integers(ROWS, size=ROWS), "places": rng.integers(DEPTH, size=(ROWS, DEPTH))}
    weights = {"per_channel": [CHANNELS, 1, 1], "per_column": [DEPTH], "channels": [CHANNELS]}
    weights |= {"filter3": [CHANNELS, CHANNELS, 3, 3], "grouped": [CHANNELS, CHANNELS // 4, 3, 3]}
    weights |= {"filter7": [CHANNELS, CHANNELS, 7], "lstm_w": [1, 512, DEPTH], "lstm_r": [1, 512, 128]}
    weights |= {"gru_w": [1, 384, DEPTH], "gru_r": [1, 384, 128]}
    real: dict[str, object] = {name: 0.04 * rng.normal(size=shape) for name, shape in weights.items()}
    real |= {
        "per_channel_1d": rng.uniform(1, 2, (CHANNELS, 1)),
        "grid": rng.uniform(-1, 1, (1, HEIGHT, WIDTH, 2)),
    }
    real |= {"off_on": [0, 1], "double": [1, 1, 2, 2], "hann": np.hanning(1024), "half": [0.5]}
    real |= {"boxes": np.dstack([corners, corners + 60])}
    arrays = {name: np.array(value, np.int64) for name, value in whole.items()}
    return arrays | {name: np.array(value, np.float32) for name, value in real.items()}


def models() -> Iterator[tuple[str, bytes]]:
    values = constants()
    for name, body in BODIES.items():
        nodes = parser.parse_graph(f"g () => () {{ {body} }}").node
        used = list(dict.fromkeys(x for node in nodes for x in node.input))
        ports = [helper.make_tensor_value_info(x, TensorProto.FLOAT, INPUTS[x]) for x in used if x in INPUTS]
        stored = [numpy_helper.from_array(values[x], x) for x in used if x in values]
        graph = helper.make_graph(nodes, name, ports, [helper.make_empty_tensor_value_info("y")], stored)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        yield name, shape_inference.infer_shapes(model).SerializeToString()
