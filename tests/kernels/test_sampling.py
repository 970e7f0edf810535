"""Sampling: each token's share of the draws against exact probabilities, and rows that are hard to filter."""

import numpy as np
import pytest

from tests.kernels.harness import graph_of, random, run
from tinyinfer import ModelError
from tinyinfer.compiler import CompileOptions, compile_graph
from tinyinfer.gpu import device_of
from tinyinfer.ir import build, ops
from tinyinfer.nn.sampling import sample

LAST_DRAW = np.nextafter(np.float32(1), 0)
# Temperature, top-k, top-p, min-p.
FILTERS = [
    (1, 0, 1, 0),
    (0.8, 40, 0.95, 0.05),
    (0.6, 0, 0.9, 0),
    (1.5, 7, 1, 0),
    (1, 0, 1, 0.2),
    (2, 200, 0.5, 0),
    (1, 100, 0.99, 0.3),
]


def packed(allowed):
    padded = np.pad(allowed, [(0, 0), (0, -allowed.shape[1] % 32)], constant_values=True)
    return np.packbits(padded, axis=1, bitorder="little").view(np.uint32)


def rows_of(logits, settings, allowed=True):
    """The three operands, with whichever is given once repeated for each row."""
    logits, settings = np.atleast_2d(np.float32(logits), np.float32(settings))
    shape = (max(len(logits), len(settings)), logits.shape[1])
    mask = packed(np.broadcast_to(allowed, shape))
    return np.broadcast_to(logits, shape).copy(), np.broadcast_to(settings, (shape[0], 5)).copy(), mask


def on_gpu(ctx, *arrays, function=sample, half=False):
    graph, sizes = graph_of(function, arrays)
    (tokens,) = run(ctx, compile_graph(graph, CompileOptions(device_of(ctx).target, half)), arrays, sizes)
    return tokens


def on_both(ctx, *arrays):
    tokens = on_gpu(ctx, *arrays)
    np.testing.assert_array_equal(tokens, ops.Sample().evaluate(*arrays))
    return tokens.tolist()


def probabilities(logits, temperature, top_k, top_p, min_p):
    """The definitions, a token at a time from the likeliest down."""
    odds = np.exp((logits.astype(float) - logits.max()) / temperature)
    order = sorted(range(len(logits)), key=lambda token: -logits[token])
    if top_k:
        order = [token for token in order if logits[token] >= logits[order[top_k - 1]]]
    kept, before, total = np.zeros(len(logits)), 0.0, odds[order].sum()
    for token in order:
        kept[token] = odds[token] * (before < top_p * total and odds[token] >= min_p)
        before += odds[token]
    return kept / kept.sum()


def assert_drawn_from(expected, draws, tokens):
    """Each draw lies in its token's part of [0, 1), to within the rounding of weights."""
    assert expected[tokens].all()
    ends = expected.cumsum()[tokens]
    assert (ends - expected[tokens] - 2e-6 <= draws).all()
    assert (draws <= ends + 2e-6).all()


def assert_shares(ctx, logits, filters, count):
    draws, expected = (np.arange(count) + 0.5) / count, probabilities(logits, *filters)
    arrays = rows_of(logits, [(*filters, draw) for draw in draws])
    for tokens in (on_gpu(ctx, *arrays), ops.Sample().evaluate(*arrays)):
        assert_drawn_from(expected, draws, tokens)
        np.testing.assert_allclose(np.bincount(tokens, minlength=len(logits)) / count, expected, 0, 1 / count)


@pytest.mark.parametrize("filters", FILTERS, ids=str)
def test_each_token_gets_its_share_of_the_draws(any_ctx, filters):
    assert_shares(any_ctx, 2 * random(300), filters, 64)


@pytest.mark.full
@pytest.mark.parametrize("filters", FILTERS[:3], ids=str)
def test_shares_on_a_fine_grid(ctx, filters):
    assert_shares(ctx, 2 * random(1100), filters, 1024)


ROWS = {
    "flat": lambda size: 0.02 * random(size),
    "peaked": lambda size: 2 * random(size) - 1.5 * np.log(np.arange(1, size + 1, dtype=np.float32)),
    "tied": lambda size: np.round(2 * random(size)),
    "equal": lambda size: np.full(size, -3, np.float32),
    "a few floats apart": lambda size: 5 + np.round(3 * random(size)) * np.spacing(np.float32(5)),
    "crowded beside an outlier": lambda size: np.float32([*(1e-4 * random(size - 1)), 8]),
}


def assert_cuts_exactly(ctx, logits, filters):
    """Draws in the middle of the least likely tokens that are kept, which any wrong cut would move."""
    draws, expected = [], [probabilities(logits, *numbers) for numbers in filters]
    for shares in expected:
        last = len(shares) - 1 - np.where(shares > 1e-6, shares, 2)[::-1].argmin()
        draws += [shares[:last].sum() + shares[last] / 2, LAST_DRAW]
    settings = [(*filters[row // 2], draw) for row, draw in enumerate(draws)]
    tokens = on_gpu(ctx, *rows_of(logits, settings))
    for row, shares in enumerate(expected):
        assert_drawn_from(shares, np.array(draws[2 * row : 2 * row + 2]), tokens[2 * row : 2 * row + 2])


@pytest.mark.parametrize("kind", ROWS)
def test_filters_cut_exactly_across_segments(ctx, kind):
    assert_cuts_exactly(
        ctx, ROWS[kind](3001), [*FILTERS, (1, 2, 1, 0), (9, 3, 0.9, 0), (1, 3000, 1, 0), (1, 3001, 0.7, 0)]
    )


@pytest.mark.full
@pytest.mark.parametrize("vocabulary", [128_256, 262_208])
@pytest.mark.parametrize("kind", ["flat", "peaked", "crowded beside an outlier"])
def test_real_vocabularies(portable_ctx, vocabulary, kind):
    assert_cuts_exactly(portable_ctx, ROWS[kind](vocabulary), [*FILTERS[1:3], (1, 100_000, 0.8, 1e-4)])


def test_greedy_takes_the_first_of_the_largest(any_ctx):
    logits = -abs(random(3, 3001)) - 1
    logits[0, [1500, 1501, 2999]], logits[1, [7, 2000]], logits[2, 3000] = 4, (-0.0, 0.0), -0.5
    assert on_both(any_ctx, *rows_of(logits, (0, 5, 0.5, 0.1, 0.9))) == [1500, 7, 3000]


def test_extreme_settings(any_ctx):
    logits = random(3001)
    best, inf, nan = logits.argmax(), np.inf, np.nan
    only_the_best = [(1e-45, 0, 1, 0), (1e-29, 0, 1, 0), (-1, 0, 1, 0), (1, 1, 1, 0), (inf, 1, 1, 0)]
    only_the_best += [(1, 0, 0, 0), (1, 0, 1e-30, 0), (1, 0, 1, 1), (1, 0, 1, 7)]
    settings = [(*filters, LAST_DRAW) for filters in only_the_best]
    settings += [(3e38, 0, 1, 0, 0.5), (1, 1e30, 1, 0, 0), (1, 0, 1, 0, LAST_DRAW), (1, 0, 1, 0, 1)]
    assert on_both(any_ctx, *rows_of(logits, settings)) == [best] * len(only_the_best) + [1500, 0, 3000, 3000]
    allowed = np.arange(3001) % 7 == 3
    assert (on_gpu(any_ctx, *rows_of(logits, np.where(np.eye(13, 5), nan, 0.5), allowed)) % 7 == 3).all()


@pytest.mark.parametrize("filters", [(0, 0, 1, 0), (1, 0, 1, 0), (1e30, 3, 0.9, 0.1)], ids=str)
@pytest.mark.parametrize("draw", [0, LAST_DRAW])
def test_masked_and_impossible_tokens_are_never_drawn(any_ctx, filters, draw):
    logits, allowed = np.full((7, 3001), np.nan, np.float32), np.ones((7, 3001), bool)
    logits[0, 2000] = -3e38
    logits[1], logits[1, 1025] = -np.inf, 1
    logits[2], logits[2, 31] = -3e38, np.inf
    logits[3], logits[3, 32], allowed[3], allowed[3, 32] = 100, -100, False, True
    logits[4], allowed[4, :1234] = -np.inf, False
    logits[5], allowed[5] = random(3001), False
    logits[6], logits[6, 3000] = -np.nan, 0
    assert on_both(any_ctx, *rows_of(logits, (*filters, draw), allowed)) == [
        2000,
        1025,
        31,
        32,
        1234,
        0,
        3000,
    ]


def test_a_row_does_not_depend_on_the_others(ctx):
    settings = [(*filters, 0.37) for filters in FILTERS]
    arrays = rows_of(random(7, 3001), settings, random(7, 3001, seed=1) > 0)
    alone = [on_gpu(ctx, *(array[row : row + 1] for array in arrays)).item() for row in range(7)]
    assert on_both(ctx, *arrays) == alone


def test_half_precision_does_not_round_logits_into_ties(ctx):
    def function(x, settings, allowed):
        return sample(
            build.matmul(x, build.constant(np.float32([[1] * 300, [0] * 299 + [1]]))), settings, allowed
        )

    _, settings, allowed = rows_of(np.zeros(300), (0, 0, 1, 0, 0))
    assert on_gpu(ctx, np.float32([[16, 2**-9]]), settings, allowed, function=function, half=True) == [299]


def test_a_mask_of_another_size_is_refused():
    logits, settings, allowed = rows_of(random(300), (1, 0, 1, 0, 0))
    with pytest.raises(ModelError, match=r"mask uint32\[1, 9\] do not fit the logits float32\[1, 300\]"):
        graph_of(sample, [logits, settings, allowed[:, 1:]])


@pytest.mark.full
@pytest.mark.parametrize("filters", FILTERS[1:], ids=str)
def test_the_tokens_that_are_kept_are_those_of_transformers(ctx, filters):
    import torch
    import transformers

    logits, (temperature, top_k, top_p, min_p) = 3 * random(1100), filters
    scores = torch.tensor(logits[None]) / temperature
    for warper in (
        transformers.TopKLogitsWarper(top_k or len(logits)),
        transformers.TopPLogitsWarper(top_p),
        transformers.MinPLogitsWarper(min_p),
    ):
        scores = warper(None, scores)
    expected = scores[0].double().softmax(0).numpy()
    (kept,) = expected.nonzero()
    middles = (expected.cumsum() - expected / 2)[kept]
    np.testing.assert_array_equal(on_gpu(ctx, *rows_of(logits, [(*filters, x) for x in middles])), kept)
    np.testing.assert_allclose(probabilities(logits, *filters), expected, 1e-5)
