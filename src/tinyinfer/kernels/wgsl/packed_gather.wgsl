{# Each thread decodes one group of one row. -#}
% from "common.wgsl" import task_entry
% from "packed.wgsl" import weight_functions with context
{{ weight_functions(weights, "floats") }}
{{ task_entry(threads, workgroups, tasks, size) }}
    let row = task / {{ groups }}u;
    let at = task % {{ groups }}u;
    let quads = quads_of(0u, fetch(0u, u32(clamp(index_at(row), 0, {{ last }})), at), at);
    % for n in range(8)
    save(row, at * 8u + {{ n }}u, finish(row, at * 8u + {{ n }}u, quads[{{ n }}]));
    % endfor
}
