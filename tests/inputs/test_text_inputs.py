"""Tables, JSON and labels, as people and their programs save them."""

import json

import numpy as np
import pytest

import tinyinfer as ti
from tinyinfer.inputs.files import feeds_in
from tinyinfer.inputs.formats import ReadOptions
from tinyinfer.inputs.labels import read_labels
from tinyinfer.inputs.number_tables import TableOptions
from tinyinfer.inputs.spreadsheets import MAX_TEXT_BYTES

TABLE = [[1.5, -2, 1234.25], [0, 4, 6.75]]
LABELS = ["cat", "café", "dog, big"]


def read(text, shape=("n", 3), dtype="float32", name="x.csv", **options):
    data = text if isinstance(text, bytes) else text.encode()
    inputs, how = [ti.TensorInfo("x", np.dtype(dtype), shape)], ReadOptions(table=TableOptions(**options))
    array = feeds_in(data, name, inputs, how, lambda step: None)["x"]
    assert array.dtype == dtype
    return array.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,1234.25\n0,4,6.75",
        "\ufeffa,b,c\r\n1.5,-2,1234.25\r\n0,4,6.75\r\n",
        "Export, 3 May;;\n;;\nlänge;b;c\n1,5;-2;1.234,25\n;;\n0;4;6,75\n\n".encode("cp1252"),
        "sep=;\n1,5;\u22122;1\xa0234,25\n0;4;6,75",
        'Year,2024\n"1,5",-2,"1234,25"\n0,4,"6,75"',
        '1.5,-2,"1,234.25",,\r0,4,6.75,,\r',
        "a\tb\tc\n1,5\t-2\t1234,25\n0\t4\t6,75".encode("utf-16"),
        "# a b c\n1.5e+00 -2.0e+00  1.23425e+03\n0 4 6.75",
        ",0,1,2\n0,1.5,-2,1234.25\n1,0,4,6.75",
        '"","a","b","c"\n"1",1.5,-2,1234.25\n"2",0,4,6.75',
        ",,,\n,a,b,c\n,1.5,-2,1234.25\n,0,4,6.75",
    ],
)
def test_a_table_reads_as_a_clean_one(text):
    assert read(text) == TABLE


@pytest.mark.parametrize(
    ("text", "shape", "options", "cause", "expected"),
    [
        ("1,5\n2,25", ("n", "m"), {"decimal": "comma"}, "'1,5' may be two numbers", [[1.5], [2.25]]),
        ("1,5\n2,25", ("n", "m"), {"decimal": "point"}, "--decimal", [[1, 5], [2, 25]]),
        ("1;2;1,250", ("n", 3), {"decimal": "comma"}, "line 1: '1,250' may hold", [[1, 2, 1.25]]),
        ("1;2;1.250", ("n", 3), {"decimal": "comma"}, "thousands separator", [[1, 2, 1250]]),
        ("0,1,2\n.5,1,1", ("n", 3), {"header": True}, "a header or data", [[0.5, 1, 1]]),
        ("0,1,2\n.5,1,1", ("n", 3), {"header": False}, "--no-header", [[0, 1, 2], [0.5, 1, 1]]),
        ("0,1,2\n5,6,7", ("n", 3), {"header": True}, "a header or data", [[5, 6, 7]]),
        ("Pixels\n0,1,2\n.5,1,1", ("n", 3), {"header": True}, "line 2 counts", [[0.5, 1, 1]]),
        ("0,1\n0.5,0.25\n1.0,2.0", ("n", 2), {"header": True}, "line 1 counts", [[0.5, 0.25], [1, 2]]),
        ("0,1\n5,6", ("n", 2), {"header": False}, "line 1 counts", [[0, 1], [5, 6]]),
        ("0\n0.5\n0.25", ("n", 1), {"header": True}, "line 1 counts", [[0.5], [0.25]]),
        ("2019;2020\n0,5;1\n2;3", ("n", 2), {"header": True}, "only whole numbers", [[0.5, 1], [2, 3]]),
        ("7\n2.5\n1.0", ("n",), {"header": False}, "above rows of fractions", [7, 2.5, 1]),
    ],
)
def test_a_table_with_two_readings_needs_an_option(text, shape, options, cause, expected):
    with pytest.raises(ti.InputError, match=cause):
        read(text, shape)
    assert read(text, shape, **options) == expected


@pytest.mark.parametrize(
    ("text", "shape", "dtype", "expected"),
    [
        ("1,5\n2,25", ("n", 2), "float32", [[1, 5], [2, 25]]),
        ("1,5\n2,25", ("n", 1), "float32", [[1.5], [2.25]]),
        ("Weight, in kg\n1,5\n2,25", ("n", 1), "float32", [[1.5], [2.25]]),
        (",weight\n0,5\n1,25", ("n", 1), "float32", [[5], [25]]),
        ('"","b"\n1,5\n2,25', ("n", 1), "float32", [[5], [25]]),
        ("0,1,2\n5,6,7", ("n", 3), "int64", [[0, 1, 2], [5, 6, 7]]),
        ("Infinity,-Infinity\n1,2", ("n", 2), "float32", [[np.inf, -np.inf], [1, 2]]),
        ("0,0\n0.5,0.25", ("n", 2, 2), "float32", [[[0, 0], [0.5, 0.25]]]),
        ("0\n0.5\n0.25", ("n", 3), "float32", [[0, 0.5, 0.25]]),
        ("a,b\n0,1\n0.5,0.25", ("n", 2), "float32", [[0, 1], [0.5, 0.25]]),
        ('""\na\n1.5\n\n2.5', ("n", 1), "float32", [[1.5], [2.5]]),
        ("1\n2\n3", ("n", 3), "float32", [[1, 2, 3]]),
        ("1,2,3", ("n",), "float32", [1, 2, 3]),
        ("7", (), "int32", 7),
        ("1,2,3,4", ("n", 1, 2, 2), "uint8", [[[[1, 2], [3, 4]]]]),
        ("1,2\n3,4", ("n", 1, 2, 2), "uint8", [[[[1, 2], [3, 4]]]]),
        ("9007199254740993,2.0", ("n", "m"), "int64", [[9007199254740993, 2]]),
        ("TRUE,FALSE,1", ("n", 3), "bool", [[True, False, True]]),
        ("[1, 2.5, 3]", ("n", 3), "float32", [[1, 2.5, 3]]),
        ('\ufeff{"x": [[1.0, 2, 3]]}', ("n", 3), "int64", [[1, 2, 3]]),
    ],
)
def test_the_input_decides_shape_and_type(text, shape, dtype, expected):
    assert read(text, shape, dtype, name="stdin") == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("x.csv", "1,2,3\n4,,6", "line 2, column 2: the cell is empty"),
        ("x.csv", "1,2,3\n4,5", "line 2 has 2 values, and line 1 has 3"),
        ("x.csv", "l,2,3\n4,5,6", "line 1, column 1: 'l' is not a number"),
        ("x.csv", "1x,2,3\n4,5,6\n7,8,9,0", "line 1 has 3"),
        ("x.csv", "NA,NA,NA\n4,5,6", "'NA' is not a number"),
        ("x.csv", "1,2,3\n4,5,6\nend of export", "line 3"),
        ("x.csv", "1,2,3.5", "'3.5' is not a whole number"),
        ("x.csv", "1,2,300", "300, which does not fit in uint8"),
        ("x.csv", "1,2,1e99", "does not fit"),
        ("x.csv", "a,b,c\n", "no row of numbers"),
        ("x.csv", "", "is empty"),
        ("x.xlsx", "PK\x03\x04", "save the sheet as CSV"),
        ("x.bin", b"\x01\x02\x03\x00\x00\x07\x08", "not text"),
        ("x.json", "[[1, 2], [3]]", "not all of one length"),
        ("x.json", '[1, "2"]', "'2' is not a number"),
        ("x.json", "[1, null]", "None is not a number"),
        ("x.json", "{}", "holds no input"),
    ],
)
def test_a_fault_is_named(name, text, cause):
    with pytest.raises(ti.InputError, match=cause):
        read(text, dtype="uint8", name=name)


@pytest.mark.parametrize(
    ("text", "line"),
    [('a\n1.5\n""\n2.5', 3), ('a\n""\n1.5', 2), ('""\r\n1.5', 1), ('1.5\n""\n', 2), ('"1.5","2"\n"",""', 2)],
)
def test_a_row_of_quoted_nothing_is_neither_skipped_nor_guessed(text, line):
    with pytest.raises(ti.InputError, match=f'line {line} holds only ""'):
        read(text, ("n", "m"))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_each_row_knows_its_line(end):
    text = end.join(["sep=;", "# note", "a;b", "", "1;2", ";", "3;4"])
    inputs = [ti.TensorInfo("x", np.dtype("float32"), ("n", 2))]
    assert feeds_in(text.encode(), "x.csv", inputs, ReadOptions(), print).lines.tolist() == [5, 7]


def test_a_number_does_not_become_infinity():
    with pytest.raises(ti.InputError, match="column 2: '1e400' is too large"):
        read("1,1e400,3")


def test_text_past_the_limit_is_refused():
    with pytest.raises(ti.InputError, match="over 64 MiB"):
        read(b"1" * (MAX_TEXT_BYTES + 1))


@pytest.fixture
def labels(tmp_path):
    def read(name, text):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_labels(str(tmp_path / name), 3)

    return read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.txt", "cat\ncafé\ndog, big"),
        ("l.txt", "\ufeffcat\r\n\r\ncafé \r\ndog,\xa0big\r\n\r\n"),
        ("l.txt", "0: cat\n1: café\n2: dog, big"),
        ("l.txt", "My animals\n\ncat\ncafé\ndog, big".encode("utf-16")),
        ("l.csv", 'Label\ncat\ncafé\n"dog, big"'.encode("cp1252")),
        ("l.csv", "Animals;;\n;;\nName;;\ncat;;\ncafé;;\ndog, big;;"),
        ("l.csv", "Animals\nNr;Tier\n3;dog, big\n1;cat\n2;café"),
        ("l.csv", 'id,label\n1,cat\n2,café\n90,"dog, big"'),
        ("l.csv", 'cat,0\ncafé,1\n"dog, big",2'),
        ("l.csv", 'index,mid,display_name\n0,/m/a,cat\n1,/m/b,café\n2,/m/c,"dog, big"'),
        ("l.csv", 'cat,café,"dog, big"'),
        ("l.json", '["cat", "café", "dog, big"]'),
        ("l.txt", '["cat",\n"café",\n"dog, big"]'),
        ("l.txt", "{0: 'cat',\n 1: 'café',\n 2: 'dog, big'}"),
        ("l.txt", "1 cat\n2 café\n3 dog, big"),
        ("l.json", '{"id2label": {"1": "café", "0": "cat", "2": "dog, big"}}'),
        ("l.json", '{"0": ["n1", "cat"], "1": ["n2", "café"], "2": ["n3", "dog, big"]}'),
        ("l.json", '{"café": 1, "cat": 0, "dog, big": 2}'),
    ],
)
def test_labels_read_as_clean_ones(name, text, labels):
    assert labels(name, text) == LABELS


@pytest.mark.parametrize("first", [0, 1, 2])
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("l.json", lambda names: json.dumps({name: n for n, name in enumerate(names)})),
        ("l.txt", lambda names: str({name: n for n, name in enumerate(names)})),
        ("l.json", lambda names: json.dumps(dict(enumerate(names)))),
        ("l.json", lambda names: json.dumps({str(n): name for n, name in enumerate(names)}, sort_keys=True)),
        ("l.json", lambda names: json.dumps({"id2label": dict(enumerate(map(int, names)))})),
        ("l.csv", lambda names: "\n".join(f"{name},{n}" for n, name in enumerate(names))),
        ("l.csv", lambda names: "\n".join(f"{n},{name}" for n, name in enumerate(names))),
        (
            "l.csv",
            lambda names: "\n".join(["label,id", *(f"{x},{names.index(x)}" for x in sorted(names, key=int))]),
        ),
    ],
)
def test_names_that_are_numbers_are_not_taken_for_classes(first, name, write, tmp_path):
    names = sorted(str(first + n) for n in range(12))  # as Keras orders folders: 1, 10, 11, 12, 2
    (tmp_path / name).write_text(write(names))
    assert read_labels(str(tmp_path / name), 12) == names


@pytest.mark.parametrize("names", [["1 star", "2 stars", "3 stars"], ["[PAD]", "[UNK]", "the"]])
def test_names_keep_their_own_numbers_and_brackets(names, labels):
    assert labels("l.txt", "\n".join(names)) == names


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("l.txt", "a\nb", "has 2 labels, and the model has 3 classes"),
        ("l.txt", "a\nb\nc\nd", "has 4 labels.*a title or a header"),
        ("l.txt", "label\na\nb", "may be a header"),
        ("l.txt", "", "has 0 labels"),
        ("l.csv", "a,x\nb,y\nc,z", "several columns"),
        ("l.csv", "id,label\n3,a\n7,b\n5,c", "line 4: id 5 follows 7"),
        ("l.csv", "index,label\n0,a\n1,b\n1,c", "line 4: index 1 follows 1"),
        ("l.json", '{"a": "b"}', "neither a list"),
        ("l.json", '{"0": 1, "1": 2, "2": 0}', "names by class or classes by name"),
        ("l.csv", "1,2\n0,1\n2,0", "several columns that may number"),
    ],
)
def test_labels_are_never_shifted_by_a_guess(name, text, cause, labels):
    with pytest.raises(ti.InputError, match=cause):
        labels(name, text)
