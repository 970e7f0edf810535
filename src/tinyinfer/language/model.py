"""`LanguageModel`: a prompt in, a reply out."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from copy import deepcopy
from functools import partial
from typing import Any, Literal

import numpy as np

from tinyinfer.errors import InputError, TinyInferError
from tinyinfer.gpu import GPUContext, Resource
from tinyinfer.ir.types import Array
from tinyinfer.language import arguments
from tinyinfer.language.arguments import Options, Prompt, Tokens
from tinyinfer.language.decoder import Decoder
from tinyinfer.language.files import open_model
from tinyinfer.language.replies import Reply, ReplyStream, finish_all
from tinyinfer.language.request import Constraint, Request
from tinyinfer.language.scheduler import Scheduler
from tinyinfer.language.text import JsonConstraint, TextStream, end_tokens, load_tokenizer


class LanguageModel(Resource):
    """Generates text. Threads may share it, and their requests are then decoded as one batch.

    Args:
        source: A GGUF file, or a Hugging Face folder with safetensors: a path, or `hf://ORG/REPO[/FILE]`.
        ctx: The GPU to use. By default the best one.
        context_length: The most tokens in a prompt and its reply together.
        quantize: Packs safetensors' weights as they are loaded.
        precision: "auto" may round activations and the cache, and "fp32" does not.
        device: "gpu" insists on a WebGPU adapter, "cpu" runs on NumPy, and "auto" prefers an adapter.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        ctx: GPUContext | None = None,
        *,
        context_length: int | None = None,
        quantize: Literal["q8_0", "q4_0"] | None = None,
        precision: Literal["auto", "fp32"] = "auto",
        device: Literal["auto", "gpu", "cpu"] = "auto",
    ) -> None:
        files = open_model(source, context_length)
        self.name: str = files.name
        self.vocabulary_size: int = files.checkpoint.config.vocabulary
        self._sampling, self._end_tokens = files.sampling, end_tokens(files.metadata, files.folder)
        with ThreadPoolExecutor(1) as pool, ExitStack() as on_failure:
            # Uploading weights and compiling shaders leave Python free for this.
            tokenizer = pool.submit(load_tokenizer, files.metadata, files.folder)
            self._decoder = Decoder(
                files.checkpoint, ctx, precision=precision, quantize=quantize, device=device
            )
            on_failure.callback(self._decoder.destroy)
            self._tokenizer = tokenizer.result()
            on_failure.pop_all()
        self.context_length: int = self._decoder.context_length
        self._scheduler = Scheduler(self._decoder)

    def tokenize(self, text: str) -> list[int]:
        """With the token that begins a text, if the model has one."""
        return arguments.required(self._tokenizer, "tokenize").encode(text)

    def detokenize(self, tokens: Tokens) -> str:
        tokenizer = arguments.required(self._tokenizer, "detokenize")
        return tokenizer.decode(arguments.checked_tokens(tokens, self.vocabulary_size))

    def logits(self, tokens: Tokens) -> Array:
        """float32 [len(tokens), vocabulary]. Row i scores the token after `tokens[i]`."""
        ids = self._prompt_tokens(tokens)
        logits = np.empty((len(ids), self.vocabulary_size), np.float32)
        with self._start(Request(ids, len(ids), logits=logits), None) as stream:
            finish_all([stream], 1)
        return logits

    def generate(
        self,
        prompt: Prompt,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        seed: int | None = None,
        stop: str | Sequence[str] = (),
        json_schema: Mapping[str, Any] | None = None,
    ) -> Reply:
        """Continues a text or token ids, or answers messages.

        Sampling options that are None come from the model's own settings.

        Args:
            prompt: A text, token ids, or `{"role": ..., "content": ...}` messages for the chat template.
            max_tokens: By default, as many as the context has room for.
            temperature: 0 always takes the likeliest token.
            top_k: Keeps so many of the likeliest tokens. 0 keeps all.
            top_p: Keeps the fewest of the likeliest tokens whose probabilities add up to this.
            min_p: Keeps the tokens that are at least this fraction as likely as the likeliest.
            seed: Gives the same random numbers each time.
            stop: The reply ends before the first of these strings.
            json_schema: Allows only JSON that follows it.

        Raises:
            LimitError: The prompt is longer than the context.
        """
        options = (max_tokens, temperature, top_k, top_p, min_p, seed, stop, json_schema)
        return self.generate_batch([prompt], *options)[0]

    def generate_batch(
        self,
        prompts: Sequence[Prompt],
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        seed: int | None = None,
        stop: str | Sequence[str] = (),
        json_schema: Mapping[str, Any] | None = None,
    ) -> list[Reply]:
        """What `generate` gives for each prompt, decoded side by side."""
        if isinstance(prompts, str) or not isinstance(prompts, Sequence | np.ndarray):
            raise InputError(f"prompts must be a list of prompts, not {type(prompts).__name__}")
        options = arguments.checked_options(
            self._sampling, max_tokens, temperature, top_k, top_p, min_p, seed, stop, json_schema
        )
        with ExitStack() as stack:
            streams = [stack.enter_context(self._stream(prompt, options)) for prompt in prompts]
            return finish_all(streams, self._decoder.seats)

    def stream(
        self,
        prompt: Prompt,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        seed: int | None = None,
        stop: str | Sequence[str] = (),
        json_schema: Mapping[str, Any] | None = None,
    ) -> ReplyStream:
        """Like `generate`, but gives the text piece by piece. The arguments are checked at once."""
        options = arguments.checked_options(
            self._sampling, max_tokens, temperature, top_k, top_p, min_p, seed, stop, json_schema
        )
        return self._stream(prompt, options)

    def warm_up(self) -> None:
        """Does now what a first long text or batch would set off, while other requests waited for it."""
        self._decoder.warm_up()
        if self._tokenizer:
            self._tokenizer.prepare()

    def destroy(self) -> None:
        """Frees the model's memory. Replies that are under way raise an error."""
        self._scheduler.close()
        self._decoder.destroy()

    def _prompt_tokens(self, prompt: Prompt) -> list[int]:
        if self._scheduler.is_closed:
            raise TinyInferError("the LanguageModel was destroyed")
        return arguments.prompt_tokens(prompt, self._tokenizer, self.vocabulary_size, self.context_length)

    def _stream(self, prompt: Prompt, options: Options) -> ReplyStream:
        tokens, text = self._prompt_tokens(prompt), None
        if self._tokenizer or options.stops:
            # An answer is a new text. Anything else goes on from its prompt.
            before = () if arguments.is_conversation(prompt) else tokens
            text = TextStream(arguments.required(self._tokenizer, "stop"), before, options.stops)
        wanted = self.context_length if options.max_tokens is None else len(tokens) + options.max_tokens
        request = Request(
            tokens,
            min(wanted, self.context_length),
            options.sampling,
            options.some_seed(),
            self._end_tokens,
            None if options.json_schema is None else self._constraints(options.json_schema),
        )
        return self._start(request, text, has_stops=bool(options.stops))

    def _constraints(self, schema: Mapping[str, Any]) -> Callable[[], Constraint]:
        """The first is made now, so that a bad schema is refused at once and holds up no one else."""
        tokenizer = arguments.required(self._tokenizer, "json_schema")
        make = partial(JsonConstraint, tokenizer, self.vocabulary_size, self._end_tokens)
        ready, kept = [make(schema)], deepcopy(schema)
        return lambda: ready.pop() if ready else make(kept)

    def _start(self, request: Request, text: TextStream | None, has_stops: bool = False) -> ReplyStream:
        stream = ReplyStream(self._scheduler, request, text, has_stops)  # first, since it cancels if dropped
        self._scheduler.add(request)
        return stream
