import pytest
import torch
from torch.utils._pytree import tree_leaves

from benchmarks.architectures import ARCHITECTURES, build
from tests.integrations.pytorch.compiling import compiled, same

pytestmark = pytest.mark.full


@pytest.mark.parametrize("kind", ARCHITECTURES)
@torch.no_grad()
def test_it_runs_whole_on_the_gpu(kind, ctx):
    (model, inputs), before = build(kind, tiny=True), ctx.stats.readbacks
    got, want = compiled(model, ctx)(**inputs), model(**inputs)
    assert type(got) is type(want)
    same(tree_leaves(got), tree_leaves(want))
    assert ctx.stats.readbacks > before


@torch.no_grad()
def test_generation_with_a_growing_cache():
    import transformers

    config = transformers.LlamaConfig(**ARCHITECTURES["llama"].tiny, initializer_range=0.3)
    model, prompt = transformers.LlamaForCausalLM(config).eval(), torch.randint(5, 90, (1, 4))
    settings = {
        "min_new_tokens": 6,
        "max_new_tokens": 6,
        "return_dict_in_generate": True,
        "output_logits": True,
    }
    want = model.generate(prompt, **settings).logits
    model.forward = compiled(model.forward)
    same(model.generate(prompt, **settings).logits, want)
