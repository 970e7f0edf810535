{# Functions that read a kernel's packed weights, which are numbered by `part`. #}
% import "formats.wgsl" as formats

{# Defines `name(part, ...)`, whose body for each weight is the caller's. #}
% macro for_each_weight(name, weights, parameters, result)
fn {{ name }}(part: u32, {{ parameters }}) -> {{ result }} {
    % for w in weights[:-1]
    if part == {{ loop.index0 }}u {
    {{ caller(w) | indent(4) }}}
    % endfor
{{ caller(weights[-1]) }}}
% endmacro

{# `fetch` loads a group of a row. `form` says what then gives its weights: `decode` as signed bytes with their
   scales, `quads_of` as floats, or `octets_of` as packed halves, with the middle two of every four swapped. #}
% macro weight_functions(weights, form)
alias Raw = array<vec4u, 8>;  // what is left unused takes no registers

% call(w) for_each_weight("fetch", weights, "row: u32, group: u32", "Raw")
    var raw = Raw();
{{ formats[(w.format.decoder if w.format.is_integer else "floats") ~ "_fetch"](w) }}    return raw;
% endcall

% if weights | selectattr("format.is_integer") | list
{{ integer_functions(weights) }}
% endif
% if form == "floats"
{{ quad_functions(weights) }}
% elif form == "halves"
{{ octet_functions(weights) }}
% endif
% endmacro

% macro integer_functions(weights)
% set names = weights | map(attribute="format.name") | list
// A weight is (byte - zero) * scale + offset. The first 16 are in `low`, and have the first scale and offset.
struct Bytes { low: vec4u, high: vec4u, zero: f32, scale: vec2f, offset: vec2f }

// A field of each of 16 bytes.
fn bits_of(bytes: vec4u, shift: u32, mask: u32) -> vec4u { return (bytes >> vec4u(shift)) & vec4u(mask * 0x01010101u); }

% if "Q5_0" in names or "Q5_1" in names
// Each of the lowest 16 bits, as bit 4 of a byte.
fn fifth_bits(bits: u32) -> vec4u {
    return (((vec4u(bits) >> vec4u(0u, 4u, 8u, 12u)) & vec4u(15u)) * 0x02040810u) & vec4u(0x10101010u);
}

% endif
% if "IQ4_NL" in names or "IQ4_XS" in names
// Looks 16 codes up in a table of four words.
fn iq4_levels(codes: vec4u) -> vec4u {
    var levels = vec4u();
    % for byte in range(4)
    {
        let code = codes >> vec4u({{ 8 * byte }}u);
        let is_odd_word = (code & vec4u(4u)) != vec4u();
        let negative = select(vec4u({{ iq4_words[0] }}u), vec4u({{ iq4_words[1] }}u), is_odd_word);
        let positive = select(vec4u({{ iq4_words[2] }}u), vec4u({{ iq4_words[3] }}u), is_odd_word);
        let word = select(negative, positive, (code & vec4u(8u)) != vec4u());
        levels |= ((word >> ((code & vec4u(3u)) * 8u)) & vec4u(255u)) << vec4u({{ 8 * byte }}u);
    }
    % endfor
    return levels;
}

% endif
% call(w) for_each_weight("decode", (weights[:1] if is_uniform else weights), "raw: Raw, group: u32", "Bytes")
% if w.format.is_integer
{{ formats[w.format.decoder ~ "_decode"](w) }}    return Bytes(low, high, {{ w.format.zero }}.0, scale, offset);
% else
    return Bytes();
% endif
% endcall
% endmacro

% macro quad_functions(weights)
// A byte in the mantissa of 2²³ becomes a float without a conversion, which is slow.
fn quad_of(word: u32, zero: f32, scale: f32, offset: f32) -> vec4f {
    let bits = ((vec4u(word) >> vec4u(0u, 8u, 16u, 24u)) & vec4u(255u)) ^ vec4u(0x4b000080u);
    return fma(bitcast<vec4f>(bits) - (8388736.0 + zero), vec4f(scale), vec4f(offset));
}

% call(w) for_each_weight("quads_of", (weights[:1] if is_uniform else weights), "raw: Raw, group: u32", "array<vec4f, 8>")
    % if w.format.is_integer
    let bytes = decode(part, raw, group);
    % endif
    return array(
        % for n in range(8)
        % if w.format.is_integer
        quad_of(bytes.{{ "high" if n >= 4 else "low" }}[{{ n % 4 }}], bytes.zero, bytes.scale[{{ n // 4 }}], bytes.offset[{{ n // 4 }}]),
        % else
        {{ float_quad(w.format.decoder, n) }},
        % endif
        % endfor
    );
% endcall
% endmacro

% macro float_quad(kind, n)
% set words = "raw[%d].%s" % (n // 2, "zw" if n % 2 else "xy")
% if kind == "f32"
bitcast<vec4f>(raw[{{ n }}])
%- elif kind == "f16"
vec4f(unpack2x16float({{ words }}.x), unpack2x16float({{ words }}.y))
%- else
bitcast<vec4f>(({{ words }}.xxyy << vec4u(16u, 0u, 16u, 0u)) & vec4u(0xffff0000u))
%- endif
% endmacro

% macro octet_functions(weights)
// A byte in the mantissa of 1,024 becomes a half without a conversion.
fn halves_of(word: u32, zero: f16, scale: f16, offset: f16) -> vec2u {
    let bits = (vec2u(word, word >> 8u) & vec2u(0x00ff00ffu)) ^ vec2u(0x64806480u);
    return bitcast<vec2u>(fma(bitcast<vec4h>(bits) - (1152.0h + zero), vec4h(scale), vec4h(offset)));
}

fn halves_of_floats(quad: vec4f) -> vec2u { return vec2u(pack2x16float(quad.xz), pack2x16float(quad.yw)); }

% call(w) for_each_weight("octets_of", (weights[:1] if is_uniform else weights), "raw: Raw, group: u32", "array<vec4u, 4>")
    % if w.format.is_integer
    let bytes = decode(part, raw, group);
    let zero = f16(bytes.zero);
    let scale = vec2h(bytes.scale);
    let offset = vec2h(bytes.offset);
    % endif
    return array(
        % for first in range(0, 8, 2)
        vec4u(
            % for n in (first, first + 1)
            % if w.format.is_integer
            halves_of(bytes.{{ "high" if n >= 4 else "low" }}[{{ n % 4 }}], zero, scale[{{ n // 4 }}], offset[{{ n // 4 }}]),
            % else
            halves_of_floats({{ float_quad(w.format.decoder, n) }}),
            % endif
            % endfor
        ),
        % endfor
    );
% endcall
% endmacro

{# Defines `load_a` and `load_b` for a tiled product. A group of x takes so many `quads`. A *line* is a column
   of B's tile, and a row of a weight. With a gate, the tile's halves are the same columns of two weights. #}
% macro tile_functions(v, quads)
% set depth_groups = v.depth // 32
fn row_start(row: u32) -> u32 { return min(row, {{ size(rows - 1) }}) * {{ row_quads }}u; }

fn load_a(batch: u32, row: u32, step: u32, quad: u32) -> vec4u {
    let at = step * {{ depth_groups * quads }}u + quad;
    % if groups % (depth_groups * v.splits)
    if at >= {{ quads * groups }}u { return vec4u(); }
    % endif
    return {{ operand }}[row_start(row) + at];
}

fn line_place(first_column: u32, line: u32) -> vec2u {
    let place = weight_place(min(first_column + line % {{ v.columns // (2 if gate else 1) }}u, {{ columns - 1 }}u));
    return vec2u({{ "line / %du" % (v.columns // 2) if gate else "place.x" }}, place.y);
}

fn group_at(step: u32, own: u32) -> u32 {
    let group = step * {{ depth_groups }}u + own;
    return {{ "min(group, %du)" % (groups - 1) if groups % (depth_groups * v.splits) else "group" }};
}

fn load_b(first_column: u32, line: u32, step: u32, own: u32) -> Raw {
    let place = line_place(first_column, line);
    return fetch(place.x, place.y, group_at(step, own));
}
% endmacro

{# Defines `gated(gate, up)`. #}
% macro gate_function(terms, type)
fn gated(gate: {{ type }}, up: {{ type }}) -> {{ type }} {
    let exponent = gate * {{ "(%r + %r * gate * gate)" % terms if terms[1] else terms[0] }};
    return gate / (1.0 + exp(min(-exponent, {{ type }}(80.0)))) * up;  // an infinity is not to be relied on
}
% endmacro

{# Defines `load_run`, which gives 16 elements of a row of x, times their factors if there is a norm, and
   `rounded`, which makes 16-bit integers of those. #}
% macro run_functions(has_norm, form)
struct Run { quads: mat4x4f, squares: f32 }  // the sum of the squares is from before the factors

fn load_run(row: u32, run: u32) -> Run {
    % for n in range(4)
    let x{{ n }} = load_x(row, run * 4u + {{ n }}u);
    % endfor
    return Run(
        mat4x4f({% for n in range(4) %}x{{ n }}{{ " * load_factors(run * 4u + %du)" % n if has_norm }}, {% endfor %}),
        dot(x0, x0) + dot(x1, x1) + dot(x2, x2) + dot(x3, x3),
    );
}

fn peak_of(quads: mat4x4f) -> f32 {
    let peaks = max(max(abs(quads[0]), abs(quads[1])), max(abs(quads[2]), abs(quads[3])));
    return max(max(peaks.x, peaks.y), max(peaks.z, peaks.w));
}

% if form == "integers"
// Each element is (256 * upper + lower) * scale, in signed bytes. One byte would be a tenth faster, but its
// error is thousands of times that of the cache's halves, by KL divergence.
struct Rounded { upper: vec4u, lower: vec4u, scale_and_sum: vec2f }

fn rounded(run: Run) -> Rounded {
    let peak = max(peak_of(run.quads), 1e-30);
    let units = run.quads * (1.0 / peak);
    let upper = vec4u({% for n in range(4) %}pack4x8snorm(units[{{ n }}]), {% endfor %});
    let lower = vec4u({% for n in range(4) %}pack4x8snorm(256.0 * (units[{{ n }}] - unpack4x8snorm(upper[{{ n }}]))), {% endfor %});
    let scale = select(peak / {{ 127 * 256 }}.0, run.squares, is_nan_f32(run.squares));  // `max` has dropped any NaN
    return Rounded(upper, lower, vec2f(scale, scale * run_product(vec4u(0x01010101u), upper, lower)));
}
% endif
% endmacro

{# Defines `run_product`, of 16 signed bytes with 16 rounded elements. #}
% macro run_product_function()
fn plus_product(sum: i32, a: vec4u, b: vec4u) -> i32 {
    return sum + dot4I8Packed(a.x, b.x) + dot4I8Packed(a.y, b.y) + dot4I8Packed(a.z, b.z) + dot4I8Packed(a.w, b.w);
}

fn run_product(bytes: vec4u, upper: vec4u, lower: vec4u) -> f32 {
    return f32(plus_product(256 * plus_product(0, bytes, upper), bytes, lower));
}
% endmacro
