"""The options of the commands that take a language model as well as the other kinds."""

from collections.abc import Mapping
from typing import Annotated, Literal

import typer

ModelArgument = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="An ONNX file, a layer list, a GGUF file or a Hugging Face folder, or its URL."
    ),
]
PrecisionOption = Annotated[
    Literal["fp32", "fp16", "auto"] | None,
    typer.Option(help="fp32 (the default) or fp16; for a language model, auto (the default) or fp32."),
]
DepthOption = Annotated[
    int | None,
    typer.Option(min=0, metavar="N", help="Tokens that a language model has read before. Default: 0."),
]
SequencesOption = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="How many a language model decodes at once. Default: 1."),
]


def is_language_model(model: str, for_it: Mapping[str, object], for_others: Mapping[str, object]) -> bool:
    """Also refuses the options, by name, that were given for the other kind of model."""
    found = _names_language_model(model)
    for name, value in (for_others if found else for_it).items():
        if value is not None:
            raise _misplaced(name, "it", found)
    return found


def language_precision(given: PrecisionOption) -> Literal["auto", "fp32"]:
    if given == "fp16":
        raise _misplaced("--precision", given, True)
    return given or "auto"


def engine_precision(given: PrecisionOption) -> Literal["fp32", "fp16"]:
    if given == "auto":
        raise _misplaced("--precision", given, False)
    return given or "fp32"


def _names_language_model(model: str) -> bool:
    """Many folders hold a model both as ONNX and as safetensors. It is a language model if that can run."""
    from tinyinfer.language import files

    if not files.is_language_model(model):
        return False
    from tinyinfer.frontend.locating import files_of, onnx_files

    if not (names := files_of(model)):
        return True
    if onnx_files(names):
        return files.has_supported_architecture(model)
    return any(name.lower().endswith((".gguf", ".safetensors", ".safetensors.index.json")) for name in names)


def _misplaced(option: str, what: str, is_language: bool) -> typer.BadParameter:
    if is_language:
        return typer.BadParameter(f"{what} is not for a language model", param_hint=option)
    return typer.BadParameter(f"{what} is only for a language model, and MODEL names none", param_hint=option)
