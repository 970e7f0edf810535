import math

import pytest

from tests.language import reference
from tinyinfer.language.decoder import Decoder
from tinyinfer.language.decoding import PAGE_TOKENS, Row, Sampling
from tinyinfer.language.files import open_model


@pytest.fixture
def check_logits(ctx):
    """That the plain forward pass and the decoder both give `want`, which tells whose fault a mismatch is."""

    def check(source, context_length, tokens, want, tolerance, on_gpu=False):
        checkpoint = open_model(source, context_length).checkpoint
        assert reference.relative_error(reference.logits(checkpoint, tokens), want) < tolerance
        decoder = Decoder(checkpoint, precision="fp32", **{"ctx": ctx} if on_gpu else {"device": "cpu"})
        decoder.grow(pages := math.ceil(len(tokens) / PAGE_TOKENS))
        got = decoder.logits(Row(0, range(pages), 0, tokens, Sampling(), 0.0))
        assert reference.relative_error(got, want) < tolerance

    return check
