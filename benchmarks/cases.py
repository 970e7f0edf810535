"""The cases: a network at a batch size, with a seeded input."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

Precision = Literal["fp32", "fp16"]
PRECISIONS: tuple[Precision, ...] = ("fp32", "fp16")


class _Network(NamedTuple):
    title: str
    shape: tuple[int, ...]  # of one sample
    # Random weights magnify rounding far more than trained ones do, most of all through batch norm.
    fp16_tolerance: float
    takes_tokens: bool = False


_FP32_TOLERANCE = 1e-3
_IMAGE, _LARGE_IMAGE = (3, 224, 224), (3, 512, 512)
_NETWORKS = {
    "resnet50": _Network("ResNet-50", _IMAGE, 0.2),
    "mobilenet_v2": _Network("MobileNetV2", _IMAGE, 0.1),
    "minilm": _Network("MiniLM-L6, 128 tokens", (128,), 0.01, takes_tokens=True),
    "vit_b16": _Network("ViT-B/16", _IMAGE, 0.05),
    "convnext": _Network("ConvNeXt-T", _IMAGE, 0.05),
    "efficientnet": _Network("EfficientNet-B0", _IMAGE, 0.2),
    "swin": _Network("Swin-T", _IMAGE, 0.05),
    "densenet": _Network("DenseNet-121", _IMAGE, 0.2),
    "regnet": _Network("RegNetY-3.2GF", _IMAGE, 0.2),
    "deeplab": _Network("DeepLabV3 on MobileNetV3, 512²", _LARGE_IMAGE, 0.2),
    "unet": _Network("U-Net, 512²", _LARGE_IMAGE, 0.2),
    "upscaler": _Network("4x upscaler, 256²", (3, 256, 256), 0.05),
    "vae": _Network("VAE decoder, to 512²", (4, 64, 64), 0.05),
    "bert": _Network("BERT-base, 384 tokens", (384,), 0.05, takes_tokens=True),
    "whisper": _Network("Whisper-base encoder, 30 s", (80, 3000), 0.05),
    "wav2vec": _Network("wav2vec 2.0, 5 s", (80_000,), 0.05),
    "lstm": _Network("Bidirectional LSTM, 200 steps", (200, 256), 0.05),
}


@dataclass(frozen=True)
class Case:
    network: str
    batch: int

    @property
    def name(self) -> str:
        return f"{self.network}-{self.batch}"

    @property
    def title(self) -> str:
        return f"{_NETWORKS[self.network].title}, batch {self.batch}"

    def tolerance(self, precision: Precision) -> float:
        """The relative L2 distance from the reference beyond which an output is wrong."""
        return _FP32_TOLERANCE if precision == "fp32" else _NETWORKS[self.network].fp16_tolerance

    def sample(self, seed: int = 0) -> np.ndarray:
        """An input. The reference output is that of seed 0."""
        random, network = np.random.default_rng(seed), _NETWORKS[self.network]
        if network.takes_tokens:
            return random.integers(30_000, size=(self.batch, *network.shape), dtype=np.int64)
        return random.standard_normal((self.batch, *network.shape), dtype=np.float32)


def _cases(names: str) -> list[Case]:
    return [Case(network, int(batch)) for network, batch in (name.split("-") for name in names.split())]


# The kernels' estimates were first fitted on these.
TUNED = _cases("resnet50-1 resnet50-32 mobilenet_v2-1 minilm-1 minilm-32 vit_b16-1 vit_b16-16")
WIDE = _cases(
    "convnext-1 convnext-16 efficientnet-1 efficientnet-32 swin-8 densenet-1 regnet-8 deeplab-1 unet-1 "
    "upscaler-1 vae-1 bert-8 whisper-1 wav2vec-1"
)
RECURRENT = _cases("lstm-1")
# torch.compile takes about a minute of a core for each.
COMPILED = _cases(
    "resnet50-1 vit_b16-16 convnext-1 convnext-16 efficientnet-1 efficientnet-32 swin-8 "
    "unet-1 vae-1 whisper-1"
)
# Each takes two new processes for each contender, one after another.
STARTED = _cases("resnet50-1 minilm-1 efficientnet-1 whisper-1")
CASES = {case.name: case for case in [*TUNED, *WIDE, *RECURRENT]}
