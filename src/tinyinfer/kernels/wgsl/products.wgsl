{# Macros that the templates for matrix products share. #}

{# Leaves `split`, `batch`, `first_row` and `first_quad`. Neighbouring workgroups share their rows of A. #}
% macro product_tile(variant, row_tiles, column_tiles, size)
    let first_quad = group % {{ size(column_tiles) }} * {{ variant.columns // 4 }}u;
    let first_row = group / {{ size(column_tiles) }} % {{ size(row_tiles) }} * {{ variant.rows }}u;
    let layer = group / {{ size(column_tiles * row_tiles) }};
    let split = layer % {{ variant.splits }}u;
    let batch = layer / {{ variant.splits }}u;
% endmacro

{# The loop over the depth. `fetch(step)` loads a step's tiles into the registers `next_a*` and `next_b*`,
   `stash()` moves those to workgroup memory, and the body multiplies them while the next step's load. #}
% macro staged_loop(type, a_registers, b_registers, steps, fetch, stash, b_type=None)
    % for number in range(a_registers)
    var next_a{{ number }} = {{ type }}();
    % endfor
    % for number in range(b_registers)
    var next_b{{ number }} = {{ b_type or type }}();
    % endfor
    let first_step = split * {{ steps }};
{{ fetch("first_step") }}
    for (var step = 1u; step <= {{ steps }}; step++) {
{{ stash() }}        workgroupBarrier();
        if step < {{ steps }} {
{{ fetch("first_step + step") }}        }
{{ caller() }}        workgroupBarrier();
    }
% endmacro
