"""`make bench-counts`: what a message costs, in figures that do not depend on the machine."""

import pytest
from counting import count, instructions
from harness import BUILD, PLUGIN

NCCL_IB = BUILD / "tests/peers/libnccl-net-ib.so"
MESSAGES = 2048

# NCCL takes the ports for ones that route adaptively, and both then add an empty write.
ONE_WRITE = {"NCCL_IB_ADAPTIVE_ROUTING": 0}
CASES = {
    "paced": {"env": ONE_WRITE},
    "saturated": {"pace": "saturated", "env": ONE_WRITE},
    "saturated, groups of 8": {"pace": "saturated", "group": 8, "env": ONE_WRITE},
    "paced, adaptive routing": {"env": {"NCCL_IB_ADAPTIVE_ROUTING": 1}},
    "paced, with flushes": {"env": ONE_WRITE | {"STANDIN_GPU_ARCH": 80}},
}


def measure(host, plugin, case, directory):
    profile = directory / f"{plugin.stem}.callgrind"
    figures = count(host, plugin, messages=MESSAGES, profile=profile, **CASES[case])
    own, libfabric = (total / MESSAGES for total in instructions(profile, plugin))
    print(
        f"  {plugin.name:26} {figures['work_requests']:.2f} work requests, "
        f"{figures['doorbells']:.2f} doorbells, {figures['completions']:.2f} completions, "
        f"{figures['wire_trips']} wire trip, {own:.0f} instructions"
        + (f" and {libfabric:.0f} of libfabric's" if libfabric else "")
    )
    return own


@pytest.mark.parametrize("case", CASES)
def test_on_infiniband(cluster, tmp_path, case):
    (host,) = cluster.hosts_with_a_nic_per_gpu("infiniband", 1)
    print(f"\nInfiniBand, {case}")
    ours, theirs = (measure(host, plugin, case, tmp_path) for plugin in (PLUGIN, NCCL_IB))
    print(f"  {ours / theirs:.2f} times NCCL's instructions")


@pytest.mark.parametrize("case", [case for case in CASES if "adaptive" not in case])
def test_on_efa_direct(cluster, tmp_path, case):
    (host,) = cluster.hosts_with_a_nic_per_gpu("efa", 1)
    print(f"\nefa-direct, {case}")
    measure(host, PLUGIN, case, tmp_path)
