{# Decoders of packed weights; `ir/formats.py` has their layout and their NumPy meaning.

   A format's `fetch` loads what one group of 32 weights needs into `raw`, and its `decode` gives the group.
   They are apart so that a template can do other work while the loads are under way. Both have `group`, and
   `w` describes the weight. A quad is 16 bytes here. #}

{# The `at`th quad, word or half of a plane in `row`. Indexing storage twice is one load. #}
% macro quad(w, at)
{{ w.name }}[row * {{ w.row_quads }}u + {{ at }}]
%- endmacro
% macro word(w, plane, at)
% set place = "(%du + %s)" % (w.starts[plane] // 4, at)
{{ w.name }}[row * {{ w.row_quads }}u + {{ place }} / 4u][{{ place }} & 3u]
%- endmacro
{# It gives the whole word, since a shift would wait for the load. `half_in` picks the half. #}
% macro half_word(w, plane, at)
% set place = "(%du + %s)" % (w.starts[plane] // 2, at)
{{ w.name }}[row * {{ w.row_quads }}u + {{ place }} / 8u][({{ place }} / 2u) & 3u]
%- endmacro
% macro half_in(w, plane, at, word)
({{ word }} >> ((({{ w.starts[plane] // 2 }}u + {{ at }}) & 1u) * 16u))
%- endmacro
% macro float_word(w, plane, at)
{{ half_word(w, plane, at) if w.format.sizes[plane] == 2 else word(w, plane, at) }}
%- endmacro
% macro float_in(w, plane, at, word)
{{ "unpack2x16float(%s).x" % half_in(w, plane, at, word) if w.format.sizes[plane] == 2 else "bitcast<f32>(%s)" % word }}
%- endmacro

% macro floats_fetch(w)
% set quads = w.format.sizes.q // 16
% for n in range(quads)
    raw[{{ n }}] = {{ quad(w, "group * %du + %du" % (quads, n)) }};
% endfor
% endmacro

% macro uniform_fetch(w)
% set sizes, block = w.format.sizes, "group / %du" % (w.format.block // 32)
% if sizes.q == w.format.block
    raw[0] = {{ quad(w, "group * 2u") }};
    raw[2] = {{ quad(w, "group * 2u + 1u") }};
% else
    raw[0] = {{ quad(w, "group") }};
% endif
    raw[1].x = {{ float_word(w, "scale", block) }};
% if "offset" in sizes
    raw[1].y = {{ float_word(w, "offset", block) }};
% endif
% if "high" in sizes
    raw[1].z = {{ word(w, "high", "group") }};
% endif
% endmacro
% macro uniform_decode(w)
% set sizes, block = w.format.sizes, "group / %du" % (w.format.block // 32)
% if sizes.q == w.format.block
    let low = raw[0];
    let high = raw[2];
% elif "high" in sizes
    let low = bits_of(raw[0], 0u, 15u) | fifth_bits(raw[1].z);
    let high = bits_of(raw[0], 4u, 15u) | fifth_bits(raw[1].z >> 16u);
% else
    let low = bits_of(raw[0], 0u, 15u);
    let high = bits_of(raw[0], 4u, 15u);
% endif
    let scale = vec2f({{ float_in(w, "scale", block, "raw[1].x") }});
    let offset = vec2f({{ float_in(w, "offset", block, "raw[1].y") if "offset" in sizes }});
% endmacro

% macro q2_k_fetch(w)
    let block = group / 8u * 5u;
    raw[0] = {{ quad(w, "block + 1u + (group & 4u) / 2u") }};
    raw[1] = {{ quad(w, "block + 2u + (group & 4u) / 2u") }};
    raw[2].x = {{ word(w, "q", "block * 4u + (group & 7u) / 2u") }};
    raw[2].y = {{ word(w, "scale", "group / 8u") }};
% endmacro
% macro q2_k_decode(w)
    let low = bits_of(raw[0], (group & 3u) * 2u, 3u);
    let high = bits_of(raw[1], (group & 3u) * 2u, 3u);
    let factors = vec2u(raw[2].x) >> (vec2u(0u, 8u) + (group & 1u) * 16u);
    let units = unpack2x16float(raw[2].y);
    let scale = units.x * vec2f(factors & vec2u(15u));
    let offset = -units.y * vec2f((factors >> vec2u(4u)) & vec2u(15u));
% endmacro

% macro q3_k_fetch(w)
    let block = group / 8u * 6u;
    raw[0] = {{ quad(w, "block + 2u + (group & 4u) / 2u") }};
    raw[1] = {{ quad(w, "block + 3u + (group & 4u) / 2u") }};
    raw[2] = {{ quad(w, "block") }};
    raw[3] = {{ quad(w, "block + 1u") }};
    raw[4].x = {{ word(w, "factors", "group / 8u * 3u + (group & 2u) / 2u") }};
    raw[4].y = {{ word(w, "factors", "group / 8u * 3u + 2u") }};
    raw[4].z = {{ half_word(w, "scale", "group / 8u") }};
% endmacro
% macro q3_k_decode(w)
    let low = bits_of(raw[0], (group & 3u) * 2u, 3u) | (bits_of(raw[2], group & 7u, 1u) << vec4u(2u));
    let high = bits_of(raw[1], (group & 3u) * 2u, 3u) | (bits_of(raw[3], group & 7u, 1u) << vec4u(2u));
    let bytes = vec2u(0u, 8u) + (group & 1u) * 16u;
    let low_bits = (vec2u(raw[4].x) >> (bytes + (group & 4u))) & vec2u(15u);
    let high_bits = (vec2u(raw[4].y) >> (bytes + (group & 6u))) & vec2u(3u);
    let scale = {{ float_in(w, "scale", "group / 8u", "raw[4].z") }} * (vec2f(low_bits + 16u * high_bits) - 32.0);
    let offset = vec2f();
% endmacro

{# Q5_K has two more quads, with a fifth bit for each weight. #}
% macro q4_k_fetch(w)
% set quads = w.format.sizes.q // 16
    let block = group / 8u * {{ quads }}u;
    raw[0] = {{ quad(w, "block") }};
    raw[1] = {{ quad(w, "block + %du + (group & 6u)" % (quads - 8)) }};
    raw[2] = {{ quad(w, "block + %du + (group & 6u)" % (quads - 7)) }};
% if quads > 9
    raw[3] = {{ quad(w, "block + 1u") }};
    raw[4] = {{ quad(w, "block + 2u") }};
% endif
% endmacro
% macro q4_k_decode(w)
% set has_fifth = w.format.sizes.q > 144
    let low = bits_of(raw[1], (group & 1u) * 4u, 15u){{ " | (bits_of(raw[3], group & 7u, 1u) << vec4u(4u))" if has_fifth }};
    let high = bits_of(raw[2], (group & 1u) * 4u, 15u){{ " | (bits_of(raw[4], group & 7u, 1u) << vec4u(4u))" if has_fifth }};
    let bytes = raw[0].yzw >> vec3u((group & 3u) * 8u);
    let later = ((vec2u(bytes.z) >> vec2u(0u, 4u)) & vec2u(15u)) | ((bytes.xy >> vec2u(2u)) & vec2u(48u));
    let both = unpack2x16float(raw[0].x) * vec2f(select(bytes.xy & vec2u(63u), later, (group & 4u) != 0u));
    let scale = both.xx;
    let offset = -both.yy;
% endmacro

% macro q6_k_fetch(w)
    let block = group / 8u * 13u;
    raw[0] = {{ quad(w, "block + (group & 4u) + (group & 1u) * 2u") }};
    raw[1] = {{ quad(w, "block + (group & 4u) + (group & 1u) * 2u + 1u") }};
    raw[2] = {{ quad(w, "block + 8u + (group & 4u) / 2u") }};
    raw[3] = {{ quad(w, "block + 9u + (group & 4u) / 2u") }};
    raw[4].x = {{ word(w, "q", "block * 4u + 48u + (group & 7u) / 2u") }};
    raw[4].y = {{ half_word(w, "scale", "group / 8u") }};
% endmacro
% macro q6_k_decode(w)
    let low = bits_of(raw[0], (group & 2u) * 2u, 15u) | (bits_of(raw[2], (group & 3u) * 2u, 3u) << vec4u(4u));
    let high = bits_of(raw[1], (group & 2u) * 2u, 15u) | (bits_of(raw[3], (group & 3u) * 2u, 3u) << vec4u(4u));
    let factors = bitcast<vec2i>(vec2u(raw[4].x) << (vec2u(24u, 16u) - (group & 1u) * 16u)) >> vec2u(24u);
    let scale = {{ float_in(w, "scale", "group / 8u", "raw[4].y") }} * vec2f(factors);
    let offset = vec2f();
% endmacro

% macro iq4_fetch(w)
    raw[0] = {{ quad(w, "group") }};
    raw[1].x = {{ half_word(w, "scale", "group / %du" % (w.format.block // 32)) }};
% if "factors" in w.starts
    raw[1].y = {{ word(w, "factors", "group / 8u") }};
    raw[1].z = {{ half_word(w, "high", "group / 8u") }};
% endif
% endmacro
% macro iq4_decode(w)
    let low = iq4_levels(bits_of(raw[0], 0u, 15u));
    let high = iq4_levels(bits_of(raw[0], 4u, 15u));
    let unit = {{ float_in(w, "scale", "group / %du" % (w.format.block // 32), "raw[1].x") }};
% if "factors" in w.starts
    let low_bits = (raw[1].y >> ((group & 7u) * 4u)) & 15u;
    let high_bits = ({{ half_in(w, "high", "group / 8u", "raw[1].z") }} >> ((group & 7u) * 2u)) & 3u;
    let scale = vec2f(unit * (f32(low_bits + 16u * high_bits) - 32.0));
% else
    let scale = vec2f(unit);
% endif
    let offset = vec2f();
% endmacro
