"""Works out the constant expressions that give sizes and binding numbers."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable
from typing import Any

from tinyinfer.errors import ShaderError
from tinyinfer.toolkit.wgsl.syntax import Tokens


def _divide(a: Any, b: Any) -> Any:
    return (
        a / b if isinstance(a, float) or isinstance(b, float) else abs(a) // abs(b) * (-1 if a * b < 0 else 1)
    )


def _vector(*parts: Any) -> dict[str, Any]:
    return dict(zip("xyzw", parts * 4 if len(parts) == 1 else parts, strict=False))


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.Mod: lambda a, b: a - b * int(_divide(a, b)),
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "u32": int,
    "i32": int,
    "f32": float,
    "abs": abs,
    "min": min,
    "max": max,
    "pow": pow,
    "sqrt": math.sqrt,
    "ceil": lambda x: float(math.ceil(x)),
    "floor": lambda x: float(math.floor(x)),
    "clamp": lambda x, low, high: min(max(x, low), high),
    **{f"vec{n}{suffix}": _vector for n in "234" for suffix in ("", "i", "u")},
}


def evaluate(tokens: Tokens, value_of: Callable[[str], float]) -> float:
    """WGSL's arithmetic is close enough to Python's to borrow its parser. Nothing is executed."""

    def spelled(number: int, token: str) -> str:
        if re.match(r"0[xX]", token):
            return token.rstrip("iu")
        if re.match(r"\.?\d", token):
            return repr(float(token[:-1])) if token[-1] in "fh" else token.rstrip("iu")
        return f"_{number}" if token.isidentifier() else token  # a name may be one of Python's keywords

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(number):
                return number
            case ast.Name(name):
                return value_of(tokens[int(name[1:])])
            case ast.Attribute(vector, component):
                return value(vector)[tokens[int(component[1:])]]
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](value(operand))
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.Call(ast.Name(name), arguments):
                return _FUNCTIONS[tokens[int(name[1:])]](*map(value, arguments))
        raise KeyError(node)

    text = re.sub(r"<_\d+>\(", "(", "".join(map(spelled, range(len(tokens)), tokens)))  # vec2<u32>( is vec2(
    try:
        result: float = value(ast.parse(text, mode="eval").body)
    except (ArithmeticError, KeyError, SyntaxError, TypeError, ValueError) as error:
        raise ShaderError(
            f"cannot work out the size `{' '.join(tokens)}`; write it as arithmetic on numbers and consts"
        ) from error
    return result
