from functools import partial

import torch

same = partial(torch.testing.assert_close, rtol=1e-4, atol=1e-5)


def compiled(module, ctx=None, dynamic=None, **options):
    """On NumPy unless it is given a context, which spares compiling shaders."""
    place = {"ctx": ctx} if ctx else {"device": "cpu"}
    return torch.compile(module, backend="tinyinfer", dynamic=dynamic, options=place | options)
