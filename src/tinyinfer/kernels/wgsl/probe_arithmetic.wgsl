{# Multiply-adds alone, in enough independent chains that one workgroup keeps a whole core busy. -#}
% from "common.wgsl" import entry
@group(0) @binding(0) var<storage, read_write> result: array<vec4f>;
{{ entry(threads, 1, None) }}
    let factor = result[thread];
    % for chain in range(chains)
    var sum{{ chain }} = factor + {{ chain }}.0;
    % endfor
    for (var turn = 0u; turn < {{ turns }}u + opaque_zero; turn++) {
        % for _ in range(steps)
        % for chain in range(chains)
        sum{{ chain }} = fma(sum{{ chain }}, factor, sum{{ chain }});
        % endfor
        % endfor
    }
    if opaque_zero != 0u { result[thread] = sum{{ range(chains) | join(" + sum") }}; }
}
