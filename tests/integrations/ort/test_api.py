"""The installed ONNX Runtime's public names beside the stand-in's. Every difference is named here."""

import inspect
from enum import IntEnum

import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state

import tinyinfer as ti
from tinyinfer.integrations.ort import api, errors

LEFT_OUT = {
    "providers as plug-ins, and their devices": """
        OrtEpDevice OrtHardwareDevice OrtHardwareDeviceType OrtSyncStream get_ep_devices
        register_execution_provider_library unregister_execution_provider_library
        OrtEpAssignedNode OrtEpAssignedSubgraph InferenceSession.get_provider_graph_assignment_info
        InferenceSession.get_input_epdevices SessionOptions.add_provider_for_devices
        SessionOptions.set_provider_selection_policy_delegate""",
    "compiled and packaged models": """
        ModelCompiler OrtCompileApiFlags OrtExternalInitializerInfo OrtEpContextData OrtEpContextDataBuffer
        ModelPackage ModelPackageComponentContext ModelPackageContext ModelPackageOptions
        ModelPackageWriteMode SessionOptions.set_load_cancellation_flag
        SessionOptions.set_ep_context_data_read_func SessionOptions.clear_ep_context_data_read_func""",
    "LoRA adapters": "AdapterFormat LoraAdapter",
    "sparse tensors": """
        OrtSparseFormat SparseTensor.* OrtValue.as_sparse_tensor OrtValue.ort_value_from_sparse_tensor""",
    "the details of its allocators": """
        OrtArenaCfg.* OrtDeviceMemoryType OrtDeviceVendorId OrtMemoryInfoDeviceType OrtMemoryInfo.create_v2
        OrtMemoryInfo.device_mem_type OrtMemoryInfo.device_vendor_id OrtDevice.device_mem_type
        OrtDevice.device_vendor_id InferenceSession.get_input_memory_infos
        InferenceSession.get_output_memory_infos""",
    "its C++ objects": "SessionIOBinding InferenceSession.run_with_ortvaluevector",
    "left over from its import": "contextlib import_capi_exception onnxruntime_validation",
}
ADDED = {"InferenceSession.context", "InferenceSession.destroy", "ModelMetadata.of", "OrtValue.tensor"}
# The test of `exec` imports these, which are folders.
SUBMODULES = {"capi", "backend", "datasets", "quantization", "tools", "transformers"}


def public(thing):
    if isinstance(thing, type) and hasattr(thing, "__members__"):
        return set(thing.__members__)
    return {name for name in (*dir(thing), *getattr(thing, "__dataclass_fields__", ())) if name[0] != "_"}


SHARED = sorted(public(onnxruntime) & public(api))
CLASSES = [name for name in SHARED if inspect.isclass(getattr(api, name))]


def listed(module):
    members = {f"{name}.{member}" for name in CLASSES for member in public(getattr(module, name))}
    return public(module) - SUBMODULES | members


def test_every_difference_is_named():
    theirs, ours = listed(onnxruntime), listed(api)
    named = {name for names in LEFT_OUT.values() for name in names.split()}
    assert {name for name in theirs - ours if name.split(".")[0] + ".*" not in named} - named == set()
    assert named & ours == set()
    assert ours - theirs == ADDED


@pytest.mark.parametrize("name", ["InferenceSession", "IOBinding", "OrtValue", "OrtDevice"])
def test_methods_take_the_same_arguments(name):
    def parameters(owner, method):
        found = inspect.signature(getattr(getattr(owner, name), method)).parameters.values()
        return [(each.name, each.kind, each.default) for each in found]

    for method in public(getattr(onnxruntime, name)) & public(getattr(api, name)):
        assert parameters(api, method) == parameters(onnxruntime, method), method


def test_constants_and_defaults_are_the_same():
    for name in CLASSES:
        ours, theirs = getattr(api, name), getattr(onnxruntime, name)
        if issubclass(ours, IntEnum):
            assert ours.__members__ == {key: int(value) for key, value in theirs.__members__.items()}
    for name in ("SessionOptions", "RunOptions"):
        ours, theirs = getattr(api, name)(), getattr(onnxruntime, name)()
        for attribute in public(theirs):
            if not callable(value := getattr(theirs, attribute)):
                assert getattr(ours, attribute) == getattr(value, "value", value), attribute


def test_every_exception_is_there_and_is_one_of_ours():
    classes = inspect.getmembers(onnxruntime_pybind11_state, inspect.isclass)
    names = [name for name, kind in classes if issubclass(kind, Exception)]
    assert "Fail" in names
    assert all(issubclass(getattr(errors, name), ti.TinyInferError) for name in names)


def test_the_stand_in_s_names_stay_out_of_tinyinfer():
    kept = "ExecutionMode GraphOptimizationLevel InferenceSession SessionOptions get_available_providers"
    assert sorted(set(SHARED) & set(dir(ti))) == kept.split()
