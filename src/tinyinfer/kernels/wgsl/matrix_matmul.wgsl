{# A matrix product on matrix units. It is staged like matmul.wgsl, but in packed halves, and each subgroup
   sums a grid of *fragments*, the small matrices that the unit works on.

   Workgroup memory is cut into *panels*, each the part of A or B that one subgroup reads. Offsets within a
   panel are then constants, which spares every fragment a bounds check that would halve the speed.

   B may be packed `weights`; see `packed_tiles.wgsl`. -#}
% from "common.wgsl" import entry, share
% from "matrix_units.wgsl" import finish_in_bands, fragment_types
% from "products.wgsl" import product_tile, staged_loop
% set v, side, lanes = variant, variant.unit.side, variant.unit.lanes
% set own_rows, own_columns = range(v.own_rows // side), range(v.own_columns // side)
% set factors = 2 if weights and gate else 1
% set depth_octets, column_octets, column_quads = v.depth // (8 if weights else lanes), v.columns // lanes, v.columns // 4 // factors
% set depth_groups = v.depth // 32
% set a_octets, b_items = v.rows * depth_octets, v.columns * depth_groups if weights else v.depth * column_octets
% set first_quad = "first_quad / 2u" if factors == 2 else "first_quad"
% set first_b_panel = v.down * v.slices
{# The row of A that item `at` lies in. Eight threads store at once, which is two rows if each has four octets.
   Neighbouring rows would share banks of workgroup memory, so those threads take two rows that are 4 apart. #}
% macro a_row(at)
% if depth_octets == 4 == v.own_depth // lanes
({{ at }} / 32u * 8u + {{ at }} / 8u % 4u + ({{ at }} & 4u))
%- else
{{ at }} / {{ depth_octets }}u
%- endif
% endmacro
% macro fetch(step)
% call(turn, at) share(a_octets, threads)
next_a{{ turn }} = bitcast<vec4u>(load_a(batch, first_row + {{ a_row(at) }}, {{ step }}, {{ at }} % {{ depth_octets }}u));
% endcall
% call(turn, at) share(b_items, threads)
% if weights
next_b{{ turn }} = load_b(4u * ({{ first_quad }}), {{ at }} / {{ depth_groups }}u, {{ step }}, {{ at }} % {{ depth_groups }}u);
% else
next_b{{ turn }} = bitcast<vec4u>(load_b(batch, {{ step }}, {{ at }} / {{ column_octets }}u, first_quad / {{ lanes // 4 }}u + {{ at }} % {{ column_octets }}u));
% endif
% endcall
% endmacro
% macro stash()
% call(turn, at) share(a_octets, threads)
stash_{{ "x" if weights else "a" }}({{ a_row(at) }}, {{ at }} % {{ depth_octets }}u, next_a{{ turn }});
% endcall
% call(turn, at) share(b_items, threads)
% if weights
stash_b(4u * ({{ first_quad }}), {{ at }} / {{ depth_groups }}u, first_step + step - 1u, {{ at }} % {{ depth_groups }}u, next_b{{ turn }});
% else
stash_b({{ at }} / {{ column_octets }}u, {{ at }} % {{ column_octets }}u, next_b{{ turn }});
% endif
% endcall
% endmacro
{{ fragment_types(v.unit) }}

// Those of A, then those of B. At the end, one for each subgroup's sums.
var<workgroup> panels: array<array<vec4u, {{ v.panel_octets }}>, {{ v.panels }}>;

fn stash_a(row: u32, octet: u32, value: vec4u) {
    let panel = octet / {{ v.own_depth // lanes }}u * {{ v.down }}u + row / {{ v.own_rows }}u;
    panels[panel][row % {{ v.own_rows }}u * {{ v.a_stride }}u + octet % {{ v.own_depth // lanes }}u] = value;
}

% if weights
% include "packed_tiles.wgsl"
% else
fn stash_b(k: u32, octet: u32, value: vec4u) {
    let panel = {{ first_b_panel }}u + k / {{ v.own_depth }}u * {{ v.across }}u + octet / {{ v.own_columns // lanes }}u;
    panels[panel][k % {{ v.own_depth }}u * {{ v.b_stride }}u + octet % {{ v.own_columns // lanes }}u] = value;
}
% endif

// A quad of the *band*, which holds one fragment's height of rows from each subgroup.
fn band_total(row: u32, quad: u32) -> vec4f {
    let panel = row / {{ side }}u % {{ v.down }}u * {{ v.across }}u + quad / {{ v.own_columns // 4 }}u;
    let at = row % {{ side }}u * {{ v.sum_stride }}u + quad % {{ v.own_columns // 4 }}u;
    var total = bitcast<vec4f>(panels[panel][at]);
    % for slice in range(1, v.slices)
    total += bitcast<vec4f>(panels[panel + {{ slice * v.down * v.across }}u][at]);
    % endfor
    return total;
}

{{ entry(threads, workgroups, size, subgroups=True) }}
{{ product_tile(v, row_tiles, column_tiles, size) }}
    let a = &panels[subgroup / {{ v.across }}u];
    let b = &panels[{{ first_b_panel }}u + subgroup / {{ v.across * v.down }}u * {{ v.across }}u + subgroup % {{ v.across }}u];

    % for row in own_rows
    % for column in own_columns
    var sum{{ row }}_{{ column }} = Sums();
    % endfor
    % endfor

% call staged_loop("vec4u", -(-a_octets // threads), -(-b_items // threads), size(steps), fetch, stash, "Raw" if weights)
        % for k in range(0, v.own_depth, side)
        {
            % for column in own_columns
            % if weights
            let b{{ column }} = subgroupMatrixLoad<Right, col_major>(b, {{ column * side * v.b_stride + k // lanes }}u, {{ v.b_stride }}u);
            % else
            let b{{ column }} = subgroupMatrixLoad<Right, row_major>(b, {{ k * v.b_stride + column * side // lanes }}u, {{ v.b_stride }}u);
            % endif
            % endfor
            % for row in own_rows
            let a{{ row }} = subgroupMatrixLoad<Left, row_major>(a, {{ row * side * v.a_stride + k // lanes }}u, {{ v.a_stride }}u);
            % for column in own_columns
            sum{{ row }}_{{ column }} = subgroupMatrixMultiplyAccumulate(a{{ row }}, b{{ column }}, sum{{ row }}_{{ column }});
            % endfor
            % endfor
        }
        % endfor
% endcall

% macro store(band, column)
subgroupMatrixStore<row_major>(&panels[subgroup], {{ column * side // 4 }}u, sum{{ band }}_{{ column }}, {{ v.sum_stride }}u);
%- endmacro
% macro in_product(row)
first_row + {{ row }} / {{ side }}u * {{ v.own_rows }}u + band * {{ side }}u + {{ row }} % {{ side }}u
%- endmacro
% macro place(row, quad)
split, batch, {{ in_product(row) }}, {{ first_quad }} + {{ quad }}
%- endmacro
% macro total(row, quad)
{{ "product_of(%s, " % in_product(row) if weights else "band_total(" }}{{ row }}, {{ quad }})
%- endmacro
{{ finish_in_bands(own_rows | length, own_columns, v.down * side, column_quads, threads, has_residual, store, place, total) -}}
}
