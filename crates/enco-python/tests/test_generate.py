"""Text from the counter."""

import enco
import numpy as np
import pytest
from models import ROOT

COUNTER = ROOT / "tests/models/counter"


def test_a_reply_can_be_left_and_the_next_closes_it():
    conversation = enco.Generator(COUNTER, threads=1).conversation()
    first = conversation.reply("3")
    assert [next(first), next(first)] == [(11, " "), (5, "4")]
    second = conversation.reply("6", stop=["x", "9"])
    assert (list(first), first.end) == ([], None)
    assert (second.text(), second.end) == (" 7 8 ", "stop")


def test_refusals_have_their_types(tmp_path):
    generator = enco.Generator(COUNTER)
    with pytest.raises(FileNotFoundError):
        enco.Generator(tmp_path / "none")
    with pytest.raises(enco.ModelError, match=r"config\.json"):
        enco.Generator(tmp_path)
    with pytest.raises(enco.ArgumentError, match="context holds 1024"):
        generator.conversation().complete("1" * (generator.context + 1))
    with pytest.raises(enco.ArgumentError, match="negative"):
        generator.conversation().complete("1", max_tokens=-1)
    with pytest.raises(enco.ArgumentError, match="no speech"):
        generator.transcribe(np.zeros(10), 16000)
    with pytest.raises(enco.ArgumentError, match="floats"):
        generator.transcribe(np.zeros(10, np.int16), 16000)
