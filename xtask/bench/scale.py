"""Models that are large in one way each: their weights, their trips or their ports."""

import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import sessions
from onnx import TensorProto, helper, numpy_helper
from peers import isolated
from sessions import Feed, Loader, Peak
from table import medians, print_heading, print_row

WIDTH = 4096
BLOCK = 32


@dataclass
class Measured:
    start: float
    call: float
    peak: int
    answer: np.ndarray


def floats(name: str, dims: list[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)


def save(graph: onnx.GraphProto, path: Path) -> None:
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def layers(
    path: Path, count: int, operator: str, weights: Callable[[], list[np.ndarray]], **settings: object
) -> Feed:
    graph = helper.make_graph(
        [], "layers", [floats("x0", ["rows", WIDTH])], [floats(f"x{count}", ["rows", WIDTH])]
    )
    for layer in range(count):
        constants = [numpy_helper.from_array(array, f"w{layer}_{n}") for n, array in enumerate(weights())]
        graph.initializer.extend(constants)
        inputs = [f"x{layer}", *(constant.name for constant in constants)]
        graph.node.append(helper.make_node(operator, inputs, [f"x{layer + 1}"], **settings))
    save(graph, path)
    return {"x0": np.ones((1, WIDTH), np.float32)}


def float_weights(path: Path) -> Feed:
    random = np.random.default_rng(0)
    return layers(
        path, 24, "MatMul", lambda: [random.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH**0.5]
    )


def four_bit_weights(path: Path) -> Feed:
    random = np.random.default_rng(0)

    def weights() -> list[np.ndarray]:
        codes = random.integers(0, 256, (WIDTH, WIDTH // BLOCK, BLOCK // 2), np.uint8)
        return [codes, random.uniform(-0.006, 0.006, WIDTH * WIDTH // BLOCK).astype(np.float32)]

    return layers(
        path, 58, "MatMulNBits", weights, domain="com.microsoft", K=WIDTH, N=WIDTH, block_size=BLOCK
    )


def growing_loop(path: Path) -> Feed:
    trip = helper.make_tensor_value_info("trip", TensorProto.INT64, [])
    go, again = (helper.make_tensor_value_info(name, TensorProto.BOOL, []) for name in ("go", "again"))
    nodes = [
        helper.make_node("Identity", ["go"], ["again"]),
        helper.make_node("Concat", ["old", "x"], ["new"], axis=0),
    ]
    body = helper.make_graph(nodes, "body", [trip, go, floats("old", ["n"])], [again, floats("new", ["m"])])
    loop = helper.make_node("Loop", ["trips", "", "x"], ["y"], body=body)
    trips = helper.make_tensor_value_info("trips", TensorProto.INT64, [])
    save(helper.make_graph([loop], "loop", [trips, floats("x", [1])], [floats("y", ["k"])]), path)
    return {"trips": np.array(30_000), "x": np.ones(1, np.float32)}


def many_ports(path: Path) -> Feed:
    numbers = range(2000)
    nodes = [helper.make_node("Relu", [f"x{n}"], [f"y{n}"]) for n in numbers]
    inputs, outputs = ([floats(f"{prefix}{n}", [4]) for n in numbers] for prefix in "xy")
    save(helper.make_graph(nodes, "ports", inputs, outputs), path)
    return {f"x{n}": np.full(4, n, np.float32) for n in reversed(numbers)}


MODELS = {
    "1.5 GiB of f32 weights": float_weights,
    "600 MB of 4-bit weights": four_bit_weights,
    "30,000 trips of `Concat`": growing_loop,
    "2,000 inputs and outputs": many_ports,
}


def measure(path: Path, feed: Feed, load: Loader, threads: int) -> Measured:
    __import__(load.__name__)
    peak = Peak()
    began = time.perf_counter()
    session = load(path, threads)
    answer = session.run(feed)[-1]
    start = time.perf_counter() - began
    times = []
    for _ in range(5):
        began = time.perf_counter()
        session.run(feed)
        times.append(time.perf_counter() - began)
    return Measured(start, statistics.median(times), peak.bytes(), np.array(answer))


def print_scale(threads: int, rounds: int) -> None:
    print_heading(["File, MB", "Peak, MB", "Start, ms", "A call, ms"])
    for name, write in MODELS.items():
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "model.onnx")
            feed = isolated(name, write, path)
            loaders = (sessions.enco, sessions.onnxruntime)
            turns = [
                [isolated(name, measure, path, feed, load, threads) for load in loaders]
                for _ in range(rounds)
            ]
            size = path.stat().st_size
        ours, theirs = (engine.answer for engine in turns[0])
        if np.linalg.norm(ours - theirs) > 1e-3 * np.linalg.norm(theirs):
            raise SystemExit(f"{name}: enco and ONNX Runtime give different answers")
        cells = [
            medians(turns, *cell)
            for cell in [("peak", 1e-6, ",.0f"), ("start", 1e3, ",.0f"), ("call", 1e3, ".1f")]
        ]
        print_row([name, f"{size / 1e6:,.1f}", *cells])
    print("\nEach pair is enco / ONNX Runtime. The start includes the first call.")
