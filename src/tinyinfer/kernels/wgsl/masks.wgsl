{# Masked softmax without infinities, which WGSL lets a compiler assume away, as Metal's fast math does.

   A hidden score is the lowest float, and a visible one is at least the float above it. The two lie 2e31
   apart, so against a peak that starts at the second, a hidden score weighs exactly 0. #}

% macro mask_functions()
fn hidden() -> vec4f { return vec4f(lowest()); }

fn lowest_visible() -> f32 { return from_bits(0xff7ffffeu); }

// -inf and the lowest float each move up to the next float.
fn finite_mask(x: vec4f) -> vec4f {
    let bits = bitcast<vec4u>(x);
    return bitcast<vec4f>(select(bits, bits - vec4u(1u), bits >= vec4u(0xff7fffffu)));
}

fn not_a_number() -> vec4f { return vec4f(from_bits(0x7fc00000u)); }
% endmacro

{# The macros below are attention's. Import them `with context`. #}

{# The functions that its attributes call for. #}
% macro attribute_functions()
% if op.softcap
fn capped(scores: vec4f) -> vec4f {
    let x = scores / {{ softcap }};
    return vec4f(tanh_f32(x.x), tanh_f32(x.y), tanh_f32(x.z), tanh_f32(x.w)) * {{ softcap }};
}
% endif
% if positions
var<workgroup> shared_span: vec2u;

fn saturated(wide: vec2u) -> i32 {
    let low = bitcast<i32>(wide.x);
    let high = bitcast<i32>(wide.y);
    let nearest = select(select({{ max_position }}, -{{ max_position }}, high < 0), low, high == low >> 31u);
    return clamp(nearest, -{{ max_position }}, {{ max_position }});
}
% endif
% if skips
// A query sees the keys from x up to, and without, y. Neither is lower for a later query.
fn visible_keys(head: u32, row: u32) -> vec2u {
    let query = min(row, {{ size(query_count - 1) }});
    let position = i32(query / {{ sharing }}u){{ " + saturated(%s)" % positions.starts if "starts" in positions }};
    var end = i32({{ size(key_count) }});
    % if "lengths" in positions
    end = min(end, saturated({{ positions.lengths }}));
    % endif
    % if after is not none
    end = min(end, position + {{ after + 1 }});
    % endif
    return vec2u(max(vec2i({{ 0 if before is none else "position + (%d)" % -before }}, end), vec2i()));
}
% endif
% endmacro

{# Which tile of its head a workgroup takes. Where later ones see more keys, they start first. #}
% macro query_tile()
% if after is not none
({{ size(query_tiles - 1) }} - tile % {{ size(query_tiles) }})
%- else
tile % {{ size(query_tiles) }}
%- endif
% endmacro

{# Leaves `span`: from the split's first block, counted from the first of which the tile's queries see a key,
   to the end of what they see. #}
% macro find_span(first_query)
    % set span
vec2u(visible_keys(head, {{ first_query }}).x / {{ variant.keys }}u * {{ variant.keys }}u{{ " + split * %du" % variant.keys if variant.splits > 1 }}, visible_keys(head, {{ first_query }} + {{ variant.queries - 1 }}u).y)
    %- endset
    % if positions
    // Barriers depend on it, so compilers must see that all threads have the same.
    if thread == 0u { shared_span = {{ span }}; }
    let span = workgroupUniformLoad(&shared_span);
    % else
    let span = {{ span }};
    % endif
% endmacro

{# The key to load for `key`. Past a length may lie a NaN, which would survive a weight of 0. #}
% macro readable(key)
{{ "min(%s, span.y - 1u)" % key if "lengths" in op.extras else key }}
%- endmacro

{# Caps and masks a quad of scores. `place` is the arguments of the masks' loaders, and `loaded_bias` the name
   of the bias if it has been loaded before. #}
% macro mask(score, place, loaded_bias=None)
        % set bias = loaded_bias or "load_bias(%s)" % place
        % if op.softcap
        {{ score }} = capped({{ score }});
        % endif
        % if "visible" in op.extras and "bias" in op.extras
        {
            let fill = finite_mask(vec4f({{ fill }}));
            let bias = finite_mask({{ bias }});
            // Two masks add up to a hidden score at the lowest.
            {{ score }} = select(fill + max(bias, hidden() - fill), {{ score }} + bias, load_visible({{ place }}));
        }
        % elif "visible" in op.extras
        {{ score }} = select(finite_mask(vec4f({{ fill }})), {{ score }}, load_visible({{ place }}));
        % elif "bias" in op.extras
        {{ score }} += finite_mask({{ bias }});
        % endif
% endmacro

{# A sink's weight beside scores that were lowered by `peak`. At e to the 80th, the keys' share is gone. #}
% macro sink_weight(query, peak)
exp(min(finite_mask(load_sinks(head, {{ query }}, 0u)).x - {{ peak }}, 80.0))
%- endmacro

{# The weighted mean of the values. `total` is 0 where all of a query's keys are hidden. #}
% macro weighted_mean(sum, total)
% if op.zero_nan_rows
select({{ sum }} / {{ total }}, vec4f(), {{ total }} == 0.0 || is_nan_f32({{ total }}))
%- else
select({{ sum }} / {{ total }}, {{ "vec4f()" if op.zero_hidden_rows else "not_a_number()" }}, {{ total }} == 0.0)
%- endif
% endmacro
