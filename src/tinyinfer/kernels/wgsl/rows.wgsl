% from "common.wgsl" import entry, cluster_function
% from "masks.wgsl" import mask_functions
% set load = "load(%s)" if epsilon else "finite_mask(load(%s))"
{# Runs its body on each of the thread's quads: `x`, at `quad` in the row. #}
% macro each_quad()
    % for turn in range(variant.held)
    {
        let quad = member + {{ turn * variant.members }}u;
        let x = held{{ turn }};
{{ caller() }}    }
    % else
    for (var quad = member; quad * 4u < {{ size(length) }}; quad += {{ variant.members }}u) {
        let x = {{ load % "row, quad" }};
{{ caller() }}    }
    % endfor
% endmacro
fn in_row(quad: u32) -> vec4<bool> { return vec4u(0u, 1u, 2u, 3u) + quad * 4u < vec4u({{ size(length) }}); }
fn plus(a: f32, b: f32) -> f32 { return a + b; }

% if not epsilon
{{ mask_functions() }}
% endif
% if function != "rms_norm"
{{ cluster_function("cluster_center", "f32", "plus" if function == "layer_norm" else "max", threads, variant.members, 1, subgroup) }}
% endif
% if function == "log_softmax"
{{ cluster_function("cluster_peaks", "f32", "plus", threads, variant.members, 1, subgroup) }}
% endif
{{ cluster_function("cluster_total", "f32", "plus", threads, variant.members, 1, subgroup) }}
{{ entry(variant.threads, workgroups, size, shuffles=subgroup > 1) }}
    let row = group * {{ variant.threads // variant.members }}u + thread / {{ variant.members }}u;
    let member = thread % {{ variant.members }}u;
    % for turn in range(variant.held)
    let held{{ turn }} = {{ load % ("row, member + %du" % (turn * variant.members)) }};
    % endfor

    % if function == "rms_norm"
    let center = 0.0;
    % elif function == "layer_norm"
    var sums = vec4f();
    % call each_quad()
        sums += select(vec4f(), x, in_row(quad));
    % endcall
    let center = cluster_center(thread, dot(sums, vec4f(1.0))) / f32({{ size(length) }});
    % else
    var peaks = vec4f(lowest_visible());
    % call each_quad()
        peaks = select(peaks, max(peaks, x), in_row(quad));
    % endcall
    let center = cluster_center(thread, max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)));
    % endif

    var totals = vec4f();
    % if function == "log_softmax"
    // One peak is left out of the sum, whose rest would otherwise round away beside it.
    var counts = vec4f();
    % call each_quad()
        totals += select(vec4f(), exp(x - center), in_row(quad) & !(x == vec4f(center)));
        counts += vec4f(in_row(quad) & (x == vec4f(center)));
    % endcall
    let total = cluster_total(thread, dot(totals, vec4f(1.0))) + (cluster_peaks(thread, dot(counts, vec4f(1.0))) - 1.0);
    % else
    % call each_quad()
        totals += select(vec4f(), {{ "(x - center) * (x - center)" if epsilon else "exp(x - center)" }}, in_row(quad));
    % endcall
    let total = cluster_total(thread, dot(totals, vec4f(1.0)));
    % endif

    % if epsilon
    let scale = inverseSqrt(total / f32({{ size(length) }}) + {{ epsilon }});
    % set result = "(x - center) * scale"
    % elif function == "softmax"
    % set result = "select(exp(x - center) / total, not_a_number(), total == 0.0)"
    % else
    let log_total = log_of_one_plus(total);
    let if_hidden = select(vec4f(from_bits(0xff800000u)), not_a_number(), total < 0.0 || is_nan_f32(total));
    % set result = "select(x - center - log_total, if_hidden, bitcast<vec4u>(x) == bitcast<vec4u>(hidden()))"
    % endif
    % call each_quad()
        save(row, quad, finish(row, quad, {{ result }}));
    % endcall
}
