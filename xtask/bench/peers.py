"""The other engines. Every call runs in a new process, since they leave threads spinning and may abort."""

import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

Arrays = list[np.ndarray]
T = TypeVar("T")
MIN_RUNS = 3
WARM_UP_SHARE = 0.1
MAX_REASON_LENGTH = 200


class PeerFailed(Exception):
    """A peer cannot run the model."""


@dataclass
class Engine:
    """`feed` copies the inputs in. `run` is one inference and the only part that is timed."""

    run: Callable[[], object]
    outputs: Callable[[], Arrays]
    feed: Callable[[], object] = lambda: None


def litert(model: Path, inputs: Arrays, threads: int, plain: bool = False) -> Engine:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.BUILTIN_REF if plain else OpResolverType.AUTO
    engine = Interpreter(str(model), num_threads=threads, experimental_op_resolver_type=kernels)
    engine.allocate_tensors()
    slots = [port["index"] for port in engine.get_input_details()]
    return Engine(
        run=engine._interpreter.Invoke,  # The native call, without Python's checks around it.
        outputs=lambda: [engine.get_tensor(port["index"]) for port in engine.get_output_details()],
        feed=lambda: [engine.set_tensor(slot, x) for slot, x in zip(slots, inputs, strict=True)],
    )


def onnxruntime(model: Path, inputs: Arrays, threads: int, plain: bool = False) -> Engine:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    if plain:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    for port, x in zip(session.get_inputs(), inputs, strict=True):
        binding.bind_cpu_input(port.name, x)
    for port in session.get_outputs():
        binding.bind_output(port.name)
    return Engine(run=lambda: session.run_with_iobinding(binding), outputs=binding.copy_outputs_to_cpu)


def openvino(model: Path, inputs: Arrays, threads: int) -> Engine:
    import openvino as ov

    core = ov.Core()
    network = core.read_model(model)
    network.reshape({n: list(x.shape) for n, x in enumerate(inputs)})
    # Left alone it computes in bf16 on processors that have it, which is different work.
    settings = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    for n, x in enumerate(inputs):
        request.set_input_tensor(n, ov.Tensor(x))
    infer = super(ov.InferRequest, request).infer  # The native call, without Python's input dispatch.
    return Engine(
        run=lambda: infer({}, True, False), outputs=lambda: [y.data for y in request.output_tensors]
    )


@dataclass(frozen=True)
class Peer:
    name: str
    package: str
    suffixes: tuple[str, ...]
    load: Callable[..., Engine]

    def answer(self, model: Path, inputs: Arrays, plain: bool) -> Arrays:
        """`plain` asks for reference kernels and no graph rewrites."""
        return isolated(self.name, run_once, self, model, inputs, plain)

    def milliseconds(self, model: Path, inputs: Arrays, threads: int, seconds: float) -> float:
        return isolated(self.name, median_milliseconds, self, model, inputs, threads, seconds)


# A format's own runtime comes before any other peer that reads it.
PEERS = [
    Peer("LiteRT", "ai-edge-litert", (".tflite",), litert),
    Peer("ONNX Runtime", "onnxruntime", (".onnx",), onnxruntime),
    Peer("OpenVINO", "openvino", (".tflite", ".onnx"), openvino),
]


def isolated(peer: str, work: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), silence) as process:
        try:
            return process.submit(work, *arguments).result()
        except Exception as failure:
            reason = " ".join(str(failure).split())
            raise PeerFailed(f"{peer}: {reason[:MAX_REASON_LENGTH]}") from failure


def silence() -> None:
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def run_once(peer: Peer, model: Path, inputs: Arrays, plain: bool) -> Arrays:
    engine = peer.load(model, inputs, 1, plain)
    engine.feed()
    engine.run()
    return engine.outputs()


def median_milliseconds(peer: Peer, model: Path, inputs: Arrays, threads: int, seconds: float) -> float:
    """Warms up and measures as `enco bench` does."""
    engine = peer.load(model, inputs, threads)
    repeat(engine, seconds * WARM_UP_SHARE)
    return 1e3 * statistics.median(repeat(engine, seconds))


def repeat(engine: Engine, seconds: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < MIN_RUNS or time.perf_counter() < deadline:
        engine.feed()
        start = time.perf_counter()
        engine.run()
        times.append(time.perf_counter() - start)
    return times
