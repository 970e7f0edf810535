"""`tinyinfer serve`."""

import re
import signal
from collections.abc import Callable
from contextlib import ExitStack
from typing import Annotated

import typer

from tinyinfer.cli import language_options, options, output


def serve(
    model: language_options.ModelArgument,
    host: Annotated[
        str, typer.Option("--host", metavar="H", help="The address to listen on. Another needs --api-key.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option("--port", min=0, max=65535, metavar="N", help="0 is any.")] = 8000,
    api_key: Annotated[
        str | None,
        typer.Option("--api-key", metavar="KEY", envvar="TINYINFER_API_KEY", help="What clients must send."),
    ] = None,
    context_length: language_options.ContextLengthOption = None,
    quantize: language_options.QuantizeOption = None,
    precision: language_options.PrecisionOption = "auto",
    device: options.DeviceOption = "auto",
    adapter: options.AdapterOption = None,
) -> None:
    """Serve a language model with OpenAI's protocol.

    \b
    Example:
      tinyinfer serve model.gguf --port 8000
    """
    from tinyinfer.viewer.hosts import is_loopback
    from tinyinfer.viewer.listening import listen, url_of

    if api_key is not None and not re.fullmatch(r"[!-~]+", api_key):
        raise typer.BadParameter("it must be printable ASCII, with no spaces", param_hint="--api-key")
    if api_key is None and not is_loopback(host):
        message = f"others could reach {host!r}, so it needs --api-key or TINYINFER_API_KEY"
        raise typer.BadParameter(message, param_hint="--host")

    from tinyinfer.language.server.app import App, server_for

    # The port comes first, so that one in use is reported before a long download.
    with (
        listen(host, [port]) as listener,
        language_options.open_language_model(
            model, context_length, quantize, precision, device, adapter
        ) as lm,
    ):
        lm.warm_up()
        server = server_for(App(lm, host, api_key), listener)
        output.print_line(f"{url_of(host, listener)}v1")
        output.note(
            f"Serving {lm.name}, with a context of {lm.context_length:,} tokens. Press Ctrl+C to stop."
        )
        _run_until_stopped(server.run, lm.destroy)


def _run_until_stopped(run: Callable[[], None], end_replies: Callable[[], None]) -> None:
    def stop(*_: object) -> None:
        end_replies()  # or else the server would wait for them
        raise KeyboardInterrupt

    with ExitStack() as handlers:
        for number in (signal.SIGINT, signal.SIGTERM):
            handlers.callback(signal.signal, number, signal.signal(number, stop))
        run()
