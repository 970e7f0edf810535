"""A decoder whose next token depends on everything that a row's pages really hold, so any mix-up shows."""

import zlib
from unittest import mock

import numpy as np

import tinyinfer as ti
from tinyinfer.language.decoding import PAGE_TOKENS

VOCABULARY = 96


def next_token(tokens, draw, allowed=None, vocabulary=VOCABULARY):
    choices = range(vocabulary)
    if allowed is not None:
        choices = [token for token in choices if allowed[token // 32] >> token % 32 & 1]
    return choices[zlib.crc32(repr((list(tokens), draw)).encode()) % len(choices)]


def logits_of(tokens, vocabulary=VOCABULARY):
    return np.cumsum(tokens, dtype=np.float32)[:, None] + np.arange(vocabulary, dtype=np.float32)


class FakePending:
    def __init__(self, decoder, tokens):
        self._decoder, self._tokens = decoder, tokens

    def tokens(self):
        self._decoder.note("wait", self._tokens)
        return self._tokens


class FakeDecoder:
    is_asynchronous = True

    def __init__(self, context_length=256, seats=4, chunk_tokens=48, max_pages=64, vocabulary=VOCABULARY):
        self.context_length, self.seats, self.chunk_tokens = context_length, seats, chunk_tokens
        self.max_pages, self.room, self.vocabulary = max_pages, max_pages, vocabulary
        self.cache, self.remembered = [[None] * PAGE_TOKENS], {}
        self.calls, self.before_call, self.is_destroyed = [], lambda name, argument: None, False

    @property
    def pages(self):
        return len(self.cache)

    def note(self, name, argument):
        assert not self.is_destroyed
        self.before_call(name, argument)
        self.calls.append((name, argument))

    def made(self, name):
        return [argument for called, argument in self.calls if called == name]

    def grow(self, pages):
        assert pages <= self.max_pages
        if pages > self.room:
            raise ti.LimitError("out of memory")
        self.note("grow", pages)
        self.cache += [[None] * PAGE_TOKENS for _ in range(pages - self.pages)]

    def warm_up(self):
        pass

    def copy_page(self, source, target):
        assert source != target
        self.note("copy_page", (source, target))
        self.cache[target] = list(self.cache[source])

    def read(self, row):
        assert 0 < len(row.tokens) <= self.chunk_tokens
        self.note("read", row)
        return FakePending(self, [self._sample(row, self._write(row))])

    def step(self, rows):
        assert 0 < len(rows) == len({row.seat for row in rows})
        assert all(row.tokens is None or len(row.tokens) == 1 for row in rows)
        self.note("step", rows)
        return FakePending(self, [self._sample(row, self._write(row)) for row in rows])

    def logits(self, row):
        assert 0 < len(row.tokens) <= self.chunk_tokens
        self.note("logits", row)
        return logits_of(self._write(row), self.vocabulary)[row.position :]

    def destroy(self):
        self.is_destroyed = True

    def _write(self, row):
        """Gives all that the row's pages then hold."""
        tokens = [self.remembered[row.seat]] if row.tokens is None else row.tokens
        end = row.position + len(tokens)
        assert row.seat < self.seats and end <= self.context_length and 0 <= row.draw < 1
        assert len(row.pages) == len(set(row.pages)) == -(-end // PAGE_TOKENS)
        for position, token in enumerate(tokens, row.position):
            self.cache[row.pages[position // PAGE_TOKENS]][position % PAGE_TOKENS] = token
        return [token for page in row.pages for token in self.cache[page]][:end]

    def _sample(self, row, held):
        draw = row.draw if row.sampling.temperature else 0
        self.remembered[row.seat] = token = next_token(held, draw, row.allowed, self.vocabulary)
        return token


class ScriptedDecoder(FakeDecoder):
    """Gives the tokens of `script` after every prompt."""

    script = ()

    def _sample(self, row, held):
        if row.tokens is not None:
            self.spoken = iter(self.script)
        self.remembered[row.seat] = token = next(self.spoken, 0)
        return token


def with_decoder(path, decoder):
    """A LanguageModel that has the file's vocabulary, and `decoder` in place of its weights."""
    with mock.patch("tinyinfer.language.model.Decoder", return_value=decoder):
        return ti.LanguageModel(path)
