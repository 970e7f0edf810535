import pytest

import tinyinfer as ti
from tests.batch.jobs import make_job
from tests.cli.conftest import cli, serve  # noqa: F401


@pytest.fixture
def expected(tmp_path):
    return make_job(tmp_path, 10)


@pytest.fixture
def batch_sizes(monkeypatch):
    """The first axis of each run of an engine."""
    sizes, run = [], ti.InferenceEngine.run

    def counted(engine, feeds):
        sizes.append(len(next(iter(feeds.values()))))
        return run(engine, feeds)

    monkeypatch.setattr(ti.InferenceEngine, "run", counted)
    return sizes
