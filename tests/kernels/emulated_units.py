"""Stands in for Apple's matrix units, 8x8 in float32 on 32 threads, which no software driver offers.

The kernels are the real ones. Only WGSL's built-in functions for subgroups and their matrices are replaced.
Each thread holds one quad of a fragment of sums, and the row and the four columns of factors that go into it.
"""

import re
from functools import partial

from tinyinfer.plan import MatrixUnit

APPLE_UNIT = MatrixUnit(8, 32, bits=32)

_DEFINITIONS = """
alias Left = mat2x4f;
struct Right { top: mat4x4f, bottom: mat4x4f }
alias Sums = vec4f;
var<private> own_thread: u32;
var<workgroup> shuffled: array<f32, 384>;
fn own_row() -> u32 { return own_thread % 8u; }
fn own_quad() -> u32 { return own_thread / 8u % 2u; }
fn multiply_add(a: Left, b: Right, sum: Sums) -> Sums { return sum + b.top * a[0] + b.bottom * a[1]; }
fn unpacked(octet: vec4u, quad: u32) -> vec4f {
    let words = select(octet.xy, octet.zw, quad == 1u);
    return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
}
fn shuffle(value: f32, lane: u32) -> f32 {
    workgroupBarrier();
    shuffled[own_thread] = value;
    workgroupBarrier();
    return shuffled[own_thread / 32u * 32u + lane];
}
fn shuffle_xor(value: f32, mask: u32) -> f32 { return shuffle(value, (own_thread % 32u) ^ mask); }
"""
_LOAD = re.compile(r"subgroupMatrixLoad<(\w+), (\w+)>\(([^,]+), (\w+), (\w+)\)")
_STORE = re.compile(r"subgroupMatrixStore<(\w+)>\(([^,]+), (\w+), (\w+), (\w+)\);")
_LANES = r"@builtin\(subgroup_id\) subgroup: u32,\s*@builtin\(subgroup_invocation_id\) lane: u32,([^{]*\{)"


def emulated(source):
    if not (left := re.search(r"subgroup_matrix_left<f(\d+), 8, 8>", source)):
        return source
    if "vec4h" not in source:
        source = source.replace("enable f16;", "")
    source = re.sub(r"(?m)^(enable (?!f16).*|alias \w+ = subgroup_matrix.*)$", "", source)
    source = re.sub(
        _LANES, r"\1 own_thread = thread; let subgroup = thread / 32u; let lane = thread % 32u;", source
    )
    source = _STORE.sub(_store, _LOAD.sub(partial(_load, int(left[1])), source))
    source = source.replace("subgroupMatrixMultiplyAccumulate", "multiply_add")
    return (
        source.replace("subgroupShuffleXor", "shuffle_xor").replace("subgroupShuffle", "shuffle")
        + _DEFINITIONS
    )


def _load(bits, call):
    kind, order, pointer, offset, stride = call.groups()

    def quad(line, number):
        at = f"{offset} + ({line}) * {stride}"
        if bits == 16 and kind != "Sums":
            return f"unpacked((*{pointer})[{at}], {number})"
        return f"bitcast<vec4f>((*{pointer})[{at} + {number}])"

    def four(first_line, number):
        return f"mat4x4f({', '.join(quad(f'{first_line} + {n}u', number) for n in range(4))})"

    columns = [f"transpose({four('4u * own_quad()', half)})" for half in ("0u", "1u")]
    return {
        ("Left", "row_major"): f"Left({quad('own_row()', '0u')}, {quad('own_row()', '1u')})",
        ("Right", "row_major"): f"Right({four('0u', 'own_quad()')}, {four('4u', 'own_quad()')})",
        ("Right", "col_major"): f"Right({', '.join(columns)})",
        ("Sums", "row_major"): quad("own_row()", "own_quad()"),
    }[kind, order]


def _store(call):
    """A real subgroup's threads have all finished its earlier loads by then."""
    order, pointer, offset, sums, stride = call.groups()
    if order == "row_major":
        stores = f"(*{pointer})[{offset} + own_row() * {stride} + own_quad()] = bitcast<vec4u>({sums});"
    else:
        place = f"(*{pointer})[{offset} + (4u * own_quad() + N) * {stride} + own_row() / 4u][own_row() % 4u]"
        stores = " ".join(f"{place.replace('N', f'{n}u')} = bitcast<u32>({sums}[{n}]);" for n in range(4))
    return f"workgroupBarrier(); if own_thread % 32u < 16u {{ {stores} }}"
