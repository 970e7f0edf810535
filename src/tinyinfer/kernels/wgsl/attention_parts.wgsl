{# Attention that is split over the keys. The blocks of keys are dealt out to the splits in turn, so that all
   have a like share of any length. For each query, a split leaves a *part*: a quad that begins with its peak
   score and its total weight, and then its weighted sums of the values. Where that total is 0, it leaves no sums.

   Import these macros `with context`. #}
% from "masks.wgsl" import sink_weight, weighted_mean with context

% macro headroom()
const HEADROOM = 8.0;  // how far a score may pass its peak; e to this power fits in half precision
% endmacro

{# Leaves the workgroup's `split` and `head`, and `tile` for `query_tile`. The first splits start first. #}
% macro find_tile()
    % if variant.splits > 1
    let split = group / {{ size(tiles) }};
    % endif
    let tile = group{{ " % " ~ size(tiles) if variant.splits > 1 }};
    let head = tile / {{ size(query_tiles) }};
%- endmacro

{# Stores a quad of one query's result, given what all of its keys add up to. #}
% macro save_result(query, quad, sum, total, peak)
let all_weights = {{ total }}{{ " + " ~ sink_weight(query, peak) if "sinks" in op.extras }};
let mean = {{ weighted_mean(sum, "all_weights") }};
save(head, {{ query }}, {{ quad }}, finish(head, {{ query }}, {{ quad }}, mean));
%- endmacro

{# The same, or if the keys are split, a quad of the workgroup's part. #}
% macro save_sums(query, quad, sum, total, peak)
% if variant.splits == 1
{{ save_result(query, quad, sum, total, peak) }}
%- else
if {{ quad }} == 0u { save(head, {{ query }}, split, 0u, vec4f({{ peak }}, {{ total }}, 0.0, 0.0)); }
if !({{ total }} == 0.0) { save(head, {{ query }}, split, {{ quad }} + 1u, {{ sum }}); }
%- endif
% endmacro

{# Leaves the `peak`, `total` and `sum` of `count` parts. The body gives the first quad of part `n` if `is_sum`
   is false, and else its sums. #}
% macro merge(count)
% for n in range(count)
let first{{ n }} = {{ caller(n, false) | trim }};
let sums{{ n }} = {{ caller(n, true) | trim }};
% endfor
var peak = first0.x;
% for n in range(1, count)
peak = max(peak, first{{ n }}.x);
% endfor
var total = 0.0;
var sum = vec4f();
% for n in range(count)
let share{{ n }} = exp(first{{ n }}.x - peak);
total += share{{ n }} * first{{ n }}.y;
sum += share{{ n }} * select(sums{{ n }}, vec4f(), first{{ n }}.y == 0.0);
% endfor
% endmacro
