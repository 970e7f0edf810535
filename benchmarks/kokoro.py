"""Why Kokoro's audio differs between runtimes: the figures under "Fourier transforms" in docs/operators.md.

python -m benchmarks.kokoro
"""

import argparse
import copy
from functools import cache

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download

import tinyinfer as ti

SIGNAL, SPECTRUM, PHASE = (
    f"/decoder/decoder/generator/{node}_output_0" for node in ("Reshape_3", "STFT", "Where_1")
)
AUDIO = "waveform"
FEEDS = {
    "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]]),
    "style": np.float32(np.random.default_rng(0).standard_normal((1, 256)) / 10),
    "speed": np.ones(1, np.float32),
}


@cache
def kokoro():
    return onnx.load(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))


def part(outputs, given):
    """The model with other outputs, and with the values in `given` as inputs."""
    model = copy.deepcopy(kokoro())
    nodes = [node for node in model.graph.node if given.keys().isdisjoint(node.output)]
    del model.graph.node[:], model.graph.output[:]
    model.graph.node.extend(nodes)
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, outputs))
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(name, 1, x.shape) for name, x in given.items()
    )
    return model


def ours(outputs, given, device):
    with ti.InferenceEngine(device=device) as engine:
        return list(engine.load_model(part(outputs, given)).run(FEEDS | given).values())


def theirs(outputs, given, level="ORT_DISABLE_ALL"):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(part(outputs, given).SerializeToString(), options)
    return session.run(None, FEEDS | given)


def float64_stft(signal):
    (node,) = (node for node in kokoro().graph.node if node.op_type == "STFT")
    weights = {
        x.name: onnx.numpy_helper.to_array(x) for x in kokoro().graph.initializer if x.name in node.input
    }
    step, window = weights[node.input[1]], weights[node.input[2]]
    frames = np.lib.stride_tricks.sliding_window_view(np.float64(signal), len(window), -1)[:, ::step] * window
    bins = np.fft.rfft(frames)
    bins.imag[(frames[..., 1:] == frames[..., :0:-1]).all(-1)] = 0  # float64 rounds too
    return np.stack([bins.real, bins.imag], -1)


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def spectrogram(audio):
    frames = np.lib.stride_tricks.sliding_window_view(audio[0], 1024)[::256]
    return abs(np.fft.rfft(frames * np.hanning(1024)))


def compare(what, actual, expected):
    magnitudes = distance(spectrogram(actual), spectrogram(expected))
    print(f"{what}: {distance(actual, expected):.2g} in samples, {magnitudes:.2g} in magnitudes", flush=True)


def audio_from(spectrum):
    return theirs([AUDIO], {SPECTRUM: np.float32(spectrum)})[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    device = parser.parse_args().device

    audio, signal, spectrum = theirs([AUDIO, SIGNAL, SPECTRUM], {})
    exact, (our_spectrum,) = float64_stft(signal), ours([SPECTRUM], {SIGNAL: signal}, device)
    exact_audio = audio_from(exact)
    for name, bins in (("ONNX Runtime", spectrum), ("tinyinfer", our_spectrum)):
        flipped = ((bins[..., 1] > 0) != (exact[..., 1] > 0)) & (exact[..., 0] < 0)
        print(f"{name}'s STFT against float64's: {distance(bins, exact):.2g}")
        print(
            f"  phases that are a turn off: {flipped.sum()} of {flipped.size}, by bin {flipped.sum((0, 1))}"
        )
        compare("  the audio from each", audio_from(bins), exact_audio)

    phase = np.float32(np.arctan2(exact[..., 1], exact[..., 0]).transpose(0, 2, 1))
    (with_atan2,) = theirs([AUDIO], {SPECTRUM: np.float32(exact), PHASE: phase})
    compare("ONNX Runtime against float64's STFT with atan2", audio, with_atan2)
    compare("ONNX Runtime, optimized against not", *theirs([AUDIO], {}, "ORT_ENABLE_ALL"), audio)

    our_audio, our_signal = ours([AUDIO, SIGNAL], {}, device)
    compare("tinyinfer against float64's STFT with atan2", our_audio, with_atan2)
    compare("tinyinfer against ONNX Runtime", our_audio, audio)
    print(f"  the signals that enter the STFT: {distance(our_signal, signal):.2g}")
    compare("  with float64's STFT in ONNX Runtime", our_audio, exact_audio)
    compare("  and that of tinyinfer's signal", our_audio, audio_from(float64_stft(our_signal)))
    compare("  both fed one STFT", *ours([AUDIO], {SPECTRUM: spectrum}, device), audio)


if __name__ == "__main__":
    main()
