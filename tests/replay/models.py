"""The models that are replayed: every operator case, random graphs, and networks of a real size."""

import numpy as np

from tests.frontend.onnx.test_operators import CASES, NEWER_CASES
from tests.fuzz.graphs import random_model
from tests.onnx_models import classifier, encoder, floats, parse, tokens

RANDOM_GRAPHS = 60


def residual_stage():
    return parse(
        """(float[n, 3, 224, 224] x) => (float[n, 1000] y) {
            stem = Conv<strides = [2, 2], pads = [3, 3, 3, 3]>(x, w1)
            active = Relu(stem)
            pooled = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(active)
            branch = Conv<pads = [1, 1, 1, 1]>(pooled, w2)
            joined = Add(branch, pooled)
            spread = Conv<group = 64, pads = [1, 1, 1, 1]>(joined, w3)
            mean = GlobalAveragePool(spread)
            flat = Flatten(mean)
            y = MatMul(flat, w4)
        }""",
        w1=floats(64, 3, 7, 7) / 12,
        w2=floats(64, 64, 3, 3) / 24,
        w3=floats(64, 1, 3, 3) / 3,
        w4=floats(64, 1000) / 8,
    )


def transformer_layer():
    return parse(
        """(float[n, length, 384] x) => (float[n, length, 384] y) {
            normal = LayerNormalization(x, scale)
            q = MatMul(normal, wq)
            k = MatMul(normal, wk)
            v = MatMul(normal, wv)
            mixed = Attention<q_num_heads = 6, kv_num_heads = 6>(q, k, v)
            joined = Add(x, mixed)
            wide = MatMul(joined, up)
            active = Gelu(wide)
            y = MatMul(active, down)
        }""",
        opset=23,
        scale=floats(384),
        **{name: floats(384, 384, seed=n) / 20 for n, name in enumerate(["wq", "wk", "wv"])},
        up=floats(384, 1536) / 20,
        down=floats(1536, 384) / 40,
    )


def models():
    """Each is a name, a model, and inputs for its runs. Sizes that differ in a second run become symbolic."""
    for number, case in enumerate([*CASES, *NEWER_CASES]):
        yield f"{case.operator}-{number}", case.model, [case.feeds]
    for seed in range(RANDOM_GRAPHS):
        model, feeds = random_model(seed)
        yield f"random-{seed}", model, [feeds(3), feeds(5)]
    yield "classifier", classifier(), [{"x": floats(n, 16)} for n in (1, 4)]
    yield "encoder", encoder(), [tokens(1, 8), tokens(2, 9)]
    for n in (1, 16):
        yield f"residual-{n}", residual_stage(), [{"x": floats(n, 3, 224, 224)}]
        yield f"transformer-{n}", transformer_layer(), [{"x": floats(n, size, 384)} for size in (128, 197)]


def write_models(folder):
    for name, model, runs in models():
        (folder / name).mkdir(parents=True)
        (folder / name / "model.onnx").write_bytes(model.SerializeToString())
        for number, feeds in enumerate(runs):
            np.savez(folder / name / f"{number}.npz", **feeds)
