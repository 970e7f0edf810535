import pytest

from tests.language.tiny_models import write_folder, write_gguf
from tests.processes import python
from tinyinfer.errors import InputError, ModelError
from tinyinfer.language.files import is_language_model, open_model


def test_a_folder_or_any_of_its_files(tmp_path, monkeypatch):
    folder = write_folder(tmp_path / "Tiny-1.5M", shards=2)
    monkeypatch.chdir(folder)
    for source in (folder, f"{folder}/", ".", *folder.iterdir(), "config.json"):
        files = open_model(source)
        assert (files.name, files.folder.resolve(), files.metadata) == ("Tiny-1.5M", folder.resolve(), {})


def test_any_part_of_a_gguf_or_the_folder_that_holds_it(tmp_path):
    write_gguf(tmp_path / "Tiny-1.5M.gguf", parts=3)
    parts = list(tmp_path.iterdir())
    (tmp_path / "._Tiny.gguf").touch()
    for source in (tmp_path, *parts):
        files = open_model(source)
        assert (files.name, files.folder, len(files.checkpoint.matrices)) == ("Tiny-1.5M", None, 16)


@pytest.mark.parametrize(
    ("names", "source", "cause"),
    [
        ([], "m.gguf", "no such file or folder$"),
        ([], "org/repo", "write hf://org/repo$"),
        ([], "a" * 5000, "no such file"),
        ([], "a\0", "no such file"),
        ([], ".", "no model.safetensors, no model.safetensors.index.json and no GGUF"),
        (["model.safetensors", "m.gguf"], "model.safetensors", "no config.json"),
        (["config.json", "pytorch_model.bin"], ".", "pickles are never loaded"),
        (["a.gguf", "b.gguf"], ".", "name one: a.gguf, b.gguf"),
    ],
    ids=range(8),
)
def test_what_is_no_model(tmp_path, monkeypatch, names, source, cause):
    monkeypatch.chdir(tmp_path)
    for name in names:
        (tmp_path / name).touch()
    with pytest.raises(ModelError, match=cause):
        open_model(source)


def test_a_source_of_another_type():
    with pytest.raises(InputError, match="a path or a URL, not bytes"):
        open_model(b"GGUF")


def test_language_models_are_told_from_others(tmp_path):
    (onnx := tmp_path / "m.onnx").write_bytes(b"\x08\x09")
    folder, nameless = write_folder(tmp_path / "m"), write_gguf(tmp_path / "sha256-0123")
    ours = [folder, folder / "model.safetensors", nameless, "missing.gguf", "http://127.0.0.1/m.GGUF?a=b"]
    ours += [
        "hf://org/Qwen2.5-0.5B",
        "hf://org/repo@refs/pr/7",
        "hf://org/repo/m.gguf",
        "hf://org/repo/small/",
    ]
    others = [
        onnx,
        tmp_path,
        "missing.onnx",
        "a\0",
        "hf://org/repo/m.onnx",
        "hf://org/repo@v1/m",
        {},
        b"GGUF",
    ]
    assert [source for source in ours + others if is_language_model(source)] == ours


def test_opening_imports_nothing_heavy(tmp_path):
    code = (
        "import sys; from tinyinfer.language.files import open_model; list(map(open_model, sys.argv[1:]))\n"
    )
    code += "print({'torch', 'onnx', 'fsspec', 'huggingface_hub', 'httpx2', 'wgpu'} & set(sys.modules))"
    result = python("-c", code, write_gguf(tmp_path / "m.gguf"), write_folder(tmp_path / "m"))
    assert result.stdout == "set()\n", result.stderr


def test_without_the_extra(tmp_path):
    code = "import sys; sys.modules['gguf'] = None; from tinyinfer.language.files import *\n"
    code += "print(is_language_model(sys.argv[1])); open_model(sys.argv[1])"
    result = python("-c", code, write_gguf(tmp_path / "m.gguf"))
    assert result.stdout == "True\n"
    assert result.stderr.endswith("language models need the llm extra: pip install 'tinyinfer[llm]'\n")


@pytest.mark.parametrize("engine", ["cpu"], indirect=True)
def test_the_engine_points_to_language_model(tmp_path, engine):
    nameless, weights = write_gguf(tmp_path / "m"), write_folder(tmp_path) / "model.safetensors"
    sources = [nameless, nameless.read_bytes(), "http://127.0.0.1:1/m.gguf", weights]
    for source, kind in zip(sources, ["GGUF"] * 3 + ["safetensors"], strict=True):
        with pytest.raises(ModelError, match=rf"is a {kind} file.*tinyinfer\.LanguageModel"):
            engine.load_model(source)
