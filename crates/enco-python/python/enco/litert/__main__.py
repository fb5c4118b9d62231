"""Runs a program that was written for LiteRT."""

from .._stand_in import run_program
from . import install

run_program("enco.litert", install)
