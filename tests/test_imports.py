import pkgutil

import pytest

import tinyinfer as ti
from tests.processes import python


def test_no_room_hides_a_public_name():
    rooms = {module.name for module in pkgutil.iter_modules(ti.__path__)}
    assert rooms & set(ti.__all__) == {"onnx_backend", "traces"}


@pytest.mark.parametrize("module", ["runtime", "tensor", "toolkit.operators", "compiler", "nn.layers"])
def test_only_reading_a_model_needs_onnx(module):
    result = python("-c", f"import sys, tinyinfer.{module}; print('onnx' in sys.modules)")
    assert result.stdout == "False\n", result.stderr
