"""The stand-ins are as strict as the other tests need, and cope with a new build of NCCL."""

import signal
import subprocess
import sys

import pytest
from application import Communicator
from cluster import LINK_LAYERS
from harness import BUILD, ROOT, MiB, environment
from harness.basics import PATIENCE
from releases import on_releases

_PRELUDE = f"""
import resource
from ctypes import *
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
cuda = CDLL("{BUILD}/tests/cuda/libcudart.so.12")
size, memory, text = c_size_t(4096), c_void_p(), create_string_buffer(b"data", 4096)
assert cuda.cudaMalloc(byref(memory), size) == 0
assert cuda.cudaMemcpy(memory, text, size, 0) == 0
"""


def with_gpu_memory(statements):
    """Runs Python in a process whose `memory` is on the GPU, and holds `text`."""
    command = [sys.executable, "-c", _PRELUDE + statements]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("touch", ["memmove(text, memory, 1)", "memmove(memory, text, 1)"])
def test_the_cpu_crashes_on_gpu_memory(touch):
    assert with_gpu_memory(touch).returncode == -signal.SIGSEGV


@pytest.mark.no_sanitizer
def test_a_freed_address_comes_back_with_other_pages():
    done = with_gpu_memory("""
def offset_of(address):
    pages = (c_uint64 * 4)()
    assert cuda.gpu_find_pages(address, size, pages) & 1
    return pages[1]

old_offset, again = offset_of(memory), c_void_p()
assert cuda.cudaFree(memory) == 0 and cuda.cudaMalloc(byref(again), size) == 0
print(again.value == memory.value, offset_of(again) == old_offset)
""")

    assert done.stdout == "True False\n", done.stderr


def judge(directory, version, *, links=True):
    """Returns the verdict on the rank in this directory, or None if judging failed."""
    (directory / "version").write_text(f"{version}\n")
    command = [ROOT / "tests/nccl/judge.sh", directory / "version", directory]
    env = environment({"MAKE": "true" if links else "false"})
    failed = subprocess.run(command, cwd=ROOT, env=env, timeout=2 * PATIENCE).returncode
    return None if failed else (directory / "verdict").read_text().split()[0]


@on_releases(basic=True, newest=True)
def test_a_new_build_is_used_if_it_runs_over_nccls_own_sockets(tmp_path, nccl):
    (tmp_path / "rank").symlink_to(nccl.program)

    assert judge(tmp_path, "2.99.0-1-1") == "playable", (tmp_path / "trial.log").read_text()


@pytest.mark.parametrize("links", [True, False])
def test_a_new_build_that_does_not_run_is_no_error(tmp_path, links):
    (tmp_path / "rank").symlink_to("/bin/false")

    assert judge(tmp_path, "2.99.0-1-1", links=links) == "unusable"


def test_a_known_build_that_does_not_link_is_an_error(tmp_path):
    assert judge(tmp_path, "2.22.3-1-1", links=False) is None


@on_releases(newest=True)
@pytest.mark.parametrize("layer", LINK_LAYERS)
def test_nccls_own_transport_runs_on_the_stand_in_nic(cluster, job, nccl, layer):
    """It is known to work on real NICs, so a rule that it breaks here is a wrong one."""
    hosts = cluster.verbs_hosts(layer, nics=1)
    env = {"NCCL_NET_PLUGIN": "none", "NCCL_NET": "IB", "STANDIN_GPU_ARCH": 80}
    ranks = nccl.spawn(job, hosts, env=env)

    Communicator(ranks).wait_ready().all_reduce(4, MiB).exchange(MiB).destroy()

    assert all(nic.gpu_bytes() and nic.read_bytes() for nic in cluster.nics)
