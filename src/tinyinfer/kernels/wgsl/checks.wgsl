{# How a kernel reports faults; see `Check` in plan.py. The bits of magnitudes are in the same order as they. #}
fn report(check: u32, bits: u32) { atomicMax(&status[arrayLength(&status) - 1u - check], bits); }
% if "index" in checks

fn check_index(check: u32, index: vec2u, entries: u32) {
    let counted = select(index, add_wide(index, vec2u(entries, 0u)), is_negative(index));
    if counted.y != 0u || counted.x >= entries { report(check, bitcast<u32>(1.0f)); }
}
% endif
% if "half" in checks

% for check in peaks
var<private> half_peak{{ check }}: u32;
% endfor

// A peak is kept as a float's bits without the sign, and with an exponent that is one too high. That of an
// infinity or a NaN, which half precision does hold, then wraps around to the lowest.
fn higher_peak(peak: u32, quad: vec4f) -> u32 {
    let ranks = bitcast<vec4u>(quad) * 2u + vec4u(0x1000000u);
    return max(max(max(ranks.x, ranks.y), max(ranks.z, ranks.w)), peak);
}

// Every thread that overflowed reports, and a sample of the others, which shows whether all values are tiny.
// Multiples of the golden ratio spread it over every row and channel.
fn report_peak(check: u32, peak: u32, thread: u32, share: u32) {
    let bits = (max(peak, 0x1000000u) - 0x1000000u) / 2u;
    if bitcast<f32>(bits) > {{ largest_half }} || thread * 0x9e3779b9u <= share { report(check, bits); }
}
% endif
% if "angle" in checks

fn check_angle(check: u32, angle: f32) {
    if abs(angle) > {{ largest_angle }} { report(check, bitcast<u32>(abs(angle))); }
}
% endif
