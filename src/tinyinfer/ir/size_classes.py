"""Sorts symbolic sizes into classes, within which one kernel variant serves, and so one plan does.

A class is a range of a product of the inputs' sizes, such as batch x length: up to 64, up to 512, and so on.
It is not a range of the size that a kernel asks about. Else 12 x length, 192 x length and length // 2 + 1
would each change class at another length, and each such length would take a plan.
"""

from __future__ import annotations

import math
from collections import defaultdict
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

from tinyinfer.ir.dims import Dim, Sym
from tinyinfer.ir.expr import Integer, terms_of

_FIRST_LIMIT, _GROWTH = 64, 8
_MIN_LARGE_FACTOR = 32  # as in a batch of images, where 2 samples and 64 need other kernels
_MAX_EXCESS = 3

_Terms: TypeAlias = list[tuple[tuple[str, ...], Fraction]]  # each the names of some sizes, and their factor


def middle_of_class(dim: Sym) -> int:
    """Guards `dim` to stay in its class, and so to be at most three times the result."""
    if terms := _leading_terms(dim.expr):
        products = ((math.prod(dim.scope.sizes[name] for name in names), factor) for names, factor in terms)
        size = math.ceil(sum(factor * _half_of_limit(product, factor) for product, factor in products))
        if dim <= _MAX_EXCESS * size:  # unless the terms that were left out are large
            return size
    return _half_of_limit(dim, 1)


def _half_of_limit(size: Dim, factor: Fraction | int) -> int:
    """For a `size` that counts `factor` times."""
    limit = _GROWTH if factor >= _MIN_LARGE_FACTOR else _FIRST_LIMIT
    while factor * limit * _GROWTH <= _FIRST_LIMIT or size > limit:
        limit *= _GROWTH
    return limit // 2


@lru_cache(maxsize=1024)
def _leading_terms(x: Integer) -> _Terms:
    """The terms of the highest degree, with divisions taken as exact. Empty if they do not tell its size."""
    terms: dict[tuple[str, ...], Fraction] = defaultdict(Fraction)
    for monomial, factor in terms_of(x).items():
        product: _Terms = [((), Fraction(factor))]
        for atom in monomial:
            if atom.kind == "size":
                parts: _Terms = [((atom.text,), Fraction(1))]
            elif atom.kind == "//" and isinstance(atom.right, int) and (inner := _leading_terms(atom.left)):
                parts = [(names, share / atom.right) for names, share in inner]
            else:
                return []
            product = [((*a, *b), first * second) for a, first in product for b, second in parts]
        for names, share in product:
            terms[tuple(sorted(names))] += share
    degree = max(map(len, terms))
    leading = [(names, share) for names, share in terms.items() if len(names) == degree]
    return leading if all(share > 0 for _, share in leading) else []
