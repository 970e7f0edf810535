"""The Hub's own client, against a server on loopback that shows a folder as the repository org/repo."""

import pytest
from huggingface_hub import constants

from tests.hub_server import served_hub
from tests.language.tiny_models import write_folder, write_gguf
from tinyinfer.errors import ModelError, StorageError, UnsupportedError
from tinyinfer.language.files import gguf_header, open_model, safetensors_header
from tinyinfer.language.text import load_tokenizer


@pytest.fixture
def hub(tmp_path, monkeypatch):
    for module in (gguf_header, safetensors_header):  # so that a tiny header takes several requests
        monkeypatch.setattr(module, "_FIRST_READ_BYTES", 600)
    with served_hub(tmp_path, monkeypatch) as hub:
        yield hub


def embedding(source):
    return open_model(source).checkpoint.matrices["token_embd.weight"].rows.tobytes()


@pytest.mark.parametrize("suffix", ["", "/", "@v1", "@refs/pr/7", "/config.json"])
def test_a_repository_gives_its_weights_and_its_tokenizer_only(hub, suffix):
    write_folder(hub.folder, shards=2, vocabulary=True, generation_config={"do_sample": False})
    wanted = sorted(path.name for path in hub.folder.iterdir())
    for other in ("pytorch_model.bin", "consolidated.safetensors", "m.gguf"):
        (hub.folder / other).write_bytes(other.encode())
    files = open_model(f"hf://org/repo{suffix}")
    assert (files.name, files.sampling.temperature) == ("repo", 0)
    assert sorted(hub.downloads) == wanted
    assert sorted(path.name for path in files.folder.iterdir()) == wanted
    assert embedding(files.folder) == embedding(hub.folder)


def test_an_older_tokenizer_is_not_taken_for_none(hub):
    (write_folder(hub.folder) / "tokenizer.model").write_bytes(b"pieces")
    with pytest.raises(UnsupportedError, match=r"tokenizer\.model"):
        load_tokenizer({}, open_model("hf://org/repo").folder)


def test_a_folder_within_a_repository(hub):
    write_folder(hub.folder / "small")
    assert open_model("hf://org/repo/small").name == "small"


def test_a_second_time_takes_one_request_and_works_offline(hub, monkeypatch):
    write_folder(hub.folder, shards=2, vocabulary=True)
    first = embedding("hf://org/repo")
    hub.requests.clear()
    assert embedding("hf://org/repo") == first
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert embedding("hf://org/repo") == first
    assert hub.requests == ["/api/models/org/repo"]


def test_a_new_commit_is_followed(hub):
    write_folder(hub.folder)
    first = embedding("hf://org/repo")
    write_folder(hub.folder, seed=1)
    hub.commit = "2" * 40
    assert embedding("hf://org/repo") == embedding(hub.folder) != first


def test_q4_k_m_is_chosen_among_several(hub):
    (hub.folder / "Q4_K_M").mkdir()
    write_gguf(hub.folder / "Q4_K_M" / "m-Q4_K_M.gguf", parts=2)
    for other in ("m-Q8_0.gguf", "mmproj-Q4_K_M.gguf", "config.json"):
        (hub.folder / other).touch()
    assert open_model("hf://org/repo").name == "m-Q4_K_M"
    assert sorted(hub.downloads) == [f"Q4_K_M/m-Q4_K_M-0000{n}-of-00002.gguf" for n in (1, 2)]


def test_several_others_are_listed(hub):
    for name in ("m-Q8_0.gguf", "m-F16-00001-of-00002.gguf", "m-F16-00002-of-00002.gguf", "imatrix.gguf"):
        (hub.folder / name).touch()
    with pytest.raises(ModelError, match=r"name one: m-F16-00001-of-00002\.gguf, m-Q8_0\.gguf$"):
        open_model("hf://org/repo")


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("on_hub", [True, False])
def test_a_later_part_brings_the_others_once(hub, on_hub, ranges):
    hub.ranges = ranges
    first = write_gguf(hub.folder / "m.gguf", parts=3, vocabulary=True)
    url = f"{'hf://org/repo' if on_hub else hub.url}/m-00002-of-00003.gguf"
    assert embedding(url) == embedding(url) == embedding(first)
    assert sorted(hub.downloads) == sorted(path.name for path in hub.folder.iterdir())


@pytest.mark.parametrize("on_hub", [True, False])
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"metadata": {"{arch}.expert_count": 8}}, "expert_count"),
        ({"format": "TQ2_0"}, "format TQ2_0"),
        ({"edit": lambda tensors: tensors.pop("output_norm.weight")}, "lacks the tensor"),
    ],
)
def test_a_gguf_is_refused_before_it_is_downloaded(hub, on_hub, settings, cause):
    first = write_gguf(hub.folder / "m.gguf", parts=2, vocabulary=True, **settings)
    with pytest.raises(ModelError, match=cause):
        open_model(f"{'hf://org/repo' if on_hub else hub.url}/{first.name}")
    assert not hub.downloads


def test_a_cut_or_missing_part_is_found_before_any_is_downloaded(hub):
    first, last = write_gguf(hub.folder / "m.gguf", parts=2), hub.folder / "m-00002-of-00002.gguf"
    last.write_bytes(last.read_bytes()[:-100])
    with pytest.raises(ModelError, match=f"{last.name} is cut short"):
        open_model(f"{hub.url}/{first.name}")
    last.unlink()
    with pytest.raises(StorageError, match=f"has no file {last.name}"):
        open_model(f"hf://org/repo/{first.name}")
    assert not hub.downloads


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model_type": "mamba"}, "architecture 'mamba'"),
        (
            {"edit": lambda weights: weights.update({"score.weight": weights["lm_head.weight"]})},
            "score.weight",
        ),
    ],
)
def test_a_folder_is_refused_before_its_weights_are_downloaded(hub, settings, cause):
    write_folder(hub.folder, vocabulary=True, **settings)
    with pytest.raises(UnsupportedError, match=cause):
        open_model("hf://org/repo")
    assert hub.downloads == ["config.json"]


def test_a_file_that_is_replaced_after_its_header_was_read(hub):
    path = write_gguf(hub.folder / "m.gguf")
    old, new = path.read_bytes(), write_gguf(path, rope_theta=500).read_bytes()
    path.write_bytes(old)
    hub.after = lambda: len(hub.requests) == 2 and path.write_bytes(new)  # the header takes two
    with pytest.raises(ModelError, match="changed while it was downloaded"):
        open_model(f"{hub.url}/m.gguf")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("hf://org/other", "there is no repository org/other"),
        ("hf://org/repo/m.gguf", "org/repo has no file m.gguf"),
        ("hf://org/repo/m", "org/repo has no file m"),
        ("hf://org", "expected hf://"),
        ("ftp://127.0.0.1/m.gguf", "expected a URL that starts with"),
    ],
)
def test_what_is_not_there_gets_one_line(hub, url, cause):
    with pytest.raises(StorageError, match=rf"\A.*{cause}.*\Z"):
        open_model(url)


def test_a_secret_in_a_url_is_not_shown(hub):
    (hub.folder / "m.gguf").write_text("<html>Log in</html>")
    with pytest.raises(ModelError, match=r"m\.gguf is a web page") as refusal:
        open_model(f"{hub.url}/m.gguf?token=secret")
    assert "secret" not in str(refusal.value)
