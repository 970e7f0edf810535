"""Quantized, listening and generating models, against ONNX Runtime's CPU provider."""

import numpy as np
import onnxruntime
import pytest

import tinyinfer as ti
from benchmarks import gpt2
from benchmarks.generation import ort_on_cpu, step_of
from tinyinfer.storage import fetch

pytestmark = pytest.mark.full

QUANTIZED_MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx"
EXPORTERS = ["dynamo", "legacy"]


def exported(name):
    from tests.real_models.exports import exported  # needs torch, which collecting the tests must not

    return exported(name)


def session_of(path):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def distance(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def test_quantized_minilm_matches_the_reference_and_stays_quantized(ctx):
    """A value within float32's rounding of a tie may be quantized either way, and all later layers magnify
    that: ONNX Runtime's own results differ by up to a tenth between its optimization levels. Short
    sentences mostly have no such value."""
    session, before = session_of(fetch(QUANTIZED_MINILM)), ctx.stats.bytes_in_use
    errors = []
    with ti.InferenceEngine(ctx).load_model(QUANTIZED_MINILM) as engine:
        for tokens in np.random.default_rng(0).integers(1000, 30000, (7, 1, 4)):
            feeds = {
                "input_ids": tokens,
                "attention_mask": np.ones_like(tokens),
                "token_type_ids": 0 * tokens,
            }
            errors.append(distance(engine.run(feeds)["last_hidden_state"], session.run(None, feeds)[0]))
        assert ctx.stats.bytes_in_use - before < 1.2 * fetch(QUANTIZED_MINILM).stat().st_size
    assert np.median(errors) < 1e-5
    assert max(errors) < 0.15


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_the_whisper_encoder_matches_the_reference(ctx, exporter):
    path = exported(f"whisper_{exporter}")
    features = np.random.default_rng(0).uniform(-1, 1, (1, 80, 3000)).astype(np.float32)
    with ti.InferenceEngine(ctx).load_model(path) as engine:
        states = engine.infer(features)
    assert distance(states, session_of(path).run(None, {"input_features": features})[0]) < 1e-4


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_distilgpt2_generates_the_same_tokens_with_its_cache_on_the_gpu(ctx, exporter):
    path, prompt = exported(f"distilgpt2_{exporter}"), [464, 2106, 286, 262, 1748, 318]
    expected = gpt2.generate(ort_on_cpu(path).step, prompt, 30, gpt2.empty_cache())
    assert len(set(expected)) > 10

    with ti.InferenceEngine(ctx).load_model(path) as engine:
        before, cache = ctx.stats, [ti.Tensor.from_array(ctx, x) for x in gpt2.empty_cache()]
        assert gpt2.generate(step_of(engine), prompt, 30, cache) == expected
        assert ctx.stats.plans - before.plans <= 4
        assert ctx.stats.readbacks - before.readbacks == 30  # the logits, and nothing else
