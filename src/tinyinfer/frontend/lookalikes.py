"""Files of weights that people take for a model, and what to do with each."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from tinyinfer.errors import ModelError
from tinyinfer.storage.signatures import is_pickle, is_torch_archive, weights_format
from tinyinfer.storage.urls import redacted

_TORCH_SUFFIXES = (".pt", ".pth", ".ckpt", "pytorch_model.bin", ".bin.index.json")
_HEAD_BYTES = 512  # a zip's first entry is named after the file, at any length

_AS_LANGUAGE_MODEL = "with tinyinfer.LanguageModel, `tinyinfer chat` or `tinyinfer serve`"
_AS_MODULE = (
    "build the module, load the weights into it, and pass that to load_model(module, example_inputs=...)"
    ' or torch.compile(module, backend="tinyinfer")'
)
_ADVICE = {
    "GGUF": f"open it {_AS_LANGUAGE_MODEL}",
    "safetensors": f"open a language model's folder {_AS_LANGUAGE_MODEL}. For another model, {_AS_MODULE}",
}


def refuse_weights(head: bytes | memoryview, what: str) -> None:
    """By how a file starts. Nothing is unpickled."""
    head = bytes(head[:_HEAD_BYTES])
    _refuse_format(weights_format(head), what)
    if is_torch_archive(head) or is_pickle(head):
        kind = "a pickle" if is_pickle(head) else "a file of torch.save"
        raise ModelError(
            f"{what} is {kind}, not an ONNX model, and is never loaded. For a state dict, {_AS_MODULE}"
        )


def refuse_weights_file(path: Path, what: str) -> None:
    """Before gigabytes are copied."""
    _refuse_format(weights_format(path), what)
    if path.is_file():  # reading a pipe would take its bytes
        with path.open("rb") as file:
            refuse_weights(file.read(_HEAD_BYTES), what)


def refuse_weights_url(url: str) -> None:
    """Before gigabytes are downloaded."""
    _refuse_format(weights_format(url), what := redacted(url))
    if what.lower().endswith((*_TORCH_SUFFIXES, ".bin")):  # an ONNX file may have such a name too
        from tinyinfer.storage.previews import preview  # its client takes 0.1 s to import

        if found := preview(url, _HEAD_BYTES):
            refuse_weights(found.head, what)


def weights_among(names: Collection[str]) -> str:
    """The rest of a sentence that says that a folder has no model."""
    for kind, advice in _ADVICE.items():
        if any(name.lower().endswith(f".{kind.lower()}") for name in names):
            return f", but weights as {kind}; {advice}"
    if any(name.lower().endswith(_TORCH_SUFFIXES) for name in names):
        return f", but PyTorch's weights; {_AS_MODULE}"
    return ""


def _refuse_format(kind: str | None, what: str) -> None:
    if kind:
        raise ModelError(f"{what} is a {kind} file, not an ONNX model or a layer list; {_ADVICE[kind]}")
