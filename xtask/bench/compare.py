"""Times enco beside LiteRT, ONNX Runtime and OpenVINO, and prints a Markdown table.

Engines take short turns on the same cores, each in a process of its own, so keep the machine otherwise idle.
Times and speed-ups are medians over the rounds. A model that enco answers wrongly is not timed. With --ram,
the table has RAM beside TensorFlow Lite Micro's instead. The public models, with their sources and licences, are
in xtask/bench/models.toml. --jobs and --scale time the Python module beside ONNX Runtime's; xtask/bench/jobs.py
says what a job is. Needs Linux and Python 3.11 or later.
"""

import argparse
import os
import platform
import re
import statistics
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import ram
import sweeps
from catalogue import public_models
from jobs import print_jobs
from peers import PEERS
from race import NotMeasured, Race, Result
from scale import print_scale
from table import print_heading, print_row

BUILT = Path(__file__).resolve().parents[2] / "target/release/enco"
PACKAGE = BUILT.parents[1] / "bench/package"
COLUMNS = ["enco", *(peer.name for peer in PEERS), "Speed-up", "Share of peak"]

# A model's name, its file, and what that leaves open about each input.
Entrant = tuple[str, Path, list[dict[str, Any]]]


def main() -> int:
    cores = sorted(os.sched_getaffinity(0))
    args = arguments(len(cores))
    os.sched_setaffinity(0, cores[: args.threads])
    if args.jobs or args.scale:
        sys.path.insert(0, str(args.package))
        if args.jobs:
            print_jobs(args.jobs, args.threads, args.rounds)
        else:
            print_scale(args.threads, args.rounds)
        print(f"Medians over {args.rounds} round(s) on {args.threads} thread(s) of {processor()}.")
        return 0

    if args.operators:
        with tempfile.TemporaryDirectory() as folder:
            models = sweeps.write(args.operators, Path(folder))
            return report(
                print_speed([(name, path, []) for name, path in models if args.only.search(name)], args)
            )

    table = "ram" if args.ram else "speed"
    listed = [model for model in public_models() if table in model.tables]
    entrants = [(model.name, model.fetch(), model.inputs) for model in listed if args.only.search(model.name)]
    entrants += [(str(path), path, []) for path in args.models]
    if not entrants:
        raise SystemExit("--only matches none of " + ", ".join(model.name for model in listed))

    return report(print_ram(entrants, args.enco) if args.ram else print_speed(entrants, args))


def report(failures: list[str]) -> int:
    for line in failures:
        print(f"\n{line}")
    return int(bool(failures))


def print_speed(entrants: list[Entrant], args: argparse.Namespace) -> list[str]:
    """Returns a line for each model that is left out."""
    print_heading(COLUMNS)
    speedups = []
    failures = []
    for name, path, hints in entrants:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                result = Race(args.enco, path, args.threads, Path(scratch)).run(hints, args.rounds)
        except NotMeasured as failure:
            failures.append(f"{name} was not timed: {failure}")
            continue
        speedups.append(result.speedup())
        print_row([name, *cells(result)])
    if speedups:
        mean = statistics.geometric_mean(speedups)
        print_row(["Geometric mean", *[""] * (len(COLUMNS) - 2), f"{mean:.2f}x", ""])
    versions = ", ".join(f"{peer.name} {version(peer.package)}" for peer in PEERS)
    print(f"\nMilliseconds over {args.rounds} round(s) on {args.threads} thread(s) of {processor()}.")
    print(f"The speed-up is over the fastest of {versions}.")
    return failures


def print_ram(entrants: list[Entrant], enco: Path) -> list[str]:
    """Returns a line for each model that is left out."""
    print_heading(["TFLite Micro", "enco", "Ratio"])
    ratios = []
    failures = []
    for name, path, hints in entrants:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                theirs, ours = ram.measure(enco, path, hints, Path(scratch))
        except NotMeasured as failure:
            failures.append(f"{name} was not measured: {failure}")
            continue
        ratios.append(theirs / ours)
        print_row([name, f"{theirs:,}", f"{ours:,}", f"{ratios[-1]:.2f}"])
    if ratios:
        print_row(["Geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}"])
        print(
            f"\nBytes with inputs and outputs, on {processor()}. TFLite Micro is {version('tflite-micro')}."
        )
    return failures


def arguments(cores: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser("cargo xtask bench", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("models", type=Path, nargs="*", metavar="MODEL", help="further files; open axes get length 1")
    add("--enco", type=Path, default=BUILT, metavar="PATH", help="time this binary instead of building one")
    add(
        "--package",
        type=Path,
        default=PACKAGE,
        metavar="DIR",
        help="likewise, a folder with the Python module",
    )
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--ram", action="store_true", help="compare RAM instead of time; needs x86-64")
    instead("--jobs", type=Path, metavar="DIR", help="serve each job in this folder")
    instead("--operators", choices=sweeps.SWEEPS, help="time single operators of this format")
    instead("--scale", action="store_true", help="run models with huge weights, long loops and many ports")
    add("--threads", type=int, default=1, metavar="N", help="for every engine (default: 1)")
    add("--rounds", type=int, default=11, metavar="N", help="turns for every engine (default: 11)")
    add(
        "--only",
        type=re.compile,
        default="",
        metavar="REGEX",
        help="of the public models or the operators; '^$' for none",
    )
    args = parser.parse_args()
    if not 1 <= args.threads <= cores:
        parser.error(f"--threads must be between 1 and {cores}, the number of cores")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    for path in () if args.jobs or args.scale else (args.enco, *args.models):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    args.enco = args.enco.resolve()
    return args


def cells(result: Result) -> list[str]:
    times = [result.ours, *(result.theirs.get(peer) for peer in PEERS)]
    medians = [f"{statistics.median(rounds):.4g}" if rounds else "" for rounds in times]
    return [*medians, f"{result.speedup():.2f}x", f"{result.share_of_peak:.0%}"]


def processor() -> str:
    name = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return name[1] if name else platform.machine()


if __name__ == "__main__":
    sys.exit(main())
