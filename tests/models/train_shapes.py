"""Trains the sample classifier on images that it draws, and writes the sample's files beside this script."""

import tempfile
from collections import Counter
from pathlib import Path

import litert_torch
import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.tools import flatbuffer_utils
from ai_edge_quantizer import quantizer, recipe
from PIL import Image
from torch import nn

HERE = Path(__file__).resolve().parent
LABELS = ("circle", "square", "triangle", "cross")
SIDE = 32
SEED = 0
STEPS = 1500
BATCH = 64
CALIBRATION_IMAGES = 200
HELD_OUT_IMAGES = 2000


def main() -> None:
    # One thread keeps the order of float additions, and so the weights, the same from run to run.
    torch.set_num_threads(1)
    torch.manual_seed(SEED)
    training, calibration, held_out = np.random.default_rng(SEED).spawn(3)

    net = train(training)
    model = HERE / "shapes.tflite"
    convert(net, draw(calibration, CALIBRATION_IMAGES)[0], model, "image")

    images, labels = draw(held_out, HELD_OUT_IMAGES)
    inputs, outputs = run_reference(model, images)
    right = int((outputs.argmax(axis=1) == labels).sum())
    print(f"int8 model: {model.stat().st_size} bytes, {right} of {len(labels)} held-out images right")
    print(f"the sample input is a {LABELS[labels[0]]}; the answer is {outputs[0]}")
    np.save(HERE / "shapes_input.npy", inputs[:1])
    np.save(HERE / "shapes_output.npy", outputs[:1])
    (HERE / "shapes_labels.txt").write_text("".join(f"{label}\n" for label in LABELS))
    save_pictures(images, labels)


def save_pictures(images: np.ndarray, labels: np.ndarray) -> None:
    """The first image of each class, as a PNG."""
    (HERE / "pictures").mkdir(exist_ok=True)
    for number, label in enumerate(LABELS):
        pixels = np.rint(255 * images[labels == number][0]).astype(np.uint8)
        Image.fromarray(pixels).save(HERE / "pictures" / f"{label}.png")


def draw(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy RGB images in [0, 1] of one shape each, at any place, size and angle, and their labels."""

    def uniform(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, (count, 1, 1))

    labels = rng.integers(len(LABELS), size=count)
    rows, columns = np.mgrid[:SIDE, :SIDE] - (SIDE - 1) / 2
    down, across, angle = rows - uniform(-4, 4), columns - uniform(-4, 4), uniform(0, 2 * np.pi)
    x = across * np.cos(angle) + down * np.sin(angle)
    y = down * np.cos(angle) - across * np.sin(angle)
    radius = uniform(7, 12)
    far, near = np.maximum(abs(x), abs(y)), np.minimum(abs(x), abs(y))
    # For each label, how many pixels a point lies outside the shape.
    outside = [
        np.hypot(x, y) - 0.85 * radius,
        far - 0.75 * radius,
        np.maximum(-y, y / 2 + abs(x) * np.sqrt(3) / 2) - 0.5 * radius,
        np.maximum(far - radius, near - 0.25 * radius),
    ]
    coverage = np.clip(0.5 - np.choose(labels[:, None, None], outside), 0, 1)
    planes = [uniform(0.0, 0.3) + coverage * uniform(0.2, 0.7) for _ in "RGB"]
    images = np.stack(planes, axis=3) + rng.normal(0, 0.08, (count, SIDE, SIDE, 3))
    return np.clip(images, 0, 1).astype(np.float32), labels


class Net(nn.Module):
    """Small, but with something for every pass to do: padding to fold, a residual block and a pool."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(layer(3, 16, 3, stride=2), nn.ReLU())
        self.block = nn.Sequential(layer(16, 16, 3, groups=16), nn.ReLU6(), layer(16, 16, 1))
        self.head = nn.Sequential(nn.MaxPool2d(2), layer(16, 32, 3), nn.ReLU())
        self.classes = nn.Linear(32, len(LABELS))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        x = self.stem(images.permute(0, 3, 1, 2))
        x = self.head(x + self.block(x))
        # Averaging with the channels last lets the converter drop every transposition.
        return self.classes(x.permute(0, 2, 3, 1).mean((1, 2)))


def layer(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def train(rng: np.random.Generator) -> nn.Module:
    """Every step sees new images. The result gives probabilities."""
    net = Net()
    optimiser = torch.optim.AdamW(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=0.02, total_steps=STEPS)
    for _ in range(STEPS):
        images, labels = map(torch.from_numpy, draw(rng, BATCH))
        optimiser.zero_grad()
        # Smoothing keeps the answers off the ends of int8, where they would hide a rounding mistake.
        nn.functional.cross_entropy(net(images), labels, label_smoothing=0.1).backward()
        optimiser.step()
        schedule.step()
    return nn.Sequential(net, nn.Softmax(dim=1)).eval()


def convert(net: nn.Module, images: np.ndarray, path: Path, input_name: str) -> None:
    """Writes a model that is int8 from input to output, with ranges measured on `images`."""
    with tempfile.TemporaryDirectory() as folder:
        float_path = f"{folder}/float.tflite"
        litert_torch.convert(net, (torch.from_numpy(images[:1]),)).export(float_path)
        to_int8 = quantizer.Quantizer(float_path, recipe.static_wi8_ai8())
        ranges = to_int8.calibrate({"serving_default": [{"args_0": image[None]} for image in images]})
        model = flatbuffer_utils.convert_bytearray_to_object(to_int8.quantize(ranges).quantized_model)
    rename_tensors(model, input_name, "probabilities")
    flatbuffer_utils.write_model(model, str(path))


def rename_tensors(model: schema.ModelT, source: str, output: str) -> None:
    """Names each tensor after its operator, since the converter's names run to hundreds of characters."""
    graph, signature = model.subgraphs[0], model.signatureDefs[0]
    seen: Counter[str] = Counter()
    for operator in graph.operators:
        kind = flatbuffer_utils.opcode_to_name(model, operator.opcodeIndex).lower().removesuffix("_2d")
        seen[kind] += 1
        name = f"{kind}{seen[kind]}"
        graph.tensors[operator.outputs[0]].name = name
        roles = {"pad": ["amounts"], "mean": ["axes"], "reshape": ["shape"]}.get(kind, ["weights", "bias"])
        for role, index in zip(roles, operator.inputs[1:], strict=False):
            if model.buffers[graph.tensors[index].buffer].data is not None:
                graph.tensors[index].name = f"{name}.{role}"
    graph.tensors[graph.inputs[0]].name = signature.inputs[0].name = source
    graph.tensors[graph.outputs[0]].name = signature.outputs[0].name = output


def run_reference(model: Path, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The images as the model's int8 input, and what LiteRT's reference kernels answer for each."""
    interpreter = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    scale, zero_point = source["quantization"]
    inputs = np.clip(np.rint(images / scale) + zero_point, -128, 127).astype(np.int8)
    outputs = []
    for image in inputs:
        interpreter.set_tensor(source["index"], image[None])
        interpreter.invoke()
        outputs.append(interpreter.get_tensor(result["index"])[0])
    return inputs, np.stack(outputs)


if __name__ == "__main__":
    main()
