"""Runs rapidocr, fastembed and piper-tts unedited on enco and on ONNX Runtime, compares their answers and times them.

It takes the interpreters of two environments that have those packages: one with enco-python and without
onnxruntime, and one the other way round. A job is a process that imports a package, loads its models and serves
all requests. The engines take turns, and each figure is the median over the rounds.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from table import medians, print_heading, print_row

SENTENCES = [
    "The ferry leaves at seven.",
    "Please water the tomatoes before it gets dark.",
    "A narrow path runs along the cliff, past the old lighthouse and down to the beach.",
    "Our train was late again.",
    "She measured the shelf twice, cut the board once, and it was still too short.",
    "Invoices are due within thirty days.",
    "When the snow melts in April, the river rises and covers the lower meadows for a week.",
    "Turn left at the bakery.",
]
# As a share of the largest element, for floats.
TOLERANCE = 1e-4

Serve = Callable[[], np.ndarray]


def rapidocr(threads: int) -> Serve:
    import cv2
    from rapidocr import RapidOCR

    engine = RapidOCR(
        params={"EngineConfig.onnxruntime.intra_op_num_threads": threads, "Global.log_level": "error"}
    )

    def read(lines: list[str]) -> str:
        page = np.full((640, 1120, 3), 255, np.uint8)
        for row, line in enumerate(lines):
            cv2.putText(page, line, (20, 60 + 70 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (0, 0, 0), 2)
        return "\n".join(engine(page).txts)

    return lambda: np.array([read(SENTENCES[first:]) for first in (0, 2, 4, 6)])


def fastembed(threads: int) -> Serve:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), 384, "onnx/model.onnx")
    model = TextEmbedding(name, threads=threads, specific_model_path=str(fetch(name, "config.json").parent))
    texts = [" ".join((2 * SENTENCES)[first : first + count]) for first in range(8) for count in range(1, 9)]
    return lambda: np.array([*model.embed(2 * texts), *(next(model.query_embed(text)) for text in texts)])


def piper(threads: int) -> Serve:
    """It has no option for threads."""
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(fetch("rhasspy/piper-voices", VOICE))
    quiet = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda: np.concatenate(
        [chunk.audio_float_array for chunk in voice.synthesize(" ".join(2 * SENTENCES), quiet)]
    )


JOBS = {job.__name__: job for job in (rapidocr, fastembed, piper)}
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
FILES = {
    "Xenova/all-MiniLM-L6-v2": [
        "onnx/model.onnx",
        "config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "special_tokens_map.json",
    ],
    "rhasspy/piper-voices": [VOICE, f"{VOICE}.json"],
}


def fetch(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file))


@dataclass
class Outcome:
    whole: float
    requests: float
    answer: np.ndarray


def serve(job: str, result: str) -> None:
    requests = JOBS[job](len(os.sched_getaffinity(0)))
    start = time.perf_counter()
    answer = requests()
    np.savez(result, requests=time.perf_counter() - start, answer=answer)


def measure(python: list[str], job: str) -> Outcome:
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "ORT_DISABLE_TELEMETRY": "1"}
    with tempfile.NamedTemporaryFile(suffix=".npz") as result:
        start = time.perf_counter()
        subprocess.run([*python, __file__, "--serve", job, result.name], env=environment, check=True)
        whole = time.perf_counter() - start
        saved = np.load(result.name)
        return Outcome(whole, float(saved["requests"]), saved["answer"])


def compare(ours: np.ndarray, theirs: np.ndarray) -> tuple[bool, str]:
    if ours.shape != theirs.shape:
        return False, "another shape"
    if ours.dtype.kind != "f":
        return (True, "none") if np.array_equal(ours, theirs) else (False, "another text")
    difference = np.abs(ours - theirs).max() / np.abs(theirs).max()
    return bool(difference <= TOLERANCE), f"{difference:.0e}"


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("enco", help="a Python with enco-python")
    parser.add_argument("onnxruntime", help="a Python with onnxruntime")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=JOBS)
    return parser.parse_args()


def main() -> int:
    args = arguments()
    for repository, files in FILES.items():
        for file in files:
            fetch(repository, file)
    engines = [[args.enco, "-m", "enco.onnxruntime"], [args.onnxruntime]]
    print_heading(["Whole job, s", "Speed-up", "Requests alone, s", "Speed-up", "Difference"], "Package")
    agreements = []
    for job in [args.only] if args.only else JOBS:
        turns = [[measure(python, job) for python in engines] for _ in range(args.rounds)]
        cells = []
        for part in ("whole", "requests"):
            speedup = statistics.median(getattr(theirs, part) / getattr(ours, part) for ours, theirs in turns)
            cells += [medians(turns, part, 1, ".2f"), f"{speedup:.2f}x"]
        agrees, difference = compare(*(outcome.answer for outcome in turns[-1]))
        agreements.append(agrees)
        print_row([job, *cells, difference])
    print("\nEach pair is enco / ONNX Runtime.")
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(*sys.argv[2:])
    else:
        sys.exit(main())
