{# Attention whose queries and sums stay in registers, so that workgroup memory holds only keys and values.

   A *cluster* of threads in one subgroup shares four queries, and each member has some quads of each, and of each
   result. Its *slot* n holds query n ^ member. So three shuffles add up the members' parts of four scores, and leave
   each with that of its slot 0, whose running softmax it keeps. Three more hand the weights round. -#}
% from "common.wgsl" import entry, share
% from "masks.wgsl" import attribute_functions, find_span, mask, mask_functions, query_tile, readable with context
% from "attention_parts.wgsl" import find_tile, headroom, save_sums with context
% set v, slots = variant, range(4)
% set row_quads = {"key": v.members * v.depth_quads, "value": v.members * v.value_quads}
% set begin, end, step = "span.x" if skips else "0u", "span.y" if skips else size(key_count), v.keys * v.splits
% macro fetch(first_key)
% for name, quads in row_quads.items()
% call(turn, at) share(v.keys * quads, threads)
next_{{ name }}{{ turn }} = load_{{ name }}(head, {{ readable("%s + %s / %du" % (first_key, at, quads)) }}, {{ at }} % {{ quads }}u);
% endcall
% endfor
% endmacro
{# What the member whose slot 0 is this one's `slot` has as `value`. #}
% macro from_member(value, slot)
{{ "subgroupShuffleXor(%s, %du)" % (value, slot * v.spacing) if slot else value }}
%- endmacro
var<workgroup> keys: array<vec4f, {{ v.keys * row_quads.key }}>;
var<workgroup> values: array<vec4f, {{ v.keys * row_quads.value }}>;

{{ mask_functions() }}
{{ headroom() }}
{{ attribute_functions() -}}
{{ entry(threads, workgroups, size, shuffles=True) }}
{{ find_tile() }}
    let first_query = {{ query_tile() }} * {{ v.queries }}u;
    let member = thread / {{ v.spacing }}u % {{ v.members }}u;
    let cluster = thread / {{ v.spacing * v.members }}u * {{ v.spacing }}u + thread % {{ v.spacing }}u;
    % for slot in slots
    let query{{ slot }} = first_query + 4u * cluster + (member ^ {{ slot }}u) % 4u;
    % for quad in range(v.depth_quads)
    let query{{ slot }}_{{ quad }} = load_query(head, query{{ slot }}, member + {{ quad * v.members }}u) * {{ scale }};
    % endfor
    % for quad in range(v.value_quads)
    var sum{{ slot }}_{{ quad }} = vec4f();
    % endfor
    % endfor
    % if skips
{{ find_span("first_query") }}
    let seen = visible_keys(head, query0);
    % endif
    var peak = lowest_visible();
    var total = 0.0;

    % for name, quads in row_quads.items()
    % for turn in range(-(-v.keys * quads // threads))
    var next_{{ name }}{{ turn }} = vec4f();
    % endfor
    % endfor
    if {{ begin }} < {{ end }} {
{{ fetch(begin) }}    }
    for (var first_key = {{ begin }}; first_key < {{ end }}; first_key += {{ step }}u) {
        workgroupBarrier();
% for name, quads in row_quads.items()
% call(turn, at) share(v.keys * quads, threads)
{{ name }}s[{{ at }}] = next_{{ name }}{{ turn }};
% endcall
% endfor
        workgroupBarrier();
        if first_key + {{ step }}u < {{ end }} {
{{ fetch("first_key + %du" % step) }}        }

        // Two quads of keys at a time, so that one's arithmetic hides the other's shuffles.
        for (var run = 0u; run < min({{ v.keys }}u, {{ end }} - first_key); run += 8u) {
            % for n in range(2)
            % for key in range(4 * n, 4 * n + 4)
            % for quad in range(v.depth_quads)
            let key{{ key }}_{{ quad }} = keys[run * {{ row_quads.key }}u + member + {{ key * row_quads.key + quad * v.members }}u];
            % endfor
            % for slot in slots
            var part{{ key }}_{{ slot }} = query{{ slot }}_0.x * key{{ key }}_0.x;
            % for k in range(1, 4 * v.depth_quads)
            part{{ key }}_{{ slot }} = fma(query{{ slot }}_{{ k // 4 }}[{{ k % 4 }}], key{{ key }}_{{ k // 4 }}[{{ k % 4 }}], part{{ key }}_{{ slot }});
            % endfor
            % endfor
            % endfor
            % for slot in slots
            let parts{{ n }}_{{ slot }} = vec4f({% for key in range(4 * n, 4 * n + 4) %}part{{ key }}_{{ slot }}, {% endfor %});
            % endfor
            let others{{ n }} = parts{{ n }}_2 + {{ from_member("parts%d_3" % n, 1) }};
            var scores{{ n }} = parts{{ n }}_0 + {{ from_member("parts%d_1" % n, 1) }} + {{ from_member("others%d" % n, 2) }};
            % for power in range(2, v.members.bit_length() - 1)
            scores{{ n }} += {{ from_member("scores%d" % n, 2 ** power) }};
            % endfor
            let at{{ n }} = first_key + run + {{ 4 * n }}u;
{{ mask("scores%d" % n, "head, query0, at%d / 4u" % n) }}
            let positions{{ n }} = vec4u(0u, 1u, 2u, 3u) + at{{ n }};
            % if skips
            scores{{ n }} = select(hidden(), scores{{ n }}, (vec4u(seen.x) <= positions{{ n }}) & (vec4u(seen.y) > positions{{ n }}));
            % elif key_count is not integer or key_count % 8
            scores{{ n }} = select(hidden(), scores{{ n }}, positions{{ n }} < vec4u({{ size(key_count) }}));
            % endif
            % endfor

            let peaks = max(scores0, scores1);
            let highest = max(max(peaks.x, peaks.y), max(peaks.z, peaks.w));
            var fade = 1.0;
            if highest - peak > HEADROOM {
                fade = exp(peak - highest);
                peak = highest;
            }
            let fades = vec4f({% for slot in slots %}{{ from_member("fade", slot) }}, {% endfor %});
            if any(fades < vec4f(1.0)) {
                total *= fade;
                % for slot in slots
                % for quad in range(v.value_quads)
                sum{{ slot }}_{{ quad }} *= fades[{{ slot }}];
                % endfor
                % endfor
            }
            % for n in range(2)
            let weights{{ n }} = exp(scores{{ n }} - peak);
            total += dot(weights{{ n }}, vec4f(1.0));
            % for slot in slots
            let weights{{ n }}_{{ slot }} = {{ from_member("weights%d" % n, slot) }};
            % endfor
            % for key in range(4 * n, 4 * n + 4)
            % for quad in range(v.value_quads)
            let value{{ key }}_{{ quad }} = values[run * {{ row_quads.value }}u + member + {{ key * row_quads.value + quad * v.members }}u];
            % for slot in slots
            sum{{ slot }}_{{ quad }} = fma(vec4f(weights{{ n }}_{{ slot }}[{{ key % 4 }}]), value{{ key }}_{{ quad }}, sum{{ slot }}_{{ quad }});
            % endfor
            % endfor
            % endfor
            % endfor
        }
    }

    % for slot in slots
    let total{{ slot }} = {{ from_member("total", slot) }};
    let peak{{ slot }} = {{ from_member("peak", slot) }};
    % endfor
    % for slot in slots
    % for quad in range(v.value_quads)
    {
        let quad = member + {{ quad * v.members }}u;
        {{ save_sums("query%d" % slot, "quad", "sum%d_%d" % (slot, quad), "total%d" % slot, "peak%d" % slot) | indent(8) }}
    }
    % endfor
    % endfor
}
