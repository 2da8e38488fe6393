"""The built library, as the dynamic loader and separate processes see it."""

import re
import subprocess

import pytest
from harness import PLUGIN, KiB, MiB, link, need

PROFILERS = {f"ncclProfiler_v{abi}" for abi in range(2, 6)}


def test_it_exports_nccls_symbols_and_no_other():
    need("nm")
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", PLUGIN], text=True)
    names = {line.split()[-1] for line in listing.splitlines()}
    assert names == PROFILERS | {f"ncclNetPlugin_v{abi}" for abi in range(6, 13)}


def test_the_profiler_alone_has_no_network_and_needs_only_the_c_library():
    need("nm", "readelf")
    library = PLUGIN.with_name("libnccl-profiler-railscope.so")
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    assert {line.split()[-1] for line in listing.splitlines()} == PROFILERS
    needed = re.findall(r"NEEDED.*\[(\w+)", subprocess.getoutput(f"readelf -d '{library}'"))
    assert set(needed) - {"ld", "libasan", "libubsan", "libtsan"} == {"libc"}


def test_it_loads_without_cuda_and_without_lttng():
    need("ldd")
    listing = subprocess.check_output(["ldd", PLUGIN], text=True)
    assert "libfabric" in listing
    assert not re.search("cuda|nvidia|lttng|nccl|not found", listing)


def test_it_works_without_the_tracepoint_provider_beside_it(job, tmp_path):
    alone = tmp_path / PLUGIN.name
    alone.write_bytes(PLUGIN.read_bytes())
    a, b = job.spawn(2, plugin=alone, trace="on")
    link(a, b).transfer(2)
    assert len(a.warnings()) <= 1


@pytest.mark.parametrize(
    "settings",
    [{"rails": "lo"}, {}, {"provider": "shm", "rails": None}],
    ids=["1 rail", "4 rails", "shm"],
)
def test_processes_with_the_oldest_and_the_newest_abi_talk_both_ways(job, settings):
    old, new = (job.rank(abi=abi, stuck_after="10m", **settings) for abi in (6, 12))
    links = [link(old, new), link(new, old)]
    for each in links:
        each.stream(20, [0, 8, 4 * KiB, 4 * KiB + 1, MiB + 1], window=4)
    for each in links:
        each.finish()
    assert not old.warnings() + new.warnings()


def test_libfabrics_own_provider_variable_is_honoured(job):
    assert job.rank(rails=None, env={"FI_PROVIDER": "shm"}).state().provider == "shm"


@pytest.mark.parametrize(
    "options, cause", [("ro", "Read-only"), ("size=16k", "No space")], ids=["read-only", "full"]
)
def test_a_useless_state_directory_costs_one_warning(job, network, options, cause):
    host = network.host(rails=1)
    host.run("mount", "-t", "tmpfs", "-o", options, "tmpfs", job.state_dir)
    a, b = job.spawn([host, host])
    link(a, b).transfer(4)
    (warning,) = a.warnings()
    assert str(job.state_dir) in warning and cause in warning
    assert host.run("ls", "-A", job.state_dir) == ""
