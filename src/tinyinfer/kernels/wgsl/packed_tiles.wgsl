{# The part of `matrix_matmul.wgsl` that reads packed weights, and x as `packed_operand.wgsl` left it. -#}
% from "matrix_units.wgsl" import octet_parts
% from "packed.wgsl" import gate_function, tile_functions, weight_functions with context
{{ weight_functions(weights, "halves") }}
{{ tile_functions(v, 4) }}
fn stash_x(row: u32, octet: u32, value: vec4u) {
% call(part, factors) octet_parts(v.unit, "value")
    stash_a(row, octet * {{ 8 // lanes }}u + {{ part }}u, {{ factors }});
% endcall
}

fn stash_b(first_column: u32, line: u32, step: u32, own: u32, raw: Raw) {
    let octets = octets_of(line_place(first_column, line).x, raw, group_at(step, own));
    let panel = {{ first_b_panel }}u + own / {{ v.own_depth // 32 }}u * {{ v.across }}u + line / {{ v.own_columns }}u;
    let at = line % {{ v.own_columns }}u * {{ v.b_stride }}u + own % {{ v.own_depth // 32 }}u * {{ 32 // lanes }}u;
    % for n in range(4)
% call(part, factors) octet_parts(v.unit, "octets[%d]" % n)
    panels[panel][at + {{ n * 8 // lanes + part }}u] = {{ factors }};
% endcall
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
