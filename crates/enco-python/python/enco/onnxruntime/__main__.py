"""Runs a program that was written for ONNX Runtime."""

from .._stand_in import run_program
from . import install

run_program("enco.onnxruntime", install)
