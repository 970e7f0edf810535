"""What an entry point needs from its caller: buffers, and values for its overrides."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from tinyinfer.errors import InputError, ShaderError
from tinyinfer.toolkit.wgsl.constants import evaluate
from tinyinfer.toolkit.wgsl.syntax import (
    Declaration,
    Token,
    Tokens,
    declarations,
    members,
    outer_names,
    split,
)
from tinyinfer.toolkit.wgsl.types import SCALARS, Series, Type, round_up, struct_of

_SHORTHAND = re.compile(r"(vec[234]|mat[234]x[234])([fhiu])")
_SUFFIXES = {"f": "f32", "h": "f16", "i": "i32", "u": "u32"}


class Variable(NamedTuple):
    name: str
    group: int
    binding: int
    access: Literal["uniform", "read-only-storage", "storage"]  # as WebGPU names it
    type: Type


class Override(NamedTuple):
    key: str  # WebGPU knows it by its @id, if it has one
    type: str | None  # None where a default that is no literal decides
    is_required: bool
    is_used: bool


@dataclass(frozen=True)
class EntryPoint:
    name: str
    variables: dict[str, Variable]  # those that it uses, in the order of their groups and bindings
    unused: frozenset[str]
    overrides: dict[str, Override]
    module: Module

    def workgroup_size(self, constants: Mapping[str, float]) -> tuple[int, ...]:
        sizes = self.module.declared[self.name].attributes["workgroup_size"]
        return (*(self.module.integer(size, constants) for size in sizes), 1, 1)[:3]

    def workgroup_bytes(self, constants: Mapping[str, float]) -> int:
        types = (self.module.type(d.rest[1:], constants) for d in self.workgroup_variables())
        return sum(round_up(type.size, 16) for type in types)

    def workgroup_variables(self) -> list[Declaration]:
        used = self.module.used_by(self.name)
        return [d for d in used if d.qualifiers and d.qualifiers[0][0] == "workgroup"]


@lru_cache(maxsize=256)
def entry_point(source: str, name: str | None) -> EntryPoint:
    """`name` may be None if there is only one."""
    module = Module(source)
    offered = [d.name for d in module.declared.values() if "compute" in d.attributes]
    if not offered:
        raise ShaderError("the shader has no @compute entry point")
    if name not in offered and (name is not None or len(offered) > 1):
        raise InputError(f"entry_point must be one of the shader's, {', '.join(offered)}; not {name!r}")
    name = name or offered[0]
    used = {d.name for d in module.used_by(name)}
    bindings = [d for d in module.declared.values() if "binding" in d.attributes]
    variables = sorted((module.variable(d) for d in bindings if d.name in used), key=lambda v: v[1:3])
    overrides = {
        d.name: Override(
            str(module.integer(d.attributes["id"][0], {})) if "id" in d.attributes else d.name,
            module.type(d.rest[1:2], {}).name if d.rest[0] == ":" else _type_of_literal(d.rest[1:]),
            is_required="=" not in d.rest,
            is_used=d.name in used,
        )
        for d in module.declared.values()
        if d.keyword == "override"
    }
    unused = frozenset(d.name for d in bindings) - used
    return EntryPoint(name, {v.name: v for v in variables}, unused, overrides, module)


def _type_of_literal(tokens: Tokens) -> str | None:
    text = "".join(tokens)
    if integer := re.fullmatch(r"-?(?:[0-9]+|0[xX][0-9a-fA-F]+)([iu]?)", text):
        return _SUFFIXES[integer[1] or "i"]
    return "bool" if text in ("true", "false") else None


class Module:
    def __init__(self, source: str) -> None:
        self.source = source
        self.declared = {declaration.name: declaration for declaration in declarations(source)}

    def used_by(self, name: str) -> list[Declaration]:
        found, pending = {}, [name]
        while pending:
            if (name := pending.pop()) in self.declared and name not in found:
                found[name] = declaration = self.declared[name]
                pending += outer_names(declaration.rest) if declaration.keyword == "fn" else declaration.rest
                pending += [t for size in declaration.attributes.get("workgroup_size", ()) for t in size]
        return list(found.values())

    def variable(self, declaration: Declaration) -> Variable:
        attributes, _, qualifiers, name, rest = declaration
        if not qualifiers:
            raise ShaderError(f"{name!r} is a {rest[1]}, and a Kernel binds only storage and uniform buffers")
        group, binding = (self.integer(attributes[key][0], {}) for key in ("group", "binding"))
        words, type = [word for (word,) in qualifiers], self.type(rest[1:], {})
        if "uniform" in words:
            return Variable(name, group, binding, "uniform", type)
        if "read_write" in words:
            return Variable(name, group, binding, "storage", type)
        return Variable(name, group, binding, "read-only-storage", type)

    def type(self, tokens: Tokens, constants: Mapping[str, float]) -> Type:
        head, arguments = tokens[0], split(tokens[2:-1])
        if declaration := self.declared.get(head):
            is_alias = declaration.keyword == "alias"
            return self.type(declaration.rest[1:], constants) if is_alias else self._struct(declaration)
        if head in SCALARS:
            return SCALARS[head]
        if short := _SHORTHAND.fullmatch(head):
            head, arguments = Token(short[1]), [[Token(_SUFFIXES[short[2]])]]
        if not arguments:
            raise ShaderError(f"a Kernel cannot bind the type {head}")
        element = self.type(arguments[0], constants)
        if head == "array":
            count = self.integer(arguments[1], constants) if arguments[1:] else None
            return Series(f"array<{element.name}{f', {count}' if count else ''}>", element, count)
        if head.startswith("mat"):
            column = Series(f"vec{head[5]}<{element.name}>", element, int(head[5]), is_vector=True)
            return Series(f"{head}<{element.name}>", column, int(head[3]))
        if head.startswith("vec"):
            return Series(f"{head}<{element.name}>", element, int(head[3]), is_vector=True)
        return element  # an atomic lies in memory as its integer does

    def integer(self, tokens: Tokens, constants: Mapping[str, float]) -> int:
        return int(self._number(tokens, constants))

    def _number(self, tokens: Tokens, constants: Mapping[str, float]) -> float:
        def value_of(name: str) -> float:
            rest = list(self.declared[name].rest)
            if (value := constants.get(name)) is None:
                value = self._number(rest[rest.index(Token("=")) + 1 :], constants)
            return float(value) if rest[:2] == [":", "f32"] else value

        return evaluate(tokens, value_of)

    def _struct(self, declaration: Declaration) -> Type:
        fields = []
        for attributes, name, type in members(declaration.rest):
            alignment, size = (
                self.integer(attributes[key][0], {}) if key in attributes else None
                for key in ("align", "size")
            )
            fields.append((name, self.type(type, {}), alignment, size))
        return struct_of(declaration.name, fields)
