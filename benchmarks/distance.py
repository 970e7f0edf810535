"""Time DistanceTable on a large table of 16-bit values stored as uint32, beside NumPy and PyTorch on CUDA.

Prints Markdown. Exits 1 if a result that should be exact is not.
"""

import argparse
import importlib.util
import itertools
import statistics
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np

import tinyinfer as ti
from tinyinfer.gpu import Program, device_of
from tinyinfer.kernels import distance as kernels

K = 10
NUMPY_BLOCK = 256  # rows; their differences stay in the cache
SECONDS_PER_CASE = 0.5


def median_ms(work: Callable[[], object]) -> float:
    work()
    seconds: list[float] = []
    while len(seconds) < 3 or (len(seconds) < 200 and sum(seconds) < SECONDS_PER_CASE):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return 1e3 * statistics.median(seconds)


def gpu_ms(ctx: ti.GPUContext, table: ti.DistanceTable, plan, samples: np.ndarray) -> float:
    with device_of(ctx) as device:
        program = Program(device_of(ctx), plan, table._parts)
        extents = program.extents({})
        program.run(extents, {"samples": table._padded(samples)})
        times = device.time_passes([program.launches(extents)] * 7)
        return 1e3 * statistics.median(times) if times else float("nan")


def numpy_distances(rows: np.ndarray, sample: np.ndarray) -> np.ndarray:
    blocks = (
        rows[at : at + NUMPY_BLOCK] - sample.astype(np.int64) for at in range(0, len(rows), NUMPY_BLOCK)
    )
    return np.concatenate([np.einsum("ij,ij->i", gaps, gaps) for gaps in blocks])


def torch_searches(rows: np.ndarray) -> Iterator[tuple[str, Callable[[np.ndarray], np.ndarray]]]:
    """Functions from samples to their K smallest distances."""
    if not importlib.util.find_spec("torch"):
        return
    import torch

    if not torch.cuda.is_available():
        return
    integers = torch.from_numpy(rows.view(np.int32)).cuda()

    def exact(samples: np.ndarray) -> np.ndarray:
        on_gpu = torch.from_numpy(samples.view(np.int32)).cuda()
        distances = torch.stack([(integers - sample).long().square_().sum(1) for sample in on_gpu])
        return distances.topk(K, largest=False).values.cpu().numpy()

    yield "PyTorch CUDA, int64", exact
    floats = integers.float()
    norms = floats.square().sum(1)

    def by_matmul(samples: np.ndarray) -> np.ndarray:
        on_gpu = torch.from_numpy(samples.astype(np.float32)).cuda()
        nearest = torch.addmm(norms, on_gpu, floats.T, alpha=-2).topk(K, largest=False).values
        return (nearest + on_gpu.square().sum(1, keepdim=True)).cpu().numpy()

    yield "PyTorch CUDA, float32 matmul", by_matmul


def sweep(ctx: ti.GPUContext, table: ti.DistanceTable, samples: np.ndarray) -> None:
    """Only the time counts here, so each kind of arithmetic runs on the same bytes."""
    one = [(kernels.Scan(m, r, 1), "carried") for m, r in itertools.product((4, 8, 16, 32, 64), (1, 2, 4))]
    one += [(kernels.Scan(8, 4, 1), sums) for sums in ("narrow", "wide", "float")]
    blocks = [(8, 4, 8), (4, 4, 8), (8, 2, 8), (8, 4, 4), (8, 2, 16)]
    many = [(kernels.Scan(*scan), sums) for sums in ("carried", "float") for scan in blocks]
    cases = [(scan, sums, samples[:1]) for scan, sums in one] + [(*case, samples) for case in many]
    plans = [kernels.distances_plan(table._shape, len(some), sums, scan) for scan, sums, some in cases]
    with device_of(ctx) as device:
        device.pipelines([plan.dispatches[0] for plan in plans])  # in parallel
    print("\n| Variant | Samples | GPU ms |\n|---|--:|--:|")
    for plan, (*_, some) in zip(plans, cases, strict=True):
        print(f"| {plan.dispatches[0].variant} | {len(some)} | {gpu_ms(ctx, table, plan, some):.3f} |")


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.distance", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--length", type=int, default=720)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--sweep", action="store_true", help="also time the variants of the kernel")
    arguments = parser.parse_args()

    random = np.random.default_rng(0)
    rows = random.integers(1 << 16, size=(arguments.rows, arguments.length), dtype=np.uint32)
    samples = random.integers(1 << 16, size=(arguments.batch, arguments.length), dtype=np.uint32)
    start = time.perf_counter()
    reference = numpy_distances(rows, samples[0])
    smallest = np.sort(np.partition(reference, K)[:K])
    numpy_ms = 1e3 * (time.perf_counter() - start)

    ctx, start = ti.GPUContext(), time.perf_counter()
    table = ti.DistanceTable(ctx, rows)
    print(f"{ctx.info}, {ctx.info.library}; {table}, loaded in {time.perf_counter() - start:.1f} s\n")
    is_exact = np.array_equal(table.distances(samples[0]), reference)
    is_exact &= np.array_equal(table.nearest(samples, K)[0][0], np.argsort(reference, kind="stable")[:K])

    print("| Search | Samples | Median ms | GPU ms | Table GB/s, by GPU time | Exact |")
    print("|---|--:|--:|--:|--:|---|")
    for some, k in [(samples[:1], None), (samples[:1], 1), (samples[:1], K), (samples, K)]:
        wall = median_ms(lambda some=some, k=k: table.nearest(some, k) if k else table.distances(some))
        on_gpu = gpu_ms(ctx, table, table._plan(len(some), table._exact_sums(some), k), some)
        name, rate = f"nearest, k={k}" if k else "distances", rows.nbytes / on_gpu / 1e6
        print(f"| tinyinfer {name} | {len(some)} | {wall:.2f} | {on_gpu:.3f} | {rate:,.0f} | {is_exact} |")
    print(f"| NumPy, int64, k={K} | 1 | {numpy_ms:,.0f} | | | True |")
    for name, search in torch_searches(rows):
        agrees = np.array_equal(search(samples[:1])[0], smallest)
        for some in (samples[:1], samples):
            wall = median_ms(lambda search=search, some=some: search(some))
            print(f"| {name}, k={K} | {len(some)} | {wall:.2f} | | | {agrees} |")
    if arguments.sweep:
        sweep(ctx, table, samples)
    return 0 if is_exact else 1


if __name__ == "__main__":
    sys.exit(main())
