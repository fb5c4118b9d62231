"""Trains a keyword spotter on speech that espeak-ng makes, and writes its files into keywords/."""

import io
import subprocess
import wave
from pathlib import Path

import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter
from front_end import CHANNELS, HOP, RATE, STEPS_PER_NEPER, front_end
from tflite_micro.python.tflite_micro import runtime
from torch import nn
from train_shapes import convert, run_reference

FOLDER = Path(__file__).resolve().parent / "keywords"
LABELS = ("silence", "unknown", "yes", "no")
COMMANDS = ("up", "down", "left", "right", "on", "off", "stop", "go")
DIGITS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
OTHER_WORDS = (*COMMANDS, *DIGITS, "cat", "bed")
ACCENTS = ("en-us", "en-gb", "en-gb-scotland", "en-gb-x-rp", "en-029")
TRAINING_VOICES = ("m1", "m2", "m3", "m4", "m5", "m6", "f1", "f2", "f3", "f4", "klatt", "klatt2")
HELD_OUT_VOICES = ("m7", "f5", "klatt3")
FRAMES = RATE // HOP
SEED = 0
STEPS = 1200
BATCH = 64
# Each utterance is used in several clips, since making one starts a process.
CLIPS_PER_UTTERANCE = 4


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(SEED)
    training, held_out = np.random.default_rng(SEED).spawn(2)
    FOLDER.mkdir(exist_ok=True)

    clips, labels = record(training, TRAINING_VOICES, 800)
    features = listen(clips)
    classifier = FOLDER / "classifier.tflite"
    convert(train(training, features, labels), features[:400], classifier, "features")
    (source,) = Interpreter(str(classifier)).get_input_details()
    (FOLDER / "front_end.tflite").write_bytes(front_end(source["quantization"]))

    clips, labels = record(held_out, HELD_OUT_VOICES, 100)
    _, scores = run_reference(classifier, listen(clips))
    print(f"{int((scores.argmax(axis=1) == labels).sum())} of {len(labels)} held-out clips right")
    with wave.open(str(FOLDER / "no_unknown_yes.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        for label in ("no", "unknown", "yes"):
            file.writeframes(clips[labels == LABELS.index(label)][0].tobytes())


def record(rng: np.random.Generator, voices: tuple[str, ...], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Clips of a second from `count` utterances, and their labels."""
    labels = np.arange(count) % len(LABELS)
    clips = []
    for label in labels:
        word = rng.choice(OTHER_WORDS) if LABELS[label] == "unknown" else LABELS[label]
        speech = np.zeros(1) if word == "silence" else speak(rng, word, rng.choice(voices))
        clips += [in_a_room(rng, speech) for _ in range(CLIPS_PER_UTTERANCE)]
    return np.stack(clips), labels.repeat(CLIPS_PER_UTTERANCE)


def speak(rng: np.random.Generator, word: str, voice: str) -> np.ndarray:
    """One word with a peak of 1. Its rate is a little off, as if the speaker had another size."""
    command = ["espeak-ng", "--stdout", "-z", "-v", f"{rng.choice(ACCENTS)}+{voice}"]
    command += ["-s", str(rng.integers(100, 190)), "-p", str(rng.integers(20, 80))]
    command += [word + rng.choice([".", "?", "!"])]
    with wave.open(io.BytesIO(subprocess.run(command, check=True, capture_output=True).stdout)) as file:
        samples = np.frombuffer(file.readframes(file.getframerate()), np.int16)
        length = int(len(samples) * RATE / file.getframerate() * rng.uniform(0.88, 1.12))
    speech = np.fft.irfft(np.fft.rfft(samples), length)[:RATE]
    return speech / abs(speech).max()


def in_a_room(rng: np.random.Generator, speech: np.ndarray) -> np.ndarray:
    """A second of int16 samples with the speech anywhere in it, an echo, a coloured microphone and noise."""
    start = rng.integers(RATE - len(speech) + 1)
    dry = np.pad(speech, (start, RATE - start - len(speech))) * 10 ** rng.uniform(3, 4.2)
    echo = rng.normal(0, rng.uniform(0, 0.04), RATE) * np.exp(-np.arange(RATE) / rng.uniform(100, 800))
    echo[0] = 1
    spectrum = np.fft.rfft(dry) * np.fft.rfft(echo)
    spectrum += np.fft.rfft(rng.normal(0, 10 ** rng.uniform(0, 2.2), RATE))
    colour = np.interp(np.linspace(0, 7, len(spectrum)), np.arange(8), 10 ** rng.normal(0, 0.3, 8))
    return np.fft.irfft(spectrum * colour).clip(-32767, 32767).astype(np.int16)


def listen(clips: np.ndarray) -> np.ndarray:
    """The front end's features, from TensorFlow Lite Micro. Two clips in three follow another at once."""
    interpreter = runtime.Interpreter.from_bytes(front_end(), arena_size=1 << 16)
    features = np.empty((len(clips), FRAMES, 1, CHANNELS), np.float32)
    for count, clip in enumerate(np.random.default_rng(SEED).permutation(len(clips))):
        if count % 3 == 0:
            interpreter.reset()
        for frame, samples in enumerate(clips[clip].reshape(FRAMES, HOP)):
            interpreter.set_input(samples, 0)
            interpreter.invoke()
            features[clip, frame] = interpreter.get_output(0) / STEPS_PER_NEPER
    return features


class Net(nn.Module):
    """Convolutions over time, with the mel channels as their channels."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(layer(CHANNELS, 16, 3, 2), layer(16, 16, 5, 2), layer(16, 24, 5, 1))
        self.classes = nn.Linear(24, len(LABELS))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        x = self.layers(features.permute(0, 3, 1, 2))
        return self.classes(x.permute(0, 2, 3, 1).mean((1, 2)))


def layer(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, (size, 1), (stride, 1), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def train(rng: np.random.Generator, features: np.ndarray, labels: np.ndarray) -> nn.Module:
    """The result gives probabilities."""
    net = Net()
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=0.02, total_steps=STEPS)
    for _ in range(STEPS):
        batch = rng.integers(len(labels), size=BATCH)
        scores = net(torch.from_numpy(features[batch]))
        optimiser.zero_grad()
        nn.functional.cross_entropy(scores, torch.from_numpy(labels[batch]), label_smoothing=0.1).backward()
        optimiser.step()
        schedule.step()
    return nn.Sequential(net, nn.Softmax(dim=1)).eval()


if __name__ == "__main__":
    main()
