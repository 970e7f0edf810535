"""The backend that `torch.compile(module, backend="tinyinfer")` finds by its entry point."""

from tinyinfer.integrations.pytorch.compiling import Backend

backend = Backend()
