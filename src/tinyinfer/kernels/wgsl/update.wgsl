{# Each thread writes one element or quad. A position before the first row wraps around, and so is dropped too. -#}
% from "common.wgsl" import task_entry
{{ task_entry(threads, workgroups, tasks, size) }}
    let row = task / {{ size(width) }};
    let position = u32(start_of(task / {{ size(item) }})) + row % {{ size(length) }};
    let first_row = {{ "row / %s * %s" % (size(length), size(room)) if has_outer_axes else "0u" }};
    let value = rows(task);
    if position < {{ size(room) }} {
        {{ put }}((first_row + position) * {{ size(width) }} + task % {{ size(width) }}, value);
    }
}
