{# Attention on matrix units. A *band* of queries is one fragment high, and belongs to `across` subgroups. Each
   scores some of a block's keys, and then sums some of the result's columns.

   No thread can see into a fragment. So a subgroup's scores pass through its *panel* of workgroup memory to the
   cluster of threads that keeps each query's running softmax, and weights come back through it. Sums can be scaled
   only by the same detour, so a query's peak is raised only when a score passes it by much. -#}
% from "common.wgsl" import entry, share
% from "masks.wgsl" import attribute_functions, find_span, mask, mask_functions, query_tile, readable with context
% from "matrix_units.wgsl" import fragment_types
% from "attention_parts.wgsl" import find_tile, headroom, save_sums with context
% set v, side, lanes = variant, variant.unit.side, variant.unit.lanes
% set own_rows, panel_members = side // v.across, v.unit.threads // side
% set score_quads, columns, piece_quads = range(v.own_keys // 4 // panel_members), range(0, v.own_width, side), v.piece // 4
% set begin, end, step = "span.x" if skips else "0u", "span.y" if skips else size(key_count), v.keys * v.splits
% set is_one_block = key_count is integer and key_count <= v.keys
% set row_items = {"key": v.depth // lanes, "value": v.width // lanes}
% macro fetch(name, first_key)
% call(turn, at) share(v.keys * row_items[name], threads)
next_{{ name }}{{ turn }} = bitcast<vec4u>(load_{{ name }}(head, {{ readable("%s + %s / %du" % (first_key, at, row_items[name])) }}, {{ at }} % {{ row_items[name] }}u));
% endcall
% endmacro
% macro stash(name)
% call(turn, at) share(v.keys * row_items[name], threads)
stash_{{ name }}({{ at }} / {{ row_items[name] }}u, {{ at }} % {{ row_items[name] }}u, next_{{ name }}{{ turn }});
% endcall
% endmacro
% macro place(quad)
head, query, first_quad + {{ quad * panel_members }}u
%- endmacro
% macro across_cluster(name, combine)
        % for power in range((panel_members * v.across).bit_length() - 1)
        {{ name }} = {{ combine % (name, "subgroupShuffleXor(%s, %du)" % (name, own_rows * 2 ** power)) }};
        % endfor
% endmacro
{# Runs its body on each piece of the weighted sums, which then lies in the panels. #}
% macro each_piece()
        % for first in range(0, v.own_width, v.piece)
        workgroupBarrier();
        % for column in range(0, v.piece, side)
        subgroupMatrixStore<row_major>(&panels[subgroup], {{ column // 4 }}u, sums{{ first + column }}, {{ v.panel_stride }}u);
        % endfor
        workgroupBarrier();
{{ caller(first) }}
        % endfor
% endmacro
{{ fragment_types(v.unit) }}

// Each subgroup reads one of the inner arrays at constant offsets, which need no bounds checks.
var<workgroup> keys: array<array<vec4u, {{ v.own_keys * v.key_stride }}>, {{ v.across }}>;
var<workgroup> values: array<array<vec4u, {{ v.value_panel_size }}>, {{ v.across }}>;
var<workgroup> panels: array<array<vec4u, {{ side * v.panel_stride }}>, {{ v.bands * v.across }}>;
var<workgroup> raised_at: atomic<u32>;  // the first key of the last block in which some peak was raised

fn stash_key(key: u32, part: u32, factors: vec4u) {
    keys[key / {{ v.own_keys }}u][key % {{ v.own_keys }}u * {{ v.key_stride }}u + part] = factors;
}

fn stash_value(key: u32, part: u32, factors: vec4u) {
    % if lanes == 8
    // In the order of the weights, where each member has packed two of its quads into one place.
    let quad = key / 4u % {{ 2 * panel_members }}u;
    let row = key - 4u * quad + quad % {{ panel_members }}u * 8u + quad / {{ panel_members }}u * 4u;
    % else
    let row = key;
    % endif
    values[part / {{ v.own_width // lanes }}u][row * {{ v.value_stride }}u + part % {{ v.own_width // lanes }}u] = factors;
}

fn stash_query(query: u32, part: u32, factors: vec4u) {
    let panel = query / {{ side }}u * {{ v.across }}u + part / {{ v.query_parts }}u;
    panels[panel][query % {{ side }}u * {{ v.panel_stride }}u + part % {{ v.query_parts }}u] = factors;
}

{{ mask_functions() }}
{{ headroom() }}
{{ attribute_functions() -}}
{{ entry(threads, workgroups, size, subgroups=True) }}
{{ find_tile() }}
    let first_query = {{ query_tile() }} * {{ v.queries }}u;
    let band = subgroup / {{ v.across }}u % {{ v.bands }}u;
    let first_panel = band * {{ v.across }}u;
    let first_row = subgroup % {{ v.across }}u * {{ own_rows }}u;
    let row = first_row + lane % {{ own_rows }}u;
    let query = first_query + band * {{ side }}u + row;
    let member = lane % {{ v.unit.threads }}u / {{ own_rows }}u;
    let panel = &panels[first_panel + member / {{ panel_members }}u];
    let own_at = row * {{ v.panel_stride }}u + member % {{ panel_members }}u;  // members take a row's quads in turn
    % if skips
{{ find_span("first_query") }}
    let seen = visible_keys(head, query);
    % endif

    % for name, items in row_items.items()
    % for turn in range(-(-v.keys * items // threads))
    var next_{{ name }}{{ turn }} = vec4u();
    % endfor
    % endfor
    if {{ begin }} < {{ end }} {
{{ fetch("key", begin) }}{{ fetch("value", begin) }}    }
% call(turn, at) share(v.queries * row_items.key, threads)
stash_query({{ at }} / {{ row_items.key }}u, {{ at }} % {{ row_items.key }}u, bitcast<vec4u>(load_query(head, first_query + {{ at }} / {{ row_items.key }}u, {{ at }} % {{ row_items.key }}u)));
% endcall
{{ stash("key") }}
    % if not is_one_block
    if {{ begin }} + {{ step }}u < {{ end }} {
{{ fetch("key", "%s + %du" % (begin, step)) }}    }
    % endif
    workgroupBarrier();
    % for k in range(0, v.depth, side)
    let query{{ k }} = subgroupMatrixLoad<Right, col_major>(&panels[first_panel + {{ k // lanes // v.query_parts }}u], {{ k // lanes % v.query_parts }}u, {{ v.panel_stride }}u);
    % endfor

    var peak = lowest_visible();
    var totals = vec4f();
    % for column in columns
    var sums{{ column }} = Sums();
    % endfor

    for (var first_key = {{ begin }}; first_key < {{ end }}; first_key += {{ step }}u) {
        let first_quad = first_key / 4u + member / {{ panel_members }}u * {{ v.own_keys // 4 }}u + member % {{ panel_members }}u;
        % for quad in score_quads if "bias" in op.extras
        let bias{{ quad }} = load_bias({{ place(quad) }});  // on its way while the scores are computed
        % endfor
        // Scores are made with a key in each row and stored transposed, which spreads them over memory's banks.
        % for key in range(0, v.own_keys, side)
        var scores{{ key }} = Sums();
        % for k in range(0, v.depth, side)
        scores{{ key }} = subgroupMatrixMultiplyAccumulate(subgroupMatrixLoad<Left, row_major>(&keys[subgroup % {{ v.across }}u], {{ key * v.key_stride + k // lanes }}u, {{ v.key_stride }}u), query{{ k }}, scores{{ key }});
        % endfor
        % endfor
        % if v.across > 1
        workgroupBarrier();  // the band's other subgroups have now read this one's panel
        % endif
        % for key in range(0, v.own_keys, side)
        subgroupMatrixStore<col_major>(&panels[subgroup], {{ key // 4 }}u, scores{{ key }}, {{ v.panel_stride }}u);
        % endfor
        workgroupBarrier();

        // No unit is at work now, so this block's values and the next one's keys can take their places.
{{ stash("value") }}
        % if not is_one_block
{{ stash("key") }}
        if first_key + {{ step }}u < {{ end }} {
{{ fetch("value", "first_key + %du" % step) }}        }
        if first_key + {{ 2 * step }}u < {{ end }} {
{{ fetch("key", "first_key + %du" % (2 * step)) }}        }
        % endif

        % for quad in score_quads
        var score{{ quad }} = bitcast<vec4f>(panel[own_at + {{ quad * panel_members }}u]) * {{ scale }};
{{ mask("score%d" % quad, place(quad), "bias%d" % quad) }}
        % endfor
        % if skips
        if first_key < seen.x || first_key + {{ v.keys }}u > seen.y {
            % for quad in score_quads
            let keys{{ quad }} = vec4u(0u, 1u, 2u, 3u) + 4u * (first_quad + {{ quad * panel_members }}u);
            score{{ quad }} = select(hidden(), score{{ quad }}, (vec4u(seen.x) <= keys{{ quad }}) & (vec4u(seen.y) > keys{{ quad }}));
            % endfor
        }
        % elif key_count is not integer or key_count % v.keys
        if first_key + {{ v.keys }}u > {{ size(key_count) }} {
            % for quad in score_quads
            score{{ quad }} = select(hidden(), score{{ quad }}, vec4u(0u, 1u, 2u, 3u) + 4u * (first_quad + {{ quad * panel_members }}u) < vec4u({{ size(key_count) }}));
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
            totals *= fade;
            % if not is_one_block
            atomicStore(&raised_at, first_key);
            % endif
        }

        // A thread's weights take the place of its scores.
        % for quad in score_quads
        let weight{{ quad }} = exp(score{{ quad }} - peak);
        totals += weight{{ quad }};
        % if lanes == 4
        panel[own_at + {{ quad * panel_members }}u] = bitcast<vec4u>(weight{{ quad }});
        % elif quad % 2
        panel[own_at + {{ quad // 2 * panel_members }}u] = vec4u(pack2x16float(weight{{ quad - 1 }}.xy), pack2x16float(weight{{ quad - 1 }}.zw), pack2x16float(weight{{ quad }}.xy), pack2x16float(weight{{ quad }}.zw));
        % endif
        % endfor
        % if is_one_block
        workgroupBarrier();
        % else
        let was_raised = workgroupUniformLoad(&raised_at) == first_key;
        % endif

        % for key in range(0, v.keys, side)
        let weights{{ key }} = subgroupMatrixLoad<Left, row_major>(&panels[first_panel + {{ key // v.own_keys }}u], {{ key % v.own_keys // lanes }}u, {{ v.panel_stride }}u);
        % endfor
        % if not is_one_block
        if was_raised && first_key > {{ begin }} {
% call(first) each_piece()
        % for quad in range(piece_quads // panel_members)
        % set own = "panel[own_at + %du]" % (quad * panel_members)
        {{ own }} = bitcast<vec4u>(bitcast<vec4f>({{ own }}) * fade);
        % endfor
        workgroupBarrier();
        % for column in range(0, v.piece, side)
        sums{{ first + column }} = subgroupMatrixLoad<Sums, row_major>(&panels[subgroup], {{ column // 4 }}u, {{ v.panel_stride }}u);
        % endfor
% endcall
        }
        % endif
        % for key in range(0, v.keys, side)
        % for column in columns
        sums{{ column }} = subgroupMatrixMultiplyAccumulate(weights{{ key }}, subgroupMatrixLoad<Right, row_major>(&values[subgroup % {{ v.across }}u], {{ key * v.value_stride + column // lanes }}u, {{ v.value_stride }}u), sums{{ column }});
        % endfor
        % endfor
    }

    var total = dot(totals, vec4f(1.0));
{{ across_cluster("total", "%s + %s") }}
    // Neighbouring threads store neighbouring quads.
% call(first) each_piece()
    % for turn in range(piece_quads // panel_members)
    {
        let at = lane % {{ v.unit.threads }}u + {{ turn * v.unit.threads }}u;
        let line = at / {{ piece_quads * v.across }}u;
        let owner = at / {{ piece_quads }}u % {{ v.across }}u;
        let sum = bitcast<vec4f>(panels[first_panel + owner][(first_row + line) * {{ v.panel_stride }}u + at % {{ piece_quads }}u]);
        let line_query = first_query + band * {{ side }}u + first_row + line;
        let quad = owner * {{ v.own_width // 4 }}u + at % {{ piece_quads }}u + {{ first // 4 }}u;
        let line_total = subgroupShuffle(total, line);
        let line_peak = subgroupShuffle(peak, line);
        {{ save_sums("line_query", "quad", "sum", "line_total", "line_peak") | indent(8) }}
    }
    % endfor
% endcall
}
