"""Works out which module of the original network an ONNX node came from."""

from __future__ import annotations

import re

import onnx

_SCOPES = "pkg.torch.onnx.name_scopes"


def module_path(node: onnx.NodeProto) -> str:
    """Dotted, as in `encoder.layer.0.attention`; empty if the node does not tell."""
    for entry in node.metadata_props:
        # torch's dynamo exporter lists the full path of each enclosing module, then the node's own name.
        if entry.key == _SCOPES and len(scopes := re.findall(r"'([^']*)'", f"{entry.value}")) > 1:
            return str(scopes[-2])
    # Other exporters put the scopes in the name. In /layer1/layer1.0/conv1/Conv, one repeats its parent.
    scopes = [scope for scope in f"{node.name}".split("/")[:-1] if scope]
    inner = [*scopes[1:], ""]
    return ".".join(
        scope for scope, below in zip(scopes, inner, strict=False) if not below.startswith(f"{scope}.")
    )
