"""enco and ONNX Runtime behind one interface, as a Python program uses them."""

import ctypes
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

Feed = dict[str, np.ndarray]


@dataclass
class Session:
    inputs: list[str]
    outputs: list[str]
    run: Callable[[Feed], list[np.ndarray]]


# It is named after the module that it needs.
Loader = Callable[[Path, int], Session]


def enco(path: Path, threads: int) -> Session:
    import enco

    model = enco.load(path, threads=threads)
    inputs, outputs = ([port.name for port in ports] for ports in (model.inputs, model.outputs))
    return Session(inputs, outputs, model.session().run)


def onnxruntime(path: Path, threads: int) -> Session:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    inputs, outputs = (
        [port.name for port in ports] for ports in (session.get_inputs(), session.get_outputs())
    )
    return Session(inputs, outputs, lambda feed: session.run(None, feed))


class Peak:
    """The most memory that this process takes from now on, beyond what it has."""

    def __init__(self) -> None:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        self.before = status_bytes("VmRSS")

    def bytes(self) -> int:
        return status_bytes("VmHWM") - self.before


def status_bytes(key: str) -> int:
    return 1024 * int(re.findall(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[0])
