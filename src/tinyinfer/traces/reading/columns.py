"""Gathers pieces of decoded events into sorted columns.

The loops over events are `map` calls and NumPy, so they run in C.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import compress, repeat
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
import numpy as np

from tinyinfer.traces.events import ID_ARGS, MEMORY_ARGS, NONE, Events, Floats, Ints, Track
from tinyinfer.traces.kinds import ON_DEVICE, Kind, kind_of
from tinyinfer.traces.reading.document import Piece, RawEvent

# Arguments that differ from event to event get columns or, like these, are dropped, so
# that events can share all the others.
_SERIAL_NUMBERS = {"Ev Idx", "Record function id", "Python id", "Python parent id", "external ts"}
_MAX_INTERNED_ARGS = 1 << 15
_EXACT_FLOAT_US = 2.0**43  # below this, a float tells nanoseconds apart
_MAX_TIMESTAMP_US, _MAX_DURATION_US = (
    4e15,
    1e14,
)  # the year 2096, and three years: their sums fit 64 bits in ns
_LEGACY_DEVICE_PROCESS = "CUDA functions"

_FLOW_START, _FLOW_END, _METADATA, _IGNORED, _UNSUPPORTED = range(len(Kind), len(Kind) + 5)
_RAW_NONE = msgspec.Raw(b"-1")
_decode_integers = msgspec.json.Decoder(list[int], strict=False).decode
_encode = msgspec.json.Encoder().encode

K = TypeVar("K", bound=Hashable)


class _Memo(dict[K, int]):
    def __init__(self, compute: Callable[[K], int]) -> None:
        self._compute = compute

    def __missing__(self, key: K) -> int:
        self[key] = value = self._compute(key)
        return value

    def of_each(self, keys: Iterable[K]) -> Ints:
        return np.fromiter(map(self.__getitem__, keys), np.int32)


def _numbering() -> _Memo[Any]:
    """Gives 0 for the first key that it meets, 1 for the second, and so on."""
    memo: _Memo[Any] = _Memo(lambda key: len(memo))
    return memo


@dataclass(frozen=True)
class FlowEnds:
    """The starts, or the ends, of the flows from forward to backward operators."""

    id: Ints
    track: Ints
    time: Ints


class ColumnBuilder:
    def __init__(self) -> None:
        self._columns: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
        self._names, self._categories, self._threads = _numbering(), _numbering(), _numbering()
        self._thread_codes: _Memo[tuple[object, object]] = _Memo(lambda ids: self._threads[_thread(*ids)])
        self._labels: _Memo[tuple[str, str | None, str | None]] = _Memo(self._add_label)
        self._label_fields = array("i")  # kind, category and name of each label in turn
        self._args: _Memo[bytes] = _Memo(self._add_args)
        self._args_text, self._args_offsets = bytearray(), array("q", [0])
        self._titles: dict[tuple[str | None, ...], str] = {}
        self.recognised = 0
        self.untimed = 0
        self.unsupported: Counter[str] = Counter()

    def add(self, piece: Piece) -> None:
        raw = piece.events
        labels = self._labels.of_each(map(attrgetter("ph", "cat", "name"), raw))
        kinds = np.frombuffer(self._label_fields, np.int32)[3 * labels]
        self.recognised += int(np.count_nonzero(kinds != _UNSUPPORTED))
        self.unsupported.update(raw[index].ph for index in np.flatnonzero(kinds == _UNSUPPORTED))
        for index in np.flatnonzero(kinds == _METADATA):
            self._add_title(raw[index])

        ts, dur = (np.fromiter(map(attrgetter(field), raw), np.float64) for field in ("ts", "dur"))
        is_timed = (np.abs(ts) < _MAX_TIMESTAMP_US) & (np.abs(dur) < _MAX_DURATION_US)
        self.untimed += int(np.count_nonzero(~is_timed & (kinds < len(Kind))))
        start = _nanoseconds(np.where(is_timed, ts, 0))
        # A float with no digits after the point may have lost them too, but not in a whole piece.
        if np.any(is_timed & (np.abs(ts) > _EXACT_FLOAT_US) & (start % 1000 != 0)):
            exact = zip(piece.exact_times(), is_timed.tolist(), strict=True)
            start = np.array([round(time * 1000) if timed else 0 for time, timed in exact], np.int64)

        for role in (_FLOW_START, _FLOW_END):
            flows = np.flatnonzero(is_timed & (kinds == role))
            self._add_flows(role, [raw[index] for index in flows], start[flows])
        kept = is_timed & (kinds < len(Kind))
        raw = list(compress(raw, kept.tolist()))
        length = np.where(kinds[kept] == Kind.MEMORY, 0, _nanoseconds(np.maximum(dur[kept], 0)))
        self._extend(label=labels[kept], start=start[kept], end=start[kept] + length)
        self._extend(thread=self._thread_codes.of_each(map(attrgetter("pid", "tid"), raw)))
        self._add_arguments([event.args or {} for event in raw], (kinds[kept] == Kind.MEMORY).tolist())

    def finish(self, base_ns: int) -> tuple[Events, FlowEnds, FlowEnds]:
        """The events, not linked yet, and the flows' starts and ends."""
        kind, category, name = np.array(self._label_fields, np.int32).reshape(-1, 3).T[:, self._take("label")]
        thread, threads = self._take("thread"), list(self._threads)
        # The legacy profiler timed whole operators on the device. Those are ranges there, not kernels.
        is_legacy = np.array([pid == _LEGACY_DEVICE_PROCESS for pid, _ in threads], bool)
        kind[is_legacy[thread]] = Kind.DEVICE_ANNOTATION
        # A thread and a stream can have the same numbers.
        used, track = np.unique(2 * thread + np.isin(kind, ON_DEVICE), return_inverse=True)
        tracks = [self._track(threads[code // 2], on_device=bool(code % 2)) for code in used.tolist()]

        start, end = self._take("start"), self._take("end")
        origin = int(start.min()) if len(start) else 0
        order = np.lexsort((kind, -end, start, track))
        memory_order = np.searchsorted(np.flatnonzero(kind == Kind.MEMORY), order[kind[order] == Kind.MEMORY])
        events = Events(
            names=list(self._names),
            categories=list(self._categories),
            tracks=tracks,
            origin_ns=base_ns + origin,
            kind=kind[order].astype(np.uint8),
            name=name[order],
            category=category[order],
            track=track[order].astype(np.int32),
            start=start[order] - origin,
            end=end[order] - origin,
            args=self._take("args")[order].astype(np.int32),
            args_text=np.frombuffer(self._args_text, np.uint8),
            args_offsets=np.array(self._args_offsets, np.int64),
            **{link: np.full(len(order), NONE, np.int32) for link in ("parent", "owner", "forward")},
            **{column: self._take(column)[order] for column in ID_ARGS},
            **{column: self._take(column)[memory_order] for column in MEMORY_ARGS},
        )
        track_of = np.full(2 * len(threads), NONE)
        track_of[used] = np.arange(len(used))
        starts, ends = (
            FlowEnds(
                self._take(f"id{end}"),
                track_of[2 * self._take(f"thread{end}")],
                self._take(f"time{end}") - origin,
            )
            for end in (_FLOW_START, _FLOW_END)
        )
        return events, starts, ends

    def _extend(self, **columns: Ints) -> None:
        for name, values in columns.items():
            self._columns[name].frombytes(values.astype(np.int64).tobytes())

    def _take(self, name: str) -> Ints:
        return np.frombuffer(self._columns.pop(name, b""), np.int64)

    def _add_label(self, label: tuple[str, str | None, str | None]) -> int:
        phase, category, name = label[0], label[1] or "", label[2] or ""
        kind = kind_of(phase, category, name)
        if kind is None:
            self._label_fields.extend((_role_of(phase, category), 0, 0))
        else:
            self._label_fields.extend((kind, self._categories[category], self._names[name]))
        return len(self._labels)

    def _add_arguments(self, args: list[dict[str, msgspec.Raw]], is_memory: list[bool]) -> None:
        present: set[str] = set().union(*args)
        for old, new in (("external id", "External id"), ("Input dims", "Input Dims")):
            for one in args if old in present else ():
                if old in one:
                    one[new] = one.pop(old)
        for key in _SERIAL_NUMBERS & present:
            _pop(args, key)
        self._extend(**{column: _integers(_pop(args, key)) for column, key in ID_ARGS.items()})
        memory = list(compress(args, is_memory))
        self._extend(**{column: _integers(_pop(memory, key)) for column, key in MEMORY_ARGS.items()})
        if len(self._args) > _MAX_INTERNED_ARGS:
            self._args.clear()  # where arguments never repeat, this would grow by an object an event
        self._extend(args=self._args.of_each(map(_encode, args)))

    def _add_args(self, text: bytes) -> int:
        self._args_text += text
        self._args_offsets.append(len(self._args_text))
        return len(self._args_offsets) - 2

    def _add_flows(self, end: int, flows: list[RawEvent], times: Ints) -> None:
        ids = _integers([_encode(flow.id) for flow in flows])
        threads = self._thread_codes.of_each(map(attrgetter("pid", "tid"), flows))
        self._extend(**{f"id{end}": ids, f"thread{end}": threads, f"time{end}": times})

    def _add_title(self, event: RawEvent) -> None:
        value = (event.args or {}).get("labels" if event.name == "process_labels" else "name")
        if value is not None and bytes(value).startswith(b'"'):
            pid, tid = _thread(event.pid, event.tid)
            key = (event.name, pid, tid if event.name == "thread_name" else None)
            self._titles[key] = msgspec.json.decode(bytes(value).decode(errors="replace")).strip()

    def _track(self, ids: tuple[str, str], on_device: bool) -> Track:
        pid, tid = ids
        label = self._titles.get(("process_labels", pid, None), "")
        thread = self._titles.get(("thread_name", pid, tid))
        if on_device:
            process = label or (f"GPU {pid}" if pid.isdigit() else pid)
            return Track(pid, tid, True, process, thread or f"stream {tid}")
        if label.startswith("GPU"):  # Python frames with no pid took the titles of the first device
            return Track(pid, tid, False, f"process {pid}", f"thread {tid}")
        process = self._titles.get(("process_name", pid, None), "process")
        return Track(pid, tid, False, f"{process} {pid}", thread or f"thread {tid}")


def _role_of(phase: str, category: str) -> int:
    if phase in ("s", "f") and category in ("fwdbwd", "forward_backward"):
        return _FLOW_START if phase == "s" else _FLOW_END
    if phase == "M":
        return _METADATA
    # Flows from launches to kernels only repeat what `correlation` says.
    return _IGNORED if phase in ("X", "i", "I", "R", "s", "t", "f") else _UNSUPPORTED


def _thread(pid: object, tid: object) -> tuple[str, str]:
    """Old traces spell one thread both 7 and "7", or "stream 7"."""
    return "" if pid is None else str(pid), "" if tid is None else str(tid).removeprefix("stream ")


def _nanoseconds(microseconds: Floats) -> Ints:
    whole = np.floor(microseconds)  # apart, because the product would round
    return whole.astype(np.int64) * 1000 + np.rint((microseconds - whole) * 1000).astype(np.int64)


def _pop(args: list[dict[str, msgspec.Raw]], key: str) -> list[Any]:
    return list(map(dict.pop, args, repeat(key), repeat(_RAW_NONE)))


def _integers(texts: list[Any]) -> Ints:
    try:
        return np.array(_decode_integers(b"[%s]" % b",".join(texts)), np.int64)
    except (ValueError, OverflowError):
        return np.array([_integer(bytes(text)) for text in texts], np.int64)


def _integer(text: bytes) -> int:
    try:
        return (int(text.strip(b'"'), 0) + 2**63) % 2**64 - 2**63  # addresses are unsigned
    except ValueError:
        return NONE
