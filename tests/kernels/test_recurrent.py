"""A recurrent cell as the epilogue of each template for products."""

import pytest

from tests.kernels.harness import check, random
from tinyinfer.ir.graph import elementwise
from tinyinfer.kernels.tilings import MatrixTiling, Tiling, VectorTiling
from tinyinfer.nn.recurrent import RNN_CELL, Layer, lstm_cell, recurrent


def squash(x):
    return elementwise("tanh", x)


def case(cell, batch, hidden):
    def function(x, w, r, b, *states):
        layer = Layer(cell, [False, True], [[squash] * 3], "", w, r, b, None)
        return recurrent(layer, x, states, None)[0]

    rows, states = cell.gates * hidden, [random(2, batch, hidden)] * (2 if cell.kind == "LSTM" else 1)
    weights = random(2, rows, 4) / 4, random(2, rows, hidden) / hidden, random(2, rows) / 4
    return function, random(3, batch, 4), *weights, *states


@pytest.mark.parametrize(("template", "half"), [(VectorTiling, False), (Tiling, False), (MatrixTiling, True)])
@pytest.mark.parametrize(
    ("cell", "batch", "hidden"), [(lstm_cell(False, False), 3, 24), (RNN_CELL, 2, 11)], ids=["LSTM", "RNN"]
)
def test_every_template(ctx, cell, batch, hidden, template, half):
    """Without a matrix unit, half precision runs on the first choice."""

    def first(variants):
        return next((each for each in variants if isinstance(each, template)), variants[0])

    check(ctx, *case(cell, batch, hidden), variant=first, half=half)
