"""A shader's bindings: the buffer it writes, those it reads, the status, and the sizes it is told."""

from __future__ import annotations

from dataclasses import dataclass

from tinyinfer.ir.expr import Integer
from tinyinfer.ir.graph import Node
from tinyinfer.ir.types import DType
from tinyinfer.kernels import scalars
from tinyinfer.kernels.kernel import Checked
from tinyinfer.kernels.library import render
from tinyinfer.plan import MAX_HALF, MAX_ROUNDED_ANGLE, CheckKind

_SAMPLES = 64  # threads whose peaks tell whether a whole tensor is tiny. Each costs an atomic operation.


@dataclass
class Binding:
    """A buffer, and how it is accessed. Four aligned elements, a *quad*, move in one transaction."""

    name: str
    dtype: DType
    by_element: bool = False
    by_quad: bool = False
    by_words: int = 0  # the most words of packed halves that are read at once, without unpacking them

    @property
    def scalar(self) -> str:
        return scalars.scalar_type(self.dtype)

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize


class Interface:
    def __init__(self, output_dtype: DType) -> None:
        self.output = Binding("result", output_dtype)
        self.inputs: dict[Node, Binding] = {}
        self.uniforms: dict[Integer, str] = {}
        self.checks: dict[Checked, int] = {}
        self._beside: Binding | None = None
        self._peaks: dict[int, Integer | None] = {}

    def input(self, node: Node, dtype: DType) -> Binding:
        return self.inputs.setdefault(node, Binding(f"in{len(self.inputs)}", dtype))

    def beside_result(self) -> Binding:
        """For what lies in the result's own buffer, which WebGPU will not bind a second time for reading."""
        dtype = self.output.dtype
        self._beside = self._beside or Binding(
            "beside", dtype, by_quad=True, by_words=2 * (dtype.itemsize == 2)
        )
        return self._beside

    def size(self, size: Integer) -> str:
        """WGSL for a size: a literal, or a uniform that the host works out before each run."""
        if isinstance(size, int):
            return f"{size % 2**32}u"
        return "sizes." + self.uniforms.setdefault(size, f"s{len(self.uniforms)}")

    def check(self, kind: CheckKind, node: Node | None) -> int:
        return self.checks.setdefault(Checked(kind, node), len(self.checks))

    def note_peak(self, node: Node | None, quad: str, count: Integer | None = None) -> str:
        """A statement on `quad`, one of `count`, which is about to be rounded to half precision."""
        check = self.check("half", node)
        self._peaks[check] = count
        return f"half_peak{check} = higher_peak(half_peak{check}, {quad});"

    def peak_reports(self, threads: int, workgroups: Integer) -> list[str]:
        """The statements that end `main`. A branch beside each store would slow a product by a seventh."""

        def share(count: Integer) -> str:
            return self.size((2**32 - 1) // (count // _SAMPLES + 1))

        return [
            f"report_peak({check}u, half_peak{check}, group * {threads}u + thread, "
            f"max({share(threads * workgroups)}, {'0u' if count is None else share(count)}));"
            for check, count in self._peaks.items()
        ]

    def declarations(self) -> str:
        return render(
            "interface",
            output=self.output,
            inputs=self.inputs.values(),
            beside=[self._beside] if self._beside else [],
            sizes=self.uniforms.values(),
            checks={check.kind for check in self.checks},
            peaks=self._peaks,
            largest_half=MAX_HALF,
            largest_angle=MAX_ROUNDED_ANGLE,
        )
