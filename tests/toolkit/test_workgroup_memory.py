"""A user's `var<workgroup>` starts as zeros, in every workgroup of every run."""

from dataclasses import replace

import numpy as np
import pytest

import tinyinfer as ti

GROUPS = 32
OUT = "@group(0) @binding(0) var<storage, read_write> out: array<u32>;"
# Declarations; how many places there are; and place `i`, as a number or an atomic.
TYPES = {
    "scalar": ("var<workgroup> w: f32;", 1, "w"),
    "atomic": ("var<workgroup> w: atomic<i32>;", 1, "&w"),
    "more elements than threads": ("var<workgroup> w: array<u32, 301>;", 301, "w[i]"),
    "nested arrays": (
        "var<workgroup> w: array<array<array<atomic<u32>, 3>, 5>, 7,>;",
        105,
        "&w[i / 15][i / 3 % 5][i % 3]",
    ),
    "vectors": ("var<workgroup> w: array<vec3<i32>, 9>;", 27, "w[i / 3][i % 3]"),
    "matrices": ("var<workgroup> w: array<mat2x3f, 4>;", 24, "w[i / 6][i / 3 % 2][i % 3]"),
    "structs and aliases": (
        """alias Count = atomic<u32>; alias Cells = array<Cell, 5>;
        struct Cell { is_set: bool, @align(16) counts: array<Count, 4>, }
        struct Grid { corner: vec2f, @size(256) cells: Cells }
        var<workgroup> w: array<Grid, 2>;""",
        40,
        "&w[i / 20].cells[i / 4 % 5].counts[i % 4]",
    ),
    "size from constants": (
        "const A = 3; const B = A - -2; var<workgroup> w: array<u32, (B << 2) // twenty\n + A - -1>;",
        24,
        "w[i]",
    ),
    "size from an override": ("var<workgroup> w: array<f32, given>;", 50, "w[i]"),
    "size computed from an override": ("var<workgroup> w: array<f32, 2 * given + 1>;", 101, "w[i]"),
    "names like ours": (
        "var<workgroup> zero0_at: array<u32, 9>; fn zero1_workgroup() {}",
        9,
        "zero0_at[i]",
    ),
}
# Each leaves `group`, and `first` for one thread of it.
ID = "@builtin(workgroup_id) g: vec3u"
ENTRIES = {
    "index": f"""@workgroup_size(8) fn main({ID}, @builtin(local_invocation_index,) w: u32,) {{
        let group = g.x; let first = w == 0;""",
    "three axes": f"""@workgroup_size(2, 3, 2) fn main({ID}, @builtin(local_invocation_id) t: vec3u) {{
        let group = g.x; let first = all(t == vec3u());""",
    "index in a struct": """@workgroup_size(given, 2) fn main(ids: Given) // {
        { let group = ids.g.x; let first = ids.t == 0;""",
    "no index in a struct": """@workgroup_size(1) fn /* ( */ main(ids: Group) {
        let group = ids.g.x; let first = true;""",
    "no parameters": "@workgroup_size(1) fn main() { let group = 0u; let first = true;",
}


def shader(type, entry):
    """One thread counts the places that are not zero, and leaves none so for the next workgroup."""
    declarations, count, place = TYPES[type]
    is_atomic = place.startswith("&")
    read, spoil = (f"atomicLoad({place})", f"atomicAdd({place}, 7)") if is_atomic else (place, f"{place} = 7")
    return f"""{OUT} {declarations}
        override given: u32;
        struct Group {{ {ID} }}
        struct Ids {{ {ID}, @builtin(local_invocation_index) t: u32 }}
        alias Given = Ids;
        fn zeros() -> u32 {{
            var found = 0u;
            for (var i = 0; i < {count}; i++) {{ found += u32({read} == 0); {spoil}; }}
            return found;
        }}
        @compute @workgroup_size(1) fn other() {{ out[0] = zeros(); }}
        @compute {ENTRIES[entry]}
            if !first {{ return; }}
            out[group] = zeros();
        }} // no line break follows"""


@pytest.mark.parametrize(
    ("type", "entry"),
    [(type, "index") for type in TYPES] + [("nested arrays", entry) for entry in list(ENTRIES)[1:]],
)
def test_it_starts_as_zeros(ctx, type, entry):
    groups = 1 if entry == "no parameters" else GROUPS
    bound = ti.Kernel(ctx, shader(type, entry), "main", {"given": 50}).bind(out=np.zeros(groups, np.uint32))
    for _ in range(3):
        bound.run(groups)
        assert bound["out"].download().tolist() == [TYPES[type][1]] * groups


def test_halves_and_bools_start_as_zeros(ctx):
    if "shader-f16" not in ctx.info.features:
        pytest.skip("the adapter has no f16 type")
    wgsl = f"""enable f16; {OUT} var<workgroup> halves: array<vec2h, 3>; var<workgroup> is_set: bool;
        @compute @workgroup_size(1) fn main({ID}) {{
            out[g.x] = u32(halves[g.x % 3].y) + u32(is_set);
            for (var i = 0; i < 3; i++) {{ halves[i] = vec2h(5); }}
            is_set = true;
        }}"""
    bound = ti.Kernel(ctx, wgsl).bind(out=np.ones(GROUPS, np.uint32))
    bound.run(GROUPS)
    assert not bound["out"].download().any()


def test_an_operators_threads_all_see_the_zeros(any_ctx):
    class Count(ti.Operator):
        wgsl = f"""{OUT} var<workgroup> total: atomic<u32>;
            @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {{
                atomicAdd(&total, 1u); workgroupBarrier(); out[id.x] = atomicLoad(&total);
            }}"""

        def compute_output_shape(self, input_shapes):
            return [64 * GROUPS]

    assert (Count(any_ctx).forward([]).download() == 64).all()


def test_an_error_quotes_the_users_own_line(ctx):
    lines = [
        OUT,
        "var<workgroup> w: u32;",
        "@compute @workgroup_size(1) fn main() {",
        "out[0] = w + nil;",
        "}",
    ]
    with pytest.raises(ti.ShaderError) as caught:
        ti.Kernel(ctx, "\n".join(lines))
    assert caught.value.line == 4 and f"3 | {lines[2]}\n" in str(caught.value)


@pytest.mark.parametrize(
    ("type", "is_refused"),
    [
        ("array<bool, 8>", True),
        ("array<vec2<bool>, 8>", True),
        ("Two", True),
        ("array<One, 8>", False),
        ("bool", False),
    ],
)
def test_adjacent_bools_are_refused_on_the_driver_that_mixes_them_up(ctx, monkeypatch, type, is_refused):
    info = replace(ctx.info, name="NVIDIA", library="wgpu", backend="Vulkan")
    monkeypatch.setattr(ti.GPUContext, "info", info)
    source = f"""struct One {{ a: bool, n: u32 }} struct Two {{ a: bool, b: bool }} var<workgroup> w: {type};
        @compute @workgroup_size(1) fn main() {{ w = w; }}"""
    if is_refused:
        with pytest.raises(ti.ShaderError, match="'w' holds several bools"):
            ti.Kernel(ctx, source)
    else:
        assert ti.Kernel(ctx, source).workgroup_size == (1, 1, 1)
