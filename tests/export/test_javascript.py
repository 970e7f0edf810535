"""The files that an export copies pass the linters, and its declarations hold callers to its types."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.export.exporting import AWKWARD_NAMES, awkwardly_named, export, lookup

pytestmark = pytest.mark.full

CHECKOUT = Path(__file__).parents[2]
STATIC = "src/tinyinfer/export/static"

CALLER = """
import { load } from "./lookup/model.js";
import { load as loadAwkward } from "./awkward/model.js";

const model = await load({ onProgress: ({ loaded, total }) => loaded / total });
const shares: Float32Array = (await model.run({ ids: new BigInt64Array(1), x: [0.5] })).shares;
// @ts-expect-error: the wrong element type
await model.run({ ids: shares, x: shares });
// @ts-expect-error: an input is missing
await model.run({ x: shares });
// @ts-expect-error: there is no such output
(await model.run({ ids: [1], x: shares })).logits;
model.destroy();
(await (await loadAwkward()).run({ %s: shares }))[%s].subarray(1);
"""


def assert_passes(tool, *arguments, cwd=CHECKOUT):
    command = [shutil.which(tool, path=CHECKOUT / "web" / "node_modules" / ".bin"), *arguments]
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr


def test_eslint_and_prettier_pass():
    assert_passes("eslint", "--config", "web/eslint.export.config.js", "--max-warnings", "0", STATIC)
    assert_passes("prettier", "--config", "web/package.json", "--check", STATIC)


def test_typescript_checks_a_caller(tmp_path):
    export(lookup(), tmp_path / "lookup")
    export(awkwardly_named(), tmp_path / "awkward")
    (tmp_path / "caller.ts").write_text(CALLER % tuple(map(json.dumps, AWKWARD_NAMES[:2])))
    options = ["--strict", "--noEmit", "--target", "es2022", "--module", "preserve", "--skipDefaultLibCheck"]
    assert_passes("tsc", *options, "caller.ts", cwd=tmp_path)
