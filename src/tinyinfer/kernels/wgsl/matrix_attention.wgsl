{# Attention on matrix units. A subgroup owns one fragment's height of queries, and a *panel* of workgroup
   memory. No thread can see into a fragment, so scores pass through the panel to the threads that keep each
   query's running softmax, and weights come back through it.

   Nor can a fragment be scaled by row. So a query's peak is raised only when a score passes it by much, and
   until then its weighted values add up in fragments. -#}
% from "common.wgsl" import entry, share
% from "masks.wgsl" import attribute_functions, find_span, mask, mask_functions, query_tile, readable, sink_weight, weighted_mean with context
% from "attention_parts.wgsl" import find_tile, save_sums with context
% set v, side = variant, variant.unit.side
% set depth_octets, value_octets = v.depth // 8, v.width // 8
% set members = v.unit.threads // side
% set own_keys = v.keys // members
% set score_quads, own_quads = range(own_keys // 4), range(v.width // 4 // members)
% set piece_width = v.width // v.pieces
% set piece_quads = piece_width // 4 // members
% macro fetch(first_key)
% call(turn, at) share(v.keys * depth_octets, threads)
next_key{{ turn }} = load_key(head, {{ readable("%s + %s / %du" % (first_key, at, depth_octets)) }}, {{ at }} % {{ depth_octets }}u);
% endcall
% call(turn, at) share(v.keys * value_octets, threads)
next_value{{ turn }} = load_value(head, {{ readable("%s + %s / %du" % (first_key, at, value_octets)) }}, {{ at }} % {{ value_octets }}u);
% endcall
% endmacro
% macro across_cluster(name, combine)
        % for power in range(members.bit_length() - 1)
        {{ name }} = {{ combine % (name, "subgroupShuffleXor(%s, %du)" % (name, side * 2 ** power)) }};
        % endfor
% endmacro
{# Moves the fragments' weighted values to the threads' sums. #}
% macro collect()
        % for piece in range(v.pieces)
        % if not loop.first
        workgroupBarrier();
        % endif
        % for column in range(0, piece_width, side)
        subgroupMatrixStore<row_major>(panel, {{ column // 4 }}u, part{{ piece * piece_width + column }}, {{ v.panel_stride }}u);
        % endfor
        workgroupBarrier();
        % for quad in range(piece_quads)
        sum{{ piece * piece_quads + quad }} += bitcast<vec4f>(panel[sums_at + {{ quad }}u]);
        % endfor
        % endfor
% endmacro
alias Left = subgroup_matrix_left<f16, {{ side }}, {{ side }}>;
alias Right = subgroup_matrix_right<f16, {{ side }}, {{ side }}>;
alias Sums = subgroup_matrix_result<f32, {{ side }}, {{ side }}>;

const HEADROOM = 8.0;  // how far a score may pass its peak; e to this power fits in half precision

var<workgroup> keys: array<vec4u, {{ v.keys * v.key_stride }}>;
var<workgroup> values: array<vec4u, {{ v.keys * v.value_stride }}>;
var<workgroup> panels: array<array<vec4u, {{ side * v.panel_stride }}>, {{ v.subgroups }}>;
var<workgroup> raised_at: atomic<u32>;  // the first key of the last block in which some peak was raised

{{ mask_functions() }}
{{ attribute_functions() -}}
{{ entry(threads, workgroups, size, subgroups=True) }}
{{ find_tile() }}
    let first_query = {{ query_tile() }} * {{ v.queries }}u;
    let panel = &panels[subgroup];
    let own_first_query = first_query + subgroup % {{ v.subgroups }}u * {{ side }}u;
    let row = lane % {{ side }}u;
    let member = lane / {{ side }}u % {{ members }}u;
    let scores_at = row * {{ v.panel_stride }}u + member * {{ score_quads | length }}u;
    let sums_at = row * {{ v.panel_stride }}u + member * {{ piece_quads }}u;
    % if skips
{{ find_span("first_query") }}
    let seen = visible_keys(head, own_first_query + row);
    % endif

% call(turn, at) share(v.queries * depth_octets, threads)
panels[{{ at }} / {{ depth_octets * side }}u][{{ at }} / {{ depth_octets }}u % {{ side }}u * {{ v.panel_stride }}u + {{ at }} % {{ depth_octets }}u] = load_query(head, first_query + {{ at }} / {{ depth_octets }}u, {{ at }} % {{ depth_octets }}u);
% endcall
    % for turn in range((v.keys * depth_octets + threads - 1) // threads)
    var next_key{{ turn }} = vec4u();
    % endfor
    % for turn in range((v.keys * value_octets + threads - 1) // threads)
    var next_value{{ turn }} = vec4u();
    % endfor
    % if skips
    if span.x < span.y {
{{ fetch("span.x") }}
    }
    % else
{{ fetch("0u") }}
    % endif
    workgroupBarrier();
    % for k in range(0, v.depth, side)
    let query{{ k }} = subgroupMatrixLoad<Left, row_major>(panel, {{ k // 8 }}u, {{ v.panel_stride }}u);
    % endfor

    var peak = lowest_visible();
    var totals = vec4f();
    % for quad in own_quads
    var sum{{ quad }} = vec4f();
    % endfor
    % for column in range(0, v.width, side)
    var part{{ column }} = Sums();
    % endfor

    % set begin, end = ("span.x", "span.y") if skips else ("0u", size(key_count))
    for (var first_key = {{ begin }}; first_key < {{ end }}; first_key += {{ v.keys * v.splits }}u) {
% call(turn, at) share(v.keys * depth_octets, threads)
keys[{{ at }} / {{ depth_octets }}u * {{ v.key_stride }}u + {{ at }} % {{ depth_octets }}u] = next_key{{ turn }};
% endcall
% call(turn, at) share(v.keys * value_octets, threads)
values[{{ at }} / {{ value_octets }}u * {{ v.value_stride }}u + {{ at }} % {{ value_octets }}u] = next_value{{ turn }};
% endcall
        workgroupBarrier();
        if first_key + {{ v.keys * v.splits }}u < {{ end }} {
{{ fetch("first_key + %du" % (v.keys * v.splits)) }}
        }

        % for key in range(0, v.keys, side)
        var scores{{ key }} = Sums();
        % for k in range(0, v.depth, side)
        scores{{ key }} = subgroupMatrixMultiplyAccumulate(query{{ k }}, subgroupMatrixLoad<Right, col_major>(&keys, {{ key * v.key_stride + k // 8 }}u, {{ v.key_stride }}u), scores{{ key }});
        % endfor
        subgroupMatrixStore<row_major>(panel, {{ key // 4 }}u, scores{{ key }}, {{ v.panel_stride }}u);
        % endfor
        workgroupBarrier();

        let first_quad = first_key / 4u + member * {{ score_quads | length }}u;
        % for quad in score_quads
        % set place = "head, own_first_query + row, first_quad + %du" % quad
        var score{{ quad }} = bitcast<vec4f>(panel[scores_at + {{ quad }}u]) * {{ scale }};
{{ mask("score%d" % quad, place) }}
        % endfor
        % if skips
        if first_key < seen.x || first_key + {{ v.keys }}u > seen.y {
            % for quad in score_quads
            let keys{{ quad }} = vec4u(0u, 1u, 2u, 3u) + 4u * (first_quad + {{ quad }}u);
            score{{ quad }} = select(hidden(), score{{ quad }}, (vec4u(seen.x) <= keys{{ quad }}) & (vec4u(seen.y) > keys{{ quad }}));
            % endfor
        }
        % elif key_count is not integer or key_count % v.keys
        if first_key + {{ v.keys }}u > {{ size(key_count) }} {
            % for quad in score_quads
            score{{ quad }} = select(hidden(), score{{ quad }}, vec4u(0u, 1u, 2u, 3u) + 4u * (first_quad + {{ quad }}u) < vec4u({{ size(key_count) }}));
            % endfor
        }
        % endif

        var peaks = vec4f(peak);
        % for quad in score_quads
        peaks = max(peaks, score{{ quad }});
        % endfor
        var highest = max(max(peaks.x, peaks.y), max(peaks.z, peaks.w));
{{ across_cluster("highest", "max(%s, %s)") }}
        var fade = 1.0;
        if highest - peak > HEADROOM {
            fade = exp(peak - highest);
            peak = highest;
            atomicStore(&raised_at, first_key);
        }
        totals *= fade;

        // A thread's weights take the place of the first half of its scores.
        % for octet in range(own_keys // 8)
        {
            let low = exp(score{{ 2 * octet }} - peak);
            let high = exp(score{{ 2 * octet + 1 }} - peak);
            totals += low + high;
            panel[scores_at + {{ octet }}u] = vec4u(pack2x16float(low.xy), pack2x16float(low.zw), pack2x16float(high.xy), pack2x16float(high.zw));
        }
        % endfor
        let was_raised = workgroupUniformLoad(&raised_at) == first_key;

        % for key in range(0, v.keys, side)
        let weights{{ key }} = subgroupMatrixLoad<Left, row_major>(panel, {{ key // own_keys * own_keys // 4 + key % own_keys // 8 }}u, {{ v.panel_stride }}u);
        % endfor
        if was_raised && first_key > {{ begin }} {
            workgroupBarrier();
{{ collect() | indent(4, first=True) }}
            % for quad in own_quads
            sum{{ quad }} *= fade;
            % endfor
            % for column in range(0, v.width, side)
            part{{ column }} = Sums();
            % endfor
        }
        % for column in range(0, v.width, side)
        % for key in range(0, v.keys, side)
        part{{ column }} = subgroupMatrixMultiplyAccumulate(weights{{ key }}, subgroupMatrixLoad<Right, row_major>(&values, {{ key * v.value_stride + column // 8 }}u, {{ v.value_stride }}u), part{{ column }});
        % endfor
        % endfor
        workgroupBarrier();
    }
{{ collect() }}
    var total = dot(totals, vec4f(1.0));
{{ across_cluster("total", "%s + %s") }}
    % if v.splits > 1
    % for quad in own_quads
    {
        let quad = member * {{ piece_quads }}u + {{ quad // piece_quads * piece_width // 4 + quad % piece_quads }}u;
        {{ save_sums("own_first_query + row", "quad", "sum%d" % quad, "total", "peak") | indent(8) }}
    }
    % endfor
    % else
    % if "sinks" in op.extras
    total += {{ sink_weight("own_first_query + row", "peak") }};
    % endif
    // Through the panel once more, so that neighbouring threads store neighbouring quads.
    % for piece in range(v.pieces)
    % if not loop.first
    workgroupBarrier();
    % endif
    % for quad in range(piece_quads)
    panel[sums_at + {{ quad }}u] = bitcast<vec4u>({{ weighted_mean("sum%d" % (piece * piece_quads + quad), "total") }});
    % endfor
    workgroupBarrier();
    % for turn in range(piece_quads)
    {
        let at = lane % {{ v.unit.threads }}u + {{ turn * v.unit.threads }}u;
        let query = own_first_query + at / {{ piece_width // 4 }}u;
        let quad = at % {{ piece_width // 4 }}u + {{ piece * piece_width // 4 }}u;
        let mean = bitcast<vec4f>(panel[at / {{ piece_width // 4 }}u * {{ v.panel_stride }}u + at % {{ piece_width // 4 }}u]);
        save(head, query, quad, finish(head, query, quad, mean));
    }
    % endfor
    % endfor
    % endif
}
