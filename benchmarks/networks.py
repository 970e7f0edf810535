"""The cases' networks as torch modules, with the same weights in every process."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

_CALIBRATION_SHAPE = (4, 3, 224, 224)
_TORCHVISION_NAMES = {
    "convnext": "convnext_tiny",
    "efficientnet": "efficientnet_b0",
    "swin": "swin_t",
    "densenet": "densenet121",
    "regnet": "regnet_y_3_2gf",
}


def build(network: str, attention: str = "eager") -> nn.Module:
    """A network in evaluation mode. `attention` is transformers' name for an implementation.

    Exports use eager attention, because ONNX Runtime is several times slower on what SDPA exports as.
    """
    # Each library takes seconds to import, so a process imports only those it needs.
    if network in ("minilm", "bert", "whisper", "wav2vec"):
        return _from_transformers(network, attention).eval()
    if network == "vit_b16":
        import timm

        torch.manual_seed(0)
        return timm.create_model("vit_base_patch16_224", pretrained=False).eval()
    if network in _WRITTEN_HERE:
        torch.manual_seed(0)
        return _calibrated(_WRITTEN_HERE[network]())
    return _from_torchvision(network)


class _Called(nn.Module):
    """A module that is called in its own way, as a function from one tensor to one."""

    def __init__(self, module: nn.Module, call: Callable[[Any, torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.module, self.call = module, call

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.call(self.module, x)


def _from_transformers(network: str, attention: str) -> nn.Module:
    import transformers

    def embedding(bert: nn.Module, tokens: torch.Tensor) -> torch.Tensor:
        return bert(input_ids=tokens).last_hidden_state.mean(dim=1)

    torch.manual_seed(0)
    if network == "minilm":
        config = transformers.BertConfig(
            num_hidden_layers=6,
            num_attention_heads=12,
            hidden_size=384,
            intermediate_size=1536,
            attn_implementation=attention,
        )
        return _Called(transformers.BertModel(config, add_pooling_layer=False), embedding)
    if network == "bert":
        return _Called(
            transformers.BertModel(transformers.BertConfig(attn_implementation=attention)), embedding
        )
    if network == "wav2vec":
        config = transformers.Wav2Vec2Config(attn_implementation=attention)
        return _Called(transformers.Wav2Vec2ForCTC(config), lambda model, x: model(x).logits)
    config = transformers.WhisperConfig(
        d_model=512,
        encoder_layers=6,
        encoder_attention_heads=8,
        encoder_ffn_dim=2048,
        decoder_layers=1,
        decoder_attention_heads=8,
        attn_implementation=attention,
    )
    return _Called(transformers.WhisperModel(config).encoder, lambda model, x: model(x).last_hidden_state)


def _from_torchvision(network: str) -> nn.Module:
    from torchvision.models import get_model

    torch.manual_seed(0)
    if network == "deeplab":
        model = get_model("deeplabv3_mobilenet_v3_large", weights_backbone=None)
        return _calibrated(_Called(model, lambda model, x: model(x)["out"]))
    if network in _TORCHVISION_NAMES:
        return _calibrated(get_model(_TORCHVISION_NAMES[network]))
    model = get_model(network)
    images = np.random.default_rng(0).standard_normal(_CALIBRATION_SHAPE, dtype=np.float32)
    with torch.no_grad():
        torch.optim.swa_utils.update_bn([torch.from_numpy(images)], model)
    return model.eval()


def _calibrated(network: nn.Module) -> nn.Module:
    """Give batch norm the statistics of one batch. With its initial ones the activations vanish."""
    norms = [module for module in network.eval().modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        with torch.no_grad():
            network(torch.randn(_CALIBRATION_SHAPE))
    return network.eval()


def _conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class _UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths, rising = (3, 32, 64, 128, 256, 512), (256, 128, 64, 32)
        self.encoders = nn.ModuleList(itertools.starmap(self._block, itertools.pairwise(widths)))
        self.upsamplers = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, stride=2) for width in rising)
        self.decoders = nn.ModuleList(self._block(2 * width, width) for width in rising)
        self.head = nn.Conv2d(rising[-1], 1, 1)

    @staticmethod
    def _block(inputs: int, outputs: int) -> nn.Module:
        layers = [(_conv(width, outputs), nn.BatchNorm2d(outputs), nn.ReLU()) for width in (inputs, outputs)]
        return nn.Sequential(*itertools.chain(*layers))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x, skips = self.encoders[0](x), []
        for encoder in self.encoders[1:]:
            skips.append(x)
            x = encoder(nn.functional.max_pool2d(x, 2))
        for upsampler, decoder in zip(self.upsamplers, self.decoders, strict=True):
            x = decoder(torch.cat([skips.pop(), upsampler(x)], dim=1))
        return self.head(x)


def _upscaler() -> nn.Module:
    """The shape of Real-ESRGAN's compact network."""
    layers = [_conv(3, 64)]
    for _ in range(16):
        layers += [nn.PReLU(64), _conv(64, 64)]
    return nn.Sequential(*layers, _conv(64, 3 * 4**2), nn.PixelShuffle(4))


def _vae_decoder() -> nn.Module:
    """Like Stable Diffusion's, but narrower and without attention."""

    def residual(width: int) -> nn.Module:
        layers = [(nn.GroupNorm(32, width), nn.SiLU(), _conv(width, width)) for _ in range(2)]
        return _Called(nn.Sequential(*itertools.chain(*layers)), lambda block, x: x + block(x))

    layers = [_conv(4, 256)]
    for inputs, outputs in itertools.pairwise((256, 256, 128, 64)):
        layers += [residual(inputs), nn.Upsample(scale_factor=2), _conv(inputs, outputs)]
    return nn.Sequential(*layers, residual(64), _conv(64, 3))


def _lstm() -> nn.Module:
    lstm = nn.LSTM(256, 256, num_layers=2, batch_first=True, bidirectional=True)
    return _Called(lstm, lambda lstm, x: lstm(x)[0])


_WRITTEN_HERE = {"unet": _UNet, "upscaler": _upscaler, "vae": _vae_decoder, "lstm": _lstm}
