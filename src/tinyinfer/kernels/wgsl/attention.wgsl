% from "common.wgsl" import entry, share
% from "masks.wgsl" import attribute_functions, find_span, mask, mask_functions, query_tile, readable with context
% from "attention_parts.wgsl" import find_tile, save_sums with context
% set v = variant
% set own_keys, own_quads = range(v.keys // v.members), range(v.quads_per_member)
% set value_stride = v.quads_per_member * v.members
% macro load_value(at)
load_value(head, {{ readable("first_key + %s / %du" % (at, v.value_quads)) }}, {{ at }} % {{ v.value_quads }}u)
%- endmacro
// A vec4f that belongs to a cluster holds one number for each of its four queries.
var<workgroup> queries: array<vec4f, {{ 4 * v.depth_quads * v.clusters }}>;  // [depth][cluster]
var<workgroup> block: array<vec4f, {{ v.block_quads }}>;  // [key][quad], of the keys and then of the values
var<workgroup> weights: array<vec4f, {{ v.clusters * (v.keys + 1) }}>;  // [cluster][key]
var<workgroup> exchange: array<vec4f, {{ v.threads }}>;  // [member][cluster]

{{ mask_functions() }}
{{ attribute_functions() -}}
{{ entry(v.threads, workgroups, size) }}
{{ find_tile() }}
    let first_cluster = {{ query_tile() }} * {{ v.clusters }}u;
    let cluster = thread / {{ v.members }}u;
    let member = thread % {{ v.members }}u;
    % if skips
{{ find_span("first_cluster * 4u") }}
    % for row in range(4)
    let seen{{ row }} = visible_keys(head, (first_cluster + cluster) * 4u + {{ row }}u);
    % endfor
    let begins = vec4u(seen0.x, seen1.x, seen2.x, seen3.x);
    let ends = vec4u(seen0.y, seen1.y, seen2.y, seen3.y);
    % endif

% call(turn, at) share(v.clusters * v.depth_quads, threads, v.unrolls)
let query_{{ turn }} = (first_cluster + {{ at }} % {{ v.clusters }}u) * 4u;
let quad_{{ turn }} = {{ at }} / {{ v.clusters }}u;
let by_depth_{{ turn }} = transpose(mat4x4f(
    % for row in range(4)
    load_query(head, query_{{ turn }} + {{ row }}u, quad_{{ turn }}) * {{ scale }},
    % endfor
));
% for lane in range(4)
queries[(quad_{{ turn }} * 4u + {{ lane }}u) * {{ v.clusters }}u + {{ at }} % {{ v.clusters }}u] = by_depth_{{ turn }}[{{ lane }}];
% endfor
% endcall

    var peak = vec4f(lowest_visible());
    var total = vec4f();
    % for quad in own_quads
    % for row in range(4)
    var sum{{ row }}_{{ quad }} = vec4f();
    % endfor
    % endfor

    for (var first_key = {{ "span.x" if skips else "0u" }}; first_key < {{ "span.y" if skips else size(key_count) }}; first_key += {{ v.keys * v.splits }}u) {
% call(turn, at) share(v.keys * v.depth_quads, threads, v.unrolls)
let key_{{ turn }} = {{ at }} / {{ v.depth_quads }}u;
let quad_{{ turn }} = {{ at }} % {{ v.depth_quads }}u;
block[key_{{ turn }} * {{ v.key_stride }}u + quad_{{ turn }}] = load_key(head, {{ readable("first_key + key_%d" % turn) }}, quad_{{ turn }});
% endcall
        workgroupBarrier();

        % if v.unrolls
        // The values are on their way while the scores are computed.
        % for turn in range((v.keys * v.value_quads + v.threads - 1) // v.threads)
        var value{{ turn }} = vec4f();
        % endfor
% call(turn, at) share(v.keys * v.value_quads, threads)
value{{ turn }} = {{ load_value(at) }};
% endcall
        % endif
        % for key in own_keys
        var score{{ key }} = vec4f();
        % endfor
        for (var part = 0u; part < {{ v.depth_quads }}u; part += {{ v.depth_run }}u) {
        % for quad in range(v.depth_run)
        {
            % for lane in range(4)
            let query{{ lane }} = queries[part * {{ 4 * v.clusters }}u + {{ (4 * quad + lane) * v.clusters }}u + cluster];
            % endfor
            % for key in own_keys
            let key{{ key }} = block[part + member * {{ v.key_stride }}u + {{ key * v.members * v.key_stride + quad }}u];
            % for lane in range(4)
            score{{ key }} = fma(query{{ lane }}, vec4f(key{{ key }}[{{ lane }}]), score{{ key }});
            % endfor
            % endfor
        }
        % endfor
        }

        var new_peak = peak;
        % for key in own_keys
        % set position = "first_key + member + %du" % (key * v.members)
{{ mask("score%d" % key, "head, %s, first_cluster + cluster" % position) }}
        % if skips
        score{{ key }} = select(hidden(), score{{ key }}, (begins <= vec4u({{ position }})) & (ends > vec4u({{ position }})));
        % elif key_count is not integer or key_count % v.keys
        score{{ key }} = select(hidden(), score{{ key }}, {{ position }} < {{ size(key_count) }});
        % endif
        new_peak = max(new_peak, score{{ key }});
        % endfor
        exchange[member * {{ v.clusters }}u + cluster] = new_peak;
        workgroupBarrier();

        % for other in range(v.members)
        new_peak = max(new_peak, exchange[{{ other * v.clusters }}u + cluster]);
        % endfor
        let fade = exp(peak - new_peak);
        peak = new_peak;
        total *= fade;
        % for key in own_keys
        let weight{{ key }} = exp(score{{ key }} - peak);
        total += weight{{ key }};
        weights[cluster * {{ v.keys + 1 }}u + member + {{ key * v.members }}u] = weight{{ key }};
        % endfor
% call(turn, at) share(v.keys * v.value_quads, threads, v.unrolls)
block[{{ at }} / {{ v.value_quads }}u * {{ value_stride }}u + {{ at }} % {{ v.value_quads }}u] = {{ "value" ~ turn if v.unrolls else load_value(at) }};
% endcall
        workgroupBarrier();

        % for quad in own_quads
        % for row in range(4)
        sum{{ row }}_{{ quad }} *= fade[{{ row }}];
        % endfor
        % endfor
        for (var first = 0u; first < {{ v.keys }}u; first += {{ v.key_run }}u) {
        % for key in range(v.key_run)
        {
            let weight = weights[cluster * {{ v.keys + 1 }}u + first + {{ key }}u];
            % for quad in own_quads
            let part{{ quad }} = block[first * {{ value_stride }}u + member + {{ key * value_stride + quad * v.members }}u];
            % for row in range(4)
            sum{{ row }}_{{ quad }} = fma(vec4f(weight[{{ row }}]), part{{ quad }}, sum{{ row }}_{{ quad }});
            % endfor
            % endfor
        }
        % endfor
        }
        workgroupBarrier();
    }

    exchange[member * {{ v.clusters }}u + cluster] = total;
    workgroupBarrier();
    total = exchange[cluster];
    % for other in range(1, v.members)
    total += exchange[{{ other * v.clusters }}u + cluster];
    % endfor
    % for row in range(4)
    % for quad in own_quads
    {
        let query = (first_cluster + cluster) * 4u + {{ row }}u;
        let quad = member + {{ quad * v.members }}u;
        {{ save_sums("query", "quad", "sum%d_%d" % (row, quad), "total[%d]" % row, "peak[%d]" % row) | indent(8) }}
    }
    % endfor
    % endfor
}
