"""The sample, and small models in the IR's text form."""

from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[3]
SAMPLE = ROOT / "tests/models/shapes.tflite"
SIGNATURES = ROOT / "tests/models/signatures.tflite"
LANGUAGE = ROOT / "tests/models/float/language.onnx"
IMAGE = np.load(ROOT / "tests/models/shapes_input.npy")
ANSWER = np.load(ROOT / "tests/models/shapes_output.npy")

DIFFERENCE = b"""
input %a: float32 dims [n]
input %"b:0": float32 dims [n]
%difference = Binary(kind: Sub) %a, %"b:0"
%y = Unary(Clamp(min: 0.0)) %difference
output %y
"""

TOTAL = b"""
input %x: int32[]
state %total: int32[] = 100
%y = Binary(kind: Add) %total, %x
%total = copy %y
output %y
"""

# It takes as long as it is told to, and gives the sum of the limits of all runs that came to an end.
COUNT = b"""
input %limit: int64[]
const %yes: bool[] = 1
const %zero: int64[] = 0
const %one: int64[] = 1
state %total: int64[]
%count = loop 1 %limit, %yes, %zero {
  input %round: int64[]
  input %go: bool[]
  input %old: int64[]
  %new = Binary(kind: Add) %old, %one
  output %go
  output %new
}
%sum = Binary(kind: Add) %count, %total
%total = copy %sum
output %sum
"""
AGES = 2**31 - 1

# Its weights take a while to pack, and its one step is worth sharing among threads.
PRODUCT = b"""
input %x: float32[16, 256]
const %w: float32[256, 256] = 0.5
%y = MatMul() %x, %w
output %y
"""


def identity(dtype):
    return f"input %x: {dtype} dims any\noutput %x".encode()
