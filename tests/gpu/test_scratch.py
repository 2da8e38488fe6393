"""The memory with which standbys are proven, among a job's own calls to the real CUDA."""

import subprocess

import pytest
from harness import BUILD
from harness.basics import PATIENCE

PROGRAM = BUILD / "tests/gpu/scratch"
NO_GPU = 77


@pytest.mark.parametrize("case", ["capture", "busy", "reset"])
def test_the_scratch_memory_disturbs_no_job(case):
    if not PROGRAM.exists():
        pytest.skip("no GPU test was run: CUDA or NCCL is missing; set CUDA_HOME and NCCL_HOME")
    done = subprocess.run([PROGRAM, case], capture_output=True, text=True, timeout=PATIENCE)
    if done.returncode == NO_GPU:
        pytest.skip(f"no GPU test was run: {done.stderr.strip()}")

    assert done.returncode == 0, done.stderr
