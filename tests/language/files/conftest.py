import pytest

import tinyinfer as ti
from tests.language import reference
from tinyinfer.language.files import open_model


@pytest.fixture
def check_logits(ctx):
    """That the plain forward pass and the product both give `want`, which tells whose fault a mismatch is."""

    def check(source, context_length, tokens, want, tolerance, on_gpu=False):
        checkpoint = open_model(source, context_length).checkpoint
        assert reference.relative_error(reference.logits(checkpoint, tokens), want) < tolerance
        place = {"ctx": ctx} if on_gpu else {"device": "cpu"}
        with ti.LanguageModel(source, context_length=context_length, precision="fp32", **place) as model:
            assert reference.relative_error(model.logits(tokens), want) < tolerance

    return check
