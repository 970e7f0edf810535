"""What a kernel's name tells: a short form for people, and what hardware it uses."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import and_

_TENSOR_CORES = re.compile(
    # Instruction shapes and cuDNN families up to Ampere
    r"[hs]884|[hsc]1688|i8816|16816|hmma|imma|conv1x1|conv2d_c1_k1|direct_group|dgrad_1x1_stride_2x2"
    r"|first_layer_wgrad_kernel|xmma_(gemm|implicit_gemm|sparse|warp_specialized|fprop|dgrad|wgrad)"
    # Hopper and Blackwell, CUTLASS, attention
    r"|nvjet_|gmma|wmma|tensorop|(?<!Sub)TensorOp|tcgen05|^bmm_.*_cga\d|fmha|flash_(fwd|bwd|fprop|bprop)|FlashAttn"
    # AMD's matrix cores
    r"|Cijk_|xdl|mfma|igemm_(fwd|bwd|wrw)_gtcx"
)
# Members of those families that use plain multiply-adds, or only move data.
_PLAIN_ARITHMETIC = re.compile(r"ffma|simt|f32f32_f32f32_f32|init_device_workspace|ReduceSplitK")
# Families with no matrix product in them.
_NO_PRODUCT = re.compile(
    r"at::native::|at_cuda_detail|\bcub::|elementwise|(?<![a-z])[sd]gemm|scudnn|gemv|splitKreduce|nchwToNhwc"
    r"|nhwcToNchw|\bbn_(fw|bw)|batch_?norm|layer_?norm|rms_?norm|pooling|softmax_warp"
)
_COMMUNICATION = re.compile(
    r"^(void )?(nccl|rccl|msccl|oneccl|hccl|nvshmem)|cross_device_reduce|(one|two)_?shot_?all_?reduce"
    r"|allreduce_fusion|multimem_all_(reduce|gather)|quick_?reduce"
    # Expert parallelism: DeepEP under both its names, MORI, pplx-kernels, TensorRT-LLM and FlashInfer
    r"|\b(deep_ep|hybrid_ep)::(?!layout)|\bdpsk::ep::int(er|ra)node|\bEp(Dispatch|Combine)"
    r"|\b(dispatch|combine)Kernel\b|moe_?A2A_?(Dispatch|Combine)|all_?to_?all",
    re.IGNORECASE,
)

_NOISE = re.compile(r"\(anonymous namespace\)::|\{lambda\([^{}]*\)#\d+\}|operator\(\)")
_BRACKETS = re.compile(r"([<>()])")
# Generic launchers, whose real name is among their template arguments.
_LAUNCHER = re.compile(
    r"elementwise_kernel|^reduce_kernel$|^multi_tensor_apply|^Kernel2?$|^(device_)?kernel$"
)
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*+(?!::)")
_PLUMBING = re.compile(
    r"(AUnary|BUnary|Binary|Unary)Functor|gpu_kernel_impl\w*|TensorIterator\w*|ReduceOp|func_wrapper_t"
    r"|TensorList\w*Metadata|B?[Ff]loat\w*|_*[Hh]alf|double|unsigned|signed|const|false|true|short|array"
    r"|.{1,4}"
)
_MANGLED_PART = re.compile(r"\d{1,4}")
_MAX_SHORT_NAME_LENGTH = 96
_NAMESPACE = re.compile(r"\b\w+::")
_WORD = re.compile(r"(?<![^\W_])[^\W_]{1,24}(?![^\W_])")  # a longer one is mangled, and tells nothing
_WORDS_OF_INSTANCE = 3


def uses_tensor_cores(name: str) -> bool | None:
    """None where the name does not tell, as with a Triton kernel's."""
    if _PLAIN_ARITHMETIC.search(name):
        return False
    if _TENSOR_CORES.search(name):
        return True
    return False if is_communication(name) or (_NO_PRODUCT.search(name) and "triton" not in name) else None


def is_communication(name: str) -> bool:
    return bool(_COMMUNICATION.search(name))


def short_name(name: str) -> str:
    """Without return type, namespaces, parameters and template arguments, save the one that tells most."""
    if name.startswith("_Z"):
        short = _demangled_function(name)
    elif name.endswith((")", ">")) and ("::" in name or "<" in name or not re.search(r"\s\(", name)):
        short = _cpp_function(name)
    else:
        short = name
    short = short or name
    return short if len(short) <= _MAX_SHORT_NAME_LENGTH else short[: _MAX_SHORT_NAME_LENGTH - 3] + "..."


def instances(names: Iterable[str]) -> dict[str, str]:
    """For each name whose short name is also another's, a few words that set it apart, or else a number."""
    namesakes: defaultdict[str, list[str]] = defaultdict(list)
    for name in sorted(set(names)):
        namesakes[short_name(name)].append(name)
    found: dict[str, str] = {}
    for group in (group for group in namesakes.values() if len(group) > 1):
        words = [Counter(_WORD.findall(_NAMESPACE.sub("", _NOISE.sub("", name)))) for name in group]
        shared = reduce(and_, words)
        marks = [", ".join([*(own - shared)][:_WORDS_OF_INSTANCE]) for own in words]
        if len(set(marks)) < len(group):
            marks = [f"#{number}" for number in range(1, len(group) + 1)]
        found.update(zip(group, marks, strict=True))
    return found


def _cpp_function(signature: str) -> str:
    function, arguments, depth, bracket = "", "", 0, ""
    # A return type can hold comparisons, which would unbalance the brackets.
    signature = re.sub(r"^std::enable_if<.*?>::type ", "", signature)
    for part in _BRACKETS.split(_NOISE.sub("", signature)):
        if part in ("<", "("):
            bracket, depth = bracket if depth else part, depth + 1
        elif part in (">", ")"):
            depth = max(0, depth - 1)
        elif depth == 0 and part.strip():
            function, arguments = part.split()[-1], ""
        elif bracket == "<":
            arguments += f" {part}"
    scope, _, last = function.rpartition("::")
    if not _LAUNCHER.search(last):
        return last
    telling = next((word for word in _IDENTIFIER.findall(arguments) if not _PLUMBING.fullmatch(word)), None)
    if last.lower().rstrip("2") == "kernel" and scope:
        return telling if scope.startswith("cutlass") and telling else f"{scope.rpartition('::')[2]}::{last}"
    return f"{last}<{telling}>" if telling else last


def _demangled_function(symbol: str) -> str:
    """The last part of an Itanium nested name; for a launcher, that of its first template argument."""
    parts, position = [], 2
    while True:
        position += symbol.startswith(("N", "L"), position)
        while length := _MANGLED_PART.match(symbol, position):
            position = length.end() + int(length[0])
            parts.append(symbol[length.end() : position])
        argument = re.compile(r"I(?:Li\d+E)*NS\d*_").match(symbol, position)
        if not (parts and argument and parts[-1] in ("Kernel", "kentry")):
            return parts[-1] if parts else symbol
        position = argument.end()
