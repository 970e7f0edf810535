"""A conversation with a language model, in the terminal."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tinyinfer.cli import output
from tinyinfer.errors import LimitError, TinyInferError

if TYPE_CHECKING:
    from tinyinfer.language.model import LanguageModel
    from tinyinfer.language.replies import Reply

_CLEAR = "/clear"


class Conversation:
    def __init__(self, model: LanguageModel, system: str | None, options: Mapping[str, Any]) -> None:
        self.model, self._options = model, options
        self._opening = [] if system is None else [{"role": "system", "content": system}]
        self._messages = self._opening

    def clear(self) -> None:
        self._messages = self._opening

    def require_a_template(self) -> None:
        """Raises now what any first question would."""
        self.model.generate([*self._opening, {"role": "user", "content": ""}], max_tokens=0)

    def answer(self, question: str) -> None:
        """Prints the answer. As much of it as was made joins the conversation, even after Ctrl-C."""
        messages = [*self._messages, {"role": "user", "content": question}]
        with self.model.stream(messages, **self._options) as stream:
            try:
                for piece in stream:
                    output.print_text(piece)
            except KeyboardInterrupt:
                stream.close()
                self._conclude(messages, stream.reply)
                raise
        self._conclude(messages, stream.reply)

    def _conclude(self, messages: list[dict[str, str]], reply: Reply) -> None:
        self._messages = [*messages, {"role": "assistant", "content": reply.text}]
        if not reply.text.endswith("\n"):
            output.print_line()
        output.note(_speed(reply))
        if reply.finish_reason == "length":
            if reply.prompt_tokens + len(reply.tokens) < self.model.context_length:
                output.note("The answer stops at --max-tokens.")
            else:
                output.note(
                    f"The answer stops because the context of {self.model.context_length:,} tokens is full."
                )


def converse(conversation: Conversation) -> None:
    """Until Ctrl-D."""
    conversation.require_a_template()
    _enable_line_editing()
    end = "Ctrl+Z and Enter" if sys.platform == "win32" else "Ctrl+D"
    output.note(f"{conversation.model.name}. Ctrl+C stops an answer, {_CLEAR} starts over, {end} leaves.")
    while True:
        try:
            output.note("")  # here, where a second Ctrl-C is caught too
            _take_turn(conversation, _read_line())
        except KeyboardInterrupt:
            pass
        except (TinyInferError, UnicodeDecodeError) as error:
            output.note(f"Error: {error}")
        except EOFError:
            output.note("")
            return


def _take_turn(conversation: Conversation, line: str) -> None:
    if line.strip() == _CLEAR:
        conversation.clear()
        output.note("This is a new conversation.")
    elif line.strip():
        try:
            conversation.answer(line)
        except LimitError as error:
            output.note(
                f"That does not fit: {error}. The conversation is kept, and the up arrow brings back your "
                f"message. Shorten it, or start over with {_CLEAR}."
            )


def _read_line() -> str:
    if sys.stdout.isatty():
        return input("> ")
    print("> ", end="", file=sys.stderr, flush=True)  # stdout is for the answers
    return input()


def _enable_line_editing() -> None:
    with suppress(ImportError):  # Windows has no readline, and its console edits lines itself
        import readline

        if "GNU" in (readline.__doc__ or ""):
            readline.parse_and_bind("set enable-bracketed-paste on")  # pasted lines are then one message


def _speed(reply: Reply) -> str:
    speed = f", {rate:,.1f} tokens/s" if (rate := reply.tokens_per_second) else ""
    first = f", first token after {reply.first_token_seconds:,.2f} s" if reply.tokens else ""
    prompt = f"prompt of {reply.prompt_tokens:,} with {reply.cached_tokens:,} cached"
    return f"[{len(reply.tokens):,} tokens{speed}; {prompt}{first}]"
