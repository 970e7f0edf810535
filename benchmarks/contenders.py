"""The runtimes under comparison, each reduced to a function from a NumPy array to a NumPy array.

A contender imports its libraries when it is made, which happens in a process of its own.
"""

import importlib.metadata
import os
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cases import CASES, COMPILED, PRECISIONS, TUNED, Case, Precision
from benchmarks.models import INPUT, OUTPUT, Workload

Inference = Callable[[np.ndarray], np.ndarray]
BASE_VARIABLE = "BENCHMARK_BASE"  # the `src` folder of another version of tinyinfer


class Contender(ABC):
    title: str
    # What it runs unless others are asked for.
    precisions: Sequence[Precision] = PRECISIONS
    cases: Sequence[Case] = tuple(CASES.values())
    cases_per_process = 11  # a process loads its cases one after another

    def __init__(self, precision: Precision) -> None:
        self.precision = precision

    @abstractmethod
    def describe(self) -> str:
        """The device and the versions in use."""

    @abstractmethod
    def load(self, workload: Workload) -> AbstractContextManager[Inference]:
        """Hold the model on the device for the length of a block."""

    def gpu_ms(self, call: Callable[[], object]) -> float | None:
        """The time of a call's kernels alone, if it can tell."""
        return None


class OnnxContender(Contender):
    """One that reads the exported file."""

    @abstractmethod
    def open(self, path: Path) -> AbstractContextManager[Inference]:
        """Like `load`, for any ONNX file, and in the way that gives a first result soonest."""

    def path_of(self, workload: Workload) -> Path:
        return workload.path

    def load(self, workload: Workload) -> AbstractContextManager[Inference]:
        return self.open(self.path_of(workload))


class TinyInfer(OnnxContender):
    title = "tinyinfer"
    tune = False
    backend: str | None = None
    is_base = False

    def __init__(self, precision: Precision) -> None:
        if self.backend:
            os.environ["TINYINFER_BACKEND"] = self.backend
        if self.is_base:
            sys.path.insert(0, os.environ[BASE_VARIABLE])
        import tinyinfer

        super().__init__(precision)
        self.context = tinyinfer.GPUContext()

    def describe(self) -> str:
        info = self.context.info
        library = "wgpudawn" if info.library == "dawn" else "wgpu"
        return f"{info.name} ({info.backend}); {_versions(*['tinyinfer'] * (not self.is_base), library)}"

    @contextmanager
    def open(self, path: Path) -> Iterator[Inference]:
        import tinyinfer

        with tinyinfer.InferenceEngine(self.context, precision=self.precision, tune=self.tune) as engine:
            engine.load_model(path)
            yield engine.infer

    def gpu_ms(self, call: Callable[[], object]) -> float | None:
        import tinyinfer

        # It warns of so few runs, but a GPU's own times hardly vary.
        with warnings.catch_warnings(action="ignore"):
            on_gpu = tinyinfer.Benchmark(self.context).run_multiple(call, runs=7, warmup=2).gpu
        return on_gpu and on_gpu.median


class TinyInferTuned(TinyInfer):
    title = "tinyinfer, tuned"
    tune = True


class TinyInferWgpu(TinyInfer):
    title = "tinyinfer on wgpu"
    backend = "wgpu"


class TinyInferDawn(TinyInfer):
    title = "tinyinfer on Dawn"
    backend = "dawn"
    precisions = ("fp16",)


class BaseWgpu(TinyInferWgpu):
    title = "base version on wgpu"
    is_base = True
    precisions, cases = ("fp32",), TUNED


class BaseDawn(TinyInferDawn):
    title = "base version on Dawn"
    is_base = True
    cases = TUNED


class OrtWebGpu(OnnxContender):
    title = "ONNX Runtime WebGPU"

    def __init__(self, precision: Precision) -> None:
        import onnxruntime
        import onnxruntime_ep_webgpu as plugin

        super().__init__(precision)
        onnxruntime.set_default_logger_severity(3)  # errors only
        onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
        devices = [
            device for device in onnxruntime.get_ep_devices() if device.ep_name == plugin.get_ep_name()
        ]
        if not devices:
            raise RuntimeError("ONNX Runtime finds no WebGPU device")
        self.device = devices[0]

    def describe(self) -> str:
        return _versions("onnxruntime", "onnxruntime-ep-webgpu")

    @contextmanager
    def open(self, path: Path) -> Iterator[Inference]:
        session = self.session(path)
        yield lambda x: session.run(None, {INPUT: x})[0]

    def path_of(self, workload: Workload) -> Path:
        return workload.path if self.precision == "fp32" else workload.fp16_path

    def session(self, path: Path, **settings: str) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # Its fastest settings: no validation, and token ids stay on the GPU.
        options.add_provider_for_devices(
            [self.device], {"validationMode": "disabled", "enableInt64": "1", **settings}
        )
        session = onnxruntime.InferenceSession(str(path), sess_options=options)
        session.disable_fallback()
        if session.get_providers()[0] == "CPUExecutionProvider":
            raise RuntimeError("ONNX Runtime fell back to its CPU provider")
        return session


class OrtWebGpuCapture(OrtWebGpu):
    title = "ONNX Runtime WebGPU, graph capture"

    @contextmanager
    def load(self, workload: Workload) -> Iterator[Inference]:
        try:
            infer = self._captured(workload)
            infer(workload.input)
        except Exception as error:  # as it does for a model with an operator that it runs on the CPU
            print(f"ONNX Runtime runs {workload.case.name} without graph capture: {error}", file=sys.stderr)
            with super().load(workload) as plain:
                yield plain
        else:
            yield infer

    def _captured(self, workload: Workload) -> Inference:
        from onnxruntime import OrtDeviceMemoryType, OrtValue, copy_tensors

        session = self.session(self.path_of(workload), enableGraphCapture="1")
        # A captured graph names its buffers, so input and output keep theirs and each run copies.
        memory = self.device.memory_info(OrtDeviceMemoryType.DEFAULT)
        sample, reference = workload.input, workload.reference
        device_x = OrtValue.ortvalue_from_shape_and_type(sample.shape, sample.dtype, memory_info=memory)
        device_y = OrtValue.ortvalue_from_shape_and_type(reference.shape, reference.dtype, memory_info=memory)
        binding = session.io_binding()
        binding.bind_ortvalue_input(INPUT, device_x)
        binding.bind_ortvalue_output(OUTPUT, device_y)

        def infer(x: np.ndarray) -> np.ndarray:
            y = np.empty_like(reference)
            copy_tensors([OrtValue.ortvalue_from_numpy(x)], [device_x])
            session.run_with_iobinding(binding)
            copy_tensors([device_y], [OrtValue.ortvalue_from_numpy(y)])
            return y

        return infer


class TorchEager(Contender):
    title = "PyTorch eager"
    attention = "eager"

    def __init__(self, precision: Precision) -> None:
        import torch

        super().__init__(precision)
        if not torch.cuda.is_available():
            raise RuntimeError("PyTorch finds no CUDA device")
        torch.set_num_threads(2)  # other processes build their networks at the same time
        torch.backends.cudnn.benchmark = True
        # TF32 keeps ten bits of each factor, which is not the float32 that the others compute.
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_tf32 = False

    def describe(self) -> str:
        import torch

        return (
            f"{torch.cuda.get_device_name()}; torch {torch.__version__}, CUDA {torch.version.cuda}, TF32 off"
        )

    @contextmanager
    def load(self, workload: Workload) -> Iterator[Inference]:
        import torch

        forward = self._forward(workload)
        yield torch.inference_mode()(lambda x: forward(torch.from_numpy(x).cuda()).cpu().numpy())

    def _forward(self, workload: Workload) -> Callable[[Any], Any]:
        """The network as a function between CUDA tensors of the ONNX model's types."""
        import torch

        from benchmarks.networks import build

        network = build(workload.case.network, self.attention).cuda()
        if self.precision == "fp32":
            return network
        network = network.half().to(memory_format=torch.channels_last)  # the layout of its matrix units
        return lambda x: network(x.half() if x.is_floating_point() else x).float()


class TorchGraph(TorchEager):
    title = "PyTorch CUDA graph"
    attention = "sdpa"  # eager attention builds its mask with a copy from the host, which cannot be captured

    @contextmanager
    def load(self, workload: Workload) -> Iterator[Inference]:
        import torch

        forward = self._forward(workload)
        device_x = torch.from_numpy(workload.input).cuda()
        with torch.inference_mode():
            for _ in range(3):  # cuDNN must have chosen its algorithms before the capture
                forward(device_x)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                device_y = forward(device_x)

        def infer(x: np.ndarray) -> np.ndarray:
            device_x.copy_(torch.from_numpy(x))
            graph.replay()
            return device_y.cpu().numpy()

        yield infer


class TorchCompiled(TorchGraph):
    title = "torch.compile in a CUDA graph"
    precisions, cases = ("fp16",), COMPILED
    cases_per_process = 1

    def __init__(self, precision: Precision) -> None:
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")  # the cases compile side by side
        super().__init__(precision)

    def _forward(self, workload: Workload) -> Callable[[Any], Any]:
        import torch

        return torch.compile(super()._forward(workload))


CONTENDERS: dict[str, type[Contender]] = {
    "tinyinfer": TinyInfer,
    "tinyinfer-wgpu": TinyInferWgpu,
    "tinyinfer-dawn": TinyInferDawn,
    "tinyinfer-tuned": TinyInferTuned,
    "base-wgpu": BaseWgpu,
    "base-dawn": BaseDawn,
    "ort": OrtWebGpu,
    "ort-capture": OrtWebGpuCapture,
    "torch": TorchEager,
    "torch-graph": TorchGraph,
    "torch-compiled": TorchCompiled,
}


def _versions(*distributions: str) -> str:
    def version(name: str) -> str:
        try:
            return importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            return "from source"

    return ", ".join(f"{name} {version(name)}" for name in distributions)
