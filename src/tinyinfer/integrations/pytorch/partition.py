"""Cuts a graph into segments for the engine, between which PyTorch runs the rest."""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tinyinfer.errors import ModelError
from tinyinfer.integrations.pytorch.boundary import Subgraph
from tinyinfer.integrations.pytorch.segment import Segment, translated
from tinyinfer.integrations.pytorch.support import is_bookkeeping, is_random, name_of, refusal


def partitioned(
    module: fx.GraphModule, weights: Collection[fx.Node], options: Mapping[str, Any]
) -> tuple[fx.GraphModule, dict[fx.Node, str]]:
    """A module that computes the same, and why it leaves some nodes to PyTorch."""
    calls = [node for node in module.graph.nodes if node.op == "call_function" and not _is_item(node)]
    bookkeeping = set(filter(is_bookkeeping, calls))
    refused = {node: why for node in calls if node not in bookkeeping and (why := refusal(node))}
    try:
        return _assembled(module, {*calls} - {*bookkeeping, *refused}, weights, options), refused
    except ModelError:  # trying each node alone is slow, and few graphs need it
        calls = list(filter({*calls}.__contains__, module.graph.nodes))  # less the views that were remade
        refused |= _untranslatable([x for x in calls if x not in bookkeeping and x not in refused])
    return _assembled(module, {*calls} - {*bookkeeping, *refused}, weights, options), refused


def _untranslatable(nodes: Sequence[fx.Node]) -> dict[fx.Node, str]:
    causes: dict[str, str | None] = {}
    refused = {}
    for node in nodes:
        call = repr((node.target, fx.map_arg((node.args, node.kwargs), lambda x: x.meta["val"])))
        if call not in causes:
            try:
                translated(Subgraph([node, *filter(_is_item, node.users)], ()))
                causes[call] = None
            except ModelError as error:
                causes[call] = f"{name_of(node)} ({error})"
        if cause := causes[call]:
            refused[node] = cause
    return refused


def _assembled(
    module: fx.GraphModule, ours: set[fx.Node], weights: Collection[fx.Node], options: Mapping[str, Any]
) -> fx.GraphModule:
    ours = ours | {item for node in ours for item in node.users if _is_item(item)}
    _leave_shared_views(module.graph, ours)
    graph, segments, copies = fx.Graph(), dict[str, Segment](), dict[fx.Node, fx.Node]()
    for nodes in _phases(module.graph, ours):
        if nodes[0] in ours and any(map(_computes, nodes)):
            subgraph, name = Subgraph(nodes, weights), f"segment_{len(segments)}"
            segments[name] = Segment(subgraph, options)
            results = graph.call_module(name, tuple(copies[x] for x in subgraph.inputs))
            for n, node in enumerate(subgraph.outputs):
                copies[node] = graph.call_function(operator.getitem, (results, n))
        else:
            for node in nodes:
                copies[node] = graph.node_copy(node, copies.__getitem__)
    constants = {x.target: operator.attrgetter(x.target)(module) for x in graph.find_nodes(op="get_attr")}
    return fx.GraphModule(constants | segments, graph)


def _phases(graph: fx.Graph, ours: Collection[fx.Node]) -> list[list[fx.Node]]:
    """The nodes in as few groups as may be, which are PyTorch's and ours by turns."""
    phase: dict[fx.Node, int] = {}
    latest = latest_random = 0
    for node in graph.nodes:
        first = max((phase[x] for x in node.all_input_nodes), default=0)
        first = max(first, latest if node.op == "output" else latest_random if is_random(node) else 0)
        phase[node] = first + (first + (node in ours)) % 2
        latest, latest_random = max(latest, phase[node]), phase[node] if is_random(node) else latest_random
    # Ours run as late as they can, or each weight's transpose would be made in the first segment.
    for node in reversed(graph.nodes):
        if node in ours and node.users and not _is_item(node):
            items = list(filter(_is_item, node.users))
            users = [user for x in items or [node] for user in x.users]
            last = min((phase[user] - (user not in ours) for user in users), default=phase[node])
            phase.update(dict.fromkeys([node, *items], last))
    groups = defaultdict(list)
    for node in graph.nodes:
        groups[phase[node]].append(node)
    return [groups[number] for number in sorted(groups)]


def _leave_shared_views(graph: fx.Graph, ours: set[fx.Node]) -> None:
    """A segment gives copies, but a view must share its base's memory. So PyTorch makes anew each view that
    it reads or returns, unless that is all which is seen of the base, and repeats none of it."""
    readers = [node for node in graph.nodes if node not in ours]
    seen = Counter(map(_base, {x for reader in readers for x in reader.all_input_nodes}))

    def remade(node: fx.Node) -> fx.Node:
        if node not in ours or not _is_view(node):
            return node
        with graph.inserting_before(node):
            return graph.node_copy(node, lambda x: remade(x) if x is node.args[0] else x)

    for reader in readers:
        for x in reader.all_input_nodes:
            is_sole_result = reader.op == "output" and _base(x) in ours and seen[_base(x)] == 1
            if not is_sole_result or _is_expanded(x):
                reader.replace_input_with(x, remade(x))
    for node in reversed(graph.nodes):
        if node in ours and not node.users:
            graph.erase_node(node)


def _is_item(node: fx.Node) -> bool:
    """One of the several results of an operator."""
    return node.target is operator.getitem


def _is_view(node: fx.Node) -> bool:
    return _is_view(node.args[0]) if _is_item(node) else bool(getattr(node.target, "is_view", False))


def _is_expanded(node: fx.Node) -> bool:
    return _is_view(node) and any(statically_known_true(step == 0) for step in node.meta["val"].stride())


def _base(node: fx.Node) -> fx.Node:
    return _base(node.args[0]) if _is_view(node) else node


def _computes(node: fx.Node) -> bool:
    return isinstance(node.meta["val"], torch.Tensor) and not _is_view(node)
