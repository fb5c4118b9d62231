"""Quantising from iterables."""

import shutil

import enco
import numpy as np
import pytest
from models import ROOT

FLOATS = ROOT / "tests/models/float"


def pictures(count):
    random = np.random.default_rng(0)
    return (random.random((1, 32, 32, 3), np.float32) for _ in range(count))


def test_a_generator_gives_a_model_near_the_float_one(tmp_path):
    report = enco.quantize(FLOATS / "detector.onnx", pictures(16), tmp_path / "small.onnx", threads=1)
    assert (report.calibrated, report.held_back) == (13, 3)
    assert report.bytes == (tmp_path / "small.onnx").stat().st_size
    *_, unseen = pictures(17)
    (exact,), (found,) = (
        enco.load(path).run(unseen) for path in (FLOATS / "detector.onnx", tmp_path / "small.onnx")
    )
    np.testing.assert_allclose(found, exact, rtol=0.02)


def test_texts_are_tokenised(tmp_path):
    for source in (FLOATS / "language.onnx", ROOT / "tests/models/counter/tokenizer.json"):
        shutil.copy(source, tmp_path)
    texts = (" ".join(str(7**n)) for n in range(10, 22))
    report = enco.quantize(tmp_path / "language.onnx", texts, tmp_path / "small.onnx", weights="int4")
    assert report.calibrated == 9
    assert 0 < report.error < 0.1


def test_refusals_have_their_types(tmp_path):
    model, output = FLOATS / "detector.onnx", tmp_path / "small.onnx"
    with pytest.raises(enco.ArgumentError, match="too few"):
        enco.quantize(model, pictures(3), output)
    with pytest.raises(enco.ArgumentError, match=r"(?s)NaN.*in sample 2"):
        enco.quantize(model, [*pictures(2), np.full((1, 32, 32, 3), np.nan, np.float32)], output)
    with pytest.raises(enco.ArgumentError, match="iterable"):
        enco.quantize(model, next(pictures(1)), output)
    with pytest.raises(enco.ModelError, match="already quantised"):
        enco.quantize(ROOT / "tests/models/shapes.tflite", pictures(12), output)
    assert not list(tmp_path.iterdir())
    output.write_text("mine")
    with pytest.raises(FileExistsError):
        enco.quantize(model, pictures(12), output)
