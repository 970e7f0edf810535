"""Convolution in which each filter sees one channel. With no sum over channels, it is no matrix product.

A thread makes a block of results for four channels, so that they share their loads. Where there are too few
results for that, a kernel's time is its waits for memory. A workgroup then fetches all that it needs into
workgroup memory, and so waits once.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from tinyinfer.ir import ops
from tinyinfer.ir.dims import Dim, expr_of, exprs_of
from tinyinfer.ir.expr import Integer, ceil_div
from tinyinfer.ir.graph import Node
from tinyinfer.kernels.body import Index
from tinyinfer.kernels.kernel import BUSY_THREADS_PER_CORE, Choose, Group, Kernel, chosen, typical
from tinyinfer.kernels.shader import ANYWHERE, Axis, Shader
from tinyinfer.plan import Target

_THREADS = 128
_MAX_TAPS = 256  # a row of them is unrolled
_MAX_UNROLLED_PRODUCTS = 400  # of quads, in a block of several rows: 2x4 results under a 7x7 window
_MIN_LARGE_SIDE = 5  # of a window
_MIN_LONG_SIDE = 16  # of a window in one dimension, for a block of 8
# A workgroup takes only this many quads of a pixel, and so enough pixels for its windows to overlap.
_BLOCK_QUADS = 8
_TILE_QUADS, _TILE_BLOCKS, _MAX_TILE_SIDE = 2, 64, 8
_MIN_TILED_TAPS = 9
_MAX_FETCHES = 16  # of a thread into its tile; each holds four registers until it arrives


@dataclass(frozen=True)
class Block:
    """The results that one thread makes."""

    rows: int
    columns: int
    tile: tuple[int, int] | None = None  # a workgroup's blocks down and across, if it has workgroup memory

    def __str__(self) -> str:
        own = f"{self.rows}x{self.columns}"
        return f"{own} in a tile of {self.tile[0]}x{self.tile[1]}" if self.tile else own


@dataclass(frozen=True)
class _Side:
    """A block and its tile along one axis of the image."""

    window: ops.Window
    results: int
    blocks: int | None  # in the tile

    @property
    def spacing(self) -> int:
        """Between a block's results. Under a dilated window, only those a dilation apart share pixels."""
        is_spread = self.results > 1 and self.window.stride == 1 and not self.blocks
        return self.window.dilation if is_spread else 1

    @property
    def period(self) -> int:
        """The results that one tile covers, or one set of interleaved blocks."""
        return self.results * (self.blocks or self.spacing)

    @property
    def pixels(self) -> int:
        """That a tile reads."""
        return (self.period - 1) * self.window.stride + (self.window.size - 1) * self.window.dilation + 1

    def uses(self, taps: int) -> dict[int, list[tuple[int, int]]]:
        """For each pixel of a block, by its offset, the results that read it and the tap of each."""
        uses: dict[int, list[tuple[int, int]]] = {}
        for result in range(self.results):
            for tap in range(taps):
                offset = result * self.spacing * self.window.stride + tap * self.window.dilation
                uses.setdefault(offset, []).append((result, tap))
        return dict(sorted(uses.items()))


def suits(conv: Node) -> bool:
    assert isinstance(conv.op, ops.Conv)
    windows, one_channel_each = conv.op.windows, conv.inputs[1].shape[-2] == 1
    return one_channel_each and len(windows) <= 2 and math.prod(w.size for w in windows) <= _MAX_TAPS


def variants(conv: Node, target: Target) -> list[Block]:
    """The likely fastest first."""
    down, across = _windows(conv)
    is_large = _is_large(across)
    blocks = [Block(1, 4), Block(1, 2), Block(1, 1)]
    if down.size == 1:
        blocks.insert(0 if is_large and across.size >= _MIN_LONG_SIDE else 1, Block(1, 8))
    elif target.unrolls and 8 * down.size * across.size <= _MAX_UNROLLED_PRODUCTS:
        blocks.insert(0 if is_large else 1, Block(2, 4))
    tiles = [tile for columns in (2, 1) if _fits(tile := _tiled(conv, columns), conv, target)]

    quads_per_core = typical(conv.size) // (4 * target.cores)
    if not is_large or quads_per_core < BUSY_THREADS_PER_CORE:
        # The largest block that still leaves enough threads to keep every core busy.
        min_results = 2 if across.size >= _MIN_LARGE_SIDE else 1
        max_results = max(2 * quads_per_core // BUSY_THREADS_PER_CORE, min_results)
        blocks.sort(key=lambda block: block.rows * block.columns > max_results)
    return [*tiles, *blocks] if _prefers_tiles(down, across, quads_per_core) else [*blocks, *tiles]


def generate(group: Group, conv: Node, target: Target, choose: Choose) -> Kernel:
    assert isinstance(conv.op, ops.Conv)
    block = chosen(group, variants(conv, target), choose)
    image, weight = conv.inputs
    is_flat = len(conv.op.windows) == 1
    down, across = _sides(conv, block)
    batch, *_, filters = exprs_of(conv.shape)
    in_height, in_width = (1, *exprs_of(image.shape[1:-1]))[-2:]
    height, width = (1, *exprs_of(conv.shape[1:-1]))[-2:]
    filters_per_channel = filters // conv.op.groups

    def pixel(item: Integer, y: Integer, x: Integer, channel: Integer) -> Index:
        return (item, x, channel) if is_flat else (item, y, x, channel)

    def in_image(item: Integer, y: Integer, x: Integer, filter: Integer) -> Index:
        return pixel(item, y, x, filter // filters_per_channel)

    shader, items = Shader(group), Axis("item", batch)
    quads = Axis("quad", filters, 4 * _TILE_QUADS if block.tile else 1)
    space = [Axis("y", in_height, ANYWHERE, filled=True), Axis("x", in_width, ANYWHERE, filled=True)]
    shader.loader("load_pixel", image, [items, *space, quads], in_image)
    taps = [Axis("y", down.window.size), Axis("x", across.window.size), quads]
    shader.loader("load_weight", weight, taps, lambda y, x, filter: (y, x, 0, filter))
    shader.epilogue([items, Axis("y", height, down.period), Axis("x", width, across.period), quads], pixel)

    # A place is that of a tile, or else of a block. A slab is the quads that one workgroup takes of it.
    bands, strips = (ceil_div(n, side.period) * side.spacing for n, side in ((height, down), (width, across)))
    places, (slabs, slab) = batch * bands * strips, _slabs(ceil_div(filters, 4), block, across.window)
    threads = _TILE_QUADS * math.prod(block.tile) if block.tile else _THREADS
    is_rolled = (
        down.window.size >= _MIN_LARGE_SIDE and block.rows == 1 and not (block.tile and target.unrolls)
    )
    return shader.kernel(
        "depthwise",
        "depthwise_conv",
        block,
        threads,
        slabs * (places if block.tile else ceil_div(places * slab, threads)),
        2 * expr_of(conv.size) * down.window.size * across.window.size,
        down=down,
        across=across,
        top=expr_of(down.window.before),
        left=expr_of(across.window.before),
        bands=bands,
        strips=strips,
        places=places,
        slab=slab,
        slabs=slabs,
        is_rolled=is_rolled,
        unrolls=target.unrolls,
    )


def _windows(conv: Node) -> tuple[ops.Window, ...]:
    """Down and across. One dimension is two with a height of 1."""
    assert isinstance(conv.op, ops.Conv)
    return (ops.Window(1), *conv.op.windows)[-2:]


def _sides(conv: Node, block: Block) -> list[_Side]:
    return list(map(_Side, _windows(conv), (block.rows, block.columns), block.tile or (None, None)))


def _slabs(quads: Integer, block: Block, across: ops.Window) -> tuple[Integer, Integer]:
    """How many, and the quads of each."""
    if block.tile:
        return ceil_div(quads, _TILE_QUADS), _TILE_QUADS
    if isinstance(quads, int) and quads % _BLOCK_QUADS == 0 and _is_large(across):
        return quads // _BLOCK_QUADS, _BLOCK_QUADS
    return 1, quads


def _is_large(window: ops.Window) -> bool:
    """Whether each pixel is read so often that the caches, and not memory, set the pace."""
    return window.size >= _MIN_LARGE_SIDE and window.stride == 1


def _prefers_tiles(down: ops.Window, across: ops.Window, quads_per_core: int) -> bool:
    if across.stride == across.dilation == 1:
        return down.size * across.size >= _MIN_TILED_TAPS and quads_per_core < BUSY_THREADS_PER_CORE
    # Such a tile reads up to four times as many pixels for its results.
    return across.size >= _MIN_LARGE_SIDE and 4 * quads_per_core < BUSY_THREADS_PER_CORE


def _tiled(conv: Node, columns: int) -> Block:
    def side(length: Dim, results: int, most: int) -> int:
        """Of the fewest tiles that cover `length`, so that the last is as full as can be."""
        if not isinstance(length, int):
            return most
        blocks = max(math.ceil(length / results), 1)
        return math.ceil(blocks / math.ceil(blocks / most))

    height, width = (1, *conv.shape[1:-1])[-2:]
    down = side(height, 1, _MAX_TILE_SIDE)
    return Block(1, columns, (down, side(width, columns, _TILE_BLOCKS if down == 1 else _MAX_TILE_SIDE)))


def _fits(block: Block, conv: Node, target: Target) -> bool:
    down, across = _sides(conv, block)
    quads = down.pixels * (across.pixels | 1) + down.window.size * across.window.size
    has_room = 16 * _TILE_QUADS * quads <= target.max_workgroup_bytes
    return has_room and quads <= _MAX_FETCHES * math.prod(block.tile or ())
