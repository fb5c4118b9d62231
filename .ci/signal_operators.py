"""Compares each signal operator with TensorFlow Lite Micro's, on random options and inputs.

Usage: signal_operators.py ENCO, with tests/models on PYTHONPATH.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from tflite_micro.python.tflite_micro import runtime
from tflite_writer import Writer, type_code

ROUNDS = 12
rng = np.random.default_rng(0)


@dataclass
class Case:
    operator: str
    inputs: list[np.ndarray]
    outputs: list[tuple[str, list[int]]]
    options: dict[str, int] = field(default_factory=dict)
    # What TensorFlow Lite Micro writes of the first output.
    written: slice = field(default_factory=lambda: slice(None))


def main(enco: str) -> None:
    compared = 0
    for n in range(ROUNDS):
        for case in [*spectra(n), *levels(), *streams()]:
            with tempfile.TemporaryDirectory() as folder:
                compare(enco, case, Path(folder))
            compared += 1
    print(f"{compared} signal operators agree with TensorFlow Lite Micro")


def compare(enco: str, case: Case, folder: Path) -> None:
    """Runs both several times on the same inputs, so that state counts, and compares the last outputs."""
    model = Writer()
    inputs = [model.tensor(f"x{n}", x.dtype.name, x.shape) for n, x in enumerate(case.inputs)]
    outputs = [model.tensor(f"y{n}", *output) for n, output in enumerate(case.outputs)]
    model.signal(case.operator, inputs, outputs, **case.options)
    file = model.finish(inputs, outputs)
    (folder / "model.tflite").write_bytes(file)

    runs = between(1, 7)
    peer = runtime.Interpreter.from_bytes(file, arena_size=1 << 20)
    for _ in range(runs):
        for n, x in enumerate(case.inputs):
            peer.set_input(x, n)
        peer.invoke()
    command = [enco, "run", f"{folder}/model.tflite", "-o", f"{folder}/out", "--repeat", str(runs)]
    for n, x in enumerate(case.inputs):
        np.save(folder / f"{n}.npy", x)
        command += ["-i", f"{folder}/{n}.npy"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    is_valid = case.outputs[-1][0] != "bool" or peer.get_output(1)
    for n in range(0 if is_valid else 1, len(outputs)):
        found = np.load(folder / f"out/output_{n}.npy")
        expected = peer.get_output(n)
        assert found.shape == expected.shape, (case, found.shape)
        if n == 0:
            found, expected = found[case.written], expected[case.written]
        if found.dtype == np.float32:
            assert abs(found - expected).max() <= 1e-5 * abs(expected).max(), case
        else:
            np.testing.assert_array_equal(found, expected, f"{case} after {runs} runs")


def between(low: int, high: int) -> int:
    return int(rng.integers(low, high + 1))


def numbers(dtype: str, *shape: int) -> np.ndarray:
    """Of all magnitudes, with the ends of the type's range among them."""
    if dtype == "float32":
        return rng.normal(size=shape).astype(dtype)
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    ends = rng.choice(np.array([limits.min, limits.max], dtype), shape)
    values = np.where(rng.random(shape) < 0.1, ends, values)
    return values >> rng.integers(0, between(1, limits.bits), shape, dtype)


def spectra(n: int) -> Iterator[Case]:
    size = between(1, 40)
    inputs = [numbers("int16", 3, size), numbers("int16", size)]
    yield Case("Window", inputs, [("int16", [3, size])], {"shift": between(0, 16)})
    quiet = numbers("int16", size) >> between(0, 15)
    for x in (numbers("int16", size), quiet, np.zeros_like(quiet), np.array([9000, -32768, 5], np.int16)):
        yield Case("FftAutoScale", [x], [("int16", [len(x)]), ("int32", [])])
    # The peer crashes on a length with a prime factor above 5.
    smooth = 2 ** between(2, 4) * 3 ** between(0, 2) * 5 ** between(0, 1)
    for dtype, length in (("int16", 4 << n), ("float32", smooth)):
        options = {"T": type_code(dtype), "fft_length": length}
        samples = between(length // 2, length)
        yield Case("Rfft", [numbers(dtype, 2, samples)], [(dtype, [2, length + 2])], options)
        yield Case("Irfft", [numbers(dtype, 2, length + 2)], [(dtype, [2, length])], options)
    start, end = between(0, 9), between(90, 99)
    options = {"start_index": start, "end_index": end}
    yield Case("Energy", [numbers("int16", 198)], [("uint32", [99])], options, slice(start, end))


def levels() -> Iterator[Case]:
    size = 2000
    bands = [rng.integers(0, 20, 9, np.int16) for _ in range(3)]
    inputs = [numbers("uint32", 40), numbers("int16", 40), numbers("int16", 40), *bands]
    yield Case("FilterBank", inputs, [("uint64", [8])], {"num_channels": 8})
    inputs = [numbers("uint64", size), np.array(between(0, 3), np.int32)]
    yield Case("FilterBankSquareRoot", inputs, [("uint32", [size])])
    weights = ["smoothing", "one_minus_smoothing", "alternate_smoothing", "alternate_one_minus_smoothing"]
    options = {name: between(0, 1 << 14) for name in [*weights, "min_signal_remaining"]}
    options |= {"smoothing_bits": between(0, 10), "spectral_subtraction_bits": between(13, 15)}
    options |= {"num_channels": size, "clamping": between(0, 1) == 1}
    yield Case("FilterBankSpectralSubtraction", [numbers("uint32", size)], [("uint32", [size])] * 2, options)
    inputs = [numbers("uint32", size), numbers("uint32", size), numbers("int16", 125)]
    yield Case("PCAN", inputs, [("uint32", [size])], {"snr_shift": between(0, 30)})
    options = {"input_correction_bits": between(0, 4), "output_scale": between(1, 4000)}
    yield Case("FilterBankLog", [numbers("uint32", size)], [("int16", [size])], options)


def streams() -> Iterator[Case]:
    step, frames = between(1, 6), between(1, 3)
    size = step + between(0, 12)
    yield Case("Delay", [numbers("int16", 2, 7)], [("int16", [2, 7])], {"delay_length": between(0, 20)})
    for prefill in (False, True):
        options = {"frame_size": size, "frame_step": step, "prefill": prefill}
        outputs = [("int16", [2, frames, size]), ("bool", [])]
        yield Case("Framer", [numbers("int16", 2, frames * step)], outputs, options)
    for dtype in ("int16", "float32"):
        options = {"T": type_code(dtype), "frame_step": step}
        yield Case("OverlapAdd", [numbers(dtype, 2, frames, size)], [(dtype, [2, frames * step])], options)
    left, right = between(0, 2), between(0, 2)
    options = {"num_channels": 5, "stacker_left_context": left, "stacker_right_context": right}
    options["stacker_step"] = between(1, left + right + 1)
    yield Case("Stacker", [numbers("int16", 5)], [("int16", [5 * (left + right + 1)]), ("bool", [])], options)


if __name__ == "__main__":
    main(sys.argv[1])
