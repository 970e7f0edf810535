{# What the three kernels of sampling share. `reads_logits` and `scans` say which parts one needs. -#}
{# Defines `name(thread, value)`, which gives each thread the `combine` of all their values. Only 16 threads
   do the first round: where many workgroups share a core, reads of workgroup memory are the limit. #}
% macro reduction(name, type, combine)
var<workgroup> {{ name }}_values: array<{{ type }}, {{ threads }}>;
var<workgroup> {{ name }}_parts: array<{{ type }}, 16>;
fn {{ name }}(thread: u32, own: {{ type }}) -> {{ type }} {
    {{ name }}_values[thread] = own;
    workgroupBarrier();
    if thread < 16u {
        var part = own;
        % for other in range(16, threads, 16)
        part = {{ combine }}(part, {{ name }}_values[thread + {{ other }}u]);
        % endfor
        {{ name }}_parts[thread] = part;
    }
    workgroupBarrier();
    var whole = {{ name }}_parts[0];
    % for other in range(1, 16)
    whole = {{ combine }}(whole, {{ name }}_parts[{{ other }}]);
    % endfor
    return whole;
}
% endmacro
const SPAN = {{ per_thread * threads }}u;  // tokens in a segment
const SEGMENTS = {{ segments }}u;
const BINS = {{ threads }}u;

// A tally is a count of tokens and the sum of their weights.
alias Tally = vec2u;

// A segment's record, in words. Tokens whose weight is 0 have no entry, nor have some that top-k drops.
const RECORD = {{ record }}u;
const TALLIES = 0u;  // for each bin, the tally of it and all better ones
const ENTRIES = 2u * BINS;  // for each token, bin by bin, its key and its weight
const PLACES = ENTRIES + 2u * SPAN;  // for each token in order, which entry it has, or SPAN
const LIKELY = PLACES + SPAN;  // how many tokens pass min-p

// Keys compare as logits do. These two are below those of all numbers.
const MASKED = 0u;
const IMPOSSIBLE = 1u;  // NaN or -inf

% for name in setting_names
fn {{ name }}(row: u32) -> f32 { return settings(row * {{ loop.length }}u + {{ loop.index0 }}u); }
% endfor

fn is_greedy(row: u32) -> bool { return !(temperature(row) >= {{ min_temperature }}); }

% if reads_logits
fn key_of(row: u32, token: u32) -> u32 {
    let inside = min(token, {{ vocabulary - 1 }}u);
    let word = allowed(row * {{ (vocabulary + 31) // 32 }}u + inside / 32u);
    let given = bitcast<u32>(logits(row * {{ vocabulary }}u + inside));
    let bits = select(given, 0u, given == 0x80000000u);  // -0 ties with 0
    let key = select(bits | 0x80000000u, ~bits, bits >= 0x80000000u);
    let is_allowed = (token == inside) & (((word >> (inside & 31u)) & 1u) == 1u);
    return select(MASKED, select(IMPOSSIBLE, key, (key >= 0x00800000u) & (key <= 0xff800000u)), is_allowed);
}

fn logit_of(key: u32) -> f32 {
    let finite = clamp(key, 0x00800000u, 0xff7fffffu);
    let logit = bitcast<f32>(select(~finite, finite & 0x7fffffffu, finite >= 0x80000000u));
    return clamp(logit, {{ -max_logit }}, {{ max_logit }});
}

fn bounded_temperature(row: u32) -> f32 { return clamp(temperature(row), {{ min_temperature }}, {{ max_temperature }}); }

// A token's probability, as a share of that of the token with the key `best`.
fn odds(key: u32, best: u32, heat: f32) -> f32 {
    let gap = min(logit_of(best) - logit_of(key), 80.0 * heat);
    return select(select(exp(-gap / heat), 1.0, key == best), 0.0, key <= IMPOSSIBLE);
}

fn plus(a: f32, b: f32) -> f32 { return a + b; }
{{ reduction("sum_of_all", "f32", "plus") }}
% endif

// The best key, the first token that has it, and the worst key of a number.
alias Extremes = vec3u;
const NO_EXTREMES = Extremes(MASKED, 0xffffffffu, 0xffffffffu);

fn joined(a: Extremes, b: Extremes) -> Extremes {
    return Extremes(select(b.xy, a.xy, select(b.y > a.y, a.x > b.x, a.x != b.x)), min(a.z, b.z));
}
{{ reduction("extremes_of_all", "Extremes", "joined") }}

% if scans
fn extremes_of_segment(row: u32, segment: u32) -> Extremes {
    let at = 4u * (row * SEGMENTS + min(segment, SEGMENTS - 1u));
    return Extremes(summaries(at), summaries(at + 1u), summaries(at + 2u));
}

struct Sums { before: vec2u, all: vec2u }
var<workgroup> terms: array<vec2u, {{ threads }}>;
var<workgroup> subtotals: array<vec2u, {{ threads // 16 }}>;

// The sum over the threads before this one, and over all of them.
fn scan(thread: u32, own: vec2u) -> Sums {
    terms[thread] = own;
    workgroupBarrier();
    var sums = Sums();
    % for n in range(15)
    sums.before += terms[(thread & ~15u) + {{ n }}u] * u32({{ n }}u < (thread & 15u));
    % endfor
    if (thread & 15u) == 15u { subtotals[thread / 16u] = sums.before + own; }
    workgroupBarrier();
    % for n in range(threads // 16)
    sums.before += subtotals[{{ n }}] * u32({{ n }}u < thread / 16u);
    sums.all += subtotals[{{ n }}];
    % endfor
    return sums;
}

var<workgroup> verdict: u32;

// Thread 0's condition, in a form on which barriers may depend.
fn uniformly(thread: u32, condition: bool) -> bool {
    if thread == 0u { verdict = u32(condition); }
    return workgroupUniformLoad(&verdict) == 1u;
}
% endif
