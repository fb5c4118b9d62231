"""The RAM of a compiled model, and the arena that TensorFlow Lite Micro needs for it."""

import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from peers import PEERS, PeerFailed, isolated
from race import NotMeasured, Race

# The interpreter is given plenty, and reports how much of it was used.
OFFERED_BYTES = 1 << 28


def measure(enco: Path, model: Path, hints: list[dict[str, Any]], scratch: Path) -> tuple[int, int]:
    """TFLite Micro's bytes and enco's. Both include the inputs and outputs, and neither the stack."""
    try:
        theirs = isolated("TFLite Micro", micro_arena, model)
    except PeerFailed as failure:
        raise NotMeasured(str(failure)) from None
    race = Race(enco, model, 1, scratch, flags=("--optimize=size",))
    litert = next(peer for peer in PEERS if ".tflite" in peer.suffixes)
    race.check(litert, *race.make_inputs(hints))
    report = race.call("compile", "--emit=rust", "--name=net", f"--output={scratch / 'net'}")
    return theirs, number_after("RAM", report)


def micro_arena(model: Path) -> int:
    from tflite_micro.python.tflite_micro.runtime import Interpreter, InterpreterConfig

    # The package spells its parameter so.
    interpreter = Interpreter.from_file(
        str(model), arena_size=OFFERED_BYTES, intrepreter_config=InterpreterConfig.kAllocationRecording
    )
    # Its native code prints the figures and does not return them.
    with tempfile.NamedTemporaryFile() as printed:
        os.dup2(printed.fileno(), sys.stderr.fileno())
        interpreter.print_allocations()
        return number_after("Arena allocation total", Path(printed.name).read_text())


def number_after(label: str, text: str) -> int:
    found = re.search(rf"{label} +(\d+)", text)
    if not found:
        raise NotMeasured(f"found no {label!r} in {text!r}")
    return int(found[1])
