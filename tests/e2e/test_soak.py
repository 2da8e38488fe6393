"""A few seconds of `make soak`, so that it keeps working."""

import re
import subprocess
import sys

import pytest
from harness import ROOT, environment


@pytest.mark.no_sanitizer("thread")
def test_a_short_soak_passes(tmp_path):
    done = subprocess.run(
        [sys.executable, ROOT / "tests/soak", "--duration=3", "--seed=1"],
        env=environment({"PYTHONPATH": ROOT / "tests/e2e", "TMPDIR": tmp_path}),
        stdout=subprocess.PIPE,
        text=True,
        timeout=600,
    )
    if done.returncode == 77:
        pytest.skip(done.stdout)
    assert done.returncode == 0, done.stdout
    assert re.search(r"^verified [1-9]\d* messages", done.stdout, re.MULTILINE)
    assert re.search(r" [1-9]\d* faults:", done.stdout)
