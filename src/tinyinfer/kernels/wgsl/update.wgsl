{# Each thread writes one element. A position before the first row wraps around, and so is dropped too. -#}
% from "common.wgsl" import task_entry
{{ task_entry(threads, workgroups, tasks, size) }}
    let row = task / {{ size(width) }};
    let position = u32(start_of(task / {{ size(item) }})) + row % {{ size(length) }};
    let value = rows(task);
    if position < {{ size(room) }} {
        put((row / {{ size(length) }} * {{ size(room) }} + position) * {{ size(width) }} + task % {{ size(width) }}, value);
    }
}
