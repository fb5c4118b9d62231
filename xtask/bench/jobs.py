"""Whole jobs, where nearly every call has a new shape: the start, the calls, and what a new shape adds to one.

A job is a folder with `model.onnx` and its requests `item_0.npz`, `item_1.npz` and so on, which hold the inputs
by name. A request for a decoder holds the ids `prompt` and `tokens` instead. Those are fed one by one, with each
`present` output as the next `past` input. An encoder-decoder has `encoder_model.onnx` and
`decoder_model_merged.onnx`. The first request belongs to the start.
"""

import itertools
import json
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import sessions
from peers import isolated
from sessions import Feed, Loader, Peak
from table import medians, print_heading, print_row


@dataclass
class Served:
    start: float
    seconds: float
    peak: int


@dataclass
class Call:
    is_new: bool
    # Of each repeat.
    times: list[float]


class Job:
    def __init__(self, folder: Path, load: Loader, threads: int) -> None:
        self.folder = folder
        self.sessions = {path.stem: load(path, threads) for path in sorted(folder.glob("*.onnx"))}
        self.repeats = 1
        self.calls: list[Call] = []
        self.seen: set[object] = set()

    def call(self, name: str, feed: Feed) -> Feed:
        session = self.sessions[name]
        feed = {key: feed[key] for key in session.inputs}
        shapes = (name, *(x.shape for x in feed.values()))
        call = Call(shapes not in self.seen, [])
        self.seen.add(shapes)
        self.calls.append(call)
        outputs: list[np.ndarray] = []
        for _ in range(self.repeats):
            outputs.clear()
            start = time.perf_counter()
            outputs = session.run(feed)
            call.times.append(time.perf_counter() - start)
        return dict(zip(session.outputs, outputs, strict=True))

    def serve(self, request: Feed) -> None:
        if "prompt" not in request:
            self.call("model", request)
            return
        decoder = "model"
        feed = dict(request)
        if "encoder_model" in self.sessions:
            decoder = "decoder_model_merged"
            feed["encoder_hidden_states"] = self.call("encoder_model", request)["last_hidden_state"]
            feed["encoder_attention_mask"] = request.get("attention_mask", np.zeros(0))
        cache = empty_cache(self.folder)
        feed |= {name: cache for name in self.sessions[decoder].inputs if "past" in name}
        seen = 0
        for ids in (request["prompt"], *request["tokens"][:, None]):
            positions = np.arange(seen, seen + len(ids))
            feed |= {
                "input_ids": ids[None],
                "position_ids": positions[None],
                "cache_position": positions,
                "attention_mask": np.ones((1, seen + len(ids)), np.int64),
                "use_cache_branch": np.array([seen > 0]),
            }
            feed |= pasts(self.call(decoder, feed), is_first=seen == 0)
            seen += len(ids)


def pasts(outputs: Feed, is_first: bool) -> Feed:
    """A merged decoder gives the keys and values of its encoder only once."""
    names = [name for name in outputs if "present" in name and (is_first or ".encoder." not in name)]
    return {name.replace("present", "past_key_values"): outputs[name] for name in names}


def empty_cache(folder: Path) -> np.ndarray:
    if (path := folder / "genai_config.json").exists():
        config = json.loads(path.read_text())["model"]["decoder"]
        return np.zeros((1, config["num_key_value_heads"], 0, config["head_size"]), np.float32)
    config = json.loads((folder / "config.json").read_text())

    def setting(*keys: str) -> int:
        return next((config[key] for key in keys if config.get(key)), 0)

    heads = setting("num_attention_heads", "decoder_attention_heads", "num_heads", "n_head")
    width = setting("head_dim", "d_kv") or setting("hidden_size", "d_model", "n_embd") // heads
    return np.zeros((1, setting("num_key_value_heads") or heads, 0, width), np.float32)


def requests(folder: Path) -> list[Feed]:
    paths = (folder / f"item_{n}.npz" for n in itertools.count())
    return [dict(np.load(path)) for path in itertools.takewhile(Path.exists, paths)]


def serve(folder: Path, load: Loader, threads: int) -> Served:
    __import__(load.__name__)
    first, *others = requests(folder)
    peak = Peak()
    began = time.perf_counter()
    job = Job(folder, load, threads)
    job.serve(first)
    start = time.perf_counter() - began
    job.calls.clear()
    for request in others:
        job.serve(request)
    return Served(start, sum(call.times[0] for call in job.calls), peak.bytes())


def new_shapes(folder: Path, threads: int) -> tuple[float, float]:
    """The means of a call's time at shapes that it has just met, and of what they added when they were new.

    The requests go from the largest to the smallest, of which the first only sets the memory aside.
    """
    job = Job(folder, sessions.enco, threads)
    first, *others = sorted(requests(folder), key=lambda request: -sum(x.size for x in request.values()))
    job.serve(first)
    job.calls.clear()
    job.repeats = 3
    for request in others:
        job.serve(request)
    calls = [call.times for call in job.calls if call.is_new] or [call.times for call in job.calls]
    known = statistics.mean(statistics.mean(later) for _, *later in calls)
    return known, statistics.mean(times[0] for times in calls) - known


def print_jobs(parent: Path, threads: int, rounds: int) -> None:
    pairs = ["Calls, s", "Start, s", "Peak, MB"]
    print_heading(["Speed-up", *pairs, "A call, ms", "A new shape adds, ms"], "Job")
    speedups = []
    for folder in sorted(path.parent for path in parent.glob("*/item_0.npz")):
        loaders = (sessions.enco, sessions.onnxruntime)
        turns = [
            [isolated(folder.name, serve, folder, load, threads) for load in loaders] for _ in range(rounds)
        ]
        speedups.append(statistics.median(theirs.seconds / ours.seconds for ours, theirs in turns))
        cells = [
            medians(turns, *cell)
            for cell in [("seconds", 1, ".2f"), ("start", 1, ".3f"), ("peak", 1e-6, ".0f")]
        ]
        call, added = isolated(folder.name, new_shapes, folder, threads)
        print_row([folder.name, f"{speedups[-1]:.2f}x", *cells, f"{1e3 * call:.1f}", f"{1e3 * added:.2f}"])
    if not speedups:
        raise SystemExit(f"{parent} has no folder with an item_0.npz")
    print_row(["Geometric mean", f"{statistics.geometric_mean(speedups):.2f}x", *[""] * 5])
    print("\nEach pair is enco / ONNX Runtime.")
