"""The arguments and options of the commands that load a language model."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tinyinfer.cli.options import AdapterOption, DeviceOption, require_one_device

if TYPE_CHECKING:
    from tinyinfer.language.model import LanguageModel

ModelArgument = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A GGUF file or a folder with safetensors: a path, or hf://ORG/REPO[/FILE]."
    ),
]
ContextLengthOption = Annotated[
    int | None,
    typer.Option("--context-length", min=1, metavar="N", help="The most tokens in a prompt and its reply."),
]
QuantizeOption = Annotated[
    Literal["q8_0", "q4_0"] | None, typer.Option("--quantize", help="Pack safetensors as they are loaded.")
]
PrecisionOption = Annotated[
    Literal["auto", "fp32"], typer.Option("--precision", help="auto may round activations and the cache.")
]


def open_language_model(
    model: str,
    context_length: ContextLengthOption,
    quantize: QuantizeOption,
    precision: PrecisionOption,
    device: DeviceOption,
    adapter: AdapterOption,
) -> "LanguageModel":
    require_one_device(device, adapter)

    from tinyinfer.gpu import GPUContext
    from tinyinfer.language.model import LanguageModel

    context = None if adapter is None else GPUContext(adapter)
    return LanguageModel(
        model, context, context_length=context_length, quantize=quantize, precision=precision, device=device
    )
