"""Other people's programs, unedited."""

import subprocess
import sys
import types

import enco.onnxruntime
import pytest
from models import LANGUAGE, SAMPLE, SIGNATURES

FOR_ONNXRUNTIME = """
import multiprocessing, sys
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

def answer(path):
    try:
        onnxruntime.InferenceSession(path).run(None, {})
    except InvalidArgument:
        return onnxruntime.__name__

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(answer, sys.argv[1:]))
    sys.exit(3)
"""

FOR_LITERT = """
import sys
import tflite_runtime.interpreter as tflite
from ai_edge_litert.interpreter import Interpreter

assert tflite.Interpreter is Interpreter
print(type(Interpreter(sys.argv[1])).__module__)
"""


def python(folder, *arguments):
    result = subprocess.run(
        [sys.executable, *arguments], cwd=folder, stdout=subprocess.PIPE, text=True, check=False
    )
    return result.returncode, result.stdout.strip()


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]])
def test_a_program_and_its_children_get_onnxruntime(tmp_path, program):
    (tmp_path / "program.py").write_text(FOR_ONNXRUNTIME)
    assert python(tmp_path, "-m", "enco.onnxruntime", *program, LANGUAGE) == (3, "enco.onnxruntime")


def test_a_program_gets_litert(tmp_path):
    (tmp_path / "program.py").write_text(FOR_LITERT)
    assert python(tmp_path, "-m", "enco.litert", "program.py", SAMPLE) == (0, "enco.litert._interpreter")


def test_it_is_too_late_once_the_other_engine_is_imported(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", types.ModuleType("onnxruntime"))
    with pytest.raises(RuntimeError, match="imported already"):
        enco.onnxruntime.install()


def test_the_command_gives_its_exit_status(tmp_path):
    statuses = [
        python(tmp_path, "-m", "enco", "inspect", argument)[0] for argument in (SAMPLE, "missing", "--wrong")
    ]
    assert statuses == [0, 1, 2]


def test_the_command_takes_a_signature(tmp_path):
    _, summary = python(tmp_path, "-m", "enco", "inspect", SIGNATURES, "--signature", "subtract")
    assert '"difference"' in summary
    assert "double, subtract, count, peek" in summary
