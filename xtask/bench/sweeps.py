"""Single operators and short idioms at the sizes of real networks: ONNX's in floats, and TFLite's in 8 bits."""

from collections.abc import Iterator
from pathlib import Path

import sweep_onnx
import sweep_tflite

SWEEPS = {"onnx": sweep_onnx.models, "tflite": sweep_tflite.models}


def write(sweep: str, folder: Path) -> Iterator[tuple[str, Path]]:
    for name, content in SWEEPS[sweep]():
        path = folder / f"{name}.{sweep}"
        path.write_bytes(content)
        yield name, path
