"""`enco.litert`, and signatures."""

import pickle

import enco
import numpy as np
import pytest
from enco.litert import Interpreter
from models import ANSWER, IMAGE, LANGUAGE, SAMPLE, SIGNATURES
from numpy.testing import assert_array_equal

ONE = np.float32([1])


def test_tensors_go_by_the_files_indices():
    interpreter = Interpreter(str(SAMPLE))
    interpreter.allocate_tensors()
    (image,) = interpreter.get_input_details()
    (scores,) = interpreter.get_output_details()
    assert (scores["index"], scores["dtype"], scores["quantization"]) == (22, np.int8, (1 / 256, -128))
    interpreter.tensor(image["index"])()[0] = IMAGE[0]
    interpreter.invoke()
    assert_array_equal(interpreter.get_tensor(22), ANSWER)


def test_a_fixed_batch_is_resized_unless_that_is_strict():
    interpreter = Interpreter(model_content=SAMPLE.read_bytes())
    with pytest.raises(RuntimeError):
        interpreter.resize_tensor_input(0, [3, 32, 32, 3], strict=True)
    for batch in (3, 1):
        interpreter.resize_tensor_input(0, [batch, 32, 32, 3])
        interpreter.allocate_tensors()
        assert_array_equal(interpreter.get_output_details()[0]["shape"], [batch, 4])
        interpreter.set_tensor(0, IMAGE.repeat(batch, 0))
        interpreter.invoke()
        assert_array_equal(interpreter.get_tensor(22), ANSWER.repeat(batch, 0))


@pytest.mark.parametrize(("index", "value"), [(0, IMAGE[0]), (0, IMAGE.astype(np.uint8)), (5, IMAGE)])
def test_a_wrong_tensor_is_refused(index, value):
    with pytest.raises(ValueError):
        Interpreter(SAMPLE).set_tensor(index, value)


@pytest.mark.parametrize("path", [None, LANGUAGE, SAMPLE.with_name("missing")])
def test_what_is_no_model_is_refused(path):
    with pytest.raises(ValueError):
        Interpreter(path)


def test_each_signature_runs_at_any_shape():
    interpreter = Interpreter(SIGNATURES)
    assert interpreter.get_input_details()[0]["name"] == "double_x:0"
    assert interpreter.get_signature_list()["subtract"] == {"inputs": ["a", "b"], "outputs": ["difference"]}
    double = interpreter.get_signature_runner("double")
    subtract = interpreter.get_signature_runner("subtract")
    for rows in (1, 3):
        x = np.ones((rows, 2), np.float32)
        assert_array_equal(subtract(b=x, a=3 * x)["difference"], double(x=x)["twice"])
        assert_array_equal(subtract.get_output_details()["difference"]["shape"], [rows, 2])
    with pytest.raises(ValueError):
        subtract(a=x)
    with pytest.raises(ValueError):
        interpreter.get_signature_runner()


def test_a_variable_lasts_but_is_not_shared():
    interpreter = Interpreter(SIGNATURES)
    count = interpreter.get_signature_runner("count")
    peek = interpreter.get_signature_runner("peek")
    assert [run(step=ONE)["total"] for run in (peek, count, count)] == [1, 1, 2]
    with pytest.raises(NotImplementedError, match="total"):
        peek(step=ONE)
    interpreter.reset_all_variables()
    assert count(step=ONE)["total"] == 1


def test_load_takes_a_signature():
    model = pickle.loads(pickle.dumps(enco.load(SIGNATURES, signature="subtract")))
    assert_array_equal(model.run(a=[[5, 8]], b=[[1, 2]]), [[[4, 6]]])
    with pytest.raises(enco.ModelError, match="expected a TFLite file"):
        enco.load(LANGUAGE, signature="subtract")
