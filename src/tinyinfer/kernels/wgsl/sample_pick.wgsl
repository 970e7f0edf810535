{# One workgroup for each row. A thread stands for the segment of its number, or for the bin. -#}
% from "common.wgsl" import entry
% set reads_logits, scans = False, True
% include "sampling.wgsl"

// The tokens with keys from `low` to `high`, which are all in one bin, and the tally of all better tokens.
struct Range { bin: u32, low: u32, high: u32, better: Tally, inside: Tally }

var<workgroup> found: Range;
var<workgroup> counts: array<atomic<u32>, BINS>;
var<workgroup> weights: array<atomic<u32>, BINS>;
var<workgroup> lows: array<atomic<u32>, BINS>;
var<workgroup> highs: array<atomic<u32>, BINS>;
var<workgroup> halves: array<Tally, {{ 2 * threads }}>;  // up to each bin, of the even segments and then of the odd ones
var<workgroup> drawn: Range;
var<workgroup> token: u32;

fn pair(at: u32) -> vec2u {
    let quad = records(at / 4u);
    return select(quad.xy, quad.zw, (at & 2u) != 0u);
}

fn word(at: u32) -> u32 { return select(pair(at).x, pair(at).y, (at & 1u) != 0u); }

fn entry_at(record: u32, place: u32) -> vec2u { return pair(record + ENTRIES + 2u * min(place, SPAN - 1u)); }

fn tally_through(bin: u32) -> Tally { return halves[bin] + halves[BINS + bin]; }

fn tally_before(record: u32, bin: u32) -> Tally {
    return pair(record + TALLIES + 2u * (max(bin, 1u) - 1u)) * u32(bin > 0u);
}

{# Runs its body on the entries from `start` to `end`. It loads eight at a time, to wait for memory less often. #}
% macro each_entry(start, end)
    for (var place = select({{ end }}, {{ start }} & ~1u, {{ start }} < {{ end }}); place < {{ end }}; place += 8u) {
        % for n in range(4)
        let two{{ n }} = records((record + ENTRIES) / 4u + min(place + {{ 2 * n }}u, {{ end }} - 1u) / 2u);
        % endfor
        % for n in range(8)
        if (place + {{ n }}u >= {{ start }}) & (place + {{ n }}u < {{ end }}) {
            let entry = two{{ n // 2 }}.{{ "zw" if n % 2 else "xy" }};
            {{ caller() | trim | indent(12) }}
        }
        % endfor
    }
% endmacro

// Counts an entry in its part of the range, if it lies there. A part has 2^shift keys.
fn tally(entry: vec2u, range: Range, shift: u32) {
    if (entry.x < range.low) | (entry.x > range.high) { return; }
    let part = (range.high - entry.x) >> shift;
    atomicAdd(&counts[part], 1u);
    atomicAdd(&weights[part], entry.y);
    atomicMin(&lows[part], entry.x);
    atomicMax(&highs[part], entry.x);
}

// Whether the count or the weight of `wanted` is first reached between these two tallies.
fn reaches(before: Tally, after: Tally, wanted: Tally) -> bool {
    return all(before < wanted) & any(after >= wanted);
}

// Narrows a bin down to the key at which `wanted` is reached, by a radix selection. Each pass splits the
// range of keys into up to BINS parts.
fn narrow(thread: u32, record: u32, wanted: Tally) {
    let bin = workgroupUniformLoad(&found).bin;
    let start = tally_before(record, bin).x;
    let end = select(0u, tally_before(record, bin + 1u).x, thread < SEGMENTS);
    var own = NO_EXTREMES;
    % call each_entry("start", "end")
    own = Extremes(max(own.x, entry.x), 0u, min(own.z, entry.x));
    % endcall
    let extremes = extremes_of_all(thread, own);
    if thread == 0u {
        found.low = extremes.z;
        found.high = extremes.x;
    }
    loop {
        atomicStore(&counts[thread], 0u);
        atomicStore(&weights[thread], 0u);
        atomicStore(&lows[thread], 0xffffffffu);
        atomicStore(&highs[thread], 0u);
        let range = workgroupUniformLoad(&found);
        if range.low == range.high { break; }

        let shift = firstLeadingBit(((range.high - range.low) / (BINS / 2u)) | 1u);
        % call each_entry("start", "end")
        tally(entry, range, shift);
        % endcall
        workgroupBarrier();
        let inside = Tally(atomicLoad(&counts[thread]), atomicLoad(&weights[thread]));
        let better = range.better + scan(thread, inside).before;
        if reaches(better, better + inside, wanted) {
            found = Range(bin, atomicLoad(&lows[thread]), atomicLoad(&highs[thread]), better, inside);
        }
    }
}

// An entry's part in a sum of the weight above `key` and the number of ties with it.
fn against(entry: vec2u, key: u32) -> vec2u { return vec2u(select(0u, entry.y, entry.x > key), u32(entry.x == key)); }

// The weight that is kept of such a sum, where `ties` are kept at most, each of this weight.
fn kept_weight(sum: vec2u, ties: vec2u) -> u32 { return sum.x + min(sum.y, ties.x) * ties.y; }

{{ entry(threads, workgroups, size) }}
    let row = group;
    let extremes = extremes_of_all(thread, extremes_of_segment(row, thread));
    if uniformly(thread, is_greedy(row) | (extremes.x <= IMPOSSIBLE)) {
        if thread == 0u { save(row, finish(row, i32(extremes.y))); }
        return;
    }

    let first_record = row * SEGMENTS * RECORD;
    let record = first_record + min(thread, SEGMENTS - 1u) * RECORD;
    let is_segment = u32(thread < SEGMENTS);
    let own_likely = word(record + LIKELY) * is_segment;

    // A thread adds up two bins, in every other segment.
    var two_bins = vec4u(0u);
    for (var segment = thread / (BINS / 2u); segment < SEGMENTS; segment += 32u) {
        let first = (first_record + TALLIES) / 4u + (thread & (BINS / 2u - 1u));
        % for n in range(0, [segments, 32] | min, 2)
        two_bins += records(first + min(segment + {{ n }}u, SEGMENTS - 1u) * (RECORD / 4u)) * u32(segment + {{ n }}u < SEGMENTS);
        % endfor
    }
    halves[2u * thread] = two_bins.xy;
    halves[2u * thread + 1u] = two_bins.zw;
    let likely = scan(thread, vec2u(own_likely, 0u)).all.x;
    let through_bin = tally_through(thread);
    let before_bin = tally_through(max(thread, 1u) - 1u) * u32(thread > 0u);

    // Each filter keeps the tokens above some key, and the first few with that key.
    var kept = tally_through(BINS - 1u);
    var cut = Range(BINS - 1u, MASKED, MASKED, kept, Tally(0u));
    var ties = vec2u(0u);
    for (var stage = 0u; stage < 3u; stage++) {
        var wanted = Tally(0xffffffffu);
        if stage == 0u && top_k(row) >= 1.0 { wanted.x = u32(min(top_k(row), {{ vocabulary }}.0)); }
        if stage == 1u && top_p(row) < 1.0 { wanted.y = max(u32(ceil(max(top_p(row), 0.0) * f32(kept.y))), 1u); }
        if stage == 2u { wanted.x = max(likely, 1u); }
        if uniformly(thread, any(wanted < kept)) {
            if reaches(before_bin, through_bin, wanted) {
                found = Range(thread, 0u, 0u, before_bin, through_bin - before_bin);
            }
            narrow(thread, record, wanted);
            cut = found;
            let weight = cut.inside.y / cut.inside.x;
            ties = vec2u(min(cut.inside.x, (wanted.y - cut.better.y - 1u) / weight + 1u), weight);
            kept = cut.better + Tally(ties.x, ties.x * weight);
        }
    }

    // The draw falls in one segment,
    let start = tally_before(record, cut.bin) * is_segment;
    let end = tally_before(record, cut.bin + 1u).x * is_segment;
    var own = vec2u(start.y, 0u);
    % call each_entry("start.x", "end")
    own += against(entry, cut.low);
    % endcall
    let sums = scan(thread, own);
    let total = kept_weight(sums.all, ties);
    let goal = min(u32(clamp(draw(row), 0.0, 1.0) * f32(total)), total - 1u);
    if kept_weight(sums.before, ties) <= goal && goal < kept_weight(sums.before + own, ties) {
        drawn = Range(thread, 0u, 0u, sums.before, own);
    }
    if thread == 0u { token = extremes.y; }
    workgroupBarrier();

    // and there on one token.
    let segment = drawn.bin;
    let drawn_record = first_record + segment * RECORD;
    own = vec2u(0u);
    % for n in range(per_thread)
    let place{{ n }} = word(drawn_record + PLACES + thread * {{ per_thread }}u + {{ n }}u);
    own += against(entry_at(drawn_record, place{{ n }}), cut.low) * u32(place{{ n }} < SPAN);
    let through{{ n }} = own;
    % endfor
    let before = drawn.better + scan(thread, own).before;
    if kept_weight(before, ties) <= goal && goal < kept_weight(before + own, ties) {
        token = segment * SPAN + thread * {{ per_thread }}u;
        % for n in range(per_thread - 1)
        token += u32(kept_weight(before + through{{ n }}, ties) <= goal);
        % endfor
    }
    workgroupBarrier();
    if thread == 0u { save(row, finish(row, i32(token))); }
}
