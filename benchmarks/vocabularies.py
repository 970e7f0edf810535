"""Seeded vocabularies of real size, so that a model with random weights takes a real one's time to start."""

import random
from collections.abc import Iterator
from itertools import islice
from typing import Literal

import gguf
from gguf import TokenType

CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)
_CONTROLS = ["<unk>", "<s>", "<|im_start|>", "<|im_end|>", *(f"<|reserved_{n}|>" for n in range(252))]
_LETTERS = "etaoinshrdlcumwfgypbvkjxqz"
_MERGES_FOR_EACH_TOKEN = 280_147 / 128_256  # as in Llama 3


def add_vocabulary(
    writer: gguf.GGUFWriter, size: int, model: Literal["gpt2", "llama"] = "gpt2", seed: int = 0
) -> None:
    """Adds `size` tokens and a chat template: byte-level BPE as Llama 3's, or SentencePiece as Gemma's."""
    if model == "gpt2":
        alphabet = list(gguf.vocab.bytes_to_unicode().values())
        space, types = "Ġ", [TokenType.NORMAL] * 256
    else:
        alphabet = [*(f"<0x{byte:02X}>" for byte in range(256)), "▁", *_LETTERS]
        space, types = "▁", [TokenType.BYTE] * 256 + [TokenType.NORMAL] * (1 + len(_LETTERS))
    words = list(islice(_words(space, random.Random(seed)), size - len(alphabet) - len(_CONTROLS)))
    tokens = [*_CONTROLS, *alphabet, *words]
    writer.add_tokenizer_model(model)
    writer.add_token_list(tokens)
    writer.add_token_types([TokenType.CONTROL] * len(_CONTROLS) + types + [TokenType.NORMAL] * len(words))
    if model == "gpt2":
        known = set(tokens)
        splits = ((word[:cut], word[cut:]) for word in words for cut in range(1, len(word)))
        merges = (f"{left} {right}" for left, right in splits if left in known and right in known)
        writer.add_tokenizer_pre("llama-bpe")
        writer.add_token_merges(list(islice(merges, round(size * _MERGES_FOR_EACH_TOKEN))))
    else:
        writer.add_token_scores([-float(token) for token in range(size)])
    writer.add_bos_token_id(tokens.index("<s>"))
    writer.add_eos_token_id(tokens.index("<|im_end|>"))
    writer.add_chat_template(CHAT_TEMPLATE)


def _words(space: str, rng: random.Random) -> Iterator[str]:
    """The prefixes and suffixes of random words, the shorter first, so that merges can make each."""
    seen = {space, *_LETTERS}
    weights = [1 / place for place in range(1, len(_LETTERS) + 1)]
    while True:
        word = space + "".join(rng.choices(_LETTERS, weights, k=rng.randint(2, 11)))
        for length in range(2, len(word) + 1):
            for part in (word[:length], word[-length:]):
                if part not in seen:
                    seen.add(part)
                    yield part
