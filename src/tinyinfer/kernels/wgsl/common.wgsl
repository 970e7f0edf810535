{# Macros that the templates share. Lines that start with % are Jinja statements. #}

{# Opens `main`. It leaves `thread`, the index in the workgroup, and `group`, the workgroup's number.

   WGSL does not say which threads make up a subgroup. With `subgroups`, it also leaves `subgroup` and `lane`.
   With `shuffles`, `thread` counts the lanes of one subgroup after another, so that neighbours share one. #}
% macro entry(threads, workgroups, size, subgroups=False, shuffles=False)
var<private> opaque_zero: u32;  // no compiler knows its value; see `from_bits`

@compute @workgroup_size({{ threads }})
fn main(
    @builtin(workgroup_id) id: vec3u,
    % if subgroups or shuffles
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_invocation_id) lane: u32,
    % endif
    % if shuffles
    @builtin(subgroup_size) lanes: u32,
    % else
    @builtin(local_invocation_index) thread: u32,
    % endif
) {
    % if shuffles
    let thread = (subgroup * lanes + lane) % {{ threads }}u;  // the remainder only tells the compiler its range
    % endif
    opaque_zero = id.z;
    let group = id.y * {{ GRID_ROW }}u + id.x;
    % if workgroups is not integer or workgroups > GRID_ROW
    if group >= {{ size(workgroups) }} { return; }
    % endif
% endmacro

{# The same, for a kernel whose threads work alone. It leaves `task`, which is below `tasks`. #}
% macro task_entry(threads, workgroups, tasks, size)
{{ entry(threads, workgroups, size) }}    let task = group * {{ threads }}u + thread;
    if task >= {{ size(tasks) }} { return; }
% endmacro

{# Leaves in `name` the first `middle` from `low` on for which `goes_on` is false, or else `high`. #}
% macro bisect(name, low, high, goes_on)
    var {{ name }} = {{ low }};
    for (var high = {{ high }}; {{ name }} < high; ) {
        let middle = {{ name }} + (high - {{ name }}) / 2u;
        if {{ goes_on }} { {{ name }} = middle + 1u; } else { high = middle; }
    }
% endmacro

{# Defines what a selection orders. An `Entry` is an unsigned key, low word first, and then a position, which
   breaks ties. NOTHING pads a list, and comes after every entry. #}
% macro entry_order(key_words)
alias Entry = vec{{ key_words + 1 }}u;
const NOTHING = Entry(0xffffffffu);

fn precedes(a: Entry, b: Entry) -> bool {
    % if key_words == 1
    return select(a.y < b.y, a.x < b.x, a.x != b.x);
    % else
    return select(select(a.z < b.z, a.x < b.x, a.x != b.x), a.y < b.y, a.y != b.y);
    % endif
}
% endmacro

{# Runs its body on each of the thread's share of `count` items: its `turn`th, which is number `at`.
   Unless it `unrolls`, the body stands once in a loop, as turn 0. #}
% macro share(count, threads, unrolls=True)
% if not unrolls
        for (var at = thread; at < {{ count }}u; at += {{ threads }}u) {
            {{ caller(0, "at") | trim | indent(12) }}
        }
% endif
% for turn in range((count + threads - 1) // threads) if unrolls
% set at = "(thread + %du)" % (turn * threads)
% if (turn + 1) * threads > count
        if {{ at }} < {{ count }}u { {{ caller(turn, at) | trim | indent(12) }} }
% else
        {{ caller(turn, at) | trim | indent(8) }}
% endif
% endfor
% endmacro

{# Defines `name(thread, value)`, which gives each member of a cluster the `combine` of all their values.
   Members are `stride` threads apart. Those in one subgroup exchange values directly, which needs an `entry`
   with `shuffles`. For the rest each round of exchange takes a barrier, so each joins up to 16. #}
% macro cluster_function(name, type, combine, threads, members, stride=1, subgroup=1)
% set near = [members, [subgroup // stride, 1] | max] | min
% set far = members // near
% set rounds = [] if far == 1 else [far] if far <= 16 else [far // 16, 16] if far > 64 else [far // 8, 8]
% for _ in rounds
var<workgroup> {{ name }}_round{{ loop.index }}: array<{{ type }}, {{ threads }}>;
% endfor
fn {{ name }}(thread: u32, own: {{ type }}) -> {{ type }} {
    var value = own;
    % for power in range(near.bit_length() - 1)
    value = {{ combine }}(value, subgroupShuffleXor(value, {{ stride * 2 ** power }}u));
    % endfor
    % for count in rounds
    % set apart = stride * near * (1 if loop.first else rounds[0])
    % set exchange = name ~ "_round" ~ loop.index
    {
        {{ exchange }}[thread] = value;
        workgroupBarrier();
        let first = thread - thread / {{ apart }}u % {{ count }}u * {{ apart }}u;
        value = {{ exchange }}[first];
        % for other in range(1, count)
        value = {{ combine }}(value, {{ exchange }}[first + {{ other * apart }}u]);
        % endfor
    }
    % endfor
    return value;
}
% endmacro
