"""`tinyinfer chat`."""

import sys
from typing import Annotated, Any

import typer

from tinyinfer.cli import language_options, options


def chat(
    model: language_options.ModelArgument,
    prompt: Annotated[
        str | None,
        typer.Argument(metavar="[PROMPT]", help="Answer this and exit. Piped input is added after it."),
    ] = None,
    system: Annotated[str | None, typer.Option("--system", metavar="TEXT", help="A system message.")] = None,
    max_tokens: Annotated[
        int | None, typer.Option("--max-tokens", metavar="N", help="The most tokens in an answer.")
    ] = None,
    temperature: Annotated[
        float | None, typer.Option("--temperature", metavar="T", help="0 always takes the likeliest token.")
    ] = None,
    top_k: Annotated[
        int | None, typer.Option("--top-k", metavar="K", help="Keep the K likeliest tokens. 0 keeps all.")
    ] = None,
    top_p: Annotated[
        float | None, typer.Option("--top-p", metavar="P", help="Keep the likeliest tokens that add up to P.")
    ] = None,
    min_p: Annotated[
        float | None,
        typer.Option("--min-p", metavar="P", help="Keep tokens at least P times as likely as the likeliest."),
    ] = None,
    seed: Annotated[int | None, typer.Option("--seed", metavar="N", help="Makes answers repeat.")] = None,
    context_length: language_options.ContextLengthOption = None,
    quantize: language_options.QuantizeOption = None,
    precision: language_options.PrecisionOption = "auto",
    device: options.DeviceOption = "auto",
    adapter: options.AdapterOption = None,
) -> None:
    """Talk to a language model, or get one answer.

    Sampling options that are not given come from the model's own settings.

    \b
    Examples:
      tinyinfer chat hf://HuggingFaceTB/SmolLM2-135M-Instruct
      tinyinfer chat model.gguf "Name three rivers." --temperature 0
    """
    from tinyinfer.cli.conversation import Conversation, converse
    from tinyinfer.errors import InputError
    from tinyinfer.language.arguments import checked_options
    from tinyinfer.language.decoding import Sampling

    sampling: dict[str, Any] = {
        "max_tokens": max_tokens,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "min_p": min_p,
        "seed": seed,
    }
    try:
        checked_options(Sampling(), **sampling, stop=(), json_schema=None)
    except InputError as error:
        raise typer.BadParameter(f"--{str(error).replace('_', '-')}") from None
    if not (sys.stdin and sys.stdin.isatty()):
        prompt = "\n\n".join(filter(None, [prompt, _piped_text()]))
    if prompt is not None and not prompt.strip():
        raise typer.BadParameter("it is empty, and so is any piped input", param_hint="PROMPT")

    with language_options.open_language_model(
        model, context_length, quantize, precision, device, adapter
    ) as lm:
        conversation = Conversation(lm, system, sampling)
        if prompt is None:
            converse(conversation)
        else:
            conversation.answer(prompt)


def _piped_text() -> str:
    if not sys.stdin or not (data := sys.stdin.buffer.read()):
        return ""

    from tinyinfer.storage.text import decode_text

    return decode_text(data, "the piped input").replace("\r\n", "\n").strip("\n")
