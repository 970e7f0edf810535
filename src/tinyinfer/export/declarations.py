"""The part of `model.d.ts` that differs from model to model."""

from __future__ import annotations

import json

from tinyinfer.export.manifest import Json

_TYPED_ARRAYS = {"bool": "Uint8Array", "int64": "BigInt64Array", "uint64": "BigUint64Array"}


def tensor_declarations(manifest: Json) -> str:
    lines = []
    for interface, key, alternative in (("Inputs", "inputs", " | Numbers"), ("Outputs", "outputs", "")):
        lines += ["", f"export interface {interface} {{"]
        for tensor in manifest[key]:
            dtype = tensor["dtype"]
            array = _TYPED_ARRAYS.get(dtype, f"{dtype.capitalize()}Array")
            # A name goes nowhere but in a string literal: in a comment, it could end the comment.
            lines += [
                f"  /** {dtype}{tensor['shape']} */",
                f"  {json.dumps(tensor['name'])}: {array}{alternative};",
            ]
        lines.append("}")
    return "\n".join(lines) + "\n"
