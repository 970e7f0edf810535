import pytest

from tinyinfer.gpu.matrix_units import best_matrix_unit
from tinyinfer.plan import MatrixUnit

_KEYS = "component_type", "result_component_type", "m", "n", "k", "min_subgroup_size", "max_subgroup_size"
APPLE = [("f32", "f32", 8, 8, 8, 32, 32), ("f16", "f16", 8, 8, 8, 32, 32)]
NVIDIA = [
    ("f16", "f32", 16, 8, 8, 32, 32),
    ("f16", "f32", 16, 16, 16, 32, 32),
    ("i8", "i32", 16, 16, 32, 32, 32),
]


@pytest.mark.parametrize(
    ("configs", "unit"),
    [
        (APPLE, MatrixUnit(8, 32, bits=32)),
        (NVIDIA, MatrixUnit(16, 32)),
        ([*NVIDIA, ("f32", "f32", 32, 32, 32, 32, 32)], MatrixUnit(16, 32)),
        (APPLE[1:], None),  # it would sum in half precision
        ([("f16", "f32", 16, 16, 16, 32, 64)], None),
    ],
)
def test_the_unit_is_chosen_from_the_configurations(configs, unit):
    assert best_matrix_unit(dict(zip(_KEYS, config, strict=True)) for config in configs) == unit
