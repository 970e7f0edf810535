"""These tests import torch, which the quick tests do without."""

import warnings

import pytest

import tinyinfer as ti


def pytest_ignore_collect(config):
    return config.option.markexpr == "not full" or None


@pytest.fixture(autouse=True)
def fresh_compiler():
    """Whatever a test leaves to PyTorch, it must expect."""
    import torch

    torch.manual_seed(0)
    torch.compiler.reset()
    with warnings.catch_warnings(action="error", category=ti.TinyInferWarning):
        yield
