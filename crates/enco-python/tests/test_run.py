"""Arrays in, arrays out."""

import enco
import numpy as np
import pytest
from models import ANSWER, DIFFERENCE, IMAGE, SAMPLE, TOTAL, identity
from numpy.testing import assert_array_equal

DTYPES = [np.dtype(code).name for code in "?bBhHiIqQefd"]


@pytest.mark.parametrize("source", [SAMPLE, str(SAMPLE), SAMPLE.read_bytes()], ids=type)
def test_the_sample_gives_the_reference_answer(source):
    assert_array_equal(enco.load(source).run(IMAGE)[0], ANSWER, strict=True)


def test_inputs_go_by_position_or_name():
    model, a, b = enco.load(DIFFERENCE), np.float32([5, 1]), np.float32([2, 2])
    for outputs in [
        model.run(a, b),
        model.run(b, a=a),
        model.run({"b:0": b, "a": a}),
        model.run(a, {"b:0": b}),
    ]:
        assert_array_equal(outputs, [[3, 0]])


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_comes_back_as_it_went_in_however_it_lies_in_memory(dtype):
    model, x = enco.load(identity(dtype)), (np.arange(24) % 7).astype(dtype).reshape(2, 3, 4)
    misaligned = np.frombuffer(b"\0" + x.tobytes(), dtype, offset=1)
    swapped = x.astype(x.dtype.newbyteorder())
    views = [x.T, x[:, ::-1, ::2], np.broadcast_to(x[0, 0], (5, 4)), x[:, :0], x[1, 1, 1], x[1, 1, 1, ...]]
    for given in [x, misaligned, swapped, swapped[1, 1, 1, ...], *views]:
        assert_array_equal(model.run(given)[0], np.array(given, dtype), strict=True)


def test_numbers_and_lists_take_the_type_of_their_input_if_that_keeps_integers_whole():
    assert_array_equal(enco.load(DIFFERENCE).run([5, 1], [0.5, 2])[0], np.float32([4.5, 0]), strict=True)
    model = enco.load(identity("uint8"))
    assert_array_equal(model.run(x=255)[0], np.uint8(255), strict=True)
    for value in [256, [-1], [0.5], float("nan"), [np.array([300])]]:
        with pytest.raises(enco.ArgumentError, match="expected uint8 elements"):
            model.run(value)


def test_outputs_are_the_callers_own():
    session = enco.load(identity("int8")).session()
    (first,), (second,) = session.run([1]), session.run([2])
    first += 10
    assert (first, second) == (11, 2)


def test_state_carries_over_in_a_session_alone():
    model = enco.load(TOTAL)
    session = model.session()
    assert [model.run(1), model.run(1), session.run(1), session.run(1)] == [[101], [101], [101], [102]]
    session.reset()
    assert session.run(1) == [101]


def test_inputs_become_constants_and_tensors_become_outputs():
    b = np.float32([2, 2])
    model = enco.load(DIFFERENCE).with_constants({"b:0": b})
    b[:] = 0
    model = model.with_options(threads=1).with_outputs(["y", "difference"])
    assert [port.name for port in model.inputs] == ["a"]
    assert_array_equal(model.run([5, 1]), [[3, 0], [3, -1]])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((), 'expected 1 inputs, found 0; the model takes "image"'),
        ((IMAGE, IMAGE), "expected 1 inputs, found 2"),
        (({"picture": IMAGE},), 'there is no input "picture"'),
        ((IMAGE / 255,), r"expected int8 elements \(scale .*\), found float64"),
        ((IMAGE[0],), r"expected the shape \[.*32, 32, 3\], found \[32, 32, 3\]"),
        ((np.zeros((1,) * 20, np.int8),), "rank 20"),
        ((IMAGE * 1j,), "found complex128"),
        (("cat.jpg",), "found <U7"),
        ((None,), "found object"),
    ],
)
def test_wrong_inputs_are_refused_and_do_no_harm(inputs, message):
    model = enco.load(SAMPLE)
    with pytest.raises(enco.ArgumentError, match=message):
        model.run(*inputs)
    assert_array_equal(model.run(IMAGE), [ANSWER])


def test_files_and_options_raise_what_python_would(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        enco.load(tmp_path / "absent.onnx")
    assert caught.value.filename == str(tmp_path / "absent.onnx")
    (tmp_path / "cut.tflite").write_bytes(SAMPLE.read_bytes()[:5000])
    with pytest.raises(enco.ModelError, match=r"cut\.tflite: .*truncated"):
        enco.load(tmp_path / "cut.tflite")
    for options in [{"threads": 0}, {"threads": -1}, {"isa": "mmx"}, {"rounding": "up"}]:
        with pytest.raises(ValueError, match="must be"):
            enco.load(SAMPLE, **options)
    with pytest.raises(TypeError, match="thread"):
        enco.load(SAMPLE, thread=1)
    with pytest.raises(TypeError, match="rounding"):
        enco.load(SAMPLE).with_options(rounding="tflite-micro")


def test_large_outputs_are_the_callers_own():
    session = enco.load(identity("float32")).session()
    kept = [session.run(np.full((300, 100), n, np.float32))[0] for n in range(3)]
    row = kept.pop()[7]
    kept[0] += 10
    for n in range(3, 6):
        assert_array_equal(session.run(np.full((300, 100), n, np.float32))[0], n)
    del session
    assert [np.unique(y).tolist() for y in (*kept, row)] == [[10], [1], [2]]
