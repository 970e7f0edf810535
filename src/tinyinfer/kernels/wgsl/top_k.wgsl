{# One pass of TopK. Only positions go from pass to pass, and each reads the keys at them again. -#}
// Unsigned words that compare as the elements do.
fn key_of(x: {{ scalar }}) -> {{ "u32" if key_words == 1 else "vec2u" }} {
    % if family == "f32"
    let bits = select(0u, bitcast<u32>(x), nonzero_f32(x));  // -0 ties with 0
    return select(select(bits | 0x80000000u, ~bits, bits >= 0x80000000u), 0xffffffffu, is_nan_f32(x));
    % elif family == "i32"
    return bitcast<u32>(x) ^ 0x80000000u;
    % elif family == "i64"
    return vec2u(x.x, x.y ^ 0x80000000u);
    % else
    return x;
    % endif
}

fn candidate(segment: u32, at: u32) -> Entry {
    let row = segment / {{ size(segments_per_row) }};
    let column = (segment - row * {{ size(segments_per_row) }}) * {{ variant.span }}u + at;
    if column >= {{ size(candidates) }} { return NOTHING; }
    % if is_first
    let position = column;
    % else
    let position = u32(winners(row * {{ size(candidates) }} + column));
    if position >= {{ size(length) }} { return NOTHING; }  // a row's last segment may have had too few
    % endif
    return Entry({{ "~" if largest }}key_of(keys(row * {{ size(length) }} + position)), position);
}

fn keep(segment: u32, rank: u32, entry: Entry) {
    let at = segment * {{ size(width) }} + rank;
    save(at, finish(at, i32(entry.{{ "xyz"[key_words] }})));
}

% include "selection.wgsl"
