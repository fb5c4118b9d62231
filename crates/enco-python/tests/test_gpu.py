"""The GPU, on whatever driver there is."""

import os

import enco
import numpy as np
import pytest
from models import PRODUCT


def test_the_gpu_takes_a_product():
    try:
        model = enco.load(PRODUCT, backend="gpu")
    except enco.ArgumentError:
        if os.environ.get("ENCO_REQUIRE_GPU"):
            raise
        pytest.skip("there is no GPU")
    np.testing.assert_array_equal(model.run(np.ones((16, 256), np.float32))[0], np.full((16, 256), 128))
    assert model.inspect().plan != enco.load(PRODUCT).inspect().plan


@pytest.mark.parametrize("choices", [{"backend": "npu"}, {"backend": "gpu", "adapter": 99}])
def test_a_device_that_is_not_there_is_refused(choices):
    with pytest.raises(enco.ArgumentError):
        enco.load(PRODUCT, **choices)
