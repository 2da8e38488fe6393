"""Real NCCL over InfiniBand and RoCE."""

import pytest
from application import Communicator, traffic, wait_all_closed
from harness import MiB, until
from releases import on_releases
from test_nccl_data import LARGE, SMALL, SUMS, assert_summed, end, ring
from test_nccl_faults import cut_in_an_all_reduce, end_after_healing, wait_rails
from test_verbs_traffic import BOTH, each_link_layer, total


@on_releases(basic=True)
@pytest.mark.parametrize(
    ("layer", "protocol"),
    [("infiniband", "Simple"), ("infiniband", "LL128"), ("roce", "Simple"), ("roce", "LL")],
)
def test_all_reduces_go_on_while_a_nic_is_cut_and_heals(cluster, job, serve, nccl, layer, protocol):
    hosts = cluster.verbs_hosts(layer, peermem=False)
    ranks = nccl.spawn(job, hosts, env=ring(protocol), probe_timeout="200ms")
    comm = Communicator(ranks).wait_ready().all_reduce(*SUMS[:-1])
    spared, nic = hosts[1].mlx5
    wait_rails(comm, BOTH)

    cut_in_an_all_reduce(comm, cluster.nics, nic)
    wait_rails(comm, {spared.rail})
    nic.heal()
    end_after_healing(comm, ranks, nic, serve, "verbs")


@on_releases()
@pytest.mark.parametrize(("layer", "peermem"), [("infiniband", True), ("roce", False)])
def test_sends_and_receives_of_every_size_arrive(cluster, job, serve, nccl, layer, peermem):
    hosts = cluster.verbs_hosts(layer, peermem=peermem)
    cluster.set(reorders=True)
    ranks = nccl.spawn(job, hosts, env={"STANDIN_GPU_DMABUF": int(not peermem)})

    scrape = end(Communicator(ranks).wait_ready().exchange(*SMALL, *LARGE), serve)

    assert all(traffic(scrape, rank)[1] >= sum(SMALL + LARGE) for rank in ranks)
    for host in hosts:
        assert total(host, "gpu_bytes") and bool(total(host, "dmabufs")) != peermem


@on_releases(newest=True)
@pytest.mark.parametrize(("layer", "peermem"), [("infiniband", False), ("roce", True)])
def test_receives_are_flushed_before_hopper(cluster, job, serve, nccl, layer, peermem):
    hosts = cluster.verbs_hosts(layer, peermem=peermem)
    env = ring() | {"STANDIN_GPU_ARCH": 80, "STANDIN_GPU_DMABUF": int(not peermem)}
    ranks = nccl.spawn(job, hosts, env=env)

    scrape = end(Communicator(ranks).wait_ready().all_reduce(*SUMS), serve)

    assert_summed(scrape, 2, SUMS)
    assert all(total(host, "read_bytes") for host in hosts)


@on_releases()
@each_link_layer
def test_an_abort_under_load_frees_everything(cluster, job, serve, nccl, layer):
    """The NICs are so slow that the all-reduce would take minutes."""
    ranks = nccl.spawn(job, cluster.verbs_hosts(layer), env=ring())
    comm = Communicator(ranks, register=layer == "roce").wait_ready().all_reduce(MiB).settle()
    cluster.set(mbit=1)
    comm.collective("all_reduce", 16 * MiB).wait_ready()
    until(lambda: all(rank.state().total("in_flight_bytes") for rank in ranks), "writes in flight")

    comm.abort()

    wait_all_closed(serve())
    assert not any(nic.writable_bytes() for nic in cluster.nics)
    cluster.set(mbit=0)
    Communicator(ranks).wait_ready().all_reduce(MiB).settle().destroy()
