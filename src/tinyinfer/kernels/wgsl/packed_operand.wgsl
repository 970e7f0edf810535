{# Prepares x for a product with packed weights: a workgroup takes one row through the norm, and stores it in
   the `form` that the product reads. `packed_matvec.wgsl` says how integers and floats lie. Quads are in order.

   Halves lie in the order of `octets_of`. The row is scaled by a power of two, so that no value is too large
   or too small for them, and that power's exponent follows it. -#}
% from "common.wgsl" import entry, cluster_function
% from "packed.wgsl" import run_product_function, run_functions
% if form == "integers"
{{ run_product_function() }}
% endif
{{ run_functions(epsilon, form) }}
fn combined(a: vec2f, b: vec2f) -> vec2f { return vec2f(a.x + b.x, max(a.y, b.y)); }

{{ cluster_function("row_statistics", "vec2f", "combined", threads, threads, 1, subgroup) }}
{{ entry(threads, workgroups, size, shuffles=subgroup > 1) }}
    let row = group;
    let first = row * {{ row_quads }}u;
    var factor = 1.0;
    % if epsilon or form == "halves"
    var own = vec2f();
    for (var run = thread; run < {{ 2 * groups }}u; run += {{ threads }}u) {
        let x = load_run(row, run);
        own = combined(own, vec2f(x.squares, peak_of(x.quads)));
    }
    let statistics = row_statistics(thread, own);
    % endif
    % if epsilon
    factor = inverseSqrt(statistics.x / {{ depth }}.0 + {{ epsilon }});
    % endif

    % if form == "halves"
    let exponent = clamp(i32(bitcast<u32>(statistics.y * factor) >> 23u) - 141, -100, 100);  // the peak nears 2¹⁵
    factor *= bitcast<f32>((127 - exponent) << 23u);
    if thread == 0u { put_quad(first + {{ 4 * groups }}u, vec4u(bitcast<u32>(exponent))); }
    for (var run = thread; run < {{ 2 * groups }}u; run += {{ threads }}u) {
        let x = load_run(row, run).quads * factor;
        % for n in (0, 2)
        put_quad(first + run * 2u + {{ n // 2 }}u, vec4u(
            pack2x16float(x[{{ n }}].xz), pack2x16float(x[{{ n }}].yw), pack2x16float(x[{{ n + 1 }}].xz), pack2x16float(x[{{ n + 1 }}].yw),
        ));
        % endfor
    }
    % elif form == "integers"
    for (var at = thread; at < {{ groups }}u; at += {{ threads }}u) {
        let low = rounded(load_run(row, 2u * at));
        let high = rounded(load_run(row, 2u * at + 1u));
        % for plane in ("low.upper", "low.lower", "high.upper", "high.lower")
        put_quad(first + {{ loop.index0 * groups }}u + at, {{ plane }});
        % endfor
        put_quad(first + {{ 4 * groups }}u + at, bitcast<vec4u>(vec4f(low.scale_and_sum, high.scale_and_sum) * factor));
    }
    % else
    for (var run = thread; run < {{ 2 * groups }}u; run += {{ threads }}u) {
        let x = load_run(row, run).quads * factor;
        % for n in range(4)
        % set at = "run * 4u + %du" % n if form == "quads" else "((run & 1u) * 4u + %du) * %du + run / 2u" % (n, groups)
        put_quad(first + {{ at }}, bitcast<vec4u>(x[{{ n }}]));
        % endfor
    }
    % endif
}
