"""`enco.onnxruntime`"""

import threading
from concurrent.futures import ThreadPoolExecutor

import enco
import enco.onnxruntime as ort
import numpy as np
import pytest
from enco.onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, NoSuchFile
from models import AGES, COUNT, LANGUAGE
from numpy.testing import assert_array_equal

BOTH = b"""
input %a: float32 dims [n]
input %b: float32 dims [n]
%sum = Binary(kind: Add) %a, %b
%difference = Binary(kind: Sub) %a, %b
output %sum
output %difference
"""
FEED = {"b": np.float32([1, 2]), "a": np.float32([5, 8])}


def field(tag, payload):
    """A short field of a protocol buffer. One that is appended to a file is merged into it."""
    return bytes([tag << 3 | 2, len(payload)]) + payload


def noise_model():
    attribute = field(1, b"shape") + b"\x40\x08" + b"\xa0\x01\x07"
    node = field(2, b"y") + field(4, b"RandomNormal") + field(5, attribute)
    return b"\x08\x08" + field(7, field(1, node) + field(12, field(1, b"y"))) + field(8, b"\x10\x11")


@pytest.mark.parametrize("source", [LANGUAGE, str(LANGUAGE), LANGUAGE.read_bytes()], ids=type)
def test_a_model_is_described_and_runs(source):
    session = ort.InferenceSession(source)
    assert session.get_inputs() == [ort.NodeArg("input_ids", "tensor(int64)", [1, "tokens"])]
    assert session.get_outputs() == [ort.NodeArg("logits", "tensor(float)", [1, "tokens", 128])]
    assert session.get_modelmeta() == ort.ModelMetadata(producer_name="pytorch", graph_name="main_graph")
    assert_array_equal(session.run(None, {"input_ids": [[1, 2, 3]]}), enco.load(LANGUAGE).run([[1, 2, 3]]))


def test_an_authors_metadata_stays_apart_from_the_files():
    entry = field(14, field(1, b"description") + field(2, b"mine"))
    file = LANGUAGE.read_bytes() + entry + field(6, b"the file's") + field(4, b"org.example") + b"\x28\x07"
    metadata = ort.InferenceSession(file).get_modelmeta()
    assert metadata.custom_metadata_map == {"description": "mine"}
    assert (metadata.description, metadata.domain, metadata.version) == ("the file's", "org.example", 7)


def test_outputs_come_in_the_order_of_their_names():
    session = ort.InferenceSession(BOTH)
    assert_array_equal(session.run(["difference", "sum"], FEED), [[4, 6], [6, 10]])
    assert_array_equal(session.run([], FEED | {"speaker": None}), [[6, 10], [4, 6]])
    values = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in FEED.items()}
    assert_array_equal(session.run_with_ort_values(["sum"], values)[0].numpy(), [6, 10])


@pytest.mark.parametrize(
    ("names", "feed"), [(["product"], FEED), (None, {"a": FEED["a"]}), (None, FEED | {"a": np.ones(2)})]
)
def test_wrong_arguments_are_refused(names, feed):
    with pytest.raises(InvalidArgument):
        ort.InferenceSession(BOTH).run(names, feed)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(NoSuchFile):
        ort.InferenceSession(tmp_path / "model.onnx")


def test_tuning_is_accepted_and_the_rest_is_refused():
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    assert ort.InferenceSession(BOTH, options)._model.threads == 1
    with pytest.raises(NotImplementedError):
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    options.optimized_model_filepath = "optimised.onnx"
    with pytest.raises(NotImplementedError):
        ort.InferenceSession(BOTH, options)


def test_providers_are_preferences():
    with pytest.warns(UserWarning, match="CUDA"):
        session = ort.InferenceSession(
            BOTH, providers=[("CUDAExecutionProvider", {}), "CPUExecutionProvider"]
        )
    assert session.get_providers() == ort.get_available_providers()
    with pytest.raises(InvalidArgument):
        session.set_providers(["CUDAExecutionProvider"])


def test_terminate_stops_every_run_while_it_is_set():
    session = ort.InferenceSession(COUNT)
    options = ort.RunOptions()
    threading.Timer(0.1, setattr, [options, "terminate", True]).start()
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(session.run, None, {"limit": AGES}, options) for _ in range(2)]
    assert all(isinstance(run.exception(), Fail) for run in runs)
    with pytest.raises(Fail):
        session.run(None, {"limit": 3}, options)
    options.terminate = False
    assert session.run(None, {"limit": 3}, options) == [3]


def test_each_run_draws_new_numbers_and_a_seed_repeats_them(monkeypatch):
    def draw():
        session = ort.InferenceSession(noise_model())
        return [session.run(None, {})[0].tolist() for _ in range(2)]

    monkeypatch.setattr(ort._session, "_seed", None)
    assert draw() != draw()
    ort.set_seed(1)
    first, second = draw()
    assert first != second
    assert draw() == [first, second]


def test_a_binding_reads_and_writes_the_callers_memory():
    session = ort.InferenceSession(BOTH)
    a = np.zeros(2, np.float32)
    difference = np.zeros(2, np.float32)
    binding = session.io_binding()
    binding.bind_input("a", "cpu", 0, np.float32, a.shape, a.ctypes.data)
    binding.bind_cpu_input("b", FEED["b"])
    binding.bind_output("difference", "cpu", 0, 1, difference.shape, difference.ctypes.data)
    binding.bind_output("sum")
    a[:] = FEED["a"]
    session.run_with_iobinding(binding)
    assert_array_equal(difference, [4, 6])
    assert_array_equal(binding.copy_outputs_to_cpu(), [[4, 6], [6, 10]])

    binding.bind_ortvalue_output("sum", ort.OrtValue.ortvalue_from_shape_and_type([3], np.float32))
    with pytest.raises(InvalidArgument, match="cannot take"):
        session.run_with_iobinding(binding)
    with pytest.raises(InvalidArgument):
        binding.bind_input("a", "cpu", 0, np.float32, [2], 0)
    with pytest.raises(NotImplementedError):
        binding.bind_output("sum", "cuda")
