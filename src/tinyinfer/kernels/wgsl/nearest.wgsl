{# The two stages that find the nearest rows: `select` within each tile of rows, then `merge` of the lists.
   A list holds each distance's low and high words, then its row. -#}
% from "common.wgsl" import entry, entry_order
@group(0) @binding(0) var<storage, read_write> lists: array<vec4u>;
@group(0) @binding(2) var<uniform> sizes: Sizes;
% if stage == "select"
// No distance is negative, so a float's bits sort as it does.
@group(0) @binding(1) var<storage, read> distances: array<{{ "u32" if key_words == 1 else "vec2u" }}>;
struct Sizes { workgroups: u32, rows: u32, tiles: u32, first_row: u32, first_list: u32, lists: u32, width: u32 }

fn candidate(segment: u32, at: u32) -> Entry {
    let row = segment % sizes.tiles * {{ variant.span }}u + at;
    let distance = distances[segment / sizes.tiles * sizes.rows + min(row, sizes.rows - 1u)];
    return select(NOTHING, Entry(distance, sizes.first_row + row), row < sizes.rows);
}

fn keep(segment: u32, rank: u32, entry: Entry) {
    let list = segment / sizes.tiles * sizes.lists + sizes.first_list + segment % sizes.tiles;
    lists[list * sizes.width + rank] = vec4u({{ "entry.x, 0u, entry.y" if key_words == 1 else "entry" }}, 0u);
}

% set workgroups, segments, width = "sizes.workgroups", "sizes.workgroups", "sizes.width"
% include "selection.wgsl"
% else
@group(0) @binding(1) var<storage, read> sources: array<vec4u>;
struct Sizes { workgroups: u32, samples: u32, sources: u32, source_width: u32, ways: u32, lists: u32, width: u32 }

{{ entry_order(2) }}
fn entry_at(sample: u32, source: u32, at: u32) -> Entry {
    if source >= sizes.sources { return NOTHING; }
    return sources[(sample * sizes.sources + source) * sizes.source_width + at].xyz;
}

// Each thread moves one entry to its rank among the lists that become one.
{{ entry(threads, "sizes.workgroups", size) }}
    let item = group * {{ threads }}u + thread;
    let way = item / sizes.source_width % sizes.ways;
    let list = item / sizes.source_width / sizes.ways;
    let sample = list / sizes.lists;
    if sample >= sizes.samples { return; }

    let first_source = list % sizes.lists * sizes.ways;
    var rank = item % sizes.source_width;
    let own = entry_at(sample, first_source + way, rank);
    for (var other = 0u; other < sizes.ways; other++) {
        var low = 0u;
        var high = select(sizes.source_width, 0u, other == way);
        while low < high {
            let middle = (low + high) / 2u;
            let rival = entry_at(sample, first_source + other, middle);
            // Only padding equals another entry; the earlier list's then goes first.
            if select(precedes(rival, own), !precedes(own, rival), other < way) { low = middle + 1u; } else { high = middle; }
        }
        rank += low;
    }
    if rank < sizes.width {
        lists[list * sizes.width + rank] = vec4u(own, 0u);
    }
}
% endif
