{# Macros that the templates for matrix units share. Their workgroup memory holds vec4u's, each with as many
   factors as the unit has `lanes`: eight halves, or four floats. #}
% from "common.wgsl" import share

% macro fragment_types(unit)
alias Left = subgroup_matrix_left<f{{ unit.bits }}, {{ unit.side }}, {{ unit.side }}>;
alias Right = subgroup_matrix_right<f{{ unit.bits }}, {{ unit.side }}, {{ unit.side }}>;
alias Sums = subgroup_matrix_result<f32, {{ unit.side }}, {{ unit.side }}>;
%- endmacro

{# Runs its body on each `part` of an octet, as a vec4u of the unit's factors. #}
% macro octet_parts(unit, octet)
% if unit.bits == 16
{{ caller(0, octet) }}
%- else
% for first, second in ("xy", "zw")
{{ caller(loop.index0, "bitcast<vec4u>(vec4f(unpack2x16float(%s.%s), unpack2x16float(%s.%s)))" % (octet, first, octet, second)) }}
%- endfor
% endif
% endmacro

{# The epilogue. No thread can see into a fragment, so the sums pass through workgroup memory, in *bands* that hold
   one fragment's height of each subgroup's. `store(band, column)` is the statement that puts a fragment there.
   `place(row, quad)` gives the arguments of `finish` and `save` for a quad of the band, and `total(row, quad)` its value. #}
% macro finish_in_bands(bands, columns, band_rows, quads, threads, has_residual, store, place, total)
    % set turns = range(-(-band_rows * quads // threads))
    % for turn in turns
    let row{{ turn }} = (thread + {{ turn * threads }}u) / {{ quads }}u % {{ band_rows }}u;
    let quad{{ turn }} = (thread + {{ turn * threads }}u) % {{ quads }}u;
    % endfor
    // `id.z` is always 0. It keeps this a loop: a core takes longer to fetch an unrolled epilogue than to run it.
    for (var band = 0u; band < {{ bands }}u + id.z; band++) {
        % for band in range(bands)
        if band == {{ band }}u {
            % if band
            workgroupBarrier();
            % endif
            % for column in columns
            {{ store(band, column) }}
            % endfor
        }
        % endfor
        workgroupBarrier();
        % for turn in turns
        var result{{ turn }} = vec4f();
        % endfor
        % if has_residual
        // The branch keeps the residual's loads together. A compiler would else move each down to its store, and
        // the thread would wait for memory once for every quad.
        % endif
        {{ "if id.z == 0u " if has_residual }}{
            % for turn in turns
            result{{ turn }} = finish({{ place("row%d" % turn, "quad%d" % turn) }}, {{ total("row%d" % turn, "quad%d" % turn) }});
            % endfor
        }
% call(turn, at) share(band_rows * quads, threads)
save({{ place("row%d" % turn, "quad%d" % turn) }}, result{{ turn }});
% endcall
    }
% endmacro
