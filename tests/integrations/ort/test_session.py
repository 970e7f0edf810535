import array
import asyncio
import threading

import numpy as np
import onnxruntime
import pytest

import tinyinfer as ti
from tests.onnx_models import assert_same, classifier, encoder, floats, identity, saved, tokens


def written_for_onnx_runtime(ort, path, feeds):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.execution_mode, options.enable_mem_pattern = ort.ExecutionMode.ORT_SEQUENTIAL, False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = ort.get_available_providers()[-1:]
    session = ort.InferenceSession(path, options, providers, [{}], disabled_optimizers=[])
    described = [(arg.name, arg.type, arg.shape) for arg in session.get_inputs() + session.get_outputs()]
    names = [arg.name for arg in session.get_outputs()]
    runs = session.run(None, feeds) + session.run([], feeds, onnxruntime.RunOptions())
    return described, dict(enumerate(runs + session.run(output_names=names[::-1], input_feed=feeds)))


@pytest.mark.filterwarnings("ignore::tinyinfer.TinyInferWarning")
@pytest.mark.parametrize(
    ("model", "feeds"),
    [
        (classifier(), {"x": floats(3, 16)}),
        (encoder(), tokens(2, 5)),
        (identity("bool", "[?]"), {"x": [True]}),
    ],
    ids=["classifier", "encoder", "list"],
)
def test_only_the_import_changes(model, feeds, tmp_path):
    path = saved(model, tmp_path / "model.onnx")
    ours, theirs = (written_for_onnx_runtime(ort, path, feeds) for ort in (ti, onnxruntime))
    assert ours[0] == theirs[0]
    assert_same(ours[1], theirs[1])


def test_the_metadata_is_what_onnx_runtime_gives():
    model = identity()
    model.producer_name, model.domain, model.doc_string, model.graph.doc_string = "a", "b", "c", "d"
    model.model_version = 7
    model.metadata_props.add(key="names", value="{0: 'cat'}")
    data = model.SerializeToString()
    ours = vars(ti.InferenceSession(data, device="cpu").get_modelmeta())
    theirs = onnxruntime.InferenceSession(data).get_modelmeta()
    assert ours == {name: getattr(theirs, name) for name in dir(theirs) if not name.startswith("_")}


def test_the_provider_is_what_runs(ctx):
    assert ti.get_available_providers() == ["WebGpuExecutionProvider", "CPUExecutionProvider"]
    session = ti.InferenceSession(identity(), onnxruntime.SessionOptions(), ctx=ctx)
    assert session.get_providers() == ["WebGpuExecutionProvider"]
    assert ti.InferenceSession(identity(), device="cpu").get_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize(
    "x", [[0, 2], array.array("f", [0, 2]), memoryview(np.float32([0, 2])), np.arange(4, dtype=">f8")[::2]]
)
def test_an_input_is_anything_that_numpy_can_view(x, ctx):
    assert ti.InferenceSession(identity(), ctx=ctx).run(None, {"x": x})[0].tolist() == [0, 2]


@pytest.mark.full
def test_torch_tensors_need_no_conversion(ctx):
    import torch

    session = ti.InferenceSession(identity(shape="[a, b]"), ctx=ctx)
    for x in (torch.rand(2, 3), torch.rand(3, 2).T, torch.rand(2, 3, requires_grad=True)):
        assert session.run(None, {"x": x})[0].tolist() == x.tolist()


def test_mistakes_are_named():
    with pytest.raises(ti.InputError, match="no argument 'precison'"):
        ti.InferenceSession(identity(), precison="fp16")
    with ti.InferenceSession(identity(), device="cpu") as session:
        for names, feeds, cause in [
            (["z"], {"x": [1]}, "unknown output 'z'"),
            ("y", {"x": [1]}, "must be a list"),
            (None, [1], "pass a dict"),
        ]:
            with pytest.raises(ti.InputError, match=cause):
                session.run(names, feeds)
    with pytest.raises(ti.TinyInferError, match="destroyed"):
        session.run(None, {"x": [1]})


def test_the_event_loop_goes_on_during_infer_async(engine):
    began, loop_went_on = threading.Event(), threading.Event()

    class WaitsForTheLoop:
        def __array__(self, dtype=None, copy=None):
            began.set()
            assert loop_went_on.wait(30)
            return np.float32([1, 2])

    async def main():
        inference = asyncio.create_task(engine.load_model(identity()).infer_async(WaitsForTheLoop()))
        await asyncio.to_thread(began.wait, 30)
        loop_went_on.set()
        return await inference

    assert asyncio.run(main()).tolist() == [1, 2]
