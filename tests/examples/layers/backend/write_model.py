"""Writes model.onnx, and prints the answer of ONNX's reference evaluator. It needs `pip install onnx`."""

from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

NETWORK = """
<ir_version: 10, opset_import: ["": 21, "example": 1]>
network (float[batch, 3, 8, 8] images) => (float[batch, 3] scores) {
    wide = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (images, first, bias)
    narrow = example.Maxout <pieces = 2> (wide)
    sums = Conv (narrow, second)
    features = Relu (sums)
    means = GlobalAveragePool (features)
    logits = Flatten (means)
    scores = Softmax (logits)
}
"""


class Maxout(OpRun):
    op_domain = "example"

    def _run(self, x: np.ndarray, pieces: int) -> tuple[np.ndarray]:
        return (x.reshape(len(x), -1, pieces, *x.shape[2:]).max(axis=2),)


model = onnx.parser.parse_model(NETWORK)
random = np.random.default_rng(0)
for name, shape in {"first": (4, 3, 3, 3), "bias": (4,), "second": (3, 2, 2, 2)}.items():
    weights = random.normal(scale=0.4, size=shape).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
onnx.save(model, Path(__file__).with_name("model.onnx"))

images = np.sin(np.sqrt(np.arange(2 * 3 * 8 * 8, dtype=np.float32))).reshape(2, 3, 8, 8)
(scores,) = ReferenceEvaluator(model, new_ops=[Maxout]).run(None, {"images": images})
print(", ".join(f"{score:.6f}" for score in scores.flat))
