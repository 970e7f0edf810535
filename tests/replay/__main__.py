"""Compiles a set of models at another commit and in the working tree, and diffs their plans and WGSL.

Usage: python -m tests.replay COMMIT. It exits with 1 if anything differs. No GPU is used.

Both sides get the working tree's models, and each compiles them with its own copy of `dump.py`, so the
two may have different internals.
"""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.replay.models import write_models

ROOT = Path(__file__).parents[2]
WORK = ROOT / "build" / "replay"


def main(commit):
    shutil.rmtree(WORK, ignore_errors=True)
    write_models(WORK / "models")
    archive = subprocess.check_output(["git", "archive", commit, "src", "tests/replay"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(WORK / "tree", filter="data")
    dumps = [dump(WORK / "tree", "before"), dump(ROOT, "after")]
    if {process.wait() for process in dumps} != {0}:
        return 2
    diff = ["git", "--no-pager", "diff", "--no-index", "--exit-code"]
    if not subprocess.run([*diff, "--stat", "before", "after"], cwd=WORK).returncode:
        print(f"All {len(list((WORK / 'after').iterdir())):,} models compile as they do at {commit}.")
        return 0
    print(f"To read the differences: git diff --no-index {WORK / 'before'} {WORK / 'after'}")
    return 1


def dump(tree, side):
    command = [sys.executable, tree / "tests/replay/dump.py", WORK / "models", WORK / side]
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(tree / "src")})


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
