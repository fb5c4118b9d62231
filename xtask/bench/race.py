"""Checks enco's answer for one model, then times it in turns with the peers."""

import json
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from peers import PEERS, Arrays, Peer, PeerFailed

# Of timing, per engine and round. A shared core can slow down for seconds, which short turns spread evenly.
SECONDS = 0.2
# How far a float may be off, as a share of its output's largest, and the distance that always passes.
FLOAT_PRECISION = 1e-4
FLOAT16_PRECISION = 4e-3
NEGLIGIBLE = 1e-7


class NotMeasured(Exception):
    """enco refused the model or answered wrongly, or there is no peer to compare it with."""


@dataclass
class Result:
    """Times are milliseconds, one for each round."""

    ours: list[float]
    theirs: dict[Peer, list[float]]
    share_of_peak: float

    def speedup(self) -> float:
        """Over the fastest peer. Only times of the same round are divided."""
        return min(statistics.median(np.divide(times, self.ours)) for times in self.theirs.values())


@dataclass
class Race:
    enco: Path
    model: Path
    threads: int
    scratch: Path
    flags: tuple[str, ...] = ()

    def run(self, hints: list[dict[str, Any]], rounds: int) -> Result:
        peers = [peer for peer in PEERS if self.model.suffix.lower() in peer.suffixes]
        if not peers:
            raise NotMeasured("no peer reads this format")
        inputs, feed = self.make_inputs(hints)
        self.check(peers[0], inputs, feed)

        bench = ["bench", "--json", f"--seconds={SECONDS}", *feed]
        ours: list[float] = []
        theirs: dict[Peer, list[float]] = {peer: [] for peer in peers}
        for _ in range(rounds):
            ours.append(json.loads(self.call(*bench))["median_ms"])
            for peer in list(theirs):
                try:
                    theirs[peer].append(peer.milliseconds(self.model, inputs, self.threads, SECONDS))
                except PeerFailed as failure:
                    print(f"{self.model.name} goes on without {failure}", file=sys.stderr)
                    del theirs[peer]
        if not theirs:
            raise NotMeasured("every peer failed")
        return Result(ours, theirs, json.loads(self.call(*bench, "--profile"))["share_of_peak"])

    def make_inputs(self, hints: list[dict[str, Any]]) -> tuple[Arrays, list[str]]:
        """Noise for each input, and the arguments that give it to enco."""
        ports = json.loads(self.call("inspect", "--json"))["inputs"]
        hints = hints or [{}] * len(ports)
        rng = np.random.default_rng(0)
        inputs = [noise(port | hint, rng) for port, hint in zip(ports, hints, strict=True)]
        paths = [self.scratch / f"input_{n}.npy" for n in range(len(inputs))]
        for path, x in zip(paths, inputs, strict=True):
            np.save(path, x)
        return inputs, [f"--input={path}" for path in paths]

    def check(self, peer: Peer, inputs: Arrays, feed: list[str]) -> None:
        self.call("run", f"--output={self.scratch}", *feed)
        try:
            plain, fast = (peer.answer(self.model, inputs, plain) for plain in (True, False))
        except PeerFailed as failure:
            raise NotMeasured(f"no answer to check against, from {failure}") from None
        if (count := len(list(self.scratch.glob("output_*.npy")))) != len(plain):
            raise NotMeasured(f"{count} outputs, and {peer.name} has {len(plain)}")
        for n, (wanted, other) in enumerate(zip(plain, fast, strict=True)):
            if complaint := mismatch(np.load(self.scratch / f"output_{n}.npy"), wanted, other):
                raise NotMeasured(f"output {n} differs from {peer.name}'s: {complaint}")

    def call(self, task: str, *options: str) -> str:
        command = [str(self.enco), task, str(self.model), f"--threads={self.threads}", *self.flags, *options]
        done = subprocess.run(command, check=False, capture_output=True, text=True)
        if done.returncode != 0:
            raise NotMeasured(" ".join(done.stderr.split()) or f"enco ended with status {done.returncode}")
        return done.stdout


def noise(port: dict[str, Any], rng: np.random.Generator) -> np.ndarray:
    """Open axes have length 1. Integers that are not quantised are 1, which is valid as a mask or an index."""
    shape = [length if isinstance(length, int) else 1 for length in port["shape"]]
    dtype = np.dtype(port["type"])
    if dtype.kind == "f":
        return rng.uniform(-1, 1, shape).astype(dtype)
    if port.get("range"):
        low, high = port["range"]
    elif port["scale"]:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    else:
        low = high = 1
    return rng.integers(low, high, shape, endpoint=True).astype(dtype)


def mismatch(got: np.ndarray, wanted: np.ndarray, other: np.ndarray) -> str | None:
    """Integers must be exact. Floats may stray twice as far as the peer's fast answer, `other`, does."""
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return f"{got.dtype}{list(got.shape)} for {wanted.dtype}{list(wanted.shape)}"
    if wanted.dtype.kind != "f":
        return None if np.array_equal(got, wanted) else f"{np.sum(got != wanted)} of {got.size} integers"
    precision = FLOAT16_PRECISION if wanted.dtype == np.float16 else FLOAT_PRECISION
    limit = max(2 * largest(other - wanted), precision * largest(wanted), NEGLIGIBLE)
    if np.allclose(got, wanted, rtol=10 * precision, atol=limit, equal_nan=True):
        return None
    return f"off by {np.abs(got - wanted).max():.3g}, limit {limit:.3g}"


def largest(values: np.ndarray) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))
