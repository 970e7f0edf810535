"""Every snippet in the README and in docs/ is run, or is an exception that is listed here."""

import json
import re
import shutil
from pathlib import Path

import pytest

import tinyinfer as ti
from tests.manual.pages import PAGES, ROOT, blocks, offline
from tests.processes import python

# What a page leaves to its reader, or to the file that its code would go in.
CONTEXT = {
    "commands.md": "import tinyinfer as ti",
    "operators.md": "import numpy, onnx; model = onnx.load('model.onnx'); pixels = numpy.ones((1,3,224,224))",
    "viewer.md": "import torch; loader, train = [torch.ones(2)] * 5, torch.relu",
    "viewer-development.md": "from tinyinfer.viewer.routes.tables import *",
}
NOT_RUN = {
    "text": "output or a diagram",
    "ts": "a fragment of the page's source, which needs Node",
    "tsx": "the same",
    "js": "needs a browser, in which the tests of `export` run such code",
    "html": "the same",
}

pytestmark = pytest.mark.filterwarnings("ignore::tinyinfer.TinyInferWarning")


def pages_with_python():
    for page in PAGES:
        if code := "".join(text for _, text in blocks(page, "python")):
            yield pytest.param(page, marks=[pytest.mark.full] * bool(re.search(r"(from|import) torch", code)))


@pytest.mark.parametrize("page", list(pages_with_python()))
def test_a_pages_python_runs_and_its_assertions_hold(page, cli):
    for name, content in re.findall(r"(?s)`(\w+\.json)`:\n\n```json\n(.*?)```", PAGES[page]):
        Path(name).write_text(content)
    if page == "batch.md":
        assert cli("batch", "resnet.onnx", "photos", "-o", "out", "--device", "cpu").status == 0
    if page == "profiling.md":
        shutil.rmtree("logs")
    if page == "onnx-runtime.md":  # a replacement is for good
        done = python("-c", "".join(text for _, text in blocks(page, "python")))
        assert done.returncode == 0, done.stderr
        return
    names = {}
    for code in [CONTEXT.get(page, ""), *(text for _, text in blocks(page, "python"))]:
        exec(compile(offline(code), page, "exec"), names)


@pytest.mark.parametrize("page", PAGES)
def test_other_blocks_are_valid_json_or_known_exceptions(page):
    assert {language for language, _ in blocks(page)} <= {"python", "sh", "json", *NOT_RUN}
    for _, text in blocks(page, "json"):
        json.loads(f"{{{text}}}" if text.startswith('"') else text)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    folder = ROOT if page == "README.md" else ROOT / "docs"
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", PAGES[page]):
        assert (folder / path).exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", PAGES[Path(path).name or page])
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_every_public_name_is_in_the_manual():
    assert [name for name in ti.__all__ if not re.search(rf"[`.]{name}\b", PAGES["api.md"])] == []
    assert all(getattr(ti, name) for name in ti.__all__)
