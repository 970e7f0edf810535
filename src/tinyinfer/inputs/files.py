"""Matches the files that a user names to the inputs of a model."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from tinyinfer.errors import InputError
from tinyinfer.inputs.formats import Content, ReadOptions, parse_input, with_batch_axis
from tinyinfer.inputs.images import Tell
from tinyinfer.ir.model import TensorInfo
from tinyinfer.ir.types import Array
from tinyinfer.storage import is_url, read_file, redacted


class Feeds(dict[str, Array]):
    """Arrays by input name."""

    lines: Array | None = None  # the line of each row of the first table among them


def read_inputs(
    arguments: Iterable[str],
    inputs: Sequence[TensorInfo],
    options: ReadOptions | None = None,
    tell: Tell = lambda message: None,
) -> Feeds:
    """Arrays by input name, from arguments of the form `[NAME=]FILE`. The engine checks them.

    `tell` gets a line for each file that had to be changed to fit.
    """
    feeds = Feeds()
    for argument in arguments:
        name, location = _split(argument)
        what = redacted(location) if is_url(location) else location
        steps: list[str] = []
        found = feeds_in(read_file(location), what, inputs, options or ReadOptions(), steps.append, name)
        if twice := found.keys() & feeds.keys():
            raise InputError(f"input {min(twice)!r} is given twice")
        feeds |= found
        feeds.lines = found.lines if feeds.lines is None else feeds.lines
        if steps:
            tell(f"{what}: {', '.join(dict.fromkeys(steps))}")
    return feeds


def feeds_in(
    data: bytes,
    what: str,
    inputs: Sequence[TensorInfo],
    options: ReadOptions,
    tell: Tell,
    name: str | None = None,
) -> Feeds:
    """The arrays that one file gives, by input name; with `name`, only for that input."""
    infos, feeds = {info.name: info for info in inputs}, Feeds()
    for key, content in _named(parse_input(data, what, options, tell), name, what, inputs).items():
        info = infos.get(key, TensorInfo(key, None, None))
        array, feeds.lines = content(info)
        feeds[key] = with_batch_axis(array, info, tell)
    return feeds


def only_input(inputs: Sequence[TensorInfo], unnamed: str, form: str) -> str:
    """The input that something given without a name is meant for."""
    if len(inputs) != 1:
        names = ", ".join(repr(info.name) for info in inputs) or "no input"
        raise InputError(f"say which input {unnamed} is for, as in {form}. The model takes {names}")
    return inputs[0].name


def _split(argument: str) -> tuple[str | None, str]:
    name, equals, file = argument.partition("=")
    # A path may hold "=" too, as in day=3/x.npy. This function, unlike pathlib's, never raises.
    if not equals or is_url(argument) or os.path.exists(argument):  # noqa: PTH110
        name, file = "", argument
    if not file:
        raise InputError(f"{argument!r} names no file")
    return name or None, file


def _named(
    content: Content | dict[str, Content], name: str | None, what: str, inputs: Sequence[TensorInfo]
) -> dict[str, Content]:
    if isinstance(content, dict):
        if not content:
            raise InputError(f"{what} holds no input")
        if name is None and (len(content) > 1 or len(inputs) != 1):
            return content
        if name in content:
            return {name: content[name]}
        if len(content) > 1:
            raise InputError(f"{what} has no array called {name!r}, only {', '.join(map(repr, content))}")
        (content,) = content.values()
    return {name or only_input(inputs, what, f"-i NAME={what}"): content}
