"""Everything between text and token ids."""

from tinyinfer.language.text.constraint import JsonConstraint
from tinyinfer.language.text.loading import end_tokens, load_tokenizer
from tinyinfer.language.text.stream import TextStream
from tinyinfer.language.text.tokenizer import Tokenizer

__all__ = ["JsonConstraint", "TextStream", "Tokenizer", "end_tokens", "load_tokenizer"]
