import numpy as np
import pytest
from hypothesis import strategies as st

from tests.kernels.harness import check, for_examples, off_tile, offered, random
from tinyinfer.ir import build

FUNCTIONS = {
    "softmax": lambda x: build.softmax(x, -1),
    "log_softmax": lambda x: build.softmax(x, -1, log=True),
    "layer_norm": lambda x: build.normalize(x, 1, 1e-5),
    "rms_norm": lambda x: build.normalize(x, 1, 1e-5, centered=False),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_cluster(any_ctx, name):
    def scaled(x, scale):
        return FUNCTIONS[name](x) * scale

    @for_examples(3, st.tuples(st.integers(3, 70), off_tile(256, 3)), name)
    def _(shape):
        arrays = 3 * random(*shape), random(shape[1])
        for cluster in offered(any_ctx, scaled, *arrays):
            check(any_ctx, scaled, *arrays, variant=cluster)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_row_too_long_for_registers(any_ctx, name):
    check(any_ctx, FUNCTIONS[name], random(2, 70_001))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_row_of_open_length(any_ctx, name):
    check(any_ctx, FUNCTIONS[name], random(5, 37), open_sizes=(5, 37))


def test_softmax_of_huge_and_masked_values(any_ctx):
    check(any_ctx, FUNCTIONS["softmax"], np.float32([[1e30, 1e30, 0], [-np.inf, 2, 3], [-3.4e38] * 3]))


def test_layer_norm_far_from_zero(any_ctx):
    check(any_ctx, FUNCTIONS["layer_norm"], np.float32([[4096, 4097, 4098, 4099]]))
