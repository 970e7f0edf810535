"""A shader's workgroup memory under wgpu, which leaves garbage where WGSL promises zeros."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from tinyinfer.toolkit.wgsl.declarations import EntryPoint, Module
from tinyinfer.toolkit.wgsl.syntax import Tokens, members, split


class _Leaf(NamedTuple):
    """A scalar, vector, matrix or atomic within a variable, in all the elements of the arrays around it."""

    store: str  # a statement, with `{}` for each array's index
    counts: tuple[str, ...]  # the arrays' lengths, the outermost first


def with_workgroup_zeroed(entry: EntryPoint) -> str:
    """The source, with a call at the start of the entry point. Every line keeps its number.

    Sizes are copied as they are written, so the GPU's compiler works them out, overrides included.
    """
    module, source = entry.module, entry.module.source
    if not (variables := entry.workgroup_variables()):
        return source
    prefix = next(name for n in itertools.count() if (name := f"zero{n}_") not in source)
    thread, at, function = f"{prefix}thread", f"{prefix}at", module.declared[entry.name]

    threads = " * ".join(_as_u32(module, size) for size in function.attributes["workgroup_size"])
    lines = [f"fn {prefix}workgroup({thread}: u32) {{"]
    for variable in variables:
        for store, counts in _leaves(module, variable.name, variable.rest[1:]):
            indices = [f"{' / '.join([at, *counts[n + 1 :]])} % {count}" for n, count in enumerate(counts)]
            loop = f"for (var {at} = {thread}; {at} < {' * '.join(counts) or '1u'}; {at} += {threads})"
            lines.append(f"    {loop} {{ {store.format(*indices)} }}")
    lines += ["    workgroupBarrier();", "}"]

    index = _invocation_index(module, function.rest)  # a builtin may be asked for only once
    parameter = "" if index else f"@builtin(local_invocation_index) {thread}: u32, "
    parameters, body = function.rest[0].end, next(token.end for token in function.rest if token == "{")
    call = f" {prefix}workgroup({index or thread});"
    calling = source[:parameters] + parameter + source[parameters:body] + call + source[body:]
    return "\n".join([calling, *lines])


def with_adjacent_bools(entry: EntryPoint) -> Iterator[str]:
    """The workgroup variables in which a bool may lie within four bytes of another."""
    for variable in entry.workgroup_variables():
        leaves = list(_leaves(entry.module, variable.name, variable.rest[1:]))
        bools = [leaf.store for leaf in leaves if re.search(r"[ <]bool\b", leaf.store)]
        is_lone = len(leaves) == 1 and not leaves[0].counts
        is_among_words = len(leaves) > len(bools) == 1 and re.search(r"\w = bool", bools[0])
        if bools and not (is_lone or is_among_words):
            yield variable.name


def _leaves(module: Module, place: str, type: Tokens, counts: tuple[str, ...] = ()) -> Iterator[_Leaf]:
    type = _unaliased(module, type)
    arguments = split(type[2:-1])
    if struct := module.declared.get(type[0]):
        for _, name, member in members(struct.rest):
            yield from _leaves(module, f"{place}.{name}", member, counts)
    elif type[0] == "array":
        yield from _leaves(module, place + "[{}]", arguments[0], (*counts, _as_u32(module, arguments[1])))
    elif type[0] == "atomic":
        yield _Leaf(f"atomicStore(&{place}, {''.join(arguments[0])}());", counts)
    else:
        yield _Leaf(f"{place} = {''.join(type)}();", counts)


def _invocation_index(module: Module, parameters: Tokens) -> str | None:
    """The parameter, or the member of one, that holds `local_invocation_index`."""
    for attributes, name, type in members(parameters):
        if attributes.get("builtin") == [["local_invocation_index"]]:
            return name
        struct = module.declared.get(_unaliased(module, type)[0])
        if struct and (member := _invocation_index(module, struct.rest)):
            return f"{name}.{member}"
    return None


def _unaliased(module: Module, type: Tokens) -> Tokens:
    declared = module.declared.get(type[0])
    return _unaliased(module, declared.rest[1:]) if declared and declared.keyword == "alias" else type


def _as_u32(module: Module, expression: Tokens) -> str:
    return f"u32({module.source[expression[0].start : expression[-1].end]})"
