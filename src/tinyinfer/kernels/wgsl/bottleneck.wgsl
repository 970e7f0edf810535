{# Two products in turn. In each, a thread takes one quad of columns and every so-manyth *step* of four along the
   depth, and the *slices* of threads that share a quad then add their sums through workgroup memory. -#}
% from "common.wgsl" import entry
% set quads = (hidden + 3) // 4
% set gatherers = [variant.first, 8] | min
% macro weights(product, step, quad)
mat4x4f({% for k in range(4) %}{{ product }}_b(0u, 4u * ({{ step }}) + {{ k }}u, {{ quad }}){{ ", " if not loop.last }}{% endfor %})
%- endmacro
var<workgroup> sums: array<vec4f, {{ threads }}>;
var<workgroup> first_sums: array<f32, {{ 4 * quads }}>;

// Of this workgroup's row, whichever that is.
fn hidden_at(i: u32) -> f32 { return first_sums[i % {{ hidden }}u]; }
fn hidden_quad(i: u32) -> vec4f {
    let at = i % {{ quads }}u * 4u;
    return vec4f(first_sums[at], first_sums[at + 1u], first_sums[at + 2u], first_sums[at + 3u]);
}

// Of the sums from `start` on, `stride` apart, that lie before `end`.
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
    let quad = group % {{ tiles }}u * {{ tile }}u + thread % {{ tile }}u;
    let slice = thread / {{ tile }}u;
    // These do not depend on the first product, so the wait for them passes during that.
    % for turn in range(second_turns)
    let weights{{ turn }} = {{ weights("second", "slice + %du" % (turn * variant.second), "quad") }};
    % endfor

    var sum = vec4f();
    % if first_turns <= 12
    % for turn in range(first_turns)
    % set step = "thread / %du + %du" % (quads, turn * variant.first)
    sum += {{ weights("first", step, "thread %% %du" % quads) }} * first_a(0u, row, {{ step }});
    % endfor
    % else
    for (var turn = 0u; turn < {{ first_turns }}u; turn++) {
        let step = thread / {{ quads }}u + turn * {{ variant.first }}u;
        sum += {{ weights("first", "step", "thread %% %du" % quads) }} * first_a(0u, row, step);
    }
    % endif
    sums[thread] = sum;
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

    sum = vec4f();
    % for turn in range(second_turns)
    sum += weights{{ turn }} * second_a(0u, row, slice + {{ turn * variant.second }}u);
    % endfor
    sums[thread] = sum;
    workgroupBarrier();
    if slice == 0u {
        save(0u, row, quad, finish(0u, row, quad, total_of_second_slices(thread, {{ tile }}u, {{ variant.second * tile }}u)));
    }
}
