"""The operators behind `interpolate`, which PyTorch would take apart into gathers while it traces."""

from __future__ import annotations

from typing import Any

import torch
from torch._decomp.decompositions import upsample_compute_output_size

aten = torch.ops.aten

RESIZES = (
    aten.upsample_nearest1d, aten.upsample_nearest2d, aten.upsample_nearest3d, aten.upsample_linear1d,
    aten.upsample_bilinear2d, aten.upsample_bicubic2d, aten.upsample_trilinear3d,
)  # fmt: skip


def resized(default: Any, x: torch.Tensor, size: Any, *rest: Any) -> torch.Tensor:
    """Defines the overload `vec`, which takes a size or scales, by `default`, which takes both."""
    *align_corners, scales = rest
    return default(x, upsample_compute_output_size(x.size(), size, scales), *align_corners, *(scales or ()))
