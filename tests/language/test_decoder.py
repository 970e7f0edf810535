import weakref

import numpy as np
import pytest

import tinyinfer as ti
from tests.language import reference
from tests.language.tiny_models import write_gguf
from tinyinfer.gpu import device_of
from tinyinfer.gpu.driver import OutOfMemoryError
from tinyinfer.language.decoder import Decoder
from tinyinfer.language.decoding import Row, Sampling
from tinyinfer.language.files import open_model

GREEDY = Sampling(temperature=0)
TOKENS = np.random.default_rng(0).integers(0, 256, 90).tolist()


def checkpoint_of(tmp_path, kind="llama", format="F32", **settings):
    write_gguf(tmp_path / "model.gguf", kind, format, **settings)
    return open_model(tmp_path / "model.gguf").checkpoint


def row(tokens, position=0, pages=(2, 0, 1), seat=0, allowed=None):
    return Row(seat, pages, position, tokens, GREEDY, 0.5, allowed)


def greedy(checkpoint, tokens):
    return int(reference.logits(checkpoint, tokens)[-1].argmax())


@pytest.fixture(params=["gpu", "cpu"])
def place(request, ctx):
    return {"ctx": ctx} if request.param == "gpu" else {"device": "cpu"}


@pytest.mark.parametrize("kind", ["llama", "qwen2", "qwen3", "gemma3", "phi3"])
def test_logits_are_those_of_a_plain_forward_pass(tmp_path, place, kind):
    checkpoint = checkpoint_of(tmp_path, kind)
    decoder = Decoder(checkpoint, precision="fp32", **place)
    decoder.grow(3)
    got = np.vstack([decoder.logits(row(TOKENS[:60])), decoder.logits(row(TOKENS[60:61], 60))])
    assert reference.relative_error(got, reference.logits(checkpoint, TOKENS[:61])) < 1e-5


def test_rounding_changes_little(tmp_path, any_ctx):
    checkpoint = checkpoint_of(tmp_path, format="Q4_0")
    decoder = Decoder(checkpoint, any_ctx)
    decoder.grow(3)
    got = np.vstack([decoder.logits(row(TOKENS[:80])), decoder.logits(row(TOKENS[80:81], 80))])
    assert reference.relative_error(got, reference.logits(checkpoint, TOKENS[:81])) < 3e-3


def test_sequences_keep_to_their_own_pages_and_seats(tmp_path, place):
    checkpoint = checkpoint_of(tmp_path)
    decoder = Decoder(checkpoint, precision="fp32", **place)
    texts = {5: TOKENS[:31], 0: TOKENS[40:45], 9: TOKENS[:20]}
    pages = {5: (0, 3), 0: (1,), 9: (2,)}
    first = decoder.read(row(texts[5], 0, pages[5], 5))
    decoder.grow(4)
    decoder.copy_page(0, 2)
    others = decoder.read(row(texts[0], 0, pages[0], 0)), decoder.read(row(texts[9][17:], 17, pages[9], 9))
    # All is queued before anything is waited for.
    steps = [
        decoder.step([row(None, len(text) + n, pages[seat], seat) for seat, text in texts.items()])
        for n in range(3)
    ]
    sampled = [[pending.tokens()[0] for pending in (first, *others)], *(step.tokens() for step in steps)]
    for text, own in zip(texts.values(), np.transpose(sampled).tolist(), strict=True):
        assert own == [greedy(checkpoint, text + own[:n]) for n in range(4)]


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("auto", 2e-2)])
def test_a_nan_that_one_sequence_left_in_the_cache_reaches_no_other(tmp_path, ctx, precision, tolerance):
    """The second prompt is padded over those positions, and past its own window."""

    def edit(tensors):
        tensors["token_embd.weight"][255] = np.nan

    checkpoint = checkpoint_of(tmp_path, "mistral", sliding_window=4, edit=edit)
    decoder = Decoder(checkpoint, ctx, precision=precision)
    assert np.isnan(decoder.logits(row([255] * 16, pages=[0]))).all()
    got = decoder.logits(row([1, 2, 3], pages=[0]))
    assert reference.relative_error(got, reference.logits(checkpoint, [1, 2, 3])) < tolerance


def test_a_mask_holds_for_one_call(tmp_path, place):
    checkpoint = checkpoint_of(tmp_path)
    decoder = Decoder(checkpoint, precision="fp32", **place)
    only_seven = np.zeros(-(-checkpoint.config.vocabulary // 32), np.uint32)
    only_seven[0] = 1 << 7
    assert decoder.step([row([3], pages=[0], allowed=only_seven)]).tokens() == [7]
    assert decoder.step([row([3], pages=[0])]).tokens() == [greedy(checkpoint, [3])] != [7]


def test_a_layer_takes_seven_dispatches_and_a_step_makes_nothing(tmp_path, ctx):
    counts = []
    for layers in (2, 3):
        (folder := tmp_path / str(layers)).mkdir()
        decoder = Decoder(checkpoint_of(folder, format="Q8_0", num_hidden_layers=layers), ctx)
        decoder.step([row([1], pages=[0])]).tokens()
        before = ctx.stats
        decoder.step([row(None, 1, pages=[0])]).tokens()
        after = ctx.stats
        assert (after.plans, after.bind_groups, after.buffers) == (
            before.plans,
            before.bind_groups,
            before.buffers,
        )
        counts.append(after.dispatches - before.dispatches)
    assert counts[1] - counts[0] <= 7


def test_quantizing_at_load(tmp_path, ctx):
    checkpoint = checkpoint_of(tmp_path, hidden_size=256)
    before = ctx.stats.bytes_in_use
    decoder = Decoder(checkpoint, ctx, quantize="q8_0")
    assert ctx.stats.bytes_in_use - before < 0.3 * (tmp_path / "model.gguf").stat().st_size
    got = decoder.logits(row(TOKENS[:9], pages=[0]))
    assert reference.relative_error(got, reference.logits(checkpoint, TOKENS[:9])) < 3e-2
    decoder.destroy()
    assert ctx.stats.bytes_in_use <= before


def test_destroying_gives_back_the_memory_and_the_file_at_once(tmp_path, ctx):
    checkpoint = checkpoint_of(tmp_path)
    weight, before = weakref.ref(checkpoint.matrices["token_embd.weight"].rows), ctx.stats.bytes_in_use
    decoder = Decoder(checkpoint, ctx, precision="fp32")
    del checkpoint
    decoder.step([row([1], pages=[0])])
    assert weight() is not None
    decoder.destroy()
    assert weight() is None
    assert device_of(ctx)._allocator.bytes_in_use <= before  # `stats` would itself release what was dropped


def test_quantizing_twice_is_refused(tmp_path):
    with pytest.raises(ti.InputError, match="quantised already, as Q4_0"):
        Decoder(checkpoint_of(tmp_path, format="Q4_0"), quantize="q8_0")


def test_a_cache_that_cannot_grow_says_what_it_needs_and_stays_whole(tmp_path, ctx, monkeypatch):
    checkpoint = checkpoint_of(tmp_path)
    decoder, device = Decoder(checkpoint, ctx, precision="fp32"), device_of(ctx)
    decoder.read(row(TOKENS[:9], pages=[0]))
    room, allocate, before = iter([True, False, True]), device.allocate, ctx.stats.bytes_in_use

    def scarce(size):
        if next(room):
            return allocate(size)
        raise OutOfMemoryError("no room")

    with monkeypatch.context() as patch, pytest.raises(ti.LimitError, match="MiB for its weights"):
        patch.setattr(device, "allocate", scarce)
        decoder.grow(4)
    assert (decoder.pages, ctx.stats.bytes_in_use) == (1, before)
    assert decoder.step([row(TOKENS[9:10], 9, [0])]).tokens() == [greedy(checkpoint, TOKENS[:10])]


@pytest.mark.full
def test_after_a_warm_up_nothing_is_compiled(tmp_path, ctx):
    decoder = Decoder(checkpoint_of(tmp_path, num_hidden_layers=1), ctx)
    decoder.warm_up()
    decoder.grow(3)
    before = ctx.stats
    decoder.read(row(TOKENS)).tokens()
    decoder.step([row([1], 0, [seat], seat) for seat in range(3)]).tokens()
    assert (ctx.stats.plans, ctx.stats.pipelines) == (before.plans, before.pipelines)
