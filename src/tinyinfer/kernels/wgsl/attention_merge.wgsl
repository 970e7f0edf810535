{# Joins the parts of attention that was split over the keys. Each quad of the result has `slices` threads,
   which take a few parts each, so that all loads are in flight at once. -#}
% from "common.wgsl" import entry
% from "masks.wgsl" import mask_functions
% from "attention_parts.wgsl" import merge, save_result with context
% set tasks = threads // slices
var<workgroup> merged: array<vec4f, {{ 2 * threads }}>;

{{ mask_functions() }}
{{ entry(threads, workgroups, size) }}
    let task = group * {{ tasks }}u + thread % {{ tasks }}u;
    let slice = thread / {{ tasks }}u;
    let quad = task % {{ quads }}u;
    let query = task / {{ quads }}u % {{ size(query_count) }};
    let head = task / {{ quads }}u / {{ size(query_count) }};
    {
    % filter indent(8, first=True)
    % call(n, is_sum) merge(variant.splits // slices)
load_part(head, query, slice + {{ n * slices }}u, {{ "quad + 1u" if is_sum else "0u" }})
    % endcall
    % endfilter
        merged[thread] = vec4f(peak, total, 0.0, 0.0);
        merged[thread + {{ threads }}u] = sum;
    }
    workgroupBarrier();
    if slice == 0u {
    % filter indent(8, first=True)
    % call(n, is_sum) merge(slices)
merged[thread + {{ n * tasks + threads * is_sum }}u]
    % endcall
{{ save_result("query", "quad", "sum", "total", "peak") }}
    % endfilter
    }
}
