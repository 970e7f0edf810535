{# Macros that the templates for matrix units share. Their workgroup memory holds vec4u's, each with as many
   factors as the unit has `lanes`: eight halves, or four floats. #}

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
