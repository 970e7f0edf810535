import numpy as np
import pytest

import tinyinfer as ti
from tinyinfer.inputs.files import read_inputs


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    np.save("one.npy", 1)
    np.save("day=2.npy", 2)
    np.savez("nameless.npz", 3)
    np.savez("both.npz", a=4, b=5)
    np.savez("b.npz", b=6)


def read(arguments, names):
    return read_inputs(arguments.split(), [ti.TensorInfo(name, None, None) for name in names])


@pytest.mark.parametrize(
    ("arguments", "names", "expected"),
    [
        ("one.npy", "a", {"a": 1}),
        ("a=~/one.npy", "a", {"a": 1}),
        ("day=2.npy", "a", {"a": 2}),
        ("a=day=2.npy", "a", {"a": 2}),
        ("nameless.npz", "a", {"a": 3}),
        ("a=both.npz", "a", {"a": 4}),
        ("both.npz", "ab", {"a": 4, "b": 5}),
        ("a=nameless.npz b.npz", "ab", {"a": 3, "b": 6}),
    ],
)
def test_files_are_matched_to_inputs(arguments, names, expected):
    assert read(arguments, names) == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("one.npy", r"say which input one.npy is for, as in -i NAME=one.npy. The model takes 'a', 'b'"),
        ("a=one.npy both.npz", "input 'a' is given twice"),
        ("c=both.npz", "both.npz has no array called 'c', only 'a', 'b'"),
        ("a=", "'a=' names no file"),
    ],
)
def test_nothing_is_guessed(arguments, cause):
    with pytest.raises(ti.InputError, match=cause):
        read(arguments, "ab")
