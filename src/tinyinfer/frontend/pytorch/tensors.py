"""Shows PyTorch's tensors to NumPy."""

from __future__ import annotations

from types import SimpleNamespace

import ml_dtypes
import numpy as np
import torch

from tinyinfer.ir.types import DTYPES, FLOAT32, Array, DType

_BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
ELEMENT_TYPES: dict[torch.dtype, DType] = {getattr(torch, x.name): x for x in (*DTYPES, _BFLOAT16)}


def array_of(tensor: torch.Tensor) -> Array:
    """A read-only view, except that bfloat16 is widened to float32.

    `Tensor.numpy` would count as a write, and would keep the tensor from ever being resized.
    """
    dtype = ELEMENT_TYPES[tensor.dtype]
    if tensor.is_neg():  # as `z.conj().imag` is: a flag holds the sign
        tensor = tensor.resolve_neg()
    if not tensor.numel():
        view = np.empty(tensor.shape, dtype)
    else:
        interface = {
            "data": (torch._C._data_address(tensor) + tensor.storage_offset() * dtype.itemsize, True),
            "shape": tuple(tensor.shape),
            "strides": tuple(stride * dtype.itemsize for stride in tensor.stride()),
            "typestr": dtype.str,
        }
        view = np.asarray(SimpleNamespace(__array_interface__=interface, owner=tensor.untyped_storage()))
    return view.view(dtype).astype(FLOAT32) if dtype is _BFLOAT16 else view
