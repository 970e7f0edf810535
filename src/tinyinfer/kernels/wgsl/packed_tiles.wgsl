{# The part of `matrix_matmul.wgsl` that reads packed weights, and x as `packed_operand.wgsl` left it. A *line*
   is a column of B's tile, and a row of a weight. -#}
% from "packed.wgsl" import gate_function, weight_functions with context
{{ weight_functions(weights, "halves") }}
fn row_start(row: u32) -> u32 { return min(row, {{ size(rows - 1) }}) * {{ row_quads }}u; }

fn load_a(batch: u32, row: u32, step: u32, octet: u32) -> vec4u {
    let at = step * {{ depth_octets }}u + octet;
    % if groups % (depth_groups * v.splits)
    if at >= {{ 4 * groups }}u { return vec4u(); }
    % endif
    return {{ operand }}[row_start(row) + at];
}

fn line_place(first_column: u32, line: u32) -> vec2u {
    let place = weight_place(min(first_column + line % {{ v.columns // factors }}u, {{ columns - 1 }}u));
    return vec2u({{ "line / %du" % (v.columns // 2) if gate else "place.x" }}, place.y);
}

fn group_at(step: u32, own: u32) -> u32 {
    let group = step * {{ depth_groups }}u + own;
    return {{ "min(group, %du)" % (groups - 1) if groups % (depth_groups * v.splits) else "group" }};
}

fn load_b(first_column: u32, line: u32, step: u32, own: u32) -> Raw {
    let place = line_place(first_column, line);
    return fetch(place.x, place.y, group_at(step, own));
}

fn stash_b(first_column: u32, line: u32, step: u32, own: u32, raw: Raw) {
    let octets = octets_of(line_place(first_column, line).x, raw, group_at(step, own));
    let panel = {{ first_b_panel }}u + own / {{ v.own_depth // 32 }}u * {{ v.across }}u + line / {{ v.own_columns }}u;
    let at = line % {{ v.own_columns }}u * {{ v.b_stride }}u + own % {{ v.own_depth // 32 }}u * 4u;
    % for n in range(4)
    panels[panel][at + {{ n }}u] = octets[{{ n }}];
    % endfor
}

% if gate
{{ gate_function(gate, "vec4f") }}
% endif
fn product_of(row: u32, band_row: u32, quad: u32) -> vec4f {
    let exponent = bitcast<i32>({{ operand }}[row_start(row) + {{ 4 * groups }}u].x);
    let scale = bitcast<f32>((127 + exponent) << 23u);
    % if gate
    return gated(band_total(band_row, quad) * scale, band_total(band_row, quad + {{ column_quads }}u) * scale);
    % else
    return band_total(band_row, quad) * scale;
    % endif
}
