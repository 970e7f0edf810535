@group(0) @binding(1) var<storage, read_write> status: array<u32>;

// A peak that is in range is cleared. One that is too small gets a sign, which no later peak outranks.
fn settle(from_end: u32) {
    let at = arrayLength(&status) - from_end;
    let peak = status[at];
    if peak != 0u && peak <= bitcast<u32>({{ largest }}f) {
        status[at] = select(0u, peak | 0x80000000u, peak < bitcast<u32>({{ smallest }}f));
    }
}

@compute @workgroup_size({{ threads }})
fn main(@builtin(local_invocation_index) thread: u32) {
    var places = array({{ places | join("u, ") }}u);
    for (var n = thread; n < {{ places | length }}u; n += {{ threads }}u) { settle(places[n]); }
}
