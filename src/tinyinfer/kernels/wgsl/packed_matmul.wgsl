{# Many rows of x times packed weights, on register tiles. Each step decodes one group of each line into workgroup
   memory. Unlike in matmul.wgsl both tiles lie along the depth, as the groups do, so a thread adds dot products. -#}
% from "common.wgsl" import entry, share
% from "packed.wgsl" import gate_function, tile_functions, weight_functions with context
% from "products.wgsl" import product_tile, staged_loop
% set v, factors = variant, 2 if gate else 1
% set threads_down, threads_across = v.rows // v.own_rows, v.columns // v.own_columns
% macro fetch(step)
% call(turn, at) share(8 * v.rows, threads)
next_a{{ turn }} = load_a(batch, first_row + {{ at }} / 8u, {{ step }}, {{ at }} & 7u);
% endcall
% call(turn, at) share(v.columns, threads)
next_b{{ turn }} = load_b(first_column, {{ at }}, {{ step }}, 0u);
% endcall
% endmacro
% macro stash()
% call(turn, at) share(8 * v.rows, threads)
a_tile[{{ at }} + {{ at }} / 8u] = bitcast<vec4f>(next_a{{ turn }});
% endcall
% call(turn, at) share(v.columns, threads)
stash_b(first_column, {{ at }}, first_step + step - 1u, next_b{{ turn }});
% endcall
% endmacro
{{ weight_functions(weights, "floats") }}
{{ tile_functions(v, 8) }}
% if gate
{{ gate_function(gate, "f32") }}
% endif
// A row's 8 quads take 9 places, so that neighbouring rows lie in different banks.
var<workgroup> a_tile: array<vec4f, {{ 9 * v.rows }}>;
var<workgroup> b_tile: array<vec4f, {{ 9 * v.columns }}>;

fn stash_b(first_column: u32, line: u32, step: u32, raw: Raw) {
    let quads = quads_of(line_place(first_column, line).x, raw, group_at(step, 0u));
    % for n in range(8)
    b_tile[line * 9u + {{ n }}u] = quads[{{ n }}];
    % endfor
}

fn plus_dot(sum: f32, a: vec4f, b: vec4f) -> f32 { return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum)))); }

{{ entry(threads, workgroups, size) }}
{{ product_tile(v, row_tiles, column_tiles, size) }}
    let first_column = first_quad * {{ 4 // factors }}u;
    // Threads that run together cover a block eight wide and not a strip, and so share more of their loads.
    let across = (thread & 7u) + thread / {{ 8 * threads_down }}u * 8u;
    let down = (thread / 8u) & {{ threads_down - 1 }}u;

    % for row in range(v.own_rows)
    % for line in range(v.own_columns)
    var sum{{ row }}_{{ line }} = 0.0;
    % endfor
    % endfor

% call staged_loop("vec4u", -(-8 * v.rows // threads), -(-v.columns // threads), size(steps), fetch, stash, "Raw")
        for (var quad = 0u; quad < 8u; quad++) {
            % for row in range(v.own_rows)
            let a{{ row }} = a_tile[down * 9u + {{ 9 * row * threads_down }}u + quad];
            % endfor
            % for line in range(v.own_columns)
            let b{{ line }} = b_tile[across * 9u + {{ 9 * line * threads_across }}u + quad];
            % for row in range(v.own_rows)
            sum{{ row }}_{{ line }} = plus_dot(sum{{ row }}_{{ line }}, a{{ row }}, b{{ line }});
            % endfor
            % endfor
        }
% endcall

    % set own = v.own_columns // factors
    % for row in range(v.own_rows)
    % set place = "split, batch, first_row + down + %du, first_column + across + %%du" % (row * threads_down)
    {
        % for n in range(own)
        let result{{ n }} = finish({{ place % (n * threads_across) }}, {{ "gated(sum%d_%d, sum%d_%d)" % (row, n, row, n + own) if gate else "sum%d_%d" % (row, n) }});
        % endfor
        % for n in range(own)
        save({{ place % (n * threads_across) }}, result{{ n }});
        % endfor
    }
    % endfor
}
