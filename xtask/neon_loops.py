"""Estimates the inner loops of the NEON kernels with llvm-mca: their spills and their share of the multiplier's rate.

It takes the assembly of `neurun-kernels` for AArch64; docs/performance.md has the commands. A loop counts
if it is one block in which a full tile multiplies.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# LLVM describes the Cortex-A76 by the model of an older core. The Neoverse N1 is the same core as the A76, and both
# decode four instructions in a cycle, where that model has three.
CORES = {"Cortex-A76": ["-mcpu=neoverse-n1", "-dispatch=4"], "Neoverse N2": ["-mcpu=neoverse-n2"]}
MULTIPLY = re.compile(r"\s*(fmla|sdot|smmla)\s+v\d+\.4s")
SPILL = re.compile(r"\s*(ld|st)\w*\s+q\d+.*\[sp")
LEAST_MULTIPLIES = 16


@dataclass(frozen=True)
class Loop:
    lines: tuple[str, ...]

    @property
    def multiplies(self) -> list[str]:
        return [line for line in self.lines if MULTIPLY.match(line)]

    @property
    def instruction(self) -> str:
        return self.multiplies[0].split()[0]


def loops(assembly: str) -> Iterator[Loop]:
    for label, block in re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)+)", assembly, re.MULTILINE):
        lines = [line for line in block.splitlines() if not line.lstrip().startswith((".", "//"))]
        branches = [n for n, line in enumerate(lines) if re.search(r"\.LBB\w+$", line)]
        if branches and lines[branches[0]].endswith(label):
            yield Loop(tuple(lines[: branches[0]]))


def cycles(lines: list[str] | tuple[str, ...], core: list[str]) -> float:
    command = ["llvm-mca", "-mtriple=aarch64", *core, "-mattr=+dotprod", "-iterations=200"]
    report = subprocess.run(
        command, input="\n".join(lines), capture_output=True, text=True, check=True
    ).stdout
    return float(re.findall(r"Total Cycles:\s+(\d+)", report)[0])


def is_tile(loop: Loop) -> bool:
    """Whether it only loads, multiplies and counts, as a polynomial or a transform does not."""
    vector = [line for line in loop.lines if re.search(r"\b[vq]\d+", line)]
    others = [
        line
        for line in vector
        if not (MULTIPLY.match(line) or re.match(r"\s*(ld|dup|zip|mov|sshll)", line) or SPILL.match(line))
    ]
    return len(loop.multiplies) >= LEAST_MULTIPLIES and not others


def main() -> int:
    tiles = sorted(
        set(filter(is_tile, loops(Path(sys.argv[1]).read_text()))),
        key=lambda x: (x.instruction, len(x.multiplies)),
    )
    for loop in tiles:
        spills = sum(bool(SPILL.match(line)) for line in loop.lines)
        cores = {
            name: core for name, core in CORES.items() if (name, loop.instruction) != ("Cortex-A76", "smmla")
        }
        shares = {
            name: cycles(loop.multiplies, core) / cycles(loop.lines, core) for name, core in cores.items()
        }
        cells = ", ".join(f"{share:.0%} on a {name}" for name, share in shares.items())
        print(
            f"{len(loop.multiplies):3} {loop.instruction:6} of {len(loop.lines):3}, {spills} spills: {cells}"
        )
    return int(not tiles)


if __name__ == "__main__":
    sys.exit(main())
