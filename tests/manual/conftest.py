"""A folder with the files that the manual and the help speak of, each as small as it can be."""

import gzip
import json
import shutil
from importlib import resources

import numpy as np
import pytest
from PIL import Image

from tests.cli.conftest import cli  # noqa: F401
from tests.language.tiny_models import write_gguf
from tests.manual.pages import ROOT
from tests.onnx_models import classifier, encoder, floats, parse, saved, tokens

TRACES = {
    "worker0.pt.trace.json.gz": "gpt2_inference",
    "trace.json.gz": "gpt2_inference",
    "resnet.json.gz": "resnet18_amp",
    "before.json": "compiled",
    "after.json": "cuda_graph",
    "logs/fp32/a.pt.trace.json.gz": "compiled",
    "logs/amp/a.pt.trace.json.gz": "cuda_graph",
    "logs/ddp/rank0.1.pt.trace.json.gz": "ddp_rank0",
    "logs/ddp/rank1.1.pt.trace.json.gz": "ddp_rank1",
    "logs/ddp/rank0.2.pt.trace.json.gz": "ddp_rank0",
    "logs/ddp/rank1.2.pt.trace.json.gz": "ddp_rank1",
    "logs/run1/a.pt.trace.json.gz": "resnet18_stacks",
}
FOR_ONNX_RUNTIME = """
import sys, numpy, onnxruntime
rows = numpy.loadtxt(sys.argv[1], numpy.float32, delimiter=",")
print(onnxruntime.InferenceSession("classifier.onnx").run(None, {"x": rows}))
"""


def image_classifier():
    return parse(
        """(float[batch, 3, 224, 224] image) => (float[batch, 10] scores) {
            colour = GlobalAveragePool(image)
            flat = Flatten(colour)
            scores = MatMul(flat, w)
        }""",
        w=floats(3, 10),
    )


def sentence_encoder():
    return parse(
        """(int64[b, n] input_ids, int64[b, n] attention_mask, int64[b, n] token_type_ids)
            => (float[b, n, 16] last_hidden_state) { last_hidden_state = Gather(words, input_ids) }""",
        words=floats(50, 16),
    )


def decoder():
    return parse(
        """(float[batch, new, 8] x, float[batch, past_length, 8] past)
            => (float[batch, 1, 8] y, float[batch, total_length, 8] present) {
            present = Concat<axis = 1>(past, x)
            y = ReduceMean(present, axes)
        }""",
        axes=[1],
    )


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    for name in ("photos", "rows", "logs/fp32", "logs/amp", "logs/ddp", "logs/run1"):
        (folder / name).mkdir(parents=True)
    saved(classifier(), folder / "classifier.onnx")
    saved(encoder(), folder / "encoder.onnx")
    saved(decoder(), folder / "decoder.onnx")
    saved(sentence_encoder(), folder / "minilm.onnx")
    write_gguf(folder / "model.gguf", vocabulary=True, max_position_embeddings=96)
    for name in ("model.onnx", "resnet.onnx"):
        saved(image_classifier(), folder / name)
    for name, array in {"image": floats(3, 16), **tokens(2, 5)}.items():
        np.save(folder / f"{name}.npy", array)
    np.savez(folder / "tokens.npz", **tokens(2, 5))
    (folder / "tokens.json").write_text(json.dumps({name: x.tolist() for name, x in tokens(1, 5).items()}))
    for name in ("rows.csv", "rows/a.csv", "rows/b.csv"):
        np.savetxt(folder / name, floats(2, 16), delimiter=",")
    with Image.open(resources.files("tinyinfer") / "demo" / "digit_3.png") as image:
        for name in ("cat.jpg", "photos/cat.jpg", "photos/dog.jpg"):
            image.save(folder / name)
    (folder / "classify.py").write_text(FOR_ONNX_RUNTIME)
    (folder / "labels.txt").write_text("\n".join("abcdefghij"))
    for name, trace in TRACES.items():
        data = (ROOT / "tests" / "traces" / "data" / f"{trace}.pt.trace.json.gz").read_bytes()
        (folder / name).write_bytes(data if name.endswith(".gz") else gzip.decompress(data))
    return folder


@pytest.fixture(autouse=True)
def files(originals, tmp_path, monkeypatch):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TINYINFER_CACHE_DIR", str(tmp_path / ".cache"))
