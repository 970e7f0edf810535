"""Integer polynomials with floor division: the algebra behind sizes and array indices.

A variable is a *size*, known when a run starts, or an *index*, which a kernel counts from zero up to
its extent. Neither is ever negative. Division uses the extents, so that splitting an index into
coordinates and joining them again leaves no arithmetic behind. That is what makes views free.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

Integer: TypeAlias = "int | Expr"


class Atom(NamedTuple):
    """A factor that cannot be multiplied out. `text` comes first because atoms sort by it."""

    text: str
    kind: Literal["size", "index", "//", "%"]
    left: Integer = 0  # the dividend, or an index's extent
    right: Integer = 0  # the divisor
    is_size: bool = True  # holds no index, so the host can work it out


Monomial: TypeAlias = tuple[Atom, ...]


class Expr:
    """A sum of monomials that is not a constant. Equality is structural; constants are plain ints."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.terms == other.terms

    def __add__(self, other: Integer) -> Integer:
        return _sum(self, other) if other else self

    def __mul__(self, other: Integer) -> Integer:
        return _product(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Integer:
        return self * -1

    def __sub__(self, other: Integer) -> Integer:
        return self + other * -1

    def __rsub__(self, other: Integer) -> Integer:
        return self * -1 + other

    def __floordiv__(self, other: Integer) -> Integer:
        return _divide(self, other)[0]

    def __rfloordiv__(self, other: Integer) -> Integer:
        return _divide(other, self)[0]

    def __mod__(self, other: Integer) -> Integer:
        return _divide(self, other)[1]

    def __rmod__(self, other: Integer) -> Integer:
        return _divide(other, self)[1]

    def __repr__(self) -> str:
        parts = []
        for monomial, factor in sorted(self.terms.items(), key=lambda term: (not term[0], term[0])):
            shown_factor = [] if factor == 1 and monomial else [str(factor)]
            parts.append("*".join(shown_factor + [atom.text for atom in monomial]))
        return " + ".join(parts).replace("+ -", "- ")


def size_variable(name: str) -> Expr:
    return Expr({(Atom(name, "size"),): 1})


def index_variable(name: str, extent: Integer) -> Integer:
    """An index in `range(extent)`."""
    return 0 if extent == 1 else Expr({(Atom(name, "index", extent, is_size=False),): 1})


def terms_of(x: Integer) -> dict[Monomial, int]:
    return x.terms if isinstance(x, Expr) else {(): x} if x else {}


def evaluate(x: Integer, values: Mapping[str, int]) -> int:
    """The value of `x`, given those of its variables."""
    if isinstance(x, int):
        return x
    total = 0
    for monomial, product in x.terms.items():
        for atom in monomial:
            if atom.kind in ("size", "index"):
                product *= values[atom.text]
            else:
                quotient, remainder = divmod(evaluate(atom.left, values), evaluate(atom.right, values))
                product *= quotient if atom.kind == "//" else remainder
        total += product
    return total


def is_nonnegative(x: Integer) -> bool:
    """True if `x >= 0` can be proved; False says nothing."""
    return all(factor >= 0 for factor in terms_of(-_upper_bound(-x)).values())


@lru_cache(maxsize=16384)
def is_below(x: Integer, limit: Integer) -> bool:
    """True if `0 <= x < limit` can be proved; False says nothing."""
    return is_nonnegative(x) and is_nonnegative(limit - 1 - x)


def split(x: Integer, divisor: Integer) -> tuple[Integer, Integer]:
    """`whole, rest` with `x == whole * divisor + rest`, where `whole` takes each term that divides."""
    leading, leading_factor = max(terms_of(divisor).items(), key=lambda term: (len(term[0]), term[0]))
    quotient: dict[Monomial, int] = {}
    for monomial, factor in terms_of(x).items():
        left_over = _without(monomial, leading)
        if left_over is not None and (not monomial or factor % leading_factor == 0):
            quotient[left_over] = factor // leading_factor
    whole = _from_terms(quotient)
    return whole, x - whole * divisor


def ceil_div(x: Integer, divisor: int) -> Integer:
    return (x + (divisor - 1)) // divisor


def unravel(flat: Integer, shape: Sequence[Integer]) -> tuple[Integer, ...]:
    """The coordinates of element `flat` of a row-major array."""
    coordinates = []
    for extent in reversed(shape[1:]):
        flat, coordinate = _divide(flat, extent)
        coordinates.append(coordinate)
    return (flat, *reversed(coordinates)) if shape else ()


def ravel(coordinates: Sequence[Integer], shape: Sequence[Integer]) -> Integer:
    """The inverse of `unravel`."""
    flat: Integer = 0
    for coordinate, extent in zip(coordinates, shape, strict=True):
        flat = _rejoin(flat * extent + coordinate)
    return flat


# Each lane of each kernel of a model works out much the same indices.
@lru_cache(maxsize=16384, typed=True)
def _sum(a: Expr, b: Integer) -> Integer:
    total = dict(a.terms)
    for monomial, factor in terms_of(b).items():
        total[monomial] = total.get(monomial, 0) + factor
    return _from_terms(total)


@lru_cache(maxsize=16384, typed=True)
def _product(a: Expr, b: Integer) -> Integer:
    product: dict[Monomial, int] = {}
    for mine, my_factor in a.terms.items():
        for theirs, their_factor in terms_of(b).items():
            monomial = tuple(sorted(mine + theirs)) if theirs else mine
            product[monomial] = product.get(monomial, 0) + my_factor * their_factor
    return _from_terms(product)


def _from_terms(terms: dict[Monomial, int]) -> Integer:
    terms = {monomial: factor for monomial, factor in terms.items() if factor}
    return Expr(terms) if any(terms) else terms.get((), 0)


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    remaining = list(monomial)
    for atom in factors:
        if atom not in remaining:
            return None
        remaining.remove(atom)
    return tuple(remaining)


def _upper_bound(x: Integer) -> Integer:
    """The largest value of `x` over its indices, in terms of sizes."""
    bound: Integer = 0
    for monomial, factor in terms_of(x).items():
        if factor > 0 or all(atom.is_size for atom in monomial):
            bound += factor * math.prod(map(_atom_bound, monomial))
    return bound


@lru_cache(maxsize=4096)
def _atom_bound(atom: Atom) -> Integer:
    if atom.is_size:
        return Expr({(atom,): 1})
    if atom.kind == "//":
        bound = _upper_bound(atom.left)
        whole, rest = split(bound + 1, atom.right)
        return whole - 1 if rest == 0 else bound // atom.right
    return (atom.left if atom.kind == "index" else atom.right) - 1


@lru_cache(maxsize=16384)
def _divide(x: Integer, divisor: Integer) -> tuple[Integer, Integer]:
    """Quotient and remainder. Dividends that stay are never negative, since kernels divide unsigned."""
    if isinstance(x, int) and isinstance(divisor, int):
        return divmod(x, divisor)
    whole, rest = split(x, divisor)
    if not is_nonnegative(rest):
        whole, rest = 0, x
    if rest == 0 or is_below(rest, divisor):
        return whole, rest
    # (4*a + b) // 12 is a // 3 when b < 4.
    content = math.gcd(*terms_of(divisor).values())
    for common in sorted({math.gcd(factor, content) for factor in terms_of(rest).values()} - {1})[::-1]:
        high, low = split(rest, common)
        if is_nonnegative(high) and is_below(low, common):
            quotient, remainder = _divide(high, split(divisor, common)[0])
            return whole + quotient, remainder * common + low
    quotient, remainder = _division("//", rest, divisor), _division("%", rest, divisor)
    match list(terms_of(rest).items()):
        case [((Atom(kind="//") as inner,), 1)]:
            quotient = inner.left // (inner.right * divisor)
    return whole + quotient, remainder


def _division(kind: Literal["//", "%"], x: Integer, divisor: Integer) -> Expr:
    is_size = all(atom.is_size for monomial in terms_of(x) for atom in monomial)
    return Expr({(Atom(f"({_bracket(x)} {kind} {_bracket(divisor)})", kind, x, divisor, is_size),): 1})


def _bracket(x: Integer) -> str:
    text = str(x)
    return text if text.isidentifier() or text.isdigit() else f"({text})"


@lru_cache(maxsize=16384)
def _rejoin(x: Integer) -> Integer:
    """Replace `a // d * d + a % d` by `a` wherever it stands in `x`."""
    for monomial, factor in terms_of(x).items():
        for atom in monomial:
            if atom.kind == "%" and not atom.is_size:
                scale = _from_terms({_without(monomial, (atom,)) or (): factor})
                spelled_out = atom.left - atom.left // atom.right * atom.right
                joined = x + scale * (spelled_out - Expr({(atom,): 1}))
                if _divisions_in(joined) < _divisions_in(x):
                    return _rejoin(joined)
    return x


def _divisions_in(x: Integer) -> int:
    atoms = {atom for monomial in terms_of(x) for atom in monomial if not atom.is_size}
    return sum(1 + _divisions_in(atom.left) for atom in atoms if atom.kind != "index")
