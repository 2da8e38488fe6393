"""railscope check on hosts with GPUs and RDMA NICs."""

import pytest

from nic import GpuFault

# No probe is late, and no rail slow, because the machine is loaded.
PATIENT = ["--probe-time", "30s", "--time", "5ms", "--slow", "0"]


def check(shell, hosts, *arguments, expect):
    place = ["--ranks", len(hosts), "--root", hosts[0]["eth0"].address, "--json", *arguments]
    nodes = [shell.start("check", *place, "--rank", i, on=host) for i, host in enumerate(hosts)]
    return [node.finish(expect) for node in nodes][0].json


def findings(report):
    return {(f["severity"], f["kind"], *f["nodes"], f["rail"]) for f in report["findings"]}


@pytest.mark.parametrize("fabric", ["efa", "infiniband"])
def test_standbys_and_gpu_memory_are_tried(shell, cluster, fabric):
    hosts = cluster.hosts_with_a_nic_per_gpu(fabric)
    report = check(shell, hosts, *PATIENT, "--expect-rails", 4, expect=0)
    assert report["findings"] == []
    assert all(path["bytes_per_second"] for path in report["paths"])
    for node, host in zip(report["nodes"], hosts, strict=True):
        # Only the first GPU is visible, and its device has the other three NICs as standbys.
        assert [rail["gpu_memory"] for rail in node["rails"]] == ["ok"] + ["untried"] * 3
        assert [s["gpu_memory"] for s in node["standbys"] if s["device"] == 0] == ["ok"] * 3
        assert [s["nodes_reached"] for s in node["standbys"]] == [1] * 12
        assert all(nic.gpu_bytes() for nic in host.rdma_nics)


def test_a_nic_that_cannot_reach_its_gpu_is_fatal_and_a_standby_is_not(shell, cluster):
    hosts = cluster.hosts_with_a_nic_per_gpu("infiniband")
    hosts[0].mlx5[1].set(gpu_fault=GpuFault.DROPS_READS)
    hosts[0].mlx5[2].set(gpu_fault=GpuFault.REFUSES_REGISTRATION)
    hosts[1].mlx5[0].set(gpu_fault=GpuFault.DROPS_WRITES)
    report = check(shell, hosts, *PATIENT, "--probe-only", "--fail-on", "fatal", expect=1)
    assert findings(report) == {
        ("degraded", "standby", 0, "mlx5_1"),
        ("degraded", "standby", 0, "mlx5_2"),
        ("fatal", "gpu", 1, "mlx5_0"),
    }
    assert [node["reason"] for node in report["exclude"]["nodes"]] == [
        "railscope: mlx5_0 cannot reach GPU memory"
    ]


def test_a_dead_nic_that_has_standbys_only_degrades_its_node(shell, cluster):
    hosts = cluster.hosts_with_a_nic_per_gpu("infiniband", 3)
    hosts[1].mlx5[0].cut()
    options = ["--probe-only", "--probe-time", "6s", "--no-gpu", "--fail-on", "fatal"]
    report = check(shell, hosts, *options, expect=0)
    assert findings(report) == {("degraded", "no_path", 1, "mlx5_0")}


def test_a_transfer_to_gpu_memory_that_never_ends_is_given_up(shell, cluster):
    hosts = cluster.hosts_with_a_nic_per_gpu("infiniband", gpus=1)
    hosts[1].mlx5[0].set(gpu_fault=GpuFault.ABORTS_WRITES)
    report = check(shell, hosts, "--probe-only", "--probe-time", "6s", expect=1)
    assert findings(report) == {("fatal", "gpu", 1, "mlx5_0")}
    assert report["nodes"][1]["rails"][0]["gpu_memory"] == "stalled"
