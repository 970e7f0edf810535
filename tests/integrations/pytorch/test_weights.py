"""Weights go to the GPU once, and every change to them is seen."""

import gc
import weakref

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import tinyinfer as ti
from tests.integrations.pytorch.compiling import compiled, same
from tinyinfer.integrations.pytorch.watching import Watch

pytestmark = pytest.mark.full

SIDE = 256
WEIGHT_BYTES = 4 * SIDE**2


@pytest.fixture(autouse=True)
def no_grad():
    with torch.no_grad():
        yield


def network():
    return nn.Sequential(nn.Linear(6, 4), nn.BatchNorm1d(4)).eval()


CHANGES = {
    "in place": lambda m: m[0].weight.mul_(2),
    "one element, through data": lambda m: m[0].weight.data[1, 2].add_(1),
    "through NumPy": lambda m: np.put(m[0].weight.detach().numpy(), 3, 5),
    "new data": lambda m: setattr(m[0].weight, "data", torch.randn(4, 6)),
    "a new parameter": lambda m: setattr(m[0], "weight", nn.Parameter(torch.randn(4, 6))),
    "a buffer": lambda m: m[1].running_mean.data.add_(1),
    "a new buffer": lambda m: setattr(m[1], "running_mean", torch.randn(4)),
    "load_state_dict": lambda m: m.load_state_dict(network().state_dict()),
    "in shared memory": lambda m: m.share_memory()[0].bias.data.add_(1),
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_each_change_is_seen_by_each_graph(mode):
    with mode():
        module = network()
        fast = compiled(module, dynamic=False)
        for name, change in {"none": id, **CHANGES}.items():
            change(module)
            for x in (torch.randn(2, 6), torch.randn(3, 6)) * 2:
                same(fast(x), module(x), msg=name)


def test_asking_to_write_is_no_change():
    watch = Watch([weight := torch.ones(4)], list)
    weight.data_ptr(), weight.mul_(1)
    assert not watch.changes([weight])
    weight.data[0] = 2
    assert watch.changes([weight]) == {0}


def test_an_array_that_shares_a_weights_memory():
    module, x = nn.Linear(6, 4), torch.randn(2, 6)
    weight, bias = np.ones((4, 6), np.float32), module.bias.detach().numpy()
    module.weight = nn.Parameter(torch.from_numpy(weight))
    fast = compiled(module)
    for array in (weight, bias, weight):
        fast(x), fast(x)
        array.flat[1] += 1
        same(fast(x), module(x))


def test_a_mapped_checkpoint_is_watched_without_comparing(tmp_path):
    save_file({"w": torch.zeros(5 << 20)}, tmp_path / "w.safetensors")
    torch.save(torch.zeros(5 << 20), tmp_path / "w.pt")
    for weight in (load_file(tmp_path / "w.safetensors")["w"].data, torch.load(tmp_path / "w.pt", mmap=True)):
        watch = Watch([weight], list)  # comparing so much would warn
        assert not watch.changes([weight])
        weight.data[77] = 1
        assert watch.changes([weight]) == {0}
    with pytest.warns(ti.TinyInferWarning, match="20 MiB of weights share"):
        Watch([torch.from_numpy(np.zeros(5 << 20, np.float32))], list)


def test_one_copy_is_on_the_gpu_while_the_module_lives():
    def copies():
        gc.collect()
        ctx.sync()
        return round((ctx.stats.bytes_in_use - before) / WEIGHT_BYTES)

    ctx, module = ti.GPUContext(), nn.Linear(SIDE, SIDE, bias=False)
    fast, before = compiled(module, ctx), ctx.stats.bytes_in_use
    for _ in range(2):
        for batch in (2, 3, 2):
            fast(torch.randn(batch, SIDE))
        assert copies() == 1
        module.weight.mul_(2)
    del module, fast
    assert copies() == 0


def test_memory_that_a_module_has_let_go_is_freed():
    module, x = nn.BatchNorm1d(6, affine=False).eval(), torch.randn(2, 6)
    module.register_parameter("scale", nn.Parameter(torch.ones(6)))
    scale, normalize = compiled(lambda m, x: x * m.scale), compiled(lambda m, x: m(x))
    scale(module, x), normalize(module, x)
    wide, mean = (weakref.ref(w.untyped_storage()) for w in (module.scale, module.running_mean))
    module.scale.data = module.scale.data.half()
    scale(module, x.half())
    del module.running_mean
    gc.collect()
    assert wide() is None and mean() is None


def test_modules_that_share_a_graph_compile_once_each(ctx):
    modules, x = [network() for _ in range(3)], torch.randn(17, 6)
    fast = compiled(lambda module, x: module(x), ctx)
    for turn in range(2):
        before = ctx.stats.plans
        for module in modules:
            same(fast(module, x), module(x))
        assert ctx.stats.plans - before == (0 if turn else 3)


def test_a_buffer_that_always_changes_is_fed(ctx):
    module, x = network(), torch.randn(17, 6)
    fast, before = compiled(module, ctx), ctx.stats.plans
    for _ in range(6):
        same(fast(x), module(x))
        module[1].running_mean += 1
    assert ctx.stats.plans - before == 3
