% from "common.wgsl" import entry, cluster_function
% from "products.wgsl" import product_tile
% set quads = variant.columns // 4
fn plus(a: vec4f, b: vec4f) -> vec4f { return a + b; }

{{ cluster_function("cluster_total", "vec4f", "plus", variant.threads, variant.slices, quads, subgroup) }}
{{ entry(variant.threads, workgroups, size, shuffles=subgroup > quads) }}
{{ product_tile(variant, row_tiles, column_tiles, size) }}
    let quad = first_quad + thread % {{ quads }}u;
    let slice = thread / {{ quads }}u;

    % for row in range(variant.rows)
    var sum{{ row }} = vec4f();
    % endfor
    for (var step = split * {{ size(steps) }}; step < (split + 1u) * {{ size(steps) }}; step++) {
        let b = mat4x4f(
            % for k in range(4)
            load_b(batch, step, slice * 4u + {{ k }}u, quad),
            % endfor
        );
        % for row in range(variant.rows)
        sum{{ row }} += b * load_a(batch, first_row + {{ row }}u, step, slice);
        % endfor
    }

    % for row in range(variant.rows)
    % if not loop.first
    workgroupBarrier();
    % endif
    sum{{ row }} = cluster_total(thread, sum{{ row }});
    % endfor
    if slice == 0u {
        % for row in range(variant.rows)
        % set place = "split, batch, first_row + " ~ row ~ "u, quad"
        save({{ place }}, finish({{ place }}, sum{{ row }}));
        % endfor
    }
}
