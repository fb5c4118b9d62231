"""An import gives whatever a module leaves under its name."""

import sys

import enco.onnxruntime

sys.modules[__name__] = enco.onnxruntime
