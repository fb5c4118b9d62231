"""`inspect`, `diff` and `compile`."""

import enco
import numpy as np
import pytest
from models import ANSWER, DIFFERENCE, IMAGE, SAMPLE


def test_a_summary_has_a_plan_once_the_shapes_are_known():
    model = enco.load(DIFFERENCE)
    assert model.inputs[1] == enco.Port("b:0", "float32", ("n",), None, None, None)
    assert model.inspect().plan is None
    assert "leaves the length of axis 0" in model.inspect().no_plan
    assert model.inspect({"a": [7], 1: (7,)}).plan.output_shapes == [(7,)]
    for shapes, message in [
        ({"c": [7]}, "no input 'c'"),
        ({"a": [7]}, "give it in shapes"),
        ({0: [-7]}, "negative"),
    ]:
        with pytest.raises(enco.ArgumentError, match=message):
            model.inspect(shapes)


def test_a_summary_lists_what_no_backend_takes():
    model = enco.load(
        b'input %x: int8[1]\n%y = Custom(name: "Mine", outputs: [(I8, [1])]) %x @odd\noutput %y'
    )
    assert [(node.name, node.op) for node in model.inspect().unsupported] == [("odd", "Mine")]
    with pytest.raises(enco.ModelError, match="Mine"):
        model.run([1])


def test_a_model_agrees_with_itself_unoptimised_and_with_the_reference_answer():
    model = enco.load(SAMPLE)
    diff = model.diff(iter([IMAGE, (IMAGE[:, ::-1],), {"image": IMAGE}]))
    assert (diff.samples, diff.first_departure, diff.outputs[0].top1) == (3, None, enco.Top1(3, 3))
    assert model.diff([IMAGE], {"probabilities": ANSWER}).first_departure is None
    assert model.diff([IMAGE], {"output_0": ANSWER + 1}).first_departure.unequal == 4


def test_the_first_tensor_that_departs_is_named():
    reference = enco.load(DIFFERENCE.replace(b"Clamp(min: 0.0)", b"Abs"))
    model = enco.load(DIFFERENCE.replace(b"Clamp(min: 0.0)", b"Abs").replace(b"Sub", b"Add"))
    samples = [([4, 4], [0, 1])]
    departure = model.diff(samples, reference).first_departure
    assert (departure.name, departure.unequal, departure.worst) == ("difference", 1, 2)
    assert model.diff(samples, reference, tolerance=0.6).first_departure is None
    assert model.diff(samples, {"y": np.float32([1])}).first_departure.worst == np.inf


def test_a_diff_of_nothing_is_refused():
    for samples in [[], IMAGE]:
        with pytest.raises(enco.ArgumentError, match="samples"):
            enco.load(SAMPLE).diff(samples)


def test_a_crate_is_written_for_the_given_shapes(tmp_path):
    library = enco.load(DIFFERENCE).compile(tmp_path, emit="rust", name="minus", shapes={0: [9], 1: [9]})
    assert all(path.is_file() for path in library.files)
    assert "a: &[f32; 9]" in (tmp_path / "src/lib.rs").read_text()
    assert library.ram_bytes == library.scratch_bytes + 3 * 9 * 4


def test_sources_are_written_for_nnapi(tmp_path):
    library = enco.load(SAMPLE).compile(tmp_path, emit="nnapi", feature_level="1.3")
    assert any(b"ANEURALNETWORKS_CONV_2D" in path.read_bytes() for path in library.files)


def test_a_refused_library_leaves_no_files(tmp_path):
    model = enco.load(SAMPLE)
    with pytest.raises(enco.CompileError, match="over the limit of 1000"):
        model.compile(tmp_path, emit="rust", max_ram=1000)
    for wrong in [{"emit": "java"}, {"name": "no name"}, {"optimize": "both"}, {"feature_level": "2"}]:
        with pytest.raises(enco.ArgumentError):
            model.compile(tmp_path, **wrong)
    assert not any(tmp_path.iterdir())
