import mmap

import numpy as np
import pytest

from tests.language import reference
from tests.language.tiny_models import FORMATS, KINDS, write_folder, write_gguf
from tinyinfer.language.files import open_model

TOKENS = np.random.default_rng(0).integers(0, 256, 40).tolist()


def logits_of(source, context_length=None):
    return reference.logits(open_model(source, context_length).checkpoint, TOKENS)


@pytest.mark.parametrize("kind", KINDS)
def test_a_gguf_and_a_folder_give_the_same_model(tmp_path, kind):
    from_gguf = logits_of(write_gguf(tmp_path / "m.gguf", kind, parts=3))
    from_folder = logits_of(write_folder(tmp_path / "m", kind, shards=3))
    assert reference.relative_error(from_gguf, from_folder) < 1e-5


@pytest.mark.parametrize("format", FORMATS)
def test_matrices_stay_in_their_format(tmp_path, format):
    checkpoint = open_model(write_gguf(tmp_path / "m.gguf", "phi3", format, num_hidden_layers=1)).checkpoint
    for matrix in checkpoint.matrices.values():
        assert matrix.format == format
        assert reference.unpacked(matrix).std() == pytest.approx(matrix.columns**-0.5, rel=0.15)


@pytest.mark.parametrize("write", [write_gguf, write_folder])
def test_matrices_are_views_of_the_file(tmp_path, write):
    matrices = open_model(write(tmp_path / "m", "phi3", hidden_size=256)).checkpoint.matrices
    owners = []
    for matrix in matrices.values():
        owner = matrix.rows
        while isinstance(owner, np.ndarray):
            owner = owner.base
        owners.append(owner.obj)
    assert {type(owner) for owner in owners} == {mmap.mmap}
    assert len(set(map(id, owners))) == 1


@pytest.mark.parametrize("names", [["lm_head.weight"], ["lm_head.weight", "model.embed_tokens.weight"]])
def test_a_tied_embedding_is_kept_once_under_whichever_names_it_was_saved(tmp_path, names):
    def rename(weights):
        weights |= dict.fromkeys(names, weights.pop("model.embed_tokens.weight"))
        weights["model.layers.0.self_attn.rotary_emb.inv_freq"] = np.ones(8, np.float32)

    renamed = write_folder(tmp_path / "renamed", tie_word_embeddings=True, edit=rename)
    assert "output.weight" not in open_model(renamed).checkpoint.matrices
    assert np.array_equal(logits_of(renamed), logits_of(write_folder(tmp_path, tie_word_embeddings=True)))
