"""Writes a Llama with random 4-bit weights, in the layout of ONNX Runtime's model builder.

That is MatMulNBits with blocks of 32 and accuracy level 4, one product for Q, K and V, GroupQueryAttention
with the rotary embedding inside, an embedding that is not packed, and logits for the last position only.
"""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.language.shapes import NORM_EPSILON, ROTARY_BASE, TRAINED_CONTEXT, Shape

_BLOCK, _SCALE = 32, 4e-3  # which spreads weights by about 0.02
_MICROSOFT = {"MatMulNBits", "GroupQueryAttention", "SkipSimplifiedLayerNormalization"}


def cache_names(shape: Shape) -> dict[str, str]:
    """Each input of the cache, and the output that follows it."""
    parts = [f"{layer}.{part}" for layer in range(shape.layers) for part in ("key", "value")]
    return {f"past_key_values.{part}": f"present.{part}" for part in parts}


def write_onnx(path: Path, shape: Shape, dtype: np.dtype) -> None:
    with path.with_suffix(".data").open("wb") as data:
        graph = _Graph(shape, dtype, data)
        graph.decoder()
    floats, heads = helper.np_dtype_to_tensor_dtype(dtype), ["batch_size", shape.kv_heads]
    describe = helper.make_tensor_value_info
    inputs = [
        describe("input_ids", TensorProto.INT64, ["batch_size", "sequence_length"]),
        describe("attention_mask", TensorProto.INT64, ["batch_size", "total_sequence_length"]),
    ]
    outputs = [describe("logits", floats, ["batch_size", 1, shape.vocabulary])]
    for past, present in cache_names(shape).items():
        inputs.append(describe(past, floats, [*heads, "past_sequence_length", shape.head_size]))
        outputs.append(describe(present, floats, [*heads, "total_sequence_length", shape.head_size]))
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    main = helper.make_graph(graph.nodes, "decoder", inputs, outputs, graph.weights)
    onnx.save(helper.make_model(main, opset_imports=opsets, ir_version=10), path)


class _Graph:
    def __init__(self, shape: Shape, dtype: np.dtype, data: BinaryIO) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self._shape, self._dtype, self._data = shape, dtype, data
        self._random = np.random.default_rng(0)

    def decoder(self) -> None:
        shape, one = self._shape, self._weight(np.int64([1]))
        counts = self._node("ReduceSum", "attention_mask", one)
        last = self._node("Cast", self._node("Sub", counts, one), to=TensorProto.INT32)
        length = self._node("Gather", self._node("Shape", "attention_mask"), self._weight(np.array(1)))
        total = self._node("Cast", length, to=TensorProto.INT32)
        frequencies = ROTARY_BASE ** -np.linspace(0, 1, shape.head_size // 2, endpoint=False)
        angles = np.outer(np.arange(TRAINED_CONTEXT), frequencies)
        tables = [self._weight(table(angles).astype(self._dtype)) for table in (np.cos, np.sin)]

        levels = np.linspace(-0.035, 0.035, 256).astype(self._dtype)
        embedding = self._weight(levels[self._bytes(shape.vocabulary, shape.width)])
        residual = self._node("Gather", embedding, "input_ids")
        x = self._node("SimplifiedLayerNormalization", residual, self._ones(), epsilon=NORM_EPSILON, axis=-1)
        for layer in range(shape.layers):
            x, residual = self._add_and_norm(residual, self._attention(x, layer, last, total, *tables))
            x, residual = self._add_and_norm(residual, self._feed_forward(x))
        x = self._node("Unsqueeze", self._node("Gather", x, self._weight(np.array(-1)), axis=1), one)
        self._product(x, shape.width, shape.vocabulary)
        self.nodes[-1].output[0] = "logits"

    def _attention(self, x: str, layer: int, *lengths_and_tables: str) -> str:
        shape, parts = self._shape, [f"{layer}.key", f"{layer}.value"]
        packed = self._product(x, shape.width, shape.width + 2 * shape.kv_width)
        operands = [packed, "", "", *(f"past_key_values.{part}" for part in parts), *lengths_and_tables]
        heads = {"num_heads": shape.heads, "kv_num_heads": shape.kv_heads}
        mixed = self._node(
            "GroupQueryAttention", *operands, **heads, do_rotary=1, scale=shape.head_size**-0.5
        )
        self.nodes[-1].output.extend(f"present.{part}" for part in parts)
        return self._product(mixed, shape.width, shape.width)

    def _feed_forward(self, x: str) -> str:
        width, hidden = self._shape.width, self._shape.hidden
        gate, up = self._product(x, width, hidden), self._product(x, width, hidden)
        gated = self._node("Mul", self._node("Mul", gate, self._node("Sigmoid", gate)), up)
        return self._product(gated, hidden, width)

    def _add_and_norm(self, residual: str, x: str) -> tuple[str, str]:
        normed = self._node(
            "SkipSimplifiedLayerNormalization", residual, x, self._ones(), epsilon=NORM_EPSILON
        )
        self.nodes[-1].output.extend(["", "", f"{normed}/sum"])
        return normed, f"{normed}/sum"

    def _product(self, x: str, inputs: int, outputs: int) -> str:
        codes = self._bytes(outputs, inputs // _BLOCK, _BLOCK // 2)
        scales = np.array([-_SCALE, _SCALE], self._dtype)[self._bytes(outputs * inputs // _BLOCK) % 2]
        layout = {"K": inputs, "N": outputs, "bits": 4, "block_size": _BLOCK, "accuracy_level": 4}
        return self._node("MatMulNBits", x, self._weight(codes), self._weight(scales), **layout)

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name, domain = f"/model/{operator}_{len(self.nodes)}", "com.microsoft" * (operator in _MICROSOFT)
        self.nodes.append(helper.make_node(operator, inputs, [name], name, domain=domain, **attributes))
        return name

    def _ones(self) -> str:
        return self._weight(np.ones(self._shape.width, self._dtype))

    def _bytes(self, *shape: int) -> np.ndarray:
        return self._random.bit_generator.random_raw(np.prod(shape) // 8).view(np.uint8).reshape(shape)

    def _weight(self, array: np.ndarray) -> str:
        """A large one goes straight to the file of external data."""
        name = f"weight_{len(self.weights)}"
        if array.size == 1:
            tensor = numpy_helper.from_array(array, name)
        else:
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor = TensorProto(name=name, dims=array.shape, data_type=kind, data_location="EXTERNAL")
            place = {
                "location": Path(self._data.name).name,
                "offset": self._data.tell(),
                "length": array.nbytes,
            }
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            self._data.write(array.data)
        self.weights.append(tensor)
        return name
