{# Each thread reads 16 bytes and writes them back. -#}
% from "common.wgsl" import entry
@group(0) @binding(0) var<storage, read_write> result: array<vec4f>;
{{ entry(threads, 1, None) }}
    result[group * {{ threads }}u + thread] += 1.0;
}
