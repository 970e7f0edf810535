import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import floats
from tinyinfer.tensor import view_of

NEWCOMERS = """
@group(0) @binding(0) var<storage, read_write> sample: array<u32, 720>;
@group(0) @binding(1) var<storage, read_write> table: array<array<u32, 720>>;
@group(0) @binding(2) var<storage, read_write> result: array<u32>;

@compute @workgroup_size(1)
fn computeThis(@builtin(global_invocation_id) id: vec3<u32>) {
    var sum = 0u;
    for (var i = 0u; i < 720u; i++) {
        let gap = sample[i] - table[id.x][i];
        sum += gap * gap;
    }
    result[id.x] = sum;
}
"""
SCALE = """
override factor: f32;
@id(7) override offset: u32 = 0;
override threads = 4;
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(threads) fn main(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] = x[id.x] * factor + f32(offset);
}
"""
TABLE = np.random.default_rng(0).integers(1000, size=(5, 720), dtype=np.uint32)


def shader(declarations, body):
    return f"""{declarations}
        @group(0) @binding(9) var<storage, read_write> out: array<f32>;
        @compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) {{ {body} }}"""


def outputs(ctx, declarations, expressions, /, **bindings):
    """What the GPU itself finds at each expression, so its own compiler judges our layout."""
    body = "".join(f"out[{n}] = f32({expression});" for n, expression in enumerate(expressions))
    bound = ti.Kernel(ctx, shader(declarations, body)).bind(out=np.zeros(len(expressions)), **bindings)
    bound.run(1)
    return bound["out"].download().tolist()


@pytest.fixture
def bound(ctx):
    return ti.Kernel(ctx, NEWCOMERS, "computeThis").bind(sample=TABLE[0], table=TABLE, result=[0] * 5)


def test_each_new_sample_changes_the_result_and_builds_nothing(any_ctx):
    result = ti.Tensor.zeros(any_ctx, 5, np.uint32)
    bound = ti.Kernel(any_ctx, NEWCOMERS, "computeThis").bind(sample=TABLE[0], table=TABLE, result=result)
    result.download()
    before = any_ctx.stats
    for sample in TABLE[::-1]:
        bound.run(5, sample=sample)
        assert result.download().tolist() == ((TABLE.astype(int) - sample) ** 2).sum(axis=1).tolist()
    for count in ("pipelines", "bind_groups", "buffers"):
        assert getattr(any_ctx.stats, count) == getattr(before, count)


def test_a_run_writes_only_what_is_named_and_does_not_wait(ctx, bound):
    with ti.profile(ctx) as prof:
        bound.run(5, sample=TABLE[1])
    calls = [record.event for record in prof._recording.records if hasattr(record.event, "details")]
    assert [(call.name, call.details) for call in calls] == [("upload", {"bytes": 720 * 4})]


def test_a_tensor_takes_the_place_of_what_was_bound(ctx, bound):
    bound.run(2, table=ti.Tensor.from_array(ctx, TABLE[[3, 0]]), result=ti.Tensor.ones(ctx, 2, "uint32"))
    assert (bound["result"].download() == 0).tolist() == [False, True]
    bound.run(2, sample=TABLE[3])
    assert (bound["result"].download() == 0).tolist() == [True, False]


def test_overrides_by_name_with_and_without_an_id(ctx):
    kernel = ti.Kernel(ctx, SCALE, constants={"factor": 0.5, "offset": np.int64(3), "threads": 8})
    bound = kernel.bind(x=floats(2, 4), y=np.zeros((2, 4)))
    bound.run(1)
    assert kernel.workgroup_size == (8, 1, 1)
    np.testing.assert_array_equal(bound["y"].download(), floats(2, 4) * 0.5 + 3)


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ("TILE.x, TILE.y", (4, 2, 1)),
        ("max(2, 7 % 4), u32(ceil(3.0 / 2)), u32(-7 / 2 + 5),", (3, 2, 2)),
        ("lambda * 2", (6, 1, 1)),
    ],
)
def test_workgroup_sizes_are_worked_out(ctx, size, expected):
    source = (
        f"const TILE = vec2<u32>(4, 2); const lambda = 3; @compute @workgroup_size({size}) fn main() {{}}"
    )
    kernel = ti.Kernel(ctx, source)
    kernel.bind().run(1)
    assert kernel.workgroup_size == expected


def test_a_headers_alignment_adds_no_elements_and_halves_are_packed(ctx):
    declarations = """enable f16;
        struct List { head: vec4f, items: array<f32> }
        @group(0) @binding(0) var<storage> list: List;
        @group(0) @binding(1) var<storage> halves: array<f16, 3>;
    """
    bindings = {"list": {"head": [0] * 4, "items": [1, 2, 3, 4, 5]}, "halves": [1, 2, 0.5]}
    assert outputs(ctx, declarations, ["arrayLength(&list.items)", "halves[2]"], **bindings) == [5, 0.5]


def test_three_axes_of_workgroups(ctx):
    kernel = ti.Kernel(ctx, shader("", "out[id.z * 6u + id.y * 2u + id.x] += 1.0;"))
    bound = kernel.bind(out=np.zeros(25))
    bound.run((2, 3, 4))
    bound.run(0)
    assert bound["out"].download().tolist() == [1] * 24 + [0]


def test_accesses_out_of_range_stay_in_the_binding(ctx):
    whole = ti.Tensor.zeros(ctx, 8)
    part = view_of(whole, (3,))
    ti.Kernel(ctx, shader("", "out[id.x] = 1.0; out[id.x << 20u] = 1.0;")).bind(out=part).run(2000)
    assert whole.download().tolist()[:3] == [1] * 3
    assert not whole.download()[4:].any()  # Vulkan may round a binding's size up to 16 bytes


def test_comments_aliases_consts_groups_atomics_and_unused_bindings(ctx):
    declarations = """\ufeff
        diagnostic(off, derivative_uniformity);
        // @group(0) @binding(0) var<uniform> ghost: f32; /* not a block
        /* /* nested */ @group(0) @binding(1) var<uniform> ghost: f32; // */
        const WIDTH: u32 = (1u << SHIFT) + 0x3u / 2; const SHIFT = 1u; const_assert WIDTH > 2;;
        alias Row = array<Number, WIDTH,>; alias Number = i32;
        @binding(SHIFT + 1) @group(2) var < storage , read > rows : array<Row>;\r
        @group(0) @binding(3) var<storage, read_write> größe: atomic<u32>;
        @group(3) @binding(0) var<uniform> spare: f32;
        @group(3) @binding(1) var picture: texture_2d<f32>;
        fn count(spare: u32) -> u32 { return atomicAdd(&größe, spare); }
        fn shadow() -> f32 { for (var spare = 0; spare < 1; spare++) {} let picture = 2.0; return picture; }
    """
    expressions = ["rows[1][2]", "arrayLength(&rows)", "count(5u)", "count(0u)", "shadow()"]
    bindings = {"rows": [[1, 2, 3], [4, 5, -6]], "größe": 10}
    assert outputs(ctx, declarations, expressions, **bindings) == [-6, 2, 10, 15, 2]
    assert outputs(ctx, declarations, expressions, spare=1.0, **bindings) == [-6, 2, 10, 15, 2]


def test_a_uniform_struct_is_filled_with_wgsl_alignment(ctx):
    declarations = """
        struct Light { colour: vec3f, power: u32 }
        struct Scene {
            count: i32, at: vec3<f32>, size: vec2u, turn: mat2x3f,
            @size(32) scale: f32, @align(64) lights: array<Light, 2>, last: f32,
        }
        @group(0) @binding(0) var<uniform> scene: Scene;
    """
    lights = [{"colour": (13, 14, 15), "power": 16}, {"colour": (17, 18, 19), "power": 20}]
    turn = [[6, 7, 8], [9, 10, 11]]
    scene = {
        "last": 21,
        "count": -1,
        "at": (1, 2, 3),
        "size": (4, 5),
        "turn": turn,
        "scale": 12,
        "lights": lights,
    }
    members = [
        "count",
        "at.z",
        "size.y",
        "turn[1].x",
        "scale",
        "lights[1].colour.y",
        "lights[1].power",
        "last",
    ]
    found = outputs(ctx, declarations, [f"scene.{member}" for member in members], scene=scene)
    assert found == [-1, 3, 5, 9, 12, 18, 20, 21]


@pytest.mark.parametrize(
    "points",
    [
        [{"id": n, "at": (n, 10 * n, 0)} for n in range(3)],
        {"id": [0, 1, 2], "at": np.outer([0.0, 1, 2], [1, 10, 0])},
        np.array([(n, (n, 10 * n, 0)) for n in range(3)], [("id", int), ("at", float, 3)]),
    ],
    ids=["list of dicts", "dict of arrays", "structured array"],
)
def test_an_open_array_of_structs_after_a_header(ctx, points):
    declarations = """
        struct Point { id: u32, at: vec3f }
        struct Cloud { scale: f32, points: array<Point> }
        @group(0) @binding(0) var<storage> cloud: Cloud;
    """
    expressions = ["cloud.scale", "arrayLength(&cloud.points)", "cloud.points[2].at.y", "cloud.points[1].id"]
    assert outputs(ctx, declarations, expressions, cloud={"scale": 7, "points": points}) == [7, 3, 20, 1]


def test_arrays_of_vec3_are_padded_and_laid_out_memory_is_taken_as_it_is(ctx):
    declarations = """
        struct Sizes { rows: u32, columns: u32 }
        @group(0) @binding(0) var<storage> points: array<vec3f>;
        @group(0) @binding(1) var<uniform> sizes: Sizes;
    """
    expressions, points = (
        ["points[3].x", "arrayLength(&points)", "sizes.columns"],
        np.arange(12.0).reshape(4, 3),
    )
    for sizes in (np.uint32([4, 5]), ti.Tensor.from_array(ctx, np.uint32([4, 5]))):
        assert outputs(ctx, declarations, expressions, points=points, sizes=sizes) == [9, 4, 5]
    with pytest.raises(ti.InputError, match=r"'points' takes the shape \[4, 3\], not \[3, 4\]"):
        outputs(ctx, declarations, expressions, points=points.T, sizes=sizes)


@pytest.mark.parametrize(
    ("type", "right", "wrong"),
    [("array<vec3f>", (3, 4), (4, 3)), ("array<Point>", (3, 4), (4, 3)), ("mat2x4f", (2, 4), (4, 2))],
)
def test_a_tensor_of_the_right_size_whose_rows_are_askew_is_refused(ctx, type, right, wrong):
    declarations = f"struct Point {{ at: vec3f }} @group(0) @binding(0) var<storage> a: {type};"
    kernel, out = ti.Kernel(ctx, shader(declarations, "let first = a[0]; out[0] = 1;")), np.zeros(1)
    kernel.bind(a=ti.Tensor.zeros(ctx, right), out=out)
    with pytest.raises(ti.InputError, match=r"'a' is .* the room of 4 values; it was given \[4, "):
        kernel.bind(a=ti.Tensor.zeros(ctx, wrong), out=out)


def test_an_image_for_an_array_of_vec3_has_its_channels_last(ctx):
    declarations = "@group(0) @binding(0) var<storage> pixels: array<vec3f>;"
    assert outputs(ctx, declarations, ["pixels[1].x"], pixels=np.arange(12.0).reshape(2, 2, 3)) == [3]
    with pytest.raises(ti.InputError, match=r"takes the shape \[4, 3\], not \[3, 2, 2\]"):
        outputs(ctx, declarations, ["pixels[1].x"], pixels=np.zeros((3, 2, 2)))


@pytest.mark.parametrize(
    "fault",
    ["var sum = 0u", "var sum: u32 = 0.5;", "var sum = nowhere;", "var sum = 0u; sample[0] = sample;"],
)
def test_a_wgsl_error_shows_its_line_and_the_source_around_it(ctx, fault):
    with pytest.raises(ti.ShaderError) as caught:
        ti.Kernel(ctx, NEWCOMERS.replace("var sum = 0u;", fault))
    assert caught.value.line == (8 if fault.endswith(";") else 9)
    assert f"line {caught.value.line}:" in str(caught.value)
    assert f"8 |     {fault}" in str(caught.value) and "10 |         let gap" in str(caught.value)


def test_a_type_error_in_a_helper_is_placed_on_its_own_line(ctx):
    with pytest.raises(ti.ShaderError) as caught:
        ti.Kernel(ctx, shader("fn helper() {\n var v = vec2f();\n out[0] = v;\n}", "helper();"))
    assert caught.value.line == 3


@pytest.mark.parametrize(
    ("source", "arguments", "error", "message"),
    [
        (b"fn", {}, ti.InputError, "as a str"),
        ("f\0n\0", {}, ti.ShaderError, "NUL"),
        (shader("", "if id.x {}"), {}, ti.ShaderError, "line 3"),
        ("", {}, ti.ShaderError, "no @compute entry point"),
        (NEWCOMERS, {"entry_point": "main"}, ti.InputError, "computeThis; not 'main'"),
        (shader("@compute @workgroup_size(1) fn other() {}", ""), {}, ti.InputError, "other, main; not None"),
        (SCALE, {}, ti.InputError, "missing constant 'factor'"),
        (SCALE, {"constants": {"factor": 1, "fator": 1}}, ti.InputError, "unknown constant 'fator'"),
        (SCALE, {"constants": {"factor": "1"}}, ti.InputError, "'factor' must be a finite number"),
        (SCALE, {"constants": {"factor": 1, "offset": -1}}, ti.InputError, "'offset' is u32"),
        (SCALE, {"constants": {"factor": 1, "threads": 2.5}}, ti.InputError, "'threads' is i32"),
        (SCALE, {"constants": ["factor"]}, ti.InputError, "a dict of numbers"),
        (SCALE, {"constants": {"factor": 1, "threads": 4096}}, ti.LimitError, "4,096 of max-compute-invoc"),
        (SCALE, {"constants": {"factor": 1, "threads": 0}}, ti.ShaderError, "refused|WGSL error"),
        (shader("var<workgroup> big: array<f32, 8192>;", "big[0] = 1;"), {}, ti.LimitError, "32,768 of"),
        (
            shader("@group(0) @binding(0) var image: texture_2d<f32>;", "_ = textureDimensions(image);"),
            {},
            ti.ShaderError,
            "'image' is a texture_2d",
        ),
    ],
)
def test_kernels_that_are_refused(portable_ctx, source, arguments, error, message):
    with pytest.raises(error, match=message):
        ti.Kernel(portable_ctx, source, **arguments)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"table": None}, "missing binding 'table'"),
        ({"tabel": TABLE}, "unknown binding 'tabel'. computeThis uses sample: array<u32, 720>"),
        ({"sample": TABLE[0, 1:]}, r"'sample' is array<u32, 720>, which takes 2,880 bytes; uint32\[719\]"),
        ({"sample": floats(720)}, "'sample' must be uint32, not float32"),
        ({"sample": [-1] * 720}, "'sample' holds -1"),
        ({"table": TABLE[:, 1:]}, "'table' .* one or more elements of 2,880 bytes"),
        ({"table": TABLE.T}, "'table' .* rows have 720 values"),
        ({"result": []}, "'result' .* one or more"),
    ],
)
def test_bindings_are_refused_by_name(ctx, changes, message):
    bindings = {"sample": TABLE[0], "table": TABLE, "result": [0] * 5} | changes
    with pytest.raises(ti.InputError, match=message):
        ti.Kernel(ctx, NEWCOMERS).bind(
            **{name: value for name, value in bindings.items() if value is not None}
        )


def test_runs_that_are_refused(ctx, portable_ctx, bound):
    for inputs, message in [
        ({"table": TABLE[:2]}, "'table' is bound to 14,400 bytes, and the new value has 5,760"),
        ({"samples": TABLE[0]}, "unknown binding 'samples'"),
        ({"sample": ti.Tensor.zeros(ctx, 720)}, "'sample' .* takes uint32, not float32"),
        ({"sample": ti.Tensor.zeros(portable_ctx, 720, "u4")}, "'sample' is a Tensor on another GPUContext"),
        ({"result": bound["sample"].flatten()}, "'sample' is read_write, so it cannot share .* 'result'"),
    ]:
        with pytest.raises(ti.InputError, match=message):
            bound.run(1, **inputs)
    for workgroups in (-1, 1.0, (), (1, 1, 1, 1)):
        with pytest.raises(ti.InputError, match="workgroups must be"):
            bound.run(workgroups)
    with pytest.raises(ti.LimitError, match="4,294,967,296 workgroups along y"):
        bound.run((1, 2**32))
    bound.run(1)
    assert bound["result"].download()[0] == 0


def test_use_after_destroy(ctx, bound):
    bound["table"].destroy()
    with pytest.raises(ti.DeviceError, match="bound to 'table' was destroyed"):
        bound.run(1)
    bound.destroy()
    with pytest.raises(ti.DeviceError, match="BoundKernel was destroyed"):
        bound.run(1)
    with ti.Kernel(ctx, NEWCOMERS) as kernel:
        pass
    with pytest.raises(ti.DeviceError, match="Kernel was destroyed"):
        kernel.bind()
