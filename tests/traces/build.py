"""Events for traces that are small enough to work out by hand. Times are microseconds."""

import gzip
import json
from pathlib import Path

from tinyinfer import traces

DATA = Path(__file__).parent / "data"


def recorded(name):
    return DATA / f"{name}.pt.trace.json.gz"


def recorded_text(name):
    return gzip.decompress(recorded(name).read_bytes())


def as_json(*events, **top_level):
    return json.dumps({**top_level, "traceEvents": flattened(events)}).encode()


def flattened(events):
    return [events] if isinstance(events, dict) else [one for part in events for one in flattened(part)]


def span(cat, name, start, end, args=None, pid=100, tid=100):
    times = {"ts": start, "dur": end - start}
    return {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid, **times, "args": args or {}}


def op(name, start, end, args=None, **track):
    return span("cpu_op", name, start, end, args, **track)


def annotation(name, start, end, args=None, **track):
    return span("user_annotation", name, start, end, args, **track)


def step(number, start, end, **track):
    return annotation(f"ProfilerStep#{number}", start, end, **track)


def frame(name, start, end, **track):
    return span("python_function", name, start, end, **track)


def runtime(name, start, end, args=None, **track):
    return span("cuda_runtime", name, start, end, args, **track)


def kernel(name, start, end, args=None, *, at=None, cat="kernel", device=0, stream=7, **track):
    """Device work; with `at`, also the call of 1 us that launched it then."""
    if at is None:
        return [span(cat, name, start, end, args, device, stream)]
    link = {"correlation": round(1000 * at) + 1}
    work = span(cat, name, start, end, link | (args or {}), device, stream)
    return [work, runtime("cudaLaunchKernel", at, at + 1, link, **track)]


def memory(time, size, address=None, allocated=None, reserved=None, device=(1, 0)):
    totals = {"Addr": address, "Total Allocated": allocated, "Total Reserved": reserved}
    args = {"Bytes": size, "Device Type": device[0], "Device Id": device[1]}
    args |= {key: value for key, value in totals.items() if value is not None}
    return {"ph": "i", "name": "[memory]", "pid": 100, "tid": 100, "ts": time, "args": args}


def flow(number, forward_at, backward_at, cat="fwdbwd", backward_tid=101):
    common = {"cat": cat, "name": cat, "id": number, "pid": 100}
    return [
        {"ph": "s", "tid": 100, "ts": forward_at, **common},
        {"ph": "f", "tid": backward_tid, "ts": backward_at, "bp": "e", **common},
    ]


def merged_rank(number, busy):
    """One of several in a file. It computes for `busy` us, and then waits for the others."""
    ids = {"pid": f"[TP0{number}] 100", "device": f"[TP0{number}] 0"}
    return [
        step(1, 0, 1000, pid=ids["pid"]),
        kernel("gemm", 10, 10 + busy, at=2, **ids),
        kernel("ncclDevKernel_AllReduce", 10 + busy, 910, at=5, stream=9, **ids),
        kernel("unlaunched", 920, 930, device=ids["device"]),
        memory(3, busy, 1, busy) | {"pid": ids["pid"]},
    ]


def gpu(index=0, major=8, memory_bytes=1000):
    return {
        "id": index,
        "name": "Card",
        "totalGlobalMem": memory_bytes,
        "computeMajor": major,
        "computeMinor": 0,
    }


def by_name(table):
    return {row.name: row for row in table}


def columns(table, *names):
    return [tuple(getattr(row, name) for name in names) for row in table]


def every_view(trace):
    """The result of each view, as plain data."""
    diff, workers = trace.diff(trace), traces.distributed({"a": trace, "b": trace})
    tables = [
        *(trace.operators(by) for by in ("name", "shape+stack")),
        *(trace.kernels(by) for by in ("name", "short_name", "launch")),
        *(trace.annotations(), trace.modules(), trace.roofline(), trace.idle(), trace.step_times()),
        *(trace.memory(), trace.allocations(), trace.memory_curve()),
        *(
            diff.steps(),
            diff.operators(),
            diff.kernels(),
            workers.overlap,
            workers.waits,
            workers.collectives,
        ),
        *(trace.gaps(), workers.stragglers(), trace.folded(), trace.folded("host"), diff.nodes()),
        trace.totals(trace.timeline.between(0, trace.timeline.end)),
    ]
    details = [trace.event(index) for index in range(0, len(trace.events), len(trace.events) // 20 + 1)]
    bars = [bar.count.tolist() for bar in trace.timeline.bars(0, trace.timeline.end, 50)]
    counters = [counter.utilization.value.tolist() for counter in trace.gpu_counters]
    others = [
        trace.overview(),
        trace.critical_path({"*": 0.5} if trace.operators() or trace.kernels() else {}),
        trace.outline(),
        trace.memory_devices(),
        diff.stages(),
        details,
        bars,
        counters,
    ]
    return [*(table.rows for table in tables), *others]
