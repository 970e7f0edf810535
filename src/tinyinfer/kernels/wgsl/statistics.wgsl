{# A norm's statistics in one pass. Each thread sums deviations from its own first element, its *pivot*, so that
   a large mean costs no digits. Once the cluster knows the mean, each moves its sum of squares there.

   With `is_weighted`, each element is the mean of a part, which has a count and a sum of squares of its own. -#}
% from "clusters.wgsl" import joining, opening, each_quad, loaded with context
% set type, lanes = ("f32", 4) if variant.along else ("vec4f", 1)
% set of_thread = "dot(%s, vec4f(1.0))" if variant.along else "%s"
fn plus(a: {{ type }}, b: {{ type }}) -> {{ type }} { return a + b; }

{{ joining("cluster_total", "plus", "plus") }}
{{ joining("cluster_squares", "plus", "plus") }}
% if is_weighted
fn count_at(step: u32, item: u32) -> vec4f { return {{ loaded("load_counts", "step") }}; }
% elif variant.along
fn count_at(step: u32, item: u32) -> vec4f { return vec4f(vec4u(0u, 1u, 2u, 3u) + 4u * step < vec4u({{ size(length) }})); }
% else
fn count_at(step: u32, item: u32) -> vec4f { return vec4f(f32(step < {{ size(length) }})); }
% endif

{{ opening() }}
    let pivot = {{ loaded("load", "first") }};
    var counts = vec4f();
    var sums = vec4f();
    var squares = vec4f();
    % call(x, step) each_quad()
{
    let count = count_at({{ step }}, item);
    let deviation = count * ({{ x }} - pivot);
    counts += count;
    sums += deviation;
    squares += deviation * ({{ x }} - pivot){{ " + " ~ loaded("load_squares", step) if is_weighted }};
}
    % endcall

    % if variant.splits == 1
    let count = f32({{ size(full_length) }});
    % else
    let share = {{ size(rounds * at_once * variant.members * lanes) }};
    let count = f32(min(share, {{ size(length) }} - min(split * share, {{ size(length) }})));
    % endif
    let mean = cluster_total(thread, {{ of_thread % "counts * pivot + sums" }}) / max(count, 1.0);
    let shift = mean - pivot;
    let total = cluster_squares(thread, {{ of_thread % "squares + shift * (counts * shift - 2.0 * sums)" }});
    if member == 0u {
        // Rounding may leave the total just below 0. A `max` with 0 would also drop a NaN.
        % set scale = "inverseSqrt(abs(total) / count + %s)" % epsilon
        % for value in (["mean", scale] if variant.splits == 1 else ["mean", "total", type ~ "(count)"])
        save({{ loop.index0 }}u, split, item, finish({{ loop.index0 }}u, split, item, {{ value }}));
        % endfor
    }
}
