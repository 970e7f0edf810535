"""`bench`, `profile` and `inspect` on a language model."""

import csv
import gzip
import json
from collections import Counter
from pathlib import Path

import gguf
import pytest

from tests.language.tiny_models import write_folder, write_gguf
from tests.onnx_models import classifier, saved
from tinyinfer.language.decoder import Decoder

JSON = ("--format", "json")
BENCH = ("bench", "tiny.gguf", "--device", "cpu", "--prompt-tokens", 20, "--tokens", 3, "--runs", 2)


@pytest.fixture(autouse=True)
def models(tmp_path):
    write_gguf(tmp_path / "tiny.gguf", format="Q8_0", max_position_embeddings=96)
    saved(classifier(), tmp_path / "classifier.onnx")


def test_bench_computes_every_token_that_it_counts(cli, monkeypatch):
    reads, steps, read, step = [], [], Decoder.read, Decoder.step
    monkeypatch.setattr(Decoder, "read", lambda self, row: reads.append(row) or read(self, row))
    monkeypatch.setattr(Decoder, "step", lambda self, rows: steps.append(rows) or step(self, rows))
    report = cli(*BENCH, "--depth", 31, "--sequences", 2, *JSON).json
    assert [(row.seat, row.position, len(row.tokens)) for row in reads] == [(0, 0, 31), (1, 0, 31)] + [
        (0, 31, 20)
    ] * 3
    assert [[row.position for row in rows] for rows in steps] == [[31, 31], [32, 32], [33, 33]] * 3
    assert not set(steps[-1][0].pages) & set(steps[-1][1].pages)
    assert (report["version"], report["runs"], report["gpu_peak_bytes"]) == (1, 2, None)
    for name in ("prompt_tokens_per_second", "decoding_tokens_per_second"):
        assert 0 < report[f"{name}_min"] <= report[name] <= report[f"{name}_max"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.full)])
def test_bench_as_a_table_and_as_csv(cli, device):
    result = cli(*BENCH, "--device", device)
    assert result.status == 0 and "6 steps are too few" in result.err
    assert [line.split()[:2] for line in result.out.splitlines()[1:3]] == [
        ["Prompt", "20"],
        ["Decoding", "3"],
    ]
    assert ("GPU memory" in result.out) == (device == "gpu")
    (row,) = csv.DictReader(cli(*BENCH, "--format", "csv").out.splitlines())
    assert row.keys() == cli(*BENCH, *JSON).json.keys()


@pytest.mark.parametrize(
    ("changes", "status", "message"),
    [
        ({"context_length": 64}, 0, "Warning: the baseline's context_length was 64, and is now 96"),
        ({"decoding_tokens_per_second": 1e11}, 1, "Error: the decoding time is"),
        ({"prompt_tokens_per_second": 1e11}, 1, "Error: the prompt time is"),
        ({"prompt_tokens": 7}, 1, "timed with --prompt-tokens 7, and this run has 20"),
        ({"decoding_tokens_per_second": 0}, 1, "is not a benchmark's report"),
    ],
)
def test_a_baseline(cli, changes, status, message):
    slow = {"prompt_tokens_per_second": 1e-9, "decoding_tokens_per_second": 1e-9}
    Path("base.json").write_text(json.dumps(cli(*BENCH, *JSON).json | slow | changes))
    result = cli(*BENCH, "--baseline", "base.json")
    assert result.status == status and message in result.err


def test_a_baseline_of_the_other_kind_of_model_is_refused(cli):
    other = ("bench", "classifier.onnx", "--device", "cpu", "--runs", 1)
    for saving, comparing, message in [(BENCH, other, "of a language"), (other, BENCH, "of no language")]:
        Path("base.json").write_text(cli(*saving, *JSON).out)
        result = cli(*comparing, "--baseline", "base.json")
        assert result.status == 1 and message in result.err


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (("--sequences", 17), "16 sequences of 20 tokens fit at once, not 17"),
        (("--context-length", 19), "20 tokens do not fit in a context of 19"),
        (("--depth", 90), "110"),
    ],
)
def test_work_that_does_not_fit(cli, more, message):
    result = cli(*BENCH, *more)
    assert result.status == 1 and message in result.err and not result.out


@pytest.mark.parametrize(
    "line",
    [
        "bench tiny.gguf --shape 1x3",
        "bench tiny.gguf --input x.npy",
        "bench tiny.gguf --against onnxruntime",
        "bench tiny.gguf --keep-fp32 node",
        "bench tiny.gguf --precision fp16",
        "bench classifier.onnx --depth 0",
        "bench classifier.onnx --tokens 3",
        "bench classifier.onnx --precision auto",
        "profile tiny.gguf --shape 1x3 --logdir logs",
        "profile classifier.onnx --sequences 2 --logdir logs",
        "inspect tiny.gguf --input x.npy",
        "inspect classifier.onnx --quantize q8_0",
    ],
)
def test_an_option_for_the_other_kind_of_model_is_refused_by_name(cli, line):
    result = cli(*line.split())
    assert result.status == 2 and line.split()[2] in result.err and "for a language model" in result.err


@pytest.mark.parametrize(
    "more", [("--depth", 16), pytest.param(("--prompt-tokens", 16), marks=pytest.mark.full)]
)
def test_profile_has_a_step_for_each_run_and_kernels_in_their_layers(cli, monkeypatch, more):
    monkeypatch.setattr("tinyinfer.measurement.profiler.session.ceilings_of", lambda *_: None)
    report = cli("profile", "tiny.gguf", "--logdir", "logs", "--steps", 3, "--warmup", 1, *more, *JSON).json
    assert {kernel["calls"] % 3 for kernel in report["kernels"]} == {0}
    assert {"layers.1.attention", "layers.0.mlp.output", "sampling"} <= {
        x["module"] for x in report["kernels"]
    }
    assert all(kernel["bytes_per_second"] for kernel in report["kernels"])
    events = json.loads(gzip.decompress(Path(report["trace"]).read_bytes()))["traceEvents"]
    assert len({event["name"] for event in events if event.get("name", "").startswith("ProfilerStep#")}) == 3


def test_inspect_agrees_with_the_file_and_opens_no_gpu(cli, monkeypatch):
    monkeypatch.setattr("tinyinfer.gpu.context.choose_adapter", lambda _: pytest.fail("it needs no GPU"))
    report, sizes = cli("inspect", "tiny.gguf", "--context-length", 64, "--wgsl", *JSON).json, Counter()
    for tensor in (tensors := gguf.GGUFReader("tiny.gguf").tensors):
        sizes[tensor.tensor_type.name] += tensor.n_bytes
    assert {row["format"]: row["bytes"] for row in report["formats"]} == sizes
    assert report["parameters"] == sum(tensor.n_elements for tensor in tensors)
    assert report["cache_bytes"] == 64 * report["layers"] * 2 * report["kv_heads"] * report["head_size"] * 2
    moved = {dispatch["kernel"]: dispatch["bytes"] for dispatch in report["plan"]["dispatches"]}
    assert "sample_pick" in moved
    assert moved["packed_gather"] < 8 * report["width"]  # one row of the embedding, in and out
    assert len(report["plan"]["wgsl"]) == report["plan"]["shaders"]
    assert "of the llama architecture" in cli("inspect", "tiny.gguf").out


def test_inspect_shows_what_options_do_to_a_folder(cli, tmp_path):
    folder = write_folder(tmp_path / "folder")
    plain = cli("inspect", folder, "--precision", "fp32", *JSON).json
    packed = cli("inspect", folder, "--quantize", "q8_0", *JSON).json
    assert packed["weight_bytes"] < 0.6 * plain["weight_bytes"]
    assert packed["cache_bytes"] == plain["cache_bytes"] / 2
