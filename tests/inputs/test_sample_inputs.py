import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import VOCABULARY, assert_same, classifier, encoder, floats, identity, parse
from tinyinfer.frontend.onnx.file import read_onnx
from tinyinfer.frontend.onnx.model import OnnxModel
from tinyinfer.inputs.samples import sample_inputs

RESHAPE = parse("(float[12] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }")
OPEN_RESHAPE = parse("(float[n] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }")
POOL = parse("(float[1, 1, n] x) => (float[1, 1, m] y) { y = MaxPool<kernel_shape = [3]>(x) }")


def sample(model, shapes, **given):
    return sample_inputs(OnnxModel(read_onnx(model)), given, shapes)


def test_ids_cover_the_vocabulary_and_the_mask_hides_nothing():
    feeds = sample(encoder(), {"ids": (40, 50)}).with_values()
    assert set(feeds["ids"].flat) == set(range(VOCABULARY))
    np.testing.assert_array_equal(feeds["mask"], np.ones((40, 50), np.int64), strict=True)


def test_indices_into_a_table_of_one_row_are_zero():
    model = parse("(int32[9] kinds) => (float[9] y) { y = Gather(table, kinds) }", table=floats(1))
    assert_same(sample(model, {}).with_values(), {"kinds": np.zeros(9, np.int32)})


def test_floats_vary_but_not_between_calls():
    first, second = (sample(classifier(), {None: (4, 16)}).with_values() for _ in range(2))
    assert_same(first, second)
    assert len(set(first["x"].flat)) == 64


@pytest.mark.parametrize(("type", "dtype"), [("float16", "f2"), ("bool", "?"), ("uint8", "u1")])
def test_scalars_of_each_kind(type, dtype):
    x = sample(identity(type, ""), {}).with_values()["x"]
    assert (x.shape, x.dtype) == ((), dtype)


def test_given_inputs_are_kept_and_settle_named_dimensions():
    made = sample(encoder(), {}, ids=np.array([[7, 8, 9]]))
    assert_same(made.with_values(), {"ids": np.array([[7, 8, 9]]), "mask": np.array([[1, 1, 1]])})
    assert made.guessed == ()


def test_an_input_that_decides_a_shape_can_be_given():
    assert sample(RESHAPE, {}, shape=np.array([3, 4])).specialized.graph.outputs["y"].shape == (3, 4)


@pytest.mark.parametrize(
    ("model", "shapes", "cause"),
    [
        (encoder(), {None: (1, 8)}, "--shape NAME=1x8. The model takes 'ids', 'mask'"),
        (encoder(), {"words": (1, 8)}, "unknown input 'words'"),
        (encoder(), {"ids": (1, 8), "mask": (1, 9)}, "'length' is 8 in 'ids' but 9 in 'mask'"),
        (classifier(), {"x": (1, 17)}, r"the model expects float32\[batch, 16\]"),
        (classifier(), {"x": (10**17, 16)}, "too large"),
        (identity(shape="[]"), {}, "no shape for input 'x': set one with --shape"),
        (POOL, {}, "does not fit.*taken to be 1; set them with --shape"),
        (RESHAPE, {}, "the values of input 'shape' decide a shape"),
        (OPEN_RESHAPE, {}, "so it must be given, as in -i shape=FILE$"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_made_up_is_explained(model, shapes, cause):
    with pytest.raises(ti.InputError, match=cause):
        sample(model, shapes)


def test_a_shape_may_not_contradict_a_file():
    with pytest.raises(ti.InputError, match=r"has shape \[2, 16\], and --shape says 3x16"):
        sample(classifier(), {"x": (3, 16)}, x=floats(2, 16))
