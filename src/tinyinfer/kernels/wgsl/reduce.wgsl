% from "clusters.wgsl" import joining, opening, each_quad with context
fn combine(a: {{ scalar }}, b: {{ scalar }}) -> {{ scalar }} { return {{ combined }}; }

fn combine_quads(a: {{ quad }}, b: {{ quad }}) -> {{ quad }} {
    return {{ quad }}(combine(a[0], b[0]), combine(a[1], b[1]), combine(a[2], b[2]), combine(a[3], b[3]));
}

{{ joining("cluster_result", "combine", "combine_quads") }}
{{ opening() }}
    let identity = {{ identity }};
    var own = {{ quad }}(identity, identity, identity, identity);
    % call(x, step) each_quad()
        own = combine_quads(own, {{ x }});
    % endcall

    let total = cluster_result(thread, {{ "combine(combine(own[0], own[1]), combine(own[2], own[3]))" if variant.along else "own" }});
    if member == 0u {
        save(split, item, finish(split, item, total));
    }
}
