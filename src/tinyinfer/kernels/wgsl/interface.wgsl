{# The bindings, and functions that access them by element or by quad. Types narrower than a word are packed.
   No vector is indexed by a variable: FXC makes that a dot product, which spreads a NaN or an infinity. -#}
% macro element(binding, word, position)
% if binding.dtype.kind == "f" and position in ("0u", "1u")
unpack2x16float({{ word }})[{{ position }}]
%- elif binding.dtype.kind == "f"
unpack2x16float({{ word }} >> (16u * ({{ position }}))).x
%- elif binding.scalar == "bool"
(extractBits({{ word }}, 8u * ({{ position }}), 8u) != 0u)
%- else
extractBits({{ binding.scalar }}({{ word }}), {{ binding.bits }}u * ({{ position }}), {{ binding.bits }}u)
%- endif
% endmacro
% macro unit(binding)
% if binding.bits >= 32
{{ "vec4<" ~ binding.scalar ~ ">" if binding.by_quad else binding.scalar }}
%- elif binding.by_words == 4
vec4u
%- else
{{ "vec2u" if (binding.by_quad or binding.by_words) and binding.bits == 16 else "u32" }}
%- endif
% endmacro
% set shares_words = output.bits < 32 and not output.by_quad
% macro reads_of_result()
% if output.bits == 32
fn beside_quad(i: u32) -> vec4f { return {{ "result[i]" if output.by_quad else "vec4f(result[4u * i], result[4u * i + 1u], result[4u * i + 2u], result[4u * i + 3u])" }}; }
% else
fn beside_2words(i: u32) -> vec2u { return {{ "result[i]" if output.by_quad else "vec2u(atomicLoad(&result[2u * i]), atomicLoad(&result[2u * i + 1u]))" }}; }
fn beside_4words(i: u32) -> vec4u { return vec4u(beside_2words(2u * i), beside_2words(2u * i + 1u)); }
% endif
% endmacro
@group(0) @binding(0) var<storage, read_write> result: array<{{ "atomic<u32>" if shares_words else unit(output) }}>;
% for input in inputs
@group(0) @binding({{ loop.index }}) var<storage, read> {{ input.name }}: array<{{ unit(input) }}>;
% endfor
% if checks
@group(0) @binding({{ inputs | length + 1 }}) var<storage, read_write> status: array<atomic<u32>>;
% endif
% if sizes
struct Sizes { {{ sizes | join(": u32, ") }}: u32 }
@group(0) @binding({{ inputs | length + (2 if checks else 1) }}) var<uniform> sizes: Sizes;
% endif
% if checks
% include "checks.wgsl"
% endif

% for input in inputs | list + beside
% set name, scalar, per_word = input.name, input.scalar, 32 // input.bits
% set by_quad = input.by_quad or (input.by_words and input.by_element)
% if input in beside
{{ reads_of_result() }}
% elif input.by_words == 4
fn {{ name }}_4words(i: u32) -> vec4u { return {{ name }}[i]; }
fn {{ name }}_2words(i: u32) -> vec2u { let words = {{ name }}[i / 2u]; return select(words.xy, words.zw, i % 2u == 1u); }
% elif input.by_words
fn {{ name }}_2words(i: u32) -> vec2u { return {{ name }}[i]; }
% endif
% if input in beside and input.bits == 32
% elif by_quad and input.bits == 32
fn {{ name }}_quad(i: u32) -> vec4<{{ scalar }}> { return {{ name }}[i]; }
% elif by_quad
fn {{ name }}_quad(i: u32) -> vec4<{{ scalar }}> {
    let words = {{ name ~ "_2words(i)" if input.by_words else "vec2u(" ~ name ~ "[i])" }};
    return vec4(
        % for lane in range(4)
        {{ element(input, "words[" ~ lane // per_word ~ "]", lane % per_word ~ "u") }},
        % endfor
    );
}
% endif
% if input.by_element
fn {{ name }}_at(i: u32) -> {{ scalar }} {
    % if by_quad
    let quad = {{ name }}_quad(i / 4u);
    let pair = select(quad.xy, quad.zw, i % 4u >= 2u);
    return select(pair.x, pair.y, i % 2u == 1u);
    % elif input.bits >= 32
    return {{ name }}[i];
    % else
    return {{ element(input, name ~ "[i / " ~ per_word ~ "u]", "i % " ~ per_word ~ "u") }};
    % endif
}
% endif
% endfor
% if output.by_quad
fn put_quad(i: u32, value: vec4<{{ output.scalar }}>) {
    % if output.bits == 32
    result[i] = value;
    % elif output.dtype.kind == "f"
    result[i] = vec2u(pack2x16float(value.xy), pack2x16float(value.zw));
    % elif output.bits == 16
    result[i] = (vec2u(value.xz) & vec2u(0xffffu)) | (vec2u(value.yw) << vec2u(16u));
    % else
    let bytes = (vec4u(value) & vec4u(0xffu)) << vec4u(0u, 8u, 16u, 24u);
    result[i] = bytes.x | bytes.y | bytes.z | bytes.w;
    % endif
}
% elif shares_words
// Other threads write the rest of the word.
fn put(i: u32, value: {{ output.scalar }}) {
    let shift = i % {{ 32 // output.bits }}u * {{ output.bits }}u;
    let mask = {{ 2 ** output.bits - 1 }}u << shift;
    let bits = {{ "pack2x16float(vec2f(value))" if output.dtype.kind == "f" else "u32(value)" }} << shift;
    atomicAnd(&result[i / {{ 32 // output.bits }}u], ~mask);
    atomicOr(&result[i / {{ 32 // output.bits }}u], bits & mask);
}
% else
fn put(i: u32, value: {{ output.scalar }}) { result[i] = value; }
% endif
