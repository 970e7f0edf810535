{# One workgroup for each segment. It writes the segment's record, by a counting sort. -#}
% from "common.wgsl" import entry
% set reads_logits, scans = True, True
% include "sampling.wgsl"

const TOTAL_WEIGHT = 4e9;  // of a row; with rounding it stays below 2^32
const MAX_GAP = 23.0;  // a token that many temperatures below the best one has a weight of 0

var<workgroup> counts: array<atomic<u32>, BINS>;
var<workgroup> weights: array<atomic<u32>, BINS>;
var<workgroup> starts: array<u32, BINS>;
var<workgroup> likely: atomic<u32>;
var<workgroup> bests: array<u32, {{ threads }}>;  // of each segment
var<workgroup> floor_key: atomic<u32>;

{{ entry(threads, workgroups, size) }}
    let row = group / SEGMENTS;
    let record = group * RECORD;
    atomicStore(&counts[thread], 0u);
    atomicStore(&weights[thread], 0u);
    if thread == 0u {
        atomicStore(&likely, 0u);
        atomicStore(&floor_key, MASKED);
    }
    if uniformly(thread, is_greedy(row)) { return; }

    % for n in range(per_thread)
    let key{{ n }} = key_of(row, (group - row * SEGMENTS) * SPAN + thread + {{ n * threads }}u);
    % endfor
    let heat = bounded_temperature(row);
    let min_odds = min(min_p(row), 1.0);
    let own = extremes_of_segment(row, thread);
    let own_sum = bitcast<f32>(summaries(4u * (row * SEGMENTS + min(thread, SEGMENTS - 1u)) + 3u));
    bests[thread] = select(MASKED, own.x, thread < SEGMENTS);
    let extremes = extremes_of_all(thread, own);

    // Top-k drops all that is worse than the best tokens of k segments. With a small k that is nearly all.
    if thread < SEGMENTS && top_k(row) >= 1.0 && top_k(row) <= f32(SEGMENTS) {
        var as_good = 0u;
        for (var other = 0u; other < SEGMENTS; other += 8u) {
            % for n in range(8)
            as_good += u32(bests[other + {{ n }}u] >= own.x);
            % endfor
        }
        if f32(as_good) >= top_k(row) { atomicMax(&floor_key, own.x); }
    }
    let sum = sum_of_all(thread, select(0.0, own_sum * odds(own.x, extremes.x, heat), thread < SEGMENTS));
    let best_weight = TOTAL_WEIGHT / max(sum, 1.0);

    // The bins divide the logits that have a weight evenly, so that flat rows spread over them too.
    let best = logit_of(extremes.x);
    let worst = max(extremes.z, atomicLoad(&floor_key));
    let reach = clamp(best - logit_of(worst), {{ min_temperature }}, MAX_GAP * heat);
    let bins_per_logit = f32(BINS) / reach;
    var own_likely = 0u;
    % for n in range(per_thread)
    let odds{{ n }} = odds(key{{ n }}, extremes.x, heat);
    let weight{{ n }} = select(0u, u32(round(odds{{ n }} * best_weight)), key{{ n }} >= worst);
    let bin{{ n }} = min(u32(clamp(best - logit_of(key{{ n }}), 0.0, reach) * bins_per_logit), BINS - 1u);
    var rank{{ n }} = 0u;
    if weight{{ n }} > 0u {
        rank{{ n }} = atomicAdd(&counts[bin{{ n }}], 1u);
        atomicAdd(&weights[bin{{ n }}], weight{{ n }});
        own_likely += u32(odds{{ n }} >= min_odds);
    }
    % endfor
    if own_likely > 0u { atomicAdd(&likely, own_likely); }
    workgroupBarrier();

    let tally = Tally(atomicLoad(&counts[thread]), atomicLoad(&weights[thread]));
    let before = scan(thread, tally).before;
    starts[thread] = before.x;
    put(record + TALLIES + 2u * thread, before.x + tally.x);
    put(record + TALLIES + 2u * thread + 1u, before.y + tally.y);
    if thread == 0u { put(record + LIKELY, atomicLoad(&likely)); }
    workgroupBarrier();

    % for n in range(per_thread)
    let place{{ n }} = select(SPAN, starts[bin{{ n }}] + rank{{ n }}, weight{{ n }} > 0u);
    put(record + PLACES + thread + {{ n * threads }}u, place{{ n }});
    if place{{ n }} < SPAN {
        put(record + ENTRIES + 2u * place{{ n }}, key{{ n }});
        put(record + ENTRIES + 2u * place{{ n }} + 1u, weight{{ n }});
    }
    % endfor
}
