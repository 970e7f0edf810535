"""Text reads the same in whichever encoding it was saved."""

import pytest

from tinyinfer.errors import InputError
from tinyinfer.inputs.labels import read_labels
from tinyinfer.storage.text import decode_text

LABELS = [
    ("cp1252", "Löwe,Kuh,Vogel"),
    ("cp1252", "Bär,Käse,Ampel"),
    ("cp1252", "Öl,Äpfel"),
    ("cp1252", "œuf,café,zèbre"),
    ("cp1252", "Cão,Pão,Cavalo"),
    ("cp1252", "Niño,Piña,Señal"),
    ("cp1252", "rød,grøn,blå"),
    ("cp1252", "T-shirt \u2013 top,£5 note,€10 note"),
    ("cp1251", "кошка,собака,птица"),
    ("cp1251", "да,нет"),
    ("cp932", "猫,鹿,犬"),
    ("cp932", "良品,不良品"),
    ("cp932", "ねこ,いぬ,トラック"),
    ("cp949", "고양이,자동차,비행기,사람"),
    ("cp1253", "γάτα,σκύλος,πουλί"),
]


@pytest.mark.parametrize(("code_page", "names"), LABELS)
def test_a_few_labels_in_a_code_page_or_in_unicode(code_page, names, tmp_path):
    labels = names.split(",")
    for encoding in (code_page, "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"):
        (tmp_path / "labels.txt").write_bytes("\r\n".join(labels).encode(encoding))
        assert read_labels(str(tmp_path / "labels.txt"), len(labels)) == labels, encoding


@pytest.mark.parametrize(
    "text",
    [
        "",
        "7",
        "# coding: cp1251\ncafé",
        "0;طائر\n1;شجرة",
        "👍\n👎\n±§¶",
    ],
)
def test_valid_utf_8_is_never_taken_for_anything_else(text):
    assert decode_text(text.encode(), "x") == text


def test_binary_data_is_refused():
    with pytest.raises(InputError, match="x is not text"):
        decode_text(bytes(range(8)) + bytes(8), "x")
