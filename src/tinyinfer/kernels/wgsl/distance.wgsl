{# Sums of squared differences between samples and the rows of a table. Both come in vectors of 16 bytes. -#}
% from "common.wgsl" import entry
% set clusters = threads // scan.members
% set vector = "vec4f" if sums == "float" else "vec4u"
alias Sum = {{ {"float": "f32", "narrow": "u32"}.get(sums, "vec2u") }};
struct Sizes { workgroups: u32, rows: u32, samples: u32 }
@group(0) @binding(0) var<storage, read_write> distances: array<{{ "f32" if sums == "float" else "vec2u" }}>;
@group(0) @binding(1) var<storage, read> table: array<{{ vector }}>;
@group(0) @binding(2) var<storage, read> samples: array<{{ vector }}>;
@group(0) @binding(3) var<uniform> sizes: Sizes;

// The spare slot for each row keeps neighbouring rows in different banks.
var<workgroup> partial_sums: array<Sum, {{ scan.rows * clusters * (scan.members + 1) }}>;

% if sums in ("float", "narrow")
fn plus(a: Sum, b: Sum) -> Sum { return a + b; }
% else
fn plus(a: Sum, b: Sum) -> Sum {
    let low = a.x + b.x;
    return Sum(low, a.y + b.y + u32(low < a.x));
}
% endif

% if sums == "wide"
fn add_squares(sum: Sum, a: vec4u, b: vec4u) -> Sum {
    let gap = {{ "vec4u(max(vec4i(a), vec4i(b)) - min(vec4i(a), vec4i(b)))" if signed else "max(a, b) - min(a, b)" }};
    let top = gap >> vec4u(16u);
    let bottom = gap & vec4u(0xffffu);
    let low = gap * gap;
    let high = top * top + ((top * bottom + ((bottom * bottom) >> vec4u(17u))) >> vec4u(15u));
    return plus(plus(plus(plus(sum, Sum(low.x, high.x)), Sum(low.y, high.y)), Sum(low.z, high.z)), Sum(low.w, high.w));
}
% else
fn add_squares(sum: Sum, a: {{ vector }}, b: {{ vector }}) -> Sum {
    let gap = a - b;{{ "  // it may wrap, and its square is still right" if sums != "float" }}
    % if sums == "carried"
    let low = gap * gap;
    return plus(plus(plus(plus(sum, Sum(low.x, 0u)), Sum(low.y, 0u)), Sum(low.z, 0u)), Sum(low.w, 0u));
    % else
    return sum + gap.x * gap.x + gap.y * gap.y + gap.z * gap.z + gap.w * gap.w;
    % endif
}
% endif

fn add_vector(before: Sum, a: {{ vector }}, b: {{ vector }}) -> Sum {
    % if bits == 32
    return add_squares(before, a, b);
    % else
    let mask = vec4u({{ 2 ** bits - 1 }}u);
    var sum = before;
    % for shift in range(0, 32, bits)
    sum = add_squares(sum, (a >> vec4u({{ shift }}u)) & mask, (b >> vec4u({{ shift }}u)) & mask);
    % endfor
    return sum;
    % endif
}

{{ entry(threads, "sizes.workgroups", size) }}
    // Neighbouring workgroups take the same rows, so later blocks of samples find them in the cache.
    let blocks = (sizes.samples + {{ scan.samples - 1 }}u) / {{ scan.samples }}u;
    let first_sample = group % blocks * {{ scan.samples }}u;
    let first_row = group / blocks * {{ scan.rows * clusters }}u;
    let cluster = thread / {{ scan.members }}u;
    let member = thread % {{ scan.members }}u;

    % for r in range(scan.rows)
    let row{{ r }} = min(first_row + {{ r * clusters }}u + cluster, sizes.rows - 1u) * {{ vectors }}u;
    % endfor
    % for s in range(scan.samples)
    let sample{{ s }} = min(first_sample + {{ s }}u, sizes.samples - 1u) * {{ vectors }}u;
    % for r in range(scan.rows)
    var sum{{ s }}_{{ r }} = Sum();
    % endfor
    % endfor

    for (var at = member; at < {{ vectors }}u; at += {{ scan.members }}u) {
        % for r in range(scan.rows)
        let a{{ r }} = table[row{{ r }} + at];
        % endfor
        % for s in range(scan.samples)
        let b{{ s }} = samples[sample{{ s }} + at];
        % for r in range(scan.rows)
        sum{{ s }}_{{ r }} = add_vector(sum{{ s }}_{{ r }}, a{{ r }}, b{{ s }});
        % endfor
        % endfor
    }

    % for s in range(scan.samples)
    % for r in range(scan.rows)
    partial_sums[({{ r * clusters }}u + cluster) * {{ scan.members + 1 }}u + member] = sum{{ s }}_{{ r }};
    % endfor
    save(thread, first_sample + {{ s }}u, first_row);
    % endfor
}

fn save(thread: u32, sample: u32, first_row: u32) {
    workgroupBarrier();
    for (var row = thread; row < {{ scan.rows * clusters }}u; row += {{ threads }}u) {
        var sum = Sum();
        for (var member = 0u; member < {{ scan.members }}u; member++) {
            sum = plus(sum, partial_sums[row * {{ scan.members + 1 }}u + member]);
        }
        if sample < sizes.samples && first_row + row < sizes.rows {
            distances[sample * sizes.rows + first_row + row] = {{ "vec2u(sum, 0u)" if sums == "narrow" else "sum" }};
        }
    }
    workgroupBarrier();
}
