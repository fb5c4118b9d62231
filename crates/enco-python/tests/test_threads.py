"""Other threads, and signals."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import enco
import numpy as np
import pytest
from models import AGES, COUNT, DIFFERENCE
from numpy.testing import assert_array_equal


def interrupt_during_a_run(session):
    """Presses Ctrl-C once `session` is running. Only a run without the GIL lets this thread see that."""

    def press():
        while True:
            try:
                session.reset()
                time.sleep(0.001)
            except RuntimeError:
                return signal.raise_signal(signal.SIGINT)

    threading.Thread(target=press, daemon=True).start()


def test_ctrl_c_stops_a_run_that_other_threads_find_busy():
    session = enco.load(COUNT).session()
    with pytest.raises(KeyboardInterrupt):
        interrupt_during_a_run(session)
        session.run(AGES)
    assert session.run(3) == [3]


def test_ctrl_c_stops_a_diff():
    def samples():
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        yield AGES

    with pytest.raises(KeyboardInterrupt):
        enco.load(COUNT).diff(samples())


def test_threads_share_a_model():
    model, lengths = enco.load(DIFFERENCE), [1 + n % 5 for n in range(400)]
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda n: model.run(np.full(n, n, np.float32), np.ones(n, np.float32)), lengths)
    for n, (y,) in zip(lengths, results, strict=True):
        assert_array_equal(y, [n - 1] * n)


def test_a_deadline_stops_runs_until_it_is_lifted():
    session = enco.load(COUNT).session()
    session.set_deadline(time.monotonic() + 0.05)
    for limit in (AGES, 3):
        with pytest.raises(enco.StoppedError):
            session.run(limit)
    for deadline in (None, float("inf"), time.monotonic() + 3600):
        session.set_deadline(deadline)
        session.reset()
        assert session.run(3) == [3]
    with pytest.raises(enco.ArgumentError):
        session.set_deadline(float("nan"))


def test_another_thread_cancels_one_run():
    session = enco.load(COUNT).session()
    threading.Timer(0.05, session.cancel).start()
    with pytest.raises(enco.StoppedError):
        session.run(AGES)
    assert session.run(3) == [3]
