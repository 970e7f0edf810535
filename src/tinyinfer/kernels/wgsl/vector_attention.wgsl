{# Attention for a few queries, as in decoding. Keys and values go from memory straight into registers.

   A cluster takes a *run* of four keys from each block, and each of its members eight elements of each key and
   value. A vec4f of scores holds a run's. Each cluster keeps its own running softmax until the end. -#}
% from "common.wgsl" import entry, share
% from "masks.wgsl" import attribute_functions, find_span, mask, mask_functions, query_tile with context
% from "attention_parts.wgsl" import find_tile, merge, save_sums with context
% set v = variant
% set rows, quads = range(v.queries), 2 * v.members
% macro fetch(name, key)
    % set place = "head, loaded, %du" % key
    % if name in packed
        let {{ name }}{{ key }} = load_{{ name }}({{ place }}, member);
    % else
        let {{ name }}{{ key }} = mat2x4f(load_{{ name }}({{ place }}, 2u * member), load_{{ name }}({{ place }}, 2u * member + 1u));
    % endif
% endmacro
{# The first or second quad of what was fetched. #}
% macro fetched(name, key, half)
{{ ("unpacked(%s%d.%s)" % (name, key, ("xy", "zw")[half])) if name in packed else "%s%d[%d]" % (name, key, half) }}
%- endmacro
var<workgroup> queries: array<vec4f, {{ v.queries * quads }}>;  // [query][quad]
var<workgroup> exchange: array<vec4f, {{ v.exchange_quads }}>;  // of scores, and at the end of parts

fn unpacked(words: vec2u) -> vec4f { return vec4f(unpack2x16float(words.x), unpack2x16float(words.y)); }

fn largest(x: vec4f) -> f32 { return max(max(x.x, x.y), max(x.z, x.w)); }

{{ mask_functions() }}
{{ attribute_functions() -}}
{{ entry(threads, workgroups, size, shuffles=v.subgroup > 1) }}
{{ find_tile() }}
    let first_query = {{ query_tile() }} * {{ v.queries }}u;
    let cluster = thread / {{ v.members }}u;
    let member = thread % {{ v.members }}u;
    % for row in rows
    let seen{{ row }} = visible_keys(head, first_query + {{ row }}u);
    % endfor
% call(turn, at) share(v.queries * quads, threads)
queries[{{ at }}] = load_query(head, first_query + {{ at }} / {{ quads }}u, {{ at }} % {{ quads }}u) * {{ scale }};
% endcall
{{ find_span("first_query") }}
    % if v.splits > 1
    if span.x >= span.y {
        if thread < {{ v.queries }}u { save(head, first_query + thread, split, 0u, vec4f(lowest_visible(), 0.0, 0.0, 0.0)); }
        return;
    }
    % endif
    % if not positions
    workgroupBarrier();
    % endif

    % for row in rows
    var peak{{ row }} = lowest_visible();
    var total{{ row }} = 0.0;
    var sum{{ row }}_0 = vec4f();
    var sum{{ row }}_1 = vec4f();
    % endfor
    for (var first_key = span.x; first_key < span.y; first_key += {{ v.keys * v.splits }}u) {
        let run = first_key / 4u + cluster;
        let loaded = min(run, (span.y - 1u) / 4u);
        let places = vec4u(0u, 1u, 2u, 3u) + 4u * run;
        % for name in ("key", "value")
        % for key in range(4)
{{ fetch(name, key) | trim | indent(8, first=True) }}
        % endfor
        % endfor

        % for row in rows
        let query{{ row }}_0 = queries[{{ row * quads }}u + 2u * member];
        let query{{ row }}_1 = queries[{{ row * quads + 1 }}u + 2u * member];
        var score{{ row }} = vec4f(
            % for key in range(4)
            dot(query{{ row }}_0, {{ fetched("key", key, 0) }}) + dot(query{{ row }}_1, {{ fetched("key", key, 1) }}),
            % endfor
        );
        % for power in range(v.near_members.bit_length() - 1)
        score{{ row }} += subgroupShuffleXor(score{{ row }}, {{ 2 ** power }}u);
        % endfor
        % if v.near_members < v.members
        exchange[{{ row * threads }}u + thread] = score{{ row }};
        score{{ row }} = vec4f();
        % endif
        % endfor
        % if v.near_members < v.members
        workgroupBarrier();
        for (var other = 0u; other < {{ v.members }}u; other += {{ v.near_members }}u) {
            % for row in rows
            score{{ row }} += exchange[{{ row * threads }}u + cluster * {{ v.members }}u + other];
            % endfor
        }
        workgroupBarrier();
        % endif

        % for row in rows
{{ mask("score%d" % row, "head, first_query + %du, loaded" % row) }}
        score{{ row }} = select(hidden(), score{{ row }}, (vec4u(seen{{ row }}.x) <= places) & (vec4u(seen{{ row }}.y) > places));
        let new_peak{{ row }} = max(peak{{ row }}, largest(score{{ row }}));
        let fade{{ row }} = exp(peak{{ row }} - new_peak{{ row }});
        peak{{ row }} = new_peak{{ row }};
        total{{ row }} *= fade{{ row }};
        sum{{ row }}_0 *= fade{{ row }};
        sum{{ row }}_1 *= fade{{ row }};
        let weights{{ row }} = exp(score{{ row }} - peak{{ row }});
        total{{ row }} += dot(weights{{ row }}, vec4f(1.0));
        % endfor

        // Past the end may lie a NaN, which would survive a weight of 0.
        % for key in range(4)
        % for half in range(2)
        {
            let value = select(vec4f(), {{ fetched("value", key, half) }}, places[{{ key }}] < span.y);
            % for row in rows
            sum{{ row }}_{{ half }} = fma(vec4f(weights{{ row }}[{{ key }}]), value, sum{{ row }}_{{ half }});
            % endfor
        }
        % endfor
        % endfor
    }

    % for row in rows
    % set distances = range(v.members.bit_length() - 1, (v.members * v.near_clusters).bit_length() - 1)
    % if distances
    {
        // The clusters of one subgroup merge theirs directly.
        let own_peak = peak{{ row }};
        % for power in distances
        peak{{ row }} = max(peak{{ row }}, subgroupShuffleXor(peak{{ row }}, {{ 2 ** power }}u));
        % endfor
        % for name in ("total%d" % row, "sum%d_0" % row, "sum%d_1" % row)
        {{ name }} *= exp(own_peak - peak{{ row }});
        % for power in distances
        {{ name }} += subgroupShuffleXor({{ name }}, {{ 2 ** power }}u);
        % endfor
        % endfor
    }
    % endif
    % endfor
    if cluster % {{ v.near_clusters }}u == 0u {
        let own = cluster / {{ v.near_clusters }}u * {{ v.queries * (quads + 1) }}u;
        % for row in rows
        if member == 0u { exchange[own + {{ row * (quads + 1) }}u] = vec4f(peak{{ row }}, total{{ row }}, 0.0, 0.0); }
        exchange[own + {{ row * (quads + 1) + 1 }}u + 2u * member] = sum{{ row }}_0;
        exchange[own + {{ row * (quads + 1) + 2 }}u + 2u * member] = sum{{ row }}_1;
        % endfor
    }
    workgroupBarrier();
    for (var at = thread; at < {{ v.queries * quads }}u; at += {{ threads }}u) {
        let row = at / {{ quads }}u;
        let quad = at % {{ quads }}u;
    % filter indent(8, first=True)
    % call(n, is_sum) merge(v.clusters // v.near_clusters)
exchange[row * {{ quads + 1 }}u + {{ n * v.queries * (quads + 1) }}u{{ " + quad + 1u" if is_sum }}]
    % endcall
{{ save_sums("first_query + row", "quad", "sum", "total", "peak") }}
    % endfilter
    }
}
