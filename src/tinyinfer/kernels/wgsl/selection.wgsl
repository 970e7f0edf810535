{# Selects the smallest entries of each segment of a row, in order. `TopK` and `DistanceTable` share it.

   The template that includes it defines `candidate(segment, at) -> Entry`, which gives NOTHING past the end
   of the row, and `keep(segment, rank, entry)`, which is called for the ranks below `width`. -#}
% from "common.wgsl" import entry, entry_order
% set slots, span, kept = variant.slots, variant.span, variant.kept
{{ entry_order(key_words) }}
var<workgroup> entries: array<array<u32, {{ slots }}>, {{ key_words + 1 }}>;

fn entry_at(at: u32) -> Entry { return Entry(entries[0][at], entries[1][at]{{ ", entries[2][at]" if key_words == 2 }}); }

fn set_entry(at: u32, entry: Entry) {
    % for word in range(key_words + 1)
    entries[{{ word }}][at] = entry.{{ "xyz"[word] }};
    % endfor
}

fn compare_and_swap(first: u32, second: u32) {
    let a = entry_at(first);
    let b = entry_at(second);
    if precedes(b, a) {
        set_entry(first, b);
        set_entry(second, a);
    }
}

{{ entry(threads, workgroups, size) }}
    let first_segment = group * {{ slots // span }}u;
    for (var at = thread; at < {{ slots }}u; at += {{ threads }}u) {
        set_entry(at, candidate(min(first_segment + at / {{ span }}u, {{ size(segments) }} - 1u), at % {{ span }}u));
    }
    workgroupBarrier();

    // A bitonic sort in which a run keeps only its first {{ kept }}. Keeping one, it is a plain reduction.
    // Lengths are powers of two, so masks take the place of remainders, which cost about 20 instructions.
    for (var run = 2u; run <= {{ span }}u; run *= 2u) {
        let incoming = min(run / 2u, {{ kept }}u);
        for (var pair = thread; pair < {{ slots }}u / run * incoming; pair += {{ threads }}u) {
            let within = pair & (incoming - 1u);
            let start = (pair - within) * (run / incoming);
            compare_and_swap(start + within, start + run / 2u + incoming - 1u - within);
        }
        workgroupBarrier();
        % if kept > 1
        let pairs = min(run, {{ kept }}u) / 2u;
        for (var gap = incoming / 2u; gap > 0u; gap /= 2u) {
            for (var pair = thread; pair < {{ slots }}u / run * pairs; pair += {{ threads }}u) {
                let within = pair & (pairs - 1u);
                let first = (pair - within) * (run / pairs) + 2u * within - (within & (gap - 1u));
                compare_and_swap(first, first + gap);
            }
            workgroupBarrier();
        }
        % endif
    }

    for (var at = thread; at < {{ slots // span * kept }}u; at += {{ threads }}u) {
        let segment = at / {{ kept }}u;
        let rank = at % {{ kept }}u;
        if first_segment + segment < {{ size(segments) }} && rank < {{ size(width) }} {
            keep(first_segment + segment, rank, entry_at(segment * {{ span }}u + rank));
        }
    }
}
