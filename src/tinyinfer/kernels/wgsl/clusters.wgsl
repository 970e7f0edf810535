{# How the threads of a reduction share its elements; see `Cluster` in reduce.py. Import it with context. #}
% from "common.wgsl" import entry, cluster_function
% set clusters = threads // variant.members

{# Defines `name(thread, value)`, which joins the values of a cluster: scalars along the axes, else quads. #}
% macro joining(name, combine, combine_quads)
% if variant.along
{{ cluster_function(name, scalar, combine, threads, variant.members, 1, subgroup) }}
% else
{{ cluster_function(name, quad, combine_quads, threads, variant.members, clusters, subgroup) }}
% endif
% endmacro

{# Opens `main`. It leaves `item`, `split`, `member`, and `first`, the thread's first step. #}
% macro opening()
{{ entry(threads, workgroups, size, shuffles=subgroup > 1) }}
    let split = group / {{ size(tiles) }};
    % if variant.along
    let item = group % {{ size(tiles) }} * {{ clusters }}u + thread / {{ variant.members }}u;
    let member = thread % {{ variant.members }}u;
    % else
    let item = group % {{ size(tiles) }} * {{ clusters }}u + thread % {{ clusters }}u;
    let member = thread / {{ clusters }}u;
    % endif
    let first = split * {{ size(rounds * at_once * variant.members) }} + member;
% endmacro

% macro loaded(loader, step)
{{ loader }}({{ "item, " ~ step if variant.along else step ~ ", item" }})
%- endmacro

{# Runs its body on each of the thread's quads: `x`, at `step`. A round's loads all start before its first body. #}
% macro each_quad()
    % if rounds == 1
    {
        let start = first;
    % else
    for (var round = 0u; round < {{ size(rounds) }}; round++) {
        let start = first + round * {{ at_once * variant.members }}u;
    % endif
        % for turn in range(at_once)
        let x{{ turn }} = {{ loaded("load", "start + %du" % (turn * variant.members)) }};
        % endfor
        % for turn in range(at_once)
{{ caller("x%d" % turn, "start + %du" % (turn * variant.members)) | trim | indent(8, true) }}
        % endfor
    }
% endmacro
