{# Each thread reads a square X of quads, and writes M X transpose(M). -#}
% from "common.wgsl" import task_entry
% set given, made = range(given), range(terms | length)
{# A row of M, as (position, factor) pairs, times the values that `pattern` names. #}
% macro combination(row, pattern)
% for at, factor in row
{{ " + " if not loop.first }}{{ pattern % at }}{{ " * %rf" % factor if factor != 1 -}}
% endfor
% endmacro
const INFINITY_BITS = 0x7f800000u;

fn magnitude_bits(x: vec4f) -> vec4u { return bitcast<vec4u>(x) & vec4u(0x7fffffffu); }
% if pixel_quads is not none

fn plain_sum(square: u32, y: u32, x: u32, quad: u32) -> vec4f {
    var sum = vec4f();
    for (var turn = 0u; turn < {{ size(9 * pixel_quads) }}; turn++) {
        let tap = vec2u(turn / 3u % 3u, turn % 3u);
        let pixel = load_pixel(square, y + tap.x, x + tap.y, turn / 9u);
        % for lane in range(4)
        sum += pixel[{{ lane }}] * load_weight(turn / 9u * 4u + {{ lane }}u, tap.x, tap.y, quad);
        % endfor
        if all(magnitude_bits(sum) > vec4u(INFINITY_BITS)) { break; }  // so an image of NaNs stays quick
    }
    return sum;
}
% endif

{{ task_entry(threads, workgroups, squares * quads, size) }}
    let quad = task % {{ size(quads) }};
    let square = task / {{ size(quads) }};

    % for x in given
    % for y in given
    let given{{ y }}_{{ x }} = load(square, {{ y }}u, {{ x }}u, quad);
    % endfor
    % for y in made
    let half{{ y }}_{{ x }} = {{ combination(terms[y], "given%d_" ~ x) }};
    % endfor
    % endfor
    var largest = vec4u();  // of the results' bits, without their signs
    % for y in made
    % for x in made
    let changed{{ y }}_{{ x }} = {{ combination(terms[x], "half" ~ y ~ "_%d") }};
    largest = max(largest, magnitude_bits(changed{{ y }}_{{ x }}));
    let made{{ y }}_{{ x }} = finish(square, {{ y }}u, {{ x }}u, quad, changed{{ y }}_{{ x }});
    % endfor
    % for x in made
    save(square, {{ y }}u, {{ x }}u, quad, made{{ y }}_{{ x }});
    % endfor
    % endfor
    % if pixel_quads is not none

    if any(largest >= vec4u(INFINITY_BITS)) {
        for (var place = 0u; place < {{ (made | length) ** 2 }}u + opaque_zero; place++) {
            let y = place / {{ made | length }}u % {{ made | length }}u;
            let x = place % {{ made | length }}u;
            save(square, y, x, quad, finish(square, y, x, quad, plain_sum(square, y, x, quad)));
        }
    }
    % endif
}
