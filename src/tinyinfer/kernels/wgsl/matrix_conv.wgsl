{# A convolution on matrix units that stages a patch of the image, and not each position's window.

   A fragment of A is a run of pixels in one row, so another tap is the same memory at another offset. Each
   step stages some channels of the patch, and all taps of the weights for those. -#}
% from "common.wgsl" import entry, share
% from "matrix_units.wgsl" import finish_in_bands, fragment_types
% from "products.wgsl" import staged_loop
% set v, side = variant, variant.unit.side
% set own_rows, own_columns = range(v.own_rows), range(v.own_columns // side)
% set depth_octets, column_octets, column_quads = v.depth // 8, v.columns // 8, v.columns // 4
% set a_items, b_items = v.patch_rows * v.patch_width * depth_octets, v.taps * v.depth * column_octets
% macro fetch(step)
% call(turn, at) share(a_items, threads)
next_a{{ turn }} = load_a(item, batch, top + {{ at }} / {{ depth_octets * v.patch_width }}u, left + {{ at }} / {{ depth_octets }}u % {{ v.patch_width }}u, {{ step }}, {{ at }} % {{ depth_octets }}u);
% endcall
% call(turn, at) share(b_items, threads)
next_b{{ turn }} = load_b(batch, {{ at }} / {{ column_octets * v.depth }}u, {{ step }}, {{ at }} / {{ column_octets }}u % {{ v.depth }}u, first_quad / 2u + {{ at }} % {{ column_octets }}u);
% endcall
% endmacro
% macro stash()
% call(turn, at) share(a_items, threads)
stash_a({{ at }} / {{ depth_octets }}u, {{ at }} % {{ depth_octets }}u, next_a{{ turn }});
% endcall
% call(turn, at) share(b_items, threads)
stash_b({{ at }} / {{ column_octets }}u, {{ at }} % {{ column_octets }}u, next_b{{ turn }});
% endcall
% endmacro
{{ fragment_types(v.unit) }}

var<workgroup> lines: array<array<vec4u, {{ v.patch_width * v.a_stride }}>, {{ v.patch_rows }}>;
// The weights for each column of subgroups. At the end, their sums.
var<workgroup> panels: array<array<vec4u, {{ v.panel_octets }}>, {{ v.across }}>;

fn stash_a(pixel: u32, octet: u32, value: vec4u) {
    lines[pixel / {{ v.patch_width }}u][pixel % {{ v.patch_width }}u * {{ v.a_stride }}u + octet] = value;
}

fn stash_b(k: u32, octet: u32, value: vec4u) {
    panels[octet / {{ v.own_columns // 8 }}u][k * {{ v.b_stride }}u + octet % {{ v.own_columns // 8 }}u] = value;
}

{{ entry(threads, workgroups, size, subgroups=True) }}
    let first_quad = group % {{ size(column_tiles) }} * {{ column_quads }}u;
    let first_x = group / {{ size(column_tiles) }} % {{ size(x_tiles) }} * {{ side }}u;
    let first_y = group / {{ size(column_tiles * x_tiles) }} % {{ size(y_tiles) }} * {{ v.rows }}u;
    let batch = group / {{ size(column_tiles * x_tiles * y_tiles) }} % {{ size(groups) }};
    let item = group / {{ size(column_tiles * x_tiles * y_tiles * groups) }};
    // In the padding these wrap around to huge numbers, where the loader gives zeros.
    let top = first_y - {{ size(before[0]) }};
    let left = first_x - {{ size(before[1]) }};
    let split = 0u;  // its sum is never split
    let down = subgroup / {{ v.across }}u % {{ v.down }}u;
    let b = &panels[subgroup % {{ v.across }}u];

    % for row in own_rows
    % for column in own_columns
    var sum{{ row }}_{{ column }} = Sums();
    % endfor
    % endfor

% call staged_loop("vec4u", -(-a_items // threads), -(-b_items // threads), size(steps), fetch, stash)
        % for tap_x in range(v.window[1])
        % for k in range(0, v.depth, side)
        {
            % for tap_y in range(v.window[0])
            % for column in own_columns
            let b{{ tap_y }}_{{ column }} = subgroupMatrixLoad<Right, row_major>(b, {{ ((tap_y * v.window[1] + tap_x) * v.depth + k) * v.b_stride + column * side // 8 }}u, {{ v.b_stride }}u);
            % endfor
            % for row in own_rows
            % if tap_y == 0 or loop.last
            let a{{ row + tap_y }} = subgroupMatrixLoad<Left, row_major>(&lines[down * {{ v.own_rows }}u + {{ row + tap_y }}u], {{ tap_x * v.a_stride + k // 8 }}u, {{ v.a_stride }}u);
            % endif
            % for column in own_columns
            sum{{ row }}_{{ column }} = subgroupMatrixMultiplyAccumulate(a{{ row + tap_y }}, b{{ tap_y }}_{{ column }}, sum{{ row }}_{{ column }});
            % endfor
            % endfor
            % endfor
        }
        % endfor
        % endfor
% endcall

% macro store(band, column)
subgroupMatrixStore<row_major>(b, down * {{ side * v.sum_stride }}u + {{ column * side // 4 }}u, sum{{ band }}_{{ column }}, {{ v.sum_stride }}u);
%- endmacro
% macro place(pixel, quad)
item, batch, first_y + {{ pixel }} / {{ side }}u * {{ v.own_rows }}u + band, first_x + {{ pixel }} % {{ side }}u, first_quad + {{ quad }}
%- endmacro
% macro total(pixel, quad)
bitcast<vec4f>(panels[{{ quad }} / {{ v.own_columns // 4 }}u][{{ pixel }} * {{ v.sum_stride }}u + {{ quad }} % {{ v.own_columns // 4 }}u])
%- endmacro
{{ finish_in_bands(v.own_rows, own_columns, v.down * side, column_quads, threads, has_residual, store, place, total) -}}
}
