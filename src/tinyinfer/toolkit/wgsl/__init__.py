"""Reads the declarations in users' WGSL, and lays values out as its types demand."""

from tinyinfer.toolkit.wgsl.declarations import EntryPoint, Variable, entry_point
from tinyinfer.toolkit.wgsl.packing import check_contents, pack
from tinyinfer.toolkit.wgsl.workgroup_memory import with_adjacent_bools, with_workgroup_zeroed
