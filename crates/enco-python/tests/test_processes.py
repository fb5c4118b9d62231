"""Pickles, pools and forks."""

import multiprocessing
import pickle
import shutil
import sys
import threading
import time
from pathlib import Path

import enco
import numpy as np
import pytest
from models import AGES, ANSWER, COUNT, DIFFERENCE, IMAGE, PRODUCT, SAMPLE, TOTAL
from numpy.testing import assert_array_equal

forks = pytest.mark.skipif(sys.platform != "linux", reason="it forks, and reads /proc")
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
ONES = np.ones((16, 256), np.float32)


def test_a_pickle_needs_no_file(tmp_path):
    path = Path(shutil.copy(SAMPLE, tmp_path))
    model = enco.load(path, threads=1, isa="portable")
    path.unlink()
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.threads, copy.isa, copy.inspect()) == (1, "portable", model.inspect())
    assert_array_equal(copy.run(IMAGE), [ANSWER])


def test_a_pickle_keeps_constants_outputs_and_first_state():
    model = enco.load(DIFFERENCE).with_constants({"b:0": [2]}).with_outputs(["difference"])
    assert pickle.loads(pickle.dumps(model)).run([1]) == [-1]
    assert pickle.loads(pickle.dumps(enco.load(TOTAL))).run(1) == [101]


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_pool_fans_images_out_and_hands_exceptions_back(method):
    model, images = enco.load(SAMPLE), [np.roll(IMAGE, 5 * n, axis=1) for n in range(4)]
    expected = [model.run(image) for image in images]
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert_array_equal(pool.map(model.run, images), expected)
        with pytest.raises(enco.ArgumentError, match="expected the shape"):
            pool.apply(model.run, [IMAGE[0]])


def in_a_fork(check):
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


@forks
def test_a_fork_gets_workers_of_its_own():
    model = enco.load(PRODUCT, threads=2)
    model.run(ONES)

    def check():
        assert_array_equal(model.run(ONES)[0], 128 * ONES)
        assert len(list(Path("/proc/self/task").iterdir())) == model.threads

    in_a_fork(check)


@forks
def test_a_fork_may_come_while_another_thread_plans_or_runs():
    latest, done = [enco.load(PRODUCT)], threading.Event()

    def work():
        while not done.is_set():
            latest[0] = latest[0].with_options()
            latest[0].run(ONES)

    worker = threading.Thread(target=work)
    worker.start()
    try:
        for n in range(12):
            time.sleep(0.002 * n)
            in_a_fork(lambda: assert_array_equal(latest[0].run(ONES)[0], 128 * ONES))
    finally:
        done.set()
        worker.join()


def fork_beside_a_long_run():
    model = enco.load(COUNT)
    session = model.session()
    threading.Thread(target=session.run, args=[AGES], daemon=True).start()
    with pytest.raises(RuntimeError):
        while True:
            session.reset()
            time.sleep(0.001)
    in_a_fork(lambda: assert_array_equal(model.run(3), [3]))


@forks
def test_a_long_run_holds_up_neither_a_fork_nor_the_exit():
    process = multiprocessing.get_context("spawn").Process(target=fork_beside_a_long_run)
    process.start()
    process.join(30)
    process.kill()
    assert process.exitcode == 0
