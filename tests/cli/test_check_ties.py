"""`tinyinfer check` tells a tie from a fault, and finds a fault behind a tie."""

import numpy as np
import pytest

from tests.onnx_models import parse, saved
from tinyinfer.kernels import scalars

SQUARES = np.float32([1, 4, 9, 16, 2, 5, 7, 11])  # the first four have whole roots


@pytest.fixture
def check(cli, vetted, tmp_path, monkeypatch):
    """Checks nodes that follow `root = Sqrt(x)`, on a GPU whose square roots are one rounding low."""

    def run(nodes, *arguments, x=SQUARES, result="float", **faults):
        for function, code in {"sqrt": "sqrt({0}) * 0.9999999", **faults}.items():
            monkeypatch.setitem(scalars._OPERATORS, function, code)
        graph = f"(float[n] x) => ({result}[m] y) {{ root = Sqrt(x) {nodes} }}"
        model = parse(graph, two=np.float32(2), large=np.float32(1e4), far=np.float32(1000))
        np.save(tmp_path / "x.npy", x)
        outcome = cli("check", saved(model, tmp_path / "m.onnx"), "-i", tmp_path / "x.npy", *arguments)
        assert outcome.status == 1
        return outcome

    return run


def findings(report):
    culprits = [report["culprit"], *(report["behind"] or {}).get("culprits", ())]
    return [(x["operator"], x["explanation"] and x["explanation"]["kind"]) for x in culprits]


@pytest.mark.parametrize("reference", ["auto", "numpy"])
def test_a_tie_is_called_one(check, reference):
    out = check("whole = Floor(root) y = Neg(whole)", "--reference", reference).out
    assert "is 'Floor_1' (Floor)" in out
    assert "This is a tie: the node is right, and its inputs lie on a threshold for 4 of its results" in out
    assert "nothing else is wrong" in out


@pytest.mark.parametrize(
    ("nodes", "result", "operator", "elements"),
    [
        ("y = Less(root, two)", "bool", "Less", 1),
        ("y = Cast<to = 6>(root)", "int32", "Cast", 4),
        ("zero = Sub(root, two) y = Div(x, zero)", "float", "Div", 1),
    ],
)
def test_any_jump_can_tie(check, nodes, result, operator, elements):
    report = check(nodes, "--format", "json", result=result).json
    assert findings(report) == [(operator, "tie")]
    assert report["culprit"]["explanation"]["elements"] == elements
    assert report["culprit"]["explanation"]["input_error"] < 1e-6
    assert (report["diverges"], report["behind"]["diverges"]) == (True, False)


def test_a_tie_too_rare_to_count_is_found_from_its_effect(check):
    x = np.float32([4, *[5] * 1999])
    report = check("low = Less(root, two) y = Where(low, large, x)", "--format", "json", x=x).json
    assert findings(report) == [("Less", "tie")]


def test_a_fault_behind_a_tie_is_found(check):
    out = check("whole = Floor(root) y = Neg(whole)", neg="-{0} * 1.25").out
    assert "This is a tie" in out
    assert "the next is 'Neg_2' (Neg): 'y' has an error of 0.25.\nThat is no tie." in out
    assert "nothing else is wrong" not in out


def test_a_steep_function_is_right_but_no_tie(check):
    report = check("angle = Mul(root, large) wide = Mul(angle, two) y = Sin(wide)", "--format", "json").json
    assert findings(report) == [("Sin", "magnified")]


@pytest.mark.parametrize(
    ("nodes", "result", "faults", "operator"),
    [
        ("y = Less(root, two)", "bool", {"sqrt": "sqrt({0})", "less": "{0} <= {1}"}, "Less"),
        ("y = Floor(root)", "float", {"floor": "floor({0}) + f32(abs({0} - 3.3) < 0.1)"}, "Floor"),
        (
            "moved = Add(root, far) y = Mod<fmod = 1>(moved, two)",
            "float",
            {"sqrt": "sqrt({0}) - 0.1"},
            "Sqrt",
        ),
    ],
    ids=["on the threshold", "beside a tie", "hidden by an offset"],
)
def test_a_fault_is_not_excused(check, nodes, result, faults, operator):
    report = check(nodes, "--format", "json", result=result, **faults).json
    assert (findings(report), report["behind"]) == ([(operator, None)], None)


def test_a_fault_in_one_element_of_many_is_not_excused(check):
    x, sqrt = np.float32([4.1, *[5] * 1999]), "sqrt({0}) - select(0.0, 0.05, {0} < 4.5)"
    report = check("low = Less(root, two) y = Where(low, large, x)", "--format", "json", x=x, sqrt=sqrt).json
    assert findings(report) == [("Less", None)]
