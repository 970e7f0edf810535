{# Two products in turn. In each, a thread takes one quad of columns and some *steps* of four along the depth.
   The threads that share a quad, its *slices*, take steps in turn, and add their sums through workgroup memory. -#}
% from "common.wgsl" import entry
% set quads = (hidden + 3) // 4
% set gatherers = [variant.first, 8] | min
% macro weights(product, step, quad)
mat4x4f({% for k in range(4) %}{{ product }}_b(0u, {{ step }}, {{ k }}u, {{ quad }}){{ ", " if not loop.last }}{% endfor %})
%- endmacro
{# Adds the thread's steps from its `skipped`th on to `sum`. Only the last of them needs a bounds check. #}
% macro add_steps(product, slice, quad, slices, steps, skipped=0)
    % set turns = -(-steps // slices)
    % if turns <= 12
    % for turn in range(skipped, turns)
    % set step = "%s + %du" % (slice, turn * slices)
    {{ "if %s < %du " % (step, steps) if (turn + 1) * slices > steps }}{ sum += {{ weights(product, step, quad) }} * {{ product }}_a(0u, row, {{ step }}); }
    % endfor
    % else
    for (var step = {{ slice }} + {{ skipped * slices }}u; step < {{ steps }}u; step += {{ slices }}u) {
        sum += {{ weights(product, "step", quad) }} * {{ product }}_a(0u, row, step);
    }
    % endif
% endmacro
var<workgroup> sums: array<vec4f, {{ threads }}>;
var<workgroup> first_sums: array<f32, {{ 4 * quads }}>;

// Loaders address the whole narrow layer. Only this workgroup's row is here, so the row is dropped from `i`.
fn hidden_at(i: u32) -> f32 { return first_sums[i % {{ hidden }}u]; }
fn hidden_quad(i: u32) -> vec4f {
    let at = i % {{ quads }}u * 4u;
    return vec4f(first_sums[at], first_sums[at + 1u], first_sums[at + 2u], first_sums[at + 3u]);
}

// Each adds the sums from `start` on, `stride` apart, that lie before `end`.
% for name, count in [("some_slices", -(-variant.first // gatherers)), ("gathered", gatherers), ("second_slices", variant.second)]
fn total_of_{{ name }}(start: u32, stride: u32, end: u32) -> vec4f {
    var total = sums[start];
    % for number in range(1, count)
    if start + {{ number }}u * stride < end { total += sums[start + {{ number }}u * stride]; }
    % endfor
    return total;
}
% endfor

{{ entry(threads, workgroups, size) }}
    let row = group / {{ tiles }}u;
    // Threads to spare repeat the work of the last slice or quad, and nothing reads their sums.
    let wanted = group % {{ tiles }}u * {{ tile }}u + thread % {{ tile }}u;
    let quad = min(wanted, {{ result_quads - 1 }}u);
    let slice = min(thread / {{ tile }}u, {{ variant.second - 1 }}u);
    let first_slice = min(thread / {{ quads }}u, {{ variant.first - 1 }}u);
    let first_quad = thread % {{ quads }}u;
    // These do not depend on the first product, so the wait for them passes during that.
    let early_weights = {{ weights("second", "slice", "quad") }};

    var sum = vec4f();
{{ add_steps("first", "first_slice", "first_quad", variant.first, first_steps) }}    sums[thread] = sum;
    workgroupBarrier();
    % if variant.first > gatherers
    if thread < {{ gatherers * quads }}u {
        sums[thread] = total_of_some_slices(thread, {{ gatherers * quads }}u, {{ variant.first * quads }}u);
    }
    workgroupBarrier();
    % endif
    if thread < {{ quads }}u {
        let total = total_of_gathered(thread, {{ quads }}u, {{ gatherers * quads }}u);
        % for lane in range(4)
        first_sums[4u * thread + {{ lane }}u] = total[{{ lane }}];
        % endfor
    }
    workgroupBarrier();

    sum = early_weights * second_a(0u, row, slice);
{{ add_steps("second", "slice", "quad", variant.second, second_steps, 1) }}    sums[thread] = sum;
    workgroupBarrier();
    if thread < {{ tile }}u && wanted == quad {
        save(0u, row, quad, finish(0u, row, quad, total_of_second_slices(thread, {{ tile }}u, {{ variant.second * tile }}u)));
    }
}
