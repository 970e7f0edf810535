"""How long the viewer takes to answer as a user pans and zooms in a large trace.

It runs `tinyinfer view` and asks over HTTP what the page asks, for every lane. A time runs from the request
until the answer has been decompressed and parsed. Prints Markdown.
"""

import argparse
import gzip
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks.traces import tiled

_PIXELS = 2000
_MIN_WINDOW_NS = 10_000
_PANS_PER_ZOOM = 8


class Session:
    def __init__(self, url: str) -> None:
        self._url, self._opener, self._trace = url, build_opener(ProxyHandler({})), {}
        while not (found := self.ask("runs")[0]["traces"]):
            pass
        self._trace = {key: found[0][key] for key in ("run", "worker", "span")}

    def ask(self, route: str, **query: object) -> tuple[Any, float, int]:
        """The answer, the milliseconds that it took, and its bytes as sent."""
        url = f"{self._url}api/{route}?{urlencode(self._trace | query, doseq=True)}"
        start, status = time.perf_counter(), 202
        while status == 202:
            with self._opener.open(Request(url, headers={"Accept-Encoding": "gzip"})) as response:
                status, body, is_packed = (
                    response.status,
                    response.read(),
                    "Content-Encoding" in response.headers,
                )
        answer = json.loads(gzip.decompress(body) if is_packed else body)
        return answer, 1000 * (time.perf_counter() - start), len(body)


def windows(end: int) -> Iterator[dict[str, int]]:
    """From the whole trace down, halving the width, and at each width panning to random places."""
    places, width = random.Random(0), end
    while width >= _MIN_WINDOW_NS:
        for _ in range(_PANS_PER_ZOOM):
            start = places.randint(0, end - width)
            yield {"start_ns": start, "end_ns": start + width}
        width //= 2


def measure(session: Session) -> None:
    summary, loading, _ = session.ask("summary")
    layout = session.ask("tracks")[0]
    lanes = range(sum(track["lanes"] for track in layout["tracks"]))
    print(f"{summary['events']:,} events in {len(lanes)} lanes, opened in {loading / 1000:.1f} s.\n")

    def viewports(**more: object) -> list[dict[str, object]]:
        return [{**window, "pixels": _PIXELS, "lanes": lanes, **more} for window in windows(layout["end_ns"])]

    clicks = [{"event": event} for event in range(0, summary["events"], summary["events"] // 100 + 1)]
    jobs = [
        ("Pan and zoom", "timeline", viewports()),
        ("With all arrows", "timeline", viewports(flows=["launch", "backward"])),
        ("With a search for `conv`", "timeline", viewports(search="conv")),
        ("Click on an event", "event", clicks),
        ("Totals of a range", "totals", list(windows(layout["end_ns"]))),
    ]
    if summary[
        "memory_devices"
    ]:  # what the page asks as the view opens; ranges differ, so none is remembered
        ranges = [{"start_us": start} for start in range(40)]
        jobs.append(("Memory: the curve and operators", "memory", ranges))
        jobs.append(
            ("Memory: the largest allocations", "allocations", [one | {"largest": 20_000} for one in ranges])
        )
    print("| Request | Count | Median (ms) | 95th percentile | Slowest | Largest answer (kB) |")
    print("|---|--:|--:|--:|--:|--:|")
    for title, route, queries in jobs:
        times, sizes = zip(*(session.ask(route, **query)[1:] for query in queries), strict=True)
        figures = (
            statistics.median(times),
            statistics.quantiles(times, n=20)[-1],
            max(times),
            max(sizes) / 1000,
        )
        print(f"| {title} | {len(times)} | {' | '.join(f'{figure:,.0f}' for figure in figures)} |")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.viewer", description=__doc__)
    parser.add_argument("trace", type=Path, help="as PyTorch wrote it, gzipped or not")
    parser.add_argument("--size", type=int, metavar="MB", help="first repeat the trace up to this size")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trace = (
            tiled(arguments.trace, Path(folder), arguments.size * 10**6)
            if arguments.size
            else arguments.trace
        )
        print(f"{trace.stat().st_size / 1e6:,.0f} MB:", end=" ")
        command = [sys.executable, "-m", "tinyinfer", "view", str(trace), "--port", "0", "--no-browser"]
        environment = os.environ | {"TINYINFER_CACHE_DIR": folder}
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
            try:
                measure(Session(server.stdout.readline().strip() or sys.exit("The viewer did not start.")))
            finally:
                server.kill()


if __name__ == "__main__":
    main()
