% from "common.wgsl" import entry, cluster_function
% set clusters = threads // variant.members
% macro term(turn)
% set step = "member + " ~ turn ~ " * " ~ variant.members ~ "u"
{{ "load(item, " ~ step ~ ")" if variant.along else "load(" ~ step ~ ", item)" }}
%- endmacro
fn combine(a: {{ scalar }}, b: {{ scalar }}) -> {{ scalar }} { return {{ combined }}; }

fn combine_quads(a: {{ quad }}, b: {{ quad }}) -> {{ quad }} {
    return {{ quad }}(combine(a[0], b[0]), combine(a[1], b[1]), combine(a[2], b[2]), combine(a[3], b[3]));
}

% if variant.along
{{ cluster_function("cluster_result", scalar, "combine", threads, variant.members, 1, subgroup) }}
% else
{{ cluster_function("cluster_result", quad, "combine_quads", threads, variant.members, clusters) }}
% endif
{{ entry(threads, workgroups, size, shuffles=variant.along and subgroup > 1) }}
    % if variant.along
    let item = group * {{ clusters }}u + thread / {{ variant.members }}u;
    let member = thread % {{ variant.members }}u;
    % else
    let item = group * {{ clusters }}u + thread % {{ clusters }}u;
    let member = thread / {{ clusters }}u;
    % endif

    var own = {{ term("0u") }};
    % if turns is integer and turns <= 16
    % for turn in range(1, turns)
    own = combine_quads(own, {{ term(turn ~ "u") }});
    % endfor
    % else
    for (var turn = 1u; turn < {{ size(turns) }}; turn++) {
        own = combine_quads(own, {{ term("turn") }});
    }
    % endif

    let total = cluster_result(thread, {{ "combine(combine(own[0], own[1]), combine(own[2], own[3]))" if variant.along else "own" }});
    if member == 0u {
        save(item, finish(item, total));
    }
}
