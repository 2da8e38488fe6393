"""Where the build is, a clean environment for it, and waiting."""

import os
import shutil
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / os.environ.get("BUILD", "build/debug")
PLUGIN = BUILD / "lib/libnccl-net-railscope.so"
RAILSCOPE = BUILD / "bin/railscope"
EXPORTER = BUILD / "bin/railscope-exporter"

KiB = 1 << 10
MiB = 1 << 20

# Seconds. It only ends a hang, so it allows for a sanitizer on a loaded machine.
PATIENCE = 60

# An ordinary user's PATH lacks ip, tc and nft.
os.environ["PATH"] += ":/usr/sbin:/sbin"

_SETTINGS = ("RAILSCOPE_", "NCCL_", "FI_", "SLURM_", "OMPI_", "PMI", "TORCHELASTIC_", "RANK")


def environment(env=None, **settings):
    """Ours, less any job's settings. `stuck_after="1s"` sets RAILSCOPE_STUCK_AFTER; None unsets."""
    merged = {name: value for name, value in os.environ.items() if not name.startswith(_SETTINGS)}
    merged |= {f"RAILSCOPE_{name.upper()}": value for name, value in settings.items()}
    merged |= env or {}
    return {name: str(value) for name, value in merged.items() if value is not None}


def need(*programs):
    """Skips the test unless these programs are installed."""
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def until(condition, what="the condition", timeout=PATIENCE):
    """Returns the first true value of condition(), or fails the test after `timeout` seconds."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {timeout} s for {what}")
        time.sleep(pause)
        pause = min(2 * pause, 0.1)
    return value
