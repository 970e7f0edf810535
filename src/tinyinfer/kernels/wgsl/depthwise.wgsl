% from "common.wgsl" import entry, share
% set taps_across = across.window.size
% if variant.tile
% set pitch = across.pixels // 2 * 2 + 1
% set pixel_count, weight_count = down.pixels * across.pixels * slab, down.window.size * taps_across * slab
// Rows have an odd length, so that threads above each other read different banks.
var<workgroup> pixels: array<vec4f, {{ down.pixels * pitch * slab }}>;
var<workgroup> weights: array<vec4f, {{ weight_count }}>;
% endif

{# Item `at` of the tile's pixels, and of its weights. #}
% macro fetched_pixel(at)
load_pixel(item, top + {{ at }} / {{ slab * across.pixels }}u, left + {{ at }} / {{ slab }}u % {{ across.pixels }}u, quad)
{%- endmacro %}
% macro fetched_weight(at)
load_weight({{ at }} / {{ slab * taps_across }}u, {{ at }} / {{ slab }}u % {{ taps_across }}u, quad)
{%- endmacro %}

{{ entry(threads, workgroups, size) }}
    % if variant.tile
    let place = group / {{ size(slabs) }};
    let quad = group % {{ size(slabs) }} * {{ slab }}u + thread % {{ slab }}u;
    % else
    let task = group / {{ slabs }}u * {{ threads }}u + thread;
    let place = task / {{ size(slab) }};
    let quad = group % {{ slabs }}u * {{ size(slab) }} + task % {{ size(slab) }};
    if place >= {{ size(places) }} { return; }
    % endif
    let strip = place % {{ size(strips) }};
    let band = place / {{ size(strips) }} % {{ size(bands) }};
    let item = place / {{ size(strips * bands) }};
    var y = band / {{ down.spacing }}u * {{ down.period }}u + band % {{ down.spacing }}u;
    var x = strip / {{ across.spacing }}u * {{ across.period }}u + strip % {{ across.spacing }}u;
    // In the padding these wrap around to huge numbers, where the loader gives zeros.
    let top = y * {{ down.window.stride }}u - {{ size(top) }};
    let left = x * {{ across.window.stride }}u - {{ size(left) }};

    % if variant.tile
    % if unrolls
    // All loads start before any is waited for.
    % for name, count, fetched in [("pixel", pixel_count, fetched_pixel), ("weight", weight_count, fetched_weight)]
    % for turn in range((count + threads - 1) // threads)
    let fetched_{{ name }}{{ turn }} = {{ fetched("min(thread + %du, %du)" % (turn * threads, count - 1)) }};
    % endfor
    % endfor
    % endif
% call(turn, at) share(pixel_count, threads, unrolls)
pixels[{{ at }} + {{ at }} / {{ slab * across.pixels }}u * {{ (pitch - across.pixels) * slab }}u] = {{ "fetched_pixel" ~ turn if unrolls else fetched_pixel(at) }};
% endcall
% call(turn, at) share(weight_count, threads, unrolls)
weights[{{ at }}] = {{ "fetched_weight" ~ turn if unrolls else fetched_weight(at) }};
% endcall
    workgroupBarrier();
    let own_y = thread / {{ slab }}u % {{ down.blocks }}u * {{ down.results }}u;
    let own_x = thread / {{ slab * down.blocks }}u * {{ across.results }}u;
    let corner = (own_y * {{ down.window.stride * pitch }}u + own_x * {{ across.window.stride }}u) * {{ slab }}u + thread % {{ slab }}u;
    y += own_y;
    x += own_x;
    % endif

    % for i in range(down.results)
    % for j in range(across.results)
    var sum{{ i }}_{{ j }} = vec4f();
    % endfor
    % endfor
    % if is_rolled
    for (var tap_y = 0u; tap_y < {{ down.window.size }}u + opaque_zero; tap_y++) {
    % else
    {
        let tap_y = 0u;
    % endif
        % set columns = across.uses(taps_across)
        % for row, uses_down in down.uses(1 if is_rolled else down.window.size).items()
        % for i, tap in uses_down if i == 0
        % for tap_x in range(taps_across)
        % if variant.tile
        let weight{{ tap }}_{{ tap_x }} = weights[((tap_y + {{ tap }}u) * {{ taps_across }}u + {{ tap_x }}u) * {{ slab }}u + thread % {{ slab }}u];
        % else
        let weight{{ tap }}_{{ tap_x }} = load_weight(tap_y + {{ tap }}u, {{ tap_x }}u, quad);
        % endif
        % endfor
        % endfor
        % for column in columns
        % if variant.tile
        let pixel{{ row }}_{{ column }} = pixels[corner + tap_y * {{ down.window.dilation * pitch * slab }}u + {{ (row * pitch + column) * slab }}u];
        % else
        let pixel{{ row }}_{{ column }} = load_pixel(item, top + tap_y * {{ down.window.dilation }}u + {{ row }}u, left + {{ column }}u, quad);
        % endif
        % endfor
        % for column, uses_across in columns.items()
        % for i, tap in uses_down
        % for j, tap_x in uses_across
        sum{{ i }}_{{ j }} = fma(pixel{{ row }}_{{ column }}, weight{{ tap }}_{{ tap_x }}, sum{{ i }}_{{ j }});
        % endfor
        % endfor
        % endfor
        % endfor
    }

    % for i in range(down.results)
    % for j in range(across.results)
    let result{{ i }}_{{ j }} = finish(item, y + {{ i * down.spacing }}u, x + {{ j * across.spacing }}u, quad, sum{{ i }}_{{ j }});
    % endfor
    % endfor
    % for i in range(down.results)
    % for j in range(across.results)
    save(item, y + {{ i * down.spacing }}u, x + {{ j * across.spacing }}u, quad, result{{ i }}_{{ j }});
    % endfor
    % endfor
}
