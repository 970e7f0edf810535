"""llama.cpp's own logits, from its library. `scripts/setup.sh llama` installs it.

It runs in another process, since it aborts on errors and brings its own OpenMP.
"""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int8, c_int32, c_size_t, c_void_p
from pathlib import Path

import numpy as np


def prefix():
    path = Path(os.environ.get("LLAMA_CPP_PREFIX") or Path(sys.prefix, "llama"))
    assert path.is_dir(), f"llama.cpp is not in {path}; run `sh scripts/setup.sh llama`"
    return path


def run_tool(name, *arguments):
    return _run(prefix() / "bin" / name, *arguments)


def logits(path, tokens, context_length=256, exact=True, chunk=512, on_gpu=False):
    """float32 [tokens, vocabulary]. Unless `exact`, with its defaults: a float16 cache, flash attention.

    It reads `chunk` tokens at a time. From 32 on, its CPU backend unpacks weights to float32 for BLAS.
    """
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "logits.npy")
        arguments = json.dumps([str(path), tokens, context_length, exact, chunk, on_gpu])
        _run(sys.executable, "-P", __file__, arguments, result)
        return np.load(result)


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=600)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def _struct(*groups):
    """Each group is a type and the names of the fields that have it."""
    fields = [(name, kind) for kind, names in groups for name in names.split()]
    return type("Struct", (ctypes.Structure,), {"_fields_": fields})


# As in llama.h of the version that scripts/setup.sh pins.
ModelParams = _struct(
    (c_void_p, "devices tensor_buft_overrides"),
    (c_int32, "n_gpu_layers split_mode main_gpu"),
    (c_void_p, "tensor_split progress_callback progress_callback_user_data kv_overrides"),
    (c_bool * 8, "flags"),
)
ContextParams = _struct(
    (c_int32, "n_ctx n_batch n_ubatch n_seq_max n_rs_seq n_threads n_threads_batch"),
    (c_int32, "ctx_type rope_scaling_type pooling_type attention_type flash_attn_type"),
    (c_int32 * 8, "rope_settings"),
    (c_void_p, "cb_eval cb_eval_user_data"),
    (c_int32, "type_k type_v"),
    (c_void_p, "abort_callback abort_callback_data"),
    (c_bool * 6, "flags"),
    (c_void_p, "samplers"),
    (c_size_t, "n_samplers"),
)
Batch = _struct(
    (c_int32, "n_tokens"),
    (POINTER(c_int32), "token"),
    (c_void_p, "embd pos n_seq_id seq_id"),
    (POINTER(c_int8), "logits"),
)
_OFF = _FLOAT32 = 0


def _logits(path, tokens, context_length, exact, chunk, on_gpu):
    library = ctypes.CDLL(
        prefix() / "lib" / ("libllama.dylib" if sys.platform == "darwin" else "libllama.so")
    )

    def call(name, result, *arguments):
        function = getattr(library, f"llama_{name}")
        function.restype = result
        return function(*arguments)

    def pointer(name, *arguments):
        address = call(name, c_void_p, *arguments)
        assert address, f"llama_{name} failed"
        return c_void_p(address)

    call("backend_init", None)
    loading = call("model_default_params", ModelParams)
    no_devices = c_void_p()  # an empty list, which leaves the CPU
    if not on_gpu:
        loading.devices, loading.n_gpu_layers = ctypes.addressof(no_devices), 0
    model = pointer("model_load_from_file", c_char_p(os.fsencode(path)), loading)

    running = call("context_default_params", ContextParams)
    running.n_ctx, running.n_ubatch, running.n_threads, running.n_threads_batch = context_length, chunk, 1, 1
    if exact:
        running.flash_attn_type, running.type_k, running.type_v = _OFF, _FLOAT32, _FLOAT32
    context = pointer("init_from_model", model, running)

    count = len(tokens)
    batch = Batch(count, (c_int32 * count)(*tokens), logits=(c_int8 * count)(*[1] * count))
    assert call("decode", c_int32, context, batch) == 0
    vocabulary = call("vocab_n_tokens", c_int32, pointer("model_get_vocab", model))
    return np.ctypeslib.as_array(call("get_logits", POINTER(c_float), context), (count, vocabulary))


if __name__ == "__main__":
    np.save(sys.argv[2], _logits(*json.loads(sys.argv[1])))
