"""Holds `--rounding tflite-micro` to that engine: `micro_rounding.py ENCO CASE_FOLDER...`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from tflite_micro.python.tflite_micro import runtime

RUNS = 3  # So that state shows.


def agrees(enco: str, case: Path) -> bool:
    (model,), x = case.glob("*.tflite"), case / "input_0.npy"
    engine = runtime.Interpreter.from_file(str(model), arena_size=1 << 22)
    for _ in range(RUNS):
        engine.set_input(np.load(x), 0)
        engine.invoke()
    with tempfile.TemporaryDirectory() as out:
        flags = ["--rounding=tflite-micro", f"--repeat={RUNS}"]
        subprocess.run([enco, "run", model, "-i", x, "-o", out, *flags], check=True)
        same = bool(np.array_equal(np.load(Path(out, "output_0.npy")), engine.get_output(0)))
    print(case.name, "agrees" if same else "DIFFERS")
    return same


if __name__ == "__main__":
    verdicts = [agrees(sys.argv[1], Path(case)) for case in sys.argv[2:]]
    sys.exit(not verdicts or not all(verdicts))
