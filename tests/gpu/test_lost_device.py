"""A GPU that is reset. The loss comes from beneath the WebGPU library, through a driver that pretends."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.processes import python

SCRIPT = """
import ctypes, gc, sys, time
import numpy as np
import tinyinfer as ti
from tinyinfer.gpu import device_of

def loaded(context):
    return ti.InferenceEngine(context).load_model({"version": 1, "layers": [{"type": "dense", "weight": x}]})

def lose():
    ctypes.c_int.in_dll(ctypes.CDLL(sys.argv[1]), "is_losing").value = 1

x = np.eye(512, dtype=np.float32)
engine = loaded(context := ti.GPUContext())
for _ in range(4):  # by then the GPU may write straight into the output
    engine.infer(x)
gc.collect()
if sys.argv[2] == "idle":
    lose()
    time.sleep(0.1)
else:
    poll = device_of(context).driver._poll
    device_of(context).driver._poll = lambda request, patience: lose() or poll(request, patience)
for _ in range(2):
    try:
        engine.infer(x)
    except ti.DeviceError:
        print("refused")
context.destroy()
print(*(loaded(fresh).infer(x).sum() for fresh in [ti.GPUContext(), ti.GPUContext()]))
"""


@pytest.fixture(scope="module")
def losing_driver(ctx, tmp_path_factory):
    """Its library, and the environment that puts it in front of the software driver."""
    manifest = Path(os.environ.get("VK_ICD_FILENAMES", "/usr/share/vulkan/icd.d/lvp_icd.x86_64.json"))
    if (ctx.info.type, ctx.info.backend) != ("software", "Vulkan") or not manifest.exists():
        pytest.skip("needs Mesa's software driver")
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    library = tmp_path_factory.mktemp("driver") / "losing_driver.so"
    source = Path(__file__).with_name("losing_driver.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-w", "-o", library, source, "-ldl"], check=True)
    described = json.loads(manifest.read_text())
    real, described["ICD"]["library_path"] = described["ICD"]["library_path"], str(library)
    library.with_suffix(".json").write_text(json.dumps(described))
    real = str(manifest.parent / real) if "/" in real else real
    return library, {"VK_ICD_FILENAMES": str(library.with_suffix(".json")), "REAL_DRIVER": real}


@pytest.mark.parametrize("moment", ["idle", "waiting"])
def test_a_reset_is_an_error_and_new_contexts_work(losing_driver, moment):
    library, environment = losing_driver
    done = python("-c", SCRIPT, library, moment, **environment)
    assert (done.returncode, done.stdout.split()) == (0, ["refused", "refused", "512.0", "512.0"]), (
        done.stderr
    )
