"""An import gives whatever a module leaves under its name."""

import sys

import enco.litert

sys.modules[__name__] = enco.litert
