"""The primitives. Each has a shape rule (`infer`) and a NumPy meaning (`evaluate`)."""

from tinyinfer.ir.ops.base import Constant, Input, Iota, Op, Resident
from tinyinfer.ir.ops.composites import Attention, Normalize, Softmax, Statistics
from tinyinfer.ir.ops.contractions import Conv, MatMul, Reduce, ReduceKind
from tinyinfer.ir.ops.elementwise import Cast, Elementwise
from tinyinfer.ir.ops.movement import (
    Broadcast,
    CheckIndex,
    Concat,
    Gather,
    Join,
    Pad,
    Reshape,
    Roll,
    Slice,
    Transpose,
    View,
    Window,
    Windows,
    require_in_range,
    stray_among,
)
from tinyinfer.ir.ops.ordering import Argsort, Scan, Scatter, Search, Suppress, TopK
from tinyinfer.ir.ops.packed import Pack, PackedGather, PackedMatMul
from tinyinfer.ir.ops.sampling import Sample
from tinyinfer.ir.ops.updates import ClearUnused, Update
