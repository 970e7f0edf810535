{# A matrix product on register tiles. Each step stages a tile of A and one of B in workgroup memory, and each
   thread adds their product into its own few rows and quads. Those lie spread over the tile, so that
   neighbouring threads read neighbouring memory. -#}
% from "common.wgsl" import entry, share
% from "products.wgsl" import product_tile, staged_loop
% set v = variant
% set depth_quads, column_quads, own_quads = v.depth // 4, v.columns // 4, v.own_columns // 4
% set threads_down, threads_across = v.rows // v.own_rows, v.columns // v.own_columns
% set slice_quads = depth_quads // v.slices
{# A is fetched by the quad or, if it is to be transposed, by four quads one above the other. #}
% set stacked = 4 if v.transposes_a else 1
% set a_items, b_items = v.rows * depth_quads // stacked, v.depth * column_quads
{# An operand that is `in_halves` is unpacked only as it is staged, so that nothing waits for its load. #}
% macro floats(operand, number)
% set next = "next_" ~ operand ~ number
{{ "vec4f(unpack2x16float(%s.x), unpack2x16float(%s.y))" % (next, next) if operand in in_halves else next }}
%- endmacro
% macro register(operand)
{{ "vec2u" if operand in in_halves else "vec4f" }}
%- endmacro
% macro fetch(step)
% call(turn, at) share(a_items, threads)
% for row in range(stacked)
next_a{{ turn * stacked + row }} = load_a(batch, first_row + {{ at }} / {{ depth_quads }}u * {{ stacked }}u + {{ row }}u, {{ step }}, {{ at }} % {{ depth_quads }}u);
% endfor
% endcall
% call(turn, at) share(b_items, threads)
next_b{{ turn }} = load_b(batch, {{ step }}, {{ at }} / {{ column_quads }}u, first_quad + {{ at }} % {{ column_quads }}u);
% endcall
% endmacro
% macro stash()
% call(turn, at) share(a_items, threads)
% if v.transposes_a
let by_depth{{ turn }} = transpose(mat4x4f({% for row in range(4) %}{{ floats("a", 4 * turn + row) }}{{ ", " if not loop.last }}{% endfor %}));
% for k in range(4)
tiles[{{ at }} % {{ depth_quads }}u * {{ v.a_stride }}u + {{ k * v.rows // 4 }}u + {{ at }} / {{ depth_quads }}u] = by_depth{{ turn }}[{{ k }}];
% endfor
% else
tiles[{{ at }} / {{ depth_quads }}u * {{ v.a_stride }}u + {{ at }} % {{ depth_quads }}u] = {{ floats("a", turn) }};
% endif
% endcall
% call(turn, at) share(b_items, threads)
tiles[{{ v.a_quads }}u + {{ at }}] = {{ floats("b", turn) }};
% endcall
% endmacro
{# Where the thread's `row`th row and `quad`th quad lie in the product. #}
% macro place(row, quad)
split, batch, first_row + (down + {{ row }} / {{ stacked }}u * {{ threads_down }}u) * {{ stacked }}u + {{ row }} % {{ stacked }}u, first_quad + across + {{ quad }} * {{ threads_across }}u
%- endmacro
var<workgroup> tiles: array<vec4f, {{ v.workgroup_bytes // 16 }}>;

{{ entry(threads, workgroups, size) }}
{{ product_tile(v, row_tiles, column_tiles, size) }}
    {# Threads that run together cover a block eight wide and not a strip, and so share more of their loads. #}
    % set wide = [threads_across, 8] | min
    let across = thread % {{ wide }}u + thread % {{ v.slice_threads }}u / {{ wide * threads_down }}u * {{ wide }}u;
    let down = thread / {{ wide }}u % {{ threads_down }}u;
    let slice = thread / {{ v.slice_threads }}u % {{ v.slices }}u;
    % if v.transposes_a
    let a_at = down + slice * {{ slice_quads * v.a_stride }}u;
    % else
    let a_at = down * {{ v.a_stride }}u + slice * {{ slice_quads }}u;
    % endif
    let b_at = {{ v.a_quads }}u + slice * {{ slice_quads * v.columns }}u + across;

    % for row in range(v.own_rows)
    % for quad in range(own_quads)
    var sum{{ row }}_{{ quad }} = vec4f();
    % endfor
    % endfor

% call staged_loop(register("a"), stacked * -(-a_items // threads), -(-b_items // threads), size(steps), fetch, stash, register("b"))
        % for k_quad in range(slice_quads if unrolls else 1)
        % if unrolls
        {
        % else
        for (var k_quad = 0u; k_quad < {{ slice_quads }}u; k_quad++) {
            let a_at = a_at + k_quad * {{ v.a_stride if v.transposes_a else 1 }}u;
            let b_at = b_at + k_quad * {{ v.columns }}u;
        % endif
            % for row in range(v.own_rows) if not v.transposes_a
            let a{{ row }} = tiles[a_at + {{ row * threads_down * v.a_stride + k_quad }}u];
            % endfor
            % for k in range(4)
            % for four in range(v.own_rows // 4) if v.transposes_a
            let a{{ k }}_{{ four }} = tiles[a_at + {{ k_quad * v.a_stride + k * v.rows // 4 + four * threads_down }}u];
            % endfor
            % for quad in range(own_quads)
            let b{{ k }}_{{ quad }} = tiles[b_at + {{ (4 * k_quad + k) * column_quads + quad * threads_across }}u];
            % endfor
            % for row in range(v.own_rows)
            % set a = "a%d_%d[%d]" % (k, row // 4, row % 4) if v.transposes_a else "a%d[%d]" % (row, k)
            % for quad in range(own_quads)
            sum{{ row }}_{{ quad }} = fma(vec4f({{ a }}), b{{ k }}_{{ quad }}, sum{{ row }}_{{ quad }});
            % endfor
            % endfor
            % endfor
        }
        % endfor
% endcall

    % if v.slices == 1 and not unrolls
    var sums = array(
        % for number in range(v.own_rows * own_quads)
        sum{{ number // own_quads }}_{{ number % own_quads }},
        % endfor
    );
    for (var number = 0u; number < {{ v.own_rows * own_quads }}u; number++) {
        let row = number / {{ own_quads }}u;
        let quad = number % {{ own_quads }}u;
        save({{ place("row", "quad") }}, finish({{ place("row", "quad") }}, sums[number]));
    }
    % elif v.slices == 1
    % for row in range(v.own_rows)
    % for quad in range(own_quads)
    let result{{ row }}_{{ quad }} = finish({{ place(row ~ "u", quad ~ "u") }}, sum{{ row }}_{{ quad }});
    % endfor
    % endfor
    % for row in range(v.own_rows)
    % for quad in range(own_quads)
    save({{ place(row ~ "u", quad ~ "u") }}, result{{ row }}_{{ quad }});
    % endfor
    % endfor
    % else
    // The slices add up their sums, a few at a time. Each slice finishes one of those.
    % for first in range(0, v.own_rows * own_quads, v.sums_at_once)
    % if not loop.first
    workgroupBarrier();
    % endif
    % for number in range(first, first + v.sums_at_once)
    tiles[{{ loop.index0 * threads }}u + thread] = sum{{ number // own_quads }}_{{ number % own_quads }};
    % endfor
    workgroupBarrier();
    if slice < {{ v.sums_at_once }}u {
        let parts = slice * {{ threads }}u + thread % {{ v.slice_threads }}u;
        var total = tiles[parts];
        % for other in range(1, v.slices)
        total += tiles[parts + {{ other * v.slice_threads }}u];
        % endfor
        let row = ({{ first }}u + slice) / {{ own_quads }}u;
        let quad = ({{ first }}u + slice) % {{ own_quads }}u;
        save({{ place("row", "quad") }}, finish({{ place("row", "quad") }}, total));
    }
    % endfor
    % endif
}
