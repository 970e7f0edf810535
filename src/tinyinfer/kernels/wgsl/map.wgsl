% from "common.wgsl" import entry, task_entry
% if turns == 1
{{ task_entry(threads, workgroups, quads, size) }}
    save(task, finish(task));
% else
{{ entry(threads, workgroups, size) }}
    let first = group * {{ threads * turns }}u + thread;
    % for turn in range(turns)
    let result{{ turn }} = finish(first + {{ turn * threads }}u);
    % endfor
    % for turn in range(turns)
    save(first + {{ turn * threads }}u, result{{ turn }});
    % endfor
% endif
}
