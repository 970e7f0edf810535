"""Looks past the nodes that are right but turn a small difference into a large one, for any that is wrong."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tinyinfer.check.divergence import Checker, Culprit
from tinyinfer.check.references import Comparison, Pair, error_between
from tinyinfer.check.ties import differing, explain, jumps

_MAX_EXPLAINED = 8  # each costs a search


@dataclass(frozen=True)
class Behind:
    """What is left once each result that was explained is taken from the reference."""

    culprits: tuple[Culprit, ...]  # those after the first; all but the last are explained
    outputs: list[Comparison]
    diverges: bool


def diagnose(checker: Checker) -> tuple[Culprit | None, Behind | None]:
    """The first culprit, and what lies behind it if it has an explanation."""
    found: list[Culprit] = []
    while (culprit := checker.culprit()) and checker.diverges(culprit.result):
        found.append(culprit := _examined(checker, culprit))
        if not culprit.explanation:
            break
        checker = checker.given(culprit.result.name)
        if len(found) == _MAX_EXPLAINED:
            break
    if not found or not found[0].explanation:
        return found[0] if found else culprit, None
    outputs = checker.outputs()
    return found[0], Behind(tuple(found[1:]), outputs, any(map(checker.diverges, outputs)))


def _examined(checker: Checker, culprit: Culprit) -> Culprit:
    """`culprit` with its explanation, if it has one; or an earlier node that is the cause."""
    name = culprit.result.name
    if not (seen := _if_right(checker, name)):
        return culprit
    culprit = replace(culprit, explanation=explain(checker.maker_of(name), *seen, checker.tolerance))
    if not culprit.explanation or culprit.explanation.kind != "tie":
        culprit = _earlier_jump(checker, name) or culprit
    # Adding a mask or an offset makes a wrong value look right, so its error is sought a few nodes up too.
    if hidden := next(filter(checker.diverges, checker.just_before(culprit.result.name)), None):
        return _examined(checker, checker.culprit_behind(hidden, checker.diverges))
    return culprit


def _if_right(checker: Checker, name: str) -> tuple[dict[str, Pair], Pair] | None:
    """The inputs and the result of the node that makes `name`, if the reference makes the GPU's result of the
    GPU's inputs. So a node that decides an exact tie the wrong way, as `<=` for `<` would, is not excused."""
    names = checker.computed_inputs(name)
    inputs = dict(zip(names, checker.pairs(names), strict=True))
    if not any(error_between(*pair) for pair in inputs.values()):
        return None
    (result,) = checker.pairs([name])
    replayed = checker.replayed(name, {key: x.actual.astype(x.expected.dtype) for key, x in inputs.items()})
    return None if differing(Pair(result.actual, replayed), checker.tolerance).any() else (inputs, result)


def _earlier_jump(checker: Checker, name: str) -> Culprit | None:
    """A jump in a few elements is within the tolerance itself, and only what follows from it is not."""
    names = checker.results_before(name, jumps)
    pairs = zip(names, checker.pairs(names), strict=True)
    first = next((key for key, pair in pairs if differing(pair, checker.tolerance).any()), None)
    if not first or not (result := checker.compare((first,))[0]).error:
        return None
    step, seen = checker.maker_of(first), _if_right(checker, first)
    return Culprit(step.name, step.kind, result, (), seen and explain(step, *seen, checker.tolerance))
