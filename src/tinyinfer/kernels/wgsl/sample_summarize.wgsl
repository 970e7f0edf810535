{# One workgroup for each segment. It leaves the segment's extremes, and the sum of its odds against its best. -#}
% from "common.wgsl" import entry
% set reads_logits, scans = True, False
% include "sampling.wgsl"

{{ entry(threads, workgroups, size) }}
    let row = group / SEGMENTS;
    let first = (group - row * SEGMENTS) * SPAN + thread;
    let heat = bounded_temperature(row);
    var own = NO_EXTREMES;
    % for n in range(per_thread)
    let key{{ n }} = key_of(row, first + {{ n * threads }}u);
    own = joined(own, Extremes(key{{ n }}, first + {{ n * threads }}u, select(NO_EXTREMES.z, key{{ n }}, key{{ n }} > IMPOSSIBLE)));
    % endfor
    let extremes = extremes_of_all(thread, own);

    var own_sum = 0.0;
    % for n in range(per_thread)
    own_sum += odds(key{{ n }}, extremes.x, heat);
    % endfor
    let sum = sum_of_all(thread, own_sum);
    if thread == 0u {
        put(4u * group, extremes.x);
        put(4u * group + 1u, extremes.y);
        put(4u * group + 2u, extremes.z);
        put(4u * group + 3u, bitcast<u32>(sum));
    }
}
