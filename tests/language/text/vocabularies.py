"""Small vocabularies as a GGUF's metadata holds them, and texts that are hard to tokenize."""

import io
import json
import random
from functools import cache

import tokenizers
from gguf import TokenType

from tinyinfer.language.text import load_tokenizer

CONTROLS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_ASCII = [
    *"aabeEtT'sS   \n\n\t\r.,-=/_<>|01239",
    "'ll",
    "'RE",
    "    ",
    "the ",
    "The",
    "----",
    "http://",
    "2024",
]
UNMARKED = [*_ASCII, *"é你好🙂½²٣ß", "привет"]  # with no combining marks, and no white space beyond ASCII
AWKWARD = [*UNMARKED, *"\u0301\xa0\u2028\x85\ufdd0\ufdd1", "हिन्दी", "Привет", "\U0001f469\u200d\U0001f4bb"]


def texts(count, parts=AWKWARD, seed=0):
    rng = random.Random(seed)
    return ["".join(rng.choices(parts, k=rng.randint(1, 30))) for _ in range(count)]


@cache
def _trained_bpe():
    """Trained on unsplit text, so that its merges cross every border that a family's splitting draws."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=2500,
        special_tokens=CONTROLS,
        initial_alphabet=tokenizer.pre_tokenizer.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts(2000, seed=1), trainer)
    return json.loads(tokenizer.to_str())["model"]


def byte_level(pre="llama-bpe", template=CHATML, **keys):
    model = _trained_bpe()
    # No merges make "Ġunmerged", so only a family that takes whole words gives it.
    tokens = [*sorted(model["vocab"], key=model["vocab"].get), "Ġunmerged", "<think>", "[PAD1]"]
    types = [TokenType.CONTROL] * 3 + [TokenType.NORMAL] * (len(tokens) - 5)
    return _metadata(
        template,
        model="gpt2",
        pre=pre,
        tokens=tokens,
        token_type=[*map(int, [*types, TokenType.USER_DEFINED, TokenType.UNUSED])],
        merges=[" ".join(pair) for pair in model["merges"]],
        bos_token_id=0,
        eos_token_id=2,
    ) | _metadata(None, **keys)


def sentencepiece(
    pieces=("▁", *"abehilot", "he", "▁t", "▁the", "lo", "▁h", "▁hi", "▁▁"), template=None, **keys
):
    """The earlier of `pieces` merge first."""
    typed = {"<unk>": TokenType.UNKNOWN, "<s>": TokenType.CONTROL, "</s>": TokenType.CONTROL}
    typed |= {f"<0x{byte:02X}>": TokenType.BYTE for byte in range(256)}
    typed |= dict.fromkeys(pieces, TokenType.NORMAL)
    typed |= {"<|user|>": TokenType.USER_DEFINED, "<|end|>": TokenType.CONTROL, "<b>": TokenType.USER_DEFINED}
    own = {"tokens": [*typed], "token_type": [*map(int, typed.values())]}
    return _metadata(
        template, model="llama", scores=[-float(n) for n in range(len(typed))], **own
    ) | _metadata(None, **keys)


@cache
def trained_sentencepiece():
    """The library's own model, trained as Llama 2's was, and its pieces."""
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts(2000, UNMARKED, seed=1)),
        model_writer=(model := io.BytesIO()),
        model_type="bpe",
        vocab_size=1200,
        byte_fallback=True,
        split_digits=True,
        allow_whitespace_only_pieces=True,
        remove_extra_whitespaces=False,
        normalization_rule_name="identity",
        minloglevel=2,
    )
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return processor, [processor.id_to_piece(token) for token in range(259, len(processor))]


def tokenizer_of(metadata):
    return load_tokenizer(metadata, None)


def spelled(metadata, tokens):
    return [metadata["tokenizer.ggml.tokens"][token] for token in tokens]


def write_folder(folder, config=None, **stages):
    """A byte-level tokenizer.json that composes accents and adds BOS. Gives the library's tokenizer."""
    model = _trained_bpe()
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(model["vocab"], [*map(tuple, model["merges"])]))
    tokenizer.normalizer = tokenizers.normalizers.NFC()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single="<|endoftext|> $A", special_tokens=[("<|endoftext|>", 0)]
    )
    tokenizer.add_special_tokens(CONTROLS)
    tokenizer.add_tokens(["<think>", "<|User|>", tokenizers.AddedToken("<mask>", lstrip=True, rstrip=True)])
    (folder / "tokenizer.json").write_text(json.dumps(json.loads(tokenizer.to_str()) | stages))
    named = {"bos_token": "<|endoftext|>", "eos_token": {"content": "<|im_end|>"}, "chat_template": CHATML}
    (folder / "tokenizer_config.json").write_text(json.dumps(named | (config or {})))
    return tokenizer


def _metadata(template, **keys):
    found = {f"tokenizer.ggml.{name}": value for name, value in keys.items()}
    return found | ({"tokenizer.chat_template": template} if template else {})
