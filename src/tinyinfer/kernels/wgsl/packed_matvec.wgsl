{# A few rows of x times packed weights, where the time goes in reading those once. A cluster of threads takes
   a few columns of the result, and each member some of their groups of 32 weights.

   A row of x lies in planes, so that neighbouring members read neighbouring memory. As floats, each holds one
   quad of a group. As integers, they hold the upper and the lower bytes of its first 16, those of its other 16,
   and the scales and sums of both.
   A single row is `staged` in workgroup memory, which spares a kernel. -#}
% from "common.wgsl" import entry, cluster_function
% from "packed.wgsl" import run_product_function, gate_function, run_functions, weight_functions with context
% set v, form = variant, variant.form
% set factors = 2 if gate else 1
{# The rows of weights that a cluster reads. -#}
% set lines = range(factors * v.own_columns)
% set sums = v.rows * lines | length
% set near = [v.members, subgroup] | min
% set far = v.members // near
% macro fetch_all(first)
    % for line in lines
    raw{{ line }} = fetch({{ "%du" % (line % 2) if gate else "part" }}, weight_row{{ line // factors }}, min({{ first }}, {{ groups - 1 }}u));
    % endfor
% endmacro
{{ weight_functions(weights, form) }}
% if form == "integers"
{{ run_product_function() }}
% endif
% if gate
{{ gate_function(gate, "f32") }}
% endif
% if v.staged
{{ run_functions(epsilon, form) }}
fn plus(a: f32, b: f32) -> f32 { return a + b; }

% if epsilon
{{ cluster_function("row_total", "f32", "plus", threads, threads, 1, subgroup) }}
% endif
var<workgroup> planes: array<vec4u, {{ (4 if form == "integers" else 8) * groups }}>;
% if form == "integers"
var<workgroup> scales: array<vec2f, {{ 2 * groups }}>;
% endif

fn x_quad(row: u32, plane: u32, group: u32) -> vec4u {
    % if form == "integers"
    if plane == 4u { return bitcast<vec4u>(vec4f(scales[2u * group], scales[2u * group + 1u])); }
    % endif
    return planes[plane * {{ groups }}u + group];
}
% else
fn x_quad(row: u32, plane: u32, group: u32) -> vec4u { return {{ operand }}[row * {{ row_quads }}u + plane * {{ groups }}u + group]; }
% endif

var<workgroup> partials: array<f32, {{ threads // near * sums }}>;

fn total_of(cluster: u32, sum: u32) -> f32 {
    var total = 0.0;
    for (var other = 0u; other < {{ far }}u; other++) {
        total += partials[(other * {{ v.clusters }}u + cluster) * {{ sums }}u + sum];
    }
    return total;
}

{{ entry(threads, workgroups, size, shuffles=subgroup > 1) }}
    // Neighbouring workgroups share their weights.
    let first_row = group % {{ size(row_tiles) }} * {{ v.rows }}u;
    let first_column = group / {{ size(row_tiles) }} * {{ v.columns }}u;
    let cluster = thread / {{ v.members }}u;
    let member = thread & {{ v.members - 1 }}u;
    let column = first_column + cluster * {{ v.own_columns }}u;
    let place = weight_place(min(column, {{ (columns - 1) // v.own_columns * v.own_columns }}u));
    let part = place.x;
    % for own in range(v.own_columns)
    let weight_row{{ own }} = min(place.y + {{ own }}u, place.z);
    % endfor
    % for row in range(v.rows)
    let row{{ row }} = min(first_row + {{ row }}u, {{ size(rows - 1) }});
    % endfor

    % for line in lines
    var raw{{ line }}: Raw;
    % endfor
{{ fetch_all("member") }}
    var norm = 1.0;
    % if v.staged
    var squares = 0.0;
    for (var run = thread; run < {{ 2 * groups }}u; run += {{ threads }}u) {
        let x = load_run(row0, run);
        squares += x.squares;
        % if form == "integers"
        let made = rounded(x);
        planes[(run & 1u) * {{ 2 * groups }}u + run / 2u] = made.upper;
        planes[(run & 1u) * {{ 2 * groups }}u + {{ groups }}u + run / 2u] = made.lower;
        scales[run] = made.scale_and_sum;
        % else
        % for n in range(4)
        planes[((run & 1u) * 4u + {{ n }}u) * {{ groups }}u + run / 2u] = bitcast<vec4u>(x.quads[{{ n }}]);
        % endfor
        % endif
    }
    % if epsilon
    norm = inverseSqrt(row_total(thread, squares) / {{ depth }}.0 + {{ epsilon }});  // it can wait for the sums
    % endif
    workgroupBarrier();
    % endif

    % for sum in range(sums)
    var sum{{ sum }} = 0.0;
    % endfor
    for (var first = 0u; first < {{ groups }}u; first += {{ v.members }}u) {
        let at = first + member;
        {{ "if at < %du " % groups if groups % v.members }}{
            % for line in lines
            let w{{ line }} = {{ "decode" if form == "integers" else "quads_of" }}({{ "%du" % (line % 2) if gate else "part" }}, raw{{ line }}, at);
            % if form == "integers"
            let offset{{ line }} = w{{ line }}.offset - w{{ line }}.zero * w{{ line }}.scale;
            % endif
            % endfor
            % for row in range(v.rows)
            {
                % if form == "integers"
                % for plane in range(4)
                let x{{ plane }} = x_quad(row{{ row }}, {{ plane }}u, at);
                % endfor
                let x = bitcast<vec4f>(x_quad(row{{ row }}, 4u, at));
                % for line in lines
                % set sum = "sum%d" % (row * lines | length + line)
                % set products = "vec2f(run_product(w%d.low, x0, x1), run_product(w%d.high, x2, x3))" % (line, line)
                % if has_one_scale
                {{ sum }} += w{{ line }}.scale.x * dot({{ products }}, x.xz){{ " + offset%d.x * (x.y + x.w)" % line if has_offsets }};
                % else
                {{ sum }} += dot(w{{ line }}.scale * x.xz, {{ products }}) + dot(offset{{ line }}, x.yw);
                % endif
                % endfor
                % else
                % for n in range(8)
                let x{{ n }} = bitcast<vec4f>(x_quad(row{{ row }}, {{ n }}u, at));
                % endfor
                % for line in lines
                sum{{ row * lines | length + line }} += {% for n in range(8) %}{{ " + " if n }}dot(w{{ line }}[{{ n }}], x{{ n }}){% endfor %};
                % endfor
                % endif
            }
            % endfor
        }
        % if groups > v.members
        if first + {{ v.members }}u < {{ groups }}u {
        {{ fetch_all("first + %du + member" % v.members) | indent(8) }}}
        % endif
    }

    // In each exchange a member hands over half of its sums, until it is left with one.
    % set halvings = [near.bit_length(), sums.bit_length()] | min - 1
    % for power in range(near.bit_length() - 1)
    % set kept = sums // 2 ** (power + 1)
    {
        let is_upper = (member & {{ 2 ** power }}u) != 0u;
        % for n in range(kept)
        sum{{ n }} = select(sum{{ 2 * n }}, sum{{ 2 * n + 1 }}, is_upper) + subgroupShuffleXor(select(sum{{ 2 * n + 1 }}, sum{{ 2 * n }}, is_upper), {{ 2 ** power }}u);
        % else
        sum0 += subgroupShuffleXor(sum0, {{ 2 ** power }}u);
        % endfor
    }
    % endfor
    let lane_in_cluster = member & {{ near - 1 }}u;
    if lane_in_cluster < {{ 2 ** halvings }}u {
        let own = (member / {{ near }}u * {{ v.clusters }}u + cluster) * {{ sums }}u + lane_in_cluster;
        % for n in range(sums // 2 ** halvings)
        partials[own + {{ n * 2 ** halvings }}u] = sum{{ n }};
        % endfor
    }
    workgroupBarrier();

    for (var at = thread; at < {{ v.rows * v.columns }}u; at += {{ threads }}u) {
        let row = at / {{ v.columns }}u;
        let own = at & {{ v.columns - 1 }}u;
        let owner = own / {{ v.own_columns }}u;
        let sum = (row * {{ v.own_columns }}u + (own & {{ v.own_columns - 1 }}u)) * {{ factors }}u;
        let value = {{ "gated(total_of(owner, sum) * norm, total_of(owner, sum + 1u) * norm)" if gate else "total_of(owner, sum) * norm" }};
        save(first_row + row, first_column + own, finish(first_row + row, first_column + own, value));
    }
}
