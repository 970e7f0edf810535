"""Sizes that grow together change class together."""

import numpy as np
import pytest

from tinyinfer.ir.dims import SizeScope
from tinyinfer.ir.size_classes import middle_of_class

FORMULAS = {
    "a product": lambda a, b: 12 * a * b,
    "a strided image": lambda a, b: 64 * ((a + 1) // 2) * ((b + 1) // 2),
    "a sum": lambda a, b: a + b + 1,
    "a large constant": lambda a, b: a + 5000,
    "a large lower term": lambda a, b: a * b + 900 * a,
    "whole blocks": lambda a, b: (a + 255) // 256 * 256,
    "a difference": lambda a, b: 3 * a * b - a * a + 10**6,
    "a remainder": lambda a, b: a % 7 + b,
    "a quotient of sizes": lambda a, b: a * a // b + 1,
}


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("example", [(2, 2), (9, 70), (600, 3)])
def test_no_size_in_a_class_is_more_than_three_times_its_middle(name, example):
    scope, (a, b) = SizeScope(), np.mgrid[2:700, 2:100].reshape(2, -1)
    middle = middle_of_class(FORMULAS[name](*map(scope.size, "ab", example)))
    served = np.all([guard.holds_where({"a": a, "b": b}) for guard in scope.guards], axis=0)
    assert served.sum() > 5
    assert FORMULAS[name](a, b)[served].max() <= 3 * middle


def test_multiples_of_a_size_change_class_at_the_same_lengths():
    def guards_at(length):
        n = (scope := SizeScope()).size("n", length)
        middles = [middle_of_class(dim) for dim in (n, 2 * n - 1, 11 * n, 8 * n + 1, n // 2 + 1)]
        return tuple(middles), scope.guards

    assert len({guards_at(length) for length in range(2, 513)}) == 2


def test_a_batch_of_few_images_is_a_class_of_its_own():
    middles = [middle_of_class(196 * SizeScope().size("batch", size)) for size in (2, 8, 9, 64)]
    assert middles == [196 * 4, 196 * 4, 196 * 32, 196 * 32]
