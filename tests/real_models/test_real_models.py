"""Published and exported models, through the public interface, against ONNX Runtime's CPU provider."""

import functools

import numpy as np
import onnxruntime
import pytest

import tinyinfer as ti
from tinyinfer.storage import fetch

pytestmark = pytest.mark.full

MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
RESNETS = ["resnet50_dynamo", "resnet50_legacy"]
IMAGE_MODELS = [*RESNETS, "mobilenet_v2_dynamo", "mobilenet_v2_legacy", "vit_dynamo", "vit_legacy"]
TOLERANCE = 1e-4


def source_of(name):
    if name == "minilm":
        return MINILM
    from tests.real_models.exports import exported  # needs torch, which collecting the tests must not

    return str(exported(name))


def images(batch):
    return {"pixel_values": np.random.default_rng(batch).standard_normal((batch, 3, 224, 224), np.float32)}


def sentences(*lengths):
    """Random tokens, each row padded to the longest."""
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    tokens = np.random.default_rng(lengths).integers(1000, 30000, mask.shape)
    return {"input_ids": tokens * mask, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


@functools.lru_cache(maxsize=1)
def reference_session(name):
    path = fetch(MINILM) if name == "minilm" else source_of(name)
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def assert_matches_reference(engine, name, feeds, tolerance=TOLERANCE):
    session = reference_session(name)
    outputs = engine.run(feeds)
    assert list(outputs) == [output.name for output in session.get_outputs()]
    for actual, expected in zip(outputs.values(), session.run(None, feeds), strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)


def growth(before, after, *counters):
    return {counter: getattr(after, counter) - getattr(before, counter) for counter in counters}


@pytest.fixture(params=["gpu", "cpu"])
def engine(request):
    on_gpu = request.param == "gpu"
    options = {"ctx": request.getfixturevalue("ctx")} if on_gpu else {"device": "cpu"}
    with ti.InferenceEngine(**options) as engine:
        yield engine


@pytest.fixture
def counted_engine():
    """An engine on a context of its own, whose counters and caches no other test has touched."""
    with ti.GPUContext() as context, ti.InferenceEngine(context) as engine:
        yield engine


@pytest.mark.parametrize("name", IMAGE_MODELS)
def test_image_models_match_the_reference(engine, name):
    engine.load_model(source_of(name))
    # A second batch size is a second plan, which a software adapter takes a minute to compile.
    for batch in (1,) if engine.context and not name.startswith("mobilenet") else (1, 2):
        assert_matches_reference(engine, name, images(batch))


@pytest.mark.parametrize("name", ["minilm", "resnet50_dynamo", "vit_dynamo"])
def test_half_precision_stays_close_to_the_reference(ctx, name):
    with ti.InferenceEngine(ctx, precision="fp16").load_model(source_of(name)) as engine:
        assert engine.precision == "fp16"
        assert_matches_reference(engine, name, sentences(23, 4) if name == "minilm" else images(1), 1e-2)


def test_minilm_matches_the_reference_on_padded_batches():
    """On NumPy. FastEmbed and sentence-transformers give it such batches on the GPU."""
    engine = ti.InferenceEngine(device="cpu").load_model(MINILM)
    for lengths in [(9,), (23, 4, 17), (1, 70)]:
        assert_matches_reference(engine, "minilm", sentences(*lengths))


@pytest.mark.parametrize("name", IMAGE_MODELS)
def test_the_logits_depend_on_the_image(name):
    """Otherwise a model whose activations vanish would match the reference whatever its layers computed."""
    ((first, second),) = reference_session(name).run(None, images(2))
    assert np.linalg.norm(first - second) > 100 * TOLERANCE * np.linalg.norm(first)


@pytest.mark.parametrize("name", ["minilm", *RESNETS])
def test_a_warm_run_only_replays(counted_engine, name):
    feeds = sentences(128) if name == "minilm" else images(1)
    counted_engine.load_model(source_of(name))
    counted_engine.run(feeds)

    before = counted_engine.context.stats
    counted_engine.run(feeds)
    after = counted_engine.context.stats

    created = growth(before, after, "plans", "pipelines", "buffers", "bind_groups")
    assert created == dict.fromkeys(created, 0)
    assert after.readbacks - before.readbacks == 1
    assert 0 < after.dispatches - before.dispatches <= 90


def test_further_sentence_lengths_share_plans_pipelines_and_weights(counted_engine):
    counted_engine.load_model(MINILM)
    counted_engine.run(sentences(16))
    first = counted_engine.context.stats

    lengths = [length for length in [*range(2, 38), 45, 63, 64, 65, 128] if length != 16]
    assert len(lengths) == 40
    for length in np.random.default_rng(0).permutation(lengths):
        assert_matches_reference(counted_engine, "minilm", sentences(int(length)))
    last = counted_engine.context.stats

    assert last.plans - first.plans <= 4
    assert last.pipelines - first.pipelines <= 3 * first.pipelines
    # The matrices are nearly half of the file, and the embedding table is the rest: a copy of either shows.
    assert last.peak_bytes - first.peak_bytes < fetch(MINILM).stat().st_size / 3
