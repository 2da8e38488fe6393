"""What a message costs the NIC, counted on a clock that moves only with the traffic."""

import pytest
from counting import count
from harness import KiB, State

ONE_WRITE = {"NCCL_IB_ADAPTIVE_ROUTING": 0}


@pytest.mark.parametrize("fabric", ["infiniband", "efa"])
@pytest.mark.parametrize("size", [1001, 256 * KiB, 512 * KiB], ids=["odd", "half", "whole"])
def test_a_message_in_a_stream_takes_little_more_than_its_write(cluster, fabric, size):
    (host,) = cluster.hosts_with_a_nic_per_gpu(fabric, 1)
    figures = count(host, size=size, env=ONE_WRITE)
    assert 1 <= figures["work_requests"] <= 1.25
    assert figures["wire_trips"] == 1


def test_adaptive_routing_adds_one_empty_write(cluster):
    (host,) = cluster.hosts_with_a_nic_per_gpu("infiniband", 1)
    figures = count(host, messages=2048, env={"NCCL_IB_ADAPTIVE_ROUTING": 1})
    assert 2 <= figures["work_requests"] <= 2.1
    assert figures["wire_trips"] == 1


def test_a_size_that_the_immediate_cannot_tell_arrives_in_the_same_trip(cluster):
    (host,) = cluster.hosts_with_a_nic_per_gpu("infiniband", 1)
    assert count(host, size=64 * KiB + 1, env=ONE_WRITE)["wire_trips"] == 1


@pytest.mark.parametrize(("arch", "flushes"), [(80, True), (90, False)])
def test_the_benchmark_moves_gpu_memory_and_flushes_where_nccl_would(
    cluster, shell, job, arch, flushes
):
    (host,) = cluster.hosts_with_a_nic_per_gpu("infiniband", 1)
    words = ["bench", "--gpu", "--sizes", "8,100000", "--iterations", "16", "--cpus", "any"]
    options = {"rails": "mlx5_0", "state_dir": job.state_dir, "env": {"STANDIN_GPU_ARCH": arch}}
    (subject,) = shell.run(*words, "--json", on=host, **options).json["subjects"]

    assert [row["wrong"] for row in subject["sizes"]] == [0, 0]
    sent = sum(State(path).total("sent_bytes") for path in job.state_dir.glob("*.state"))
    assert host.mlx5[0].gpu_bytes() >= sent > 0
    assert (host.mlx5[0].read_bytes() > 0) == flushes
