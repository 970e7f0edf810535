"""Build once, replay: what an engine's runs cost in GPU objects and memory, alone and among threads."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest

import tinyinfer as ti
from tests.onnx_models import assert_same, classifier, encoder, floats, reference, tokens
from tinyinfer.gpu import device_of

BUILT_ONCE = ("plans", "pipelines", "buffers", "bind_groups")


@pytest.fixture
def fresh_ctx():
    """With counters and caches that no other test has touched."""
    with ti.GPUContext() as context:
        yield context


def built(context):
    return {name: getattr(context.stats, name) for name in BUILT_ONCE}


def test_a_warm_run_builds_nothing_and_reads_back_once(any_ctx):
    engine = ti.InferenceEngine(any_ctx).load_model(classifier())
    engine.run({"x": floats(3, 16)})
    before, readbacks = built(any_ctx), any_ctx.stats.readbacks
    for seed in range(1, 4):
        feeds = {"x": floats(3, 16, seed=seed)}
        assert_same(engine.run(feeds), reference(classifier(), feeds))
    assert built(any_ctx) == before
    assert any_ctx.stats.readbacks == readbacks + 3


def test_a_warm_run_on_tensors_builds_nothing(ctx):
    engine, x = ti.InferenceEngine(ctx).load_model(classifier()), ti.Tensor.from_array(ctx, floats(3, 16))
    [ti.InferenceEngine(ctx).load_model(classifier()).infer(x) for _ in range(9)]  # fills the pool
    counts = []
    for _ in range(8):
        engine.infer(x)
        counts.append(built(ctx))
    assert counts[-1] == counts[2]


def test_varied_sizes_add_few_plans_and_no_second_copy_of_the_weights(fresh_ctx):
    vocabulary = 1 << 16
    model, table_bytes = encoder(vocabulary), vocabulary * 16 * 4
    engine = ti.InferenceEngine(fresh_ctx).load_model(model)
    engine.run(tokens(1, 12))
    first = fresh_ctx.stats
    for length in (5 + 17 * step % 59 for step in range(40)):
        assert_same(engine.run(tokens(1, length)), reference(model, tokens(1, length)))
    assert fresh_ctx.stats.plans - first.plans <= 4
    assert fresh_ctx.stats.pipelines - first.pipelines <= 3 * first.pipelines
    assert table_bytes < fresh_ctx.stats.peak_bytes < 1.5 * table_bytes


def test_sizes_seen_before_build_nothing(ctx):
    engine, counts = ti.InferenceEngine(ctx).load_model(classifier()), []
    for _ in range(3):
        for batch in (3, 9, 1, 20):
            engine.infer(floats(batch, 16))
        counts.append(built(ctx))
    assert counts[2] == counts[1]


@pytest.mark.parametrize("end", ["destroyed", "dropped"])
def test_an_engine_gives_its_memory_back(end, fresh_ctx):
    engine = ti.InferenceEngine(fresh_ctx).load_model(classifier())
    engine.infer(floats(3, 16))
    assert fresh_ctx.stats.bytes_in_use > 0
    if end == "destroyed":
        engine.destroy()
    else:
        del engine
    gc.collect()
    assert fresh_ctx.stats.bytes_in_use == 0


def test_the_buffer_of_a_tensor_that_died_in_a_cycle_can_be_reused(fresh_ctx):
    cycle = [ti.Tensor.from_array(fresh_ctx, floats(8))]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert_same({"x": ti.Tensor.from_array(fresh_ctx, -floats(8))}, {"x": -floats(8)})


def test_threads_share_an_engine(engine):
    engine.load_model(classifier())
    jobs = [{"x": floats(1 + seed % 5, 16, seed=seed)} for seed in range(60)]
    with ThreadPoolExecutor(6) as threads:
        results = list(threads.map(engine.run, jobs))
    for feeds, result in zip(jobs, results, strict=True):
        assert_same(result, reference(classifier(), feeds))


def test_threads_share_a_context(ctx):
    def work(seed):
        with ti.InferenceEngine(ctx).load_model(classifier()) as engine:
            outputs = engine.run({"x": ti.Tensor.from_array(ctx, floats(3, 16, seed=seed))})
            return {name: tensor.download() for name, tensor in outputs.items()}

    with ThreadPoolExecutor(4) as threads:
        for seed, result in enumerate(threads.map(work, range(12))):
            assert_same(result, reference(classifier(), {"x": floats(3, 16, seed=seed)}))


def test_each_shader_is_compiled_once_and_starts_before_its_plan_is_whole(fresh_ctx, monkeypatch):
    engine, driver = ti.InferenceEngine(fresh_ctx).load_model(encoder()), device_of(fresh_ctx).driver
    create, compiling, made, late = driver._create_pipeline, driver.compiling, [], []

    def note_late(recipes):
        late.extend(x for x in recipes if (x.source, x.layout) not in driver._started)
        return compiling(recipes)

    monkeypatch.setattr(driver, "_create_pipeline", lambda recipe: made.append(recipe) or create(recipe))
    monkeypatch.setattr(driver, "compiling", note_late)
    before = fresh_ctx.stats.pipelines
    engine.run(tokens(2, 5))
    engine.warm_up(batch=(1, 2), length=(4, 6))
    assert len(made) == fresh_ctx.stats.pipelines - before > 0
    assert not late and not driver._started
