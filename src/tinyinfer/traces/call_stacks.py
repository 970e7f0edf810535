"""A call stack in one line. Its innermost frames are PyTorch's, and the same in many stacks."""

import re
from collections.abc import Sequence

from tinyinfer.traces.kinds import MODULE_PREFIX

_FOLDERS = re.compile(r"^.*[/\\](?=[^/\\]*\(\d+\): )")
_OF_PYTORCH = re.compile(r"^<built-in|(^|[/\\])torch[/\\]")
_MAX_FRAMES = 4


def is_users(frame: str) -> bool:
    return not _OF_PYTORCH.search(frame)


def telling_frames(stack: Sequence[str]) -> list[str]:
    """Its modules and its innermost frame outside PyTorch; without modules, a few such frames."""
    modules = [frame.removeprefix(MODULE_PREFIX) for frame in stack if frame.startswith(MODULE_PREFIX)]
    others = [frame for frame in stack if not frame.startswith(MODULE_PREFIX)]
    own = [frame for frame in others if is_users(frame)] or others
    return modules + [_FOLDERS.sub("", frame) for frame in own[: 1 if modules else _MAX_FRAMES]]
