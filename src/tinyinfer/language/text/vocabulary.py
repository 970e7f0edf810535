"""A model's vocabulary, in the same terms whichever kind of file it came from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

SPACE = "▁"  # how SentencePiece writes one

TokenId = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
# The place of a merge of two tokens in the order of merges, or None if they do not merge.
Rank = Callable[[str, str], float | None]

# Files often name only one of the tokens that end a reply, so these count too, as they do in llama.cpp.
END_TEXTS = frozenset(
    {"<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|endoftext|>", "<|im_end|>", "<|end|>"}
    | {"<end_of_turn>", "<end_of_utterance>", "<eos>", "<EOT>", "_<EOT>", "[EOT]", "[EOS]"}
    | {
        "<\uff5cend▁of▁sentence\uff5c>",
        "<|fim_pad|>",
        "<fim_pad>",
        "<|repo_name|>",
        "<|file_sep|>",
        "<reponame>",
    }
)


class AddedToken(msgspec.Struct):
    """A token that is found by its whole text, before the rest is split. As in tokenizer.json."""

    content: str
    id: TokenId = 0  # which tokenizer_config.json gives as a key instead
    special: bool = False  # whether replies hide it
    lstrip: bool = False  # whether it swallows the white space before it
    rstrip: bool = False
    single_word: bool = False
    normalized: bool = False

    @property
    def is_control(self) -> bool:
        """Whether only a template may write it. DeepSeek and Phi-3 do not call their roles special."""
        return self.special or self.content.startswith(("<|", "<\uff5c")) or self.content in END_TEXTS

    @property
    def ends_reply(self) -> bool:
        # Gemma has "</s>" as HTML's tag.
        return self.content in END_TEXTS or (self.special and self.content == "</s>")


@dataclass(frozen=True)
class Vocabulary:
    ids: dict[str, int]  # of the tokens that plain text is made of
    added: Sequence[AddedToken]
    rank: Rank
    byte_level: bool  # whether tokens spell bytes as GPT-2's do, and not text as SentencePiece's do
    options: Mapping[str, Any]  # of `tokenizers.models.BPE`
    normalizer: Mapping[str, Any] | None  # as in tokenizer.json
    pre_tokenizer: Mapping[str, Any] | None
    before: Sequence[int]  # what goes around a text, such as BOS
    after: Sequence[int]
    space_prefix: bool  # whether a space is put before a text


@dataclass(frozen=True)
class ChatFormat:
    template: str | None
    tokens: Mapping[str, str]  # what the template may name, such as `bos_token`
    before: Sequence[int] = ()  # what a conversation starts with, whether or not the template writes it


def listed_ranks(merges: Sequence[str]) -> Rank:
    """Of merges in order, each with a space between its tokens."""
    ranks = dict(zip(merges, range(len(merges)), strict=True))
    return lambda left, right: ranks.get(f"{left} {right}")
