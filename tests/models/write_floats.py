"""Writes the float models and the pictures that the quantiser is tested on, beside this script."""

from pathlib import Path

import litert_torch
import numpy as np
import torch
from ai_edge_litert.tools import flatbuffer_utils
from PIL import Image
from torch import Tensor, nn
from train_shapes import HERE, SEED, SIDE, draw, rename_tensors, train

FOLDER = HERE / "float"
PICTURES = 24
CELL = 8
PIXELS_PER_CELL = 160
VOCABULARY = 128
WIDTH = 32


class Uneven(nn.Module):
    """Its channels differ in size by a factor of 100, before gates and in a residual stream."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, 8, 3, 2, 1)
        self.depthwise = nn.Conv2d(8, 8, 3, 2, 1, groups=8)
        self.excite = nn.Conv2d(8, 8, 1)
        self.project = nn.Conv2d(8, 16, 4, 4)
        self.position = nn.Parameter(0.1 * torch.randn(1, 4, 16))
        self.norm = nn.LayerNorm(16)
        self.mix = nn.Linear(16, 16)
        self.last = nn.Linear(64, 6)
        sizes = torch.logspace(-1, 1, 8)
        for parameter in (self.first.weight, self.first.bias):
            parameter.data *= sizes.reshape(-1, *[1] * (parameter.dim() - 1))
        self.depthwise.weight.data *= 4 / sizes.reshape(-1, 1, 1, 1)
        self.project.bias.data[0] = 8
        self.last.weight.data[:, ::16] = 0

    def forward(self, images: Tensor) -> Tensor:
        x = nn.functional.hardswish(self.first(images.permute(0, 3, 1, 2)))
        x = nn.functional.silu(self.depthwise(x))
        x = x * self.excite(x.mean((2, 3), keepdim=True)).sigmoid()
        x = self.project(x).flatten(2).transpose(1, 2) + self.position
        return self.last((x + self.mix(self.norm(x))).flatten(1))


class Detector(nn.Module):
    """For each of 16 cells: where in a picture of 640 pixels its object is, and whether it has one."""

    def __init__(self) -> None:
        super().__init__()
        self.offsets = nn.Conv2d(3, 2, CELL, CELL)
        self.scores = nn.Conv2d(3, 1, CELL, CELL)
        self.scores.weight.data.fill_(12 / (3 * CELL * CELL))
        self.scores.bias = nn.Parameter(torch.tensor([-4.0]))
        self.corners = torch.cartesian_prod(*[torch.arange(SIDE / CELL)] * 2).T[None]

    def forward(self, images: Tensor) -> Tensor:
        x = images.permute(0, 3, 1, 2)
        places = (self.offsets(x).sigmoid().flatten(2) + self.corners) * PIXELS_PER_CELL
        return torch.cat([places, self.scores(x).sigmoid().flatten(2)], 1)


class Dated(nn.Module):
    """Operators whose form has changed since opset 9, and a batch normalisation that is not folded."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Sequential(
            nn.Conv2d(3, 6, 3, 4), nn.BatchNorm2d(6), nn.ReLU6(), nn.Upsample(scale_factor=2)
        )
        self.up = nn.ConvTranspose2d(4, 4, 2, 2)
        self.last = nn.Linear(4, 5)
        self.first[1].weight.data = torch.linspace(-3, 9, 6)

    def forward(self, images: Tensor) -> Tensor:
        x = self.up(nn.functional.pad(self.first(images.permute(0, 3, 1, 2))[:, 1:5], (1, 0, 0, 2)))
        return self.last(x.sum(2).transpose(1, 2) / 4).unsqueeze(1).softmax(3)


class Language(nn.Module):
    """Its table of embeddings is also its last layer."""

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(VOCABULARY, WIDTH)
        self.block = nn.Sequential(nn.Linear(WIDTH, 48), nn.GELU(), nn.Linear(48, WIDTH, bias=False))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.table(tokens)
        return (x + 3 * self.block(x)) @ self.table.weight.T


def write_onnx(net: nn.Module, example: Tensor, path: Path, opset: int = 17) -> None:
    is_text = example.dtype == torch.int64
    names = ["input_ids", "logits"] if is_text else ["image", "result"]
    torch.onnx.export(
        net.eval(),
        (example,),
        path,
        input_names=names[:1],
        output_names=names[1:],
        dynamic_axes={name: {1: "tokens"} for name in names if is_text},
        opset_version=opset,
        do_constant_folding=opset > 9,
        dynamo=False,
    )


def write_tflite(net: nn.Module, example: Tensor, path: Path) -> None:
    litert_torch.convert(net.eval(), (example,)).export(str(path))
    model = flatbuffer_utils.read_model(str(path))
    rename_tensors(model, "image", "result")
    flatbuffer_utils.write_model(model, str(path))


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(SEED)
    training, drawing = np.random.default_rng(SEED).spawn(2)
    images = draw(drawing, PICTURES)[0]
    (FOLDER / "samples").mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images):
        Image.fromarray(np.rint(255 * image).astype(np.uint8)).save(
            FOLDER / f"samples/{number:02}.jpg", quality=90
        )

    example = torch.from_numpy(images[:1])
    write_onnx(train(training), example, FOLDER / "shapes.onnx")
    for name, net in {"uneven": Uneven(), "detector": Detector()}.items():
        write_onnx(net, example, FOLDER / f"{name}.onnx")
        write_tflite(net, example, FOLDER / f"{name}.tflite")
    write_onnx(Dated(), example, FOLDER / "dated.onnx", opset=9)
    write_onnx(Language(), torch.zeros(1, 5, dtype=torch.int64), FOLDER / "language.onnx")


if __name__ == "__main__":
    main()
