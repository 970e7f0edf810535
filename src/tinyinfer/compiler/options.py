"""All that decides what a graph compiles to."""

from __future__ import annotations

from dataclasses import dataclass, field

from tinyinfer.kernels import Choose, first_choice
from tinyinfer.plan import OnShader, Target


@dataclass(frozen=True)
class CompileOptions:
    target: Target = field(default_factory=Target)
    half: bool = False  # store float32 weights and activations in half precision where that is safe
    rounds_factors: bool = False  # without `half`, still let products with packed weights round x to 16 bits
    keep_fp32: frozenset[str] = frozenset()  # the model's nodes that `half` leaves alone
    choose: Choose = first_choice  # among the variants of each kernel
    on_shader: OnShader | None = None  # is told of each at once, so that the driver can start on it
    on_host: frozenset[str] = frozenset()  # inputs that each run uploads; a large batch may start early
    is_later_stage: bool = False  # its inputs may then have been rounded already
