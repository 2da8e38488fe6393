"""Real NCCL is in the middle of its work when a NIC is cut or a peer dies."""

import pytest
from application import PROTOCOLS, Communicator, to_next, traffic, wait_all_closed, warnings
from cluster import LIBFABRICS
from harness import MiB, Result, until
from releases import on_releases

SIZE = 4 * MiB


def sum_until(comm, condition, what):
    """Runs one verified all-reduce after another."""
    until(lambda: comm.all_reduce(SIZE) and condition(), what)


def wait_rails(comm, rails):
    """Of the last rank: its peer may still use both of its own, towards the one that is left."""
    rank = comm.ranks[-1]
    sum_until(comm, lambda: rank.state().rails_in_use() == rails, f"{rank} to use {sorted(rails)}")


def cut_in_an_all_reduce(comm, nics, nic):
    """Until the cut, the rail is so slow that it cannot come too late."""
    senders = [other for other in nics if other.rail == nic.rail]
    comm.settle()
    for sender in senders:
        sender.set(mbit=1)
    comm.collective("all_reduce", SIZE)
    until(
        lambda: any(rank.state().rails[nic.rail].in_flight_bytes for rank in comm.ranks),
        f"writes on {nic.rail}",
    )
    nic.cut()
    for sender in senders:
        sender.set(mbit=0)
    comm.finish()


def end_after_healing(comm, ranks, nic, serve, provider):
    before = nic.gpu_bytes()
    sum_until(comm, lambda: nic.gpu_bytes() > before, "the healed NIC to write to the GPU")
    comm.settle().destroy()

    scrape = wait_all_closed(serve())
    assert traffic(scrape, ranks[0]) == traffic(scrape, ranks[1])[::-1]
    assert scrape.total("rail_resent_bytes_total", rail=nic.rail) > 0
    assert {rank.state().provider for rank in ranks} == {provider} and nic.dmabufs()


def cut_and_heal(cluster, job, serve, nccl, protocol="Simple", libfabric="2.6"):
    hosts = cluster.hosts(2, libfabric=libfabric, peermem=False)
    ranks = nccl.spawn(job, hosts, env={"NCCL_ALGO": "Ring", "NCCL_PROTO": protocol})
    comm = Communicator(ranks).wait_ready()
    spared, nic = hosts[1].efa
    wait_rails(comm, {spared.rail, nic.rail})

    cut_in_an_all_reduce(comm, cluster.nics, nic)
    wait_rails(comm, {spared.rail})
    warning = f"NCCL WARN NET/Railscope.*{nic.rail}.* down"
    sum_until(comm, lambda: all(rank.lines(warning) for rank in ranks), "both ranks to warn")
    nic.heal()
    wait_rails(comm, {spared.rail, nic.rail})
    end_after_healing(comm, ranks, nic, serve, "efa-direct")


@on_releases(basic=True)
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_all_reduces_go_on_while_a_nic_is_cut_and_heals(cluster, job, serve, nccl, protocol):
    cut_and_heal(cluster, job, serve, nccl, protocol=protocol)


@on_releases(basic=True, newest=True)
@pytest.mark.parametrize("libfabric", LIBFABRICS[:-1])
def test_a_cut_is_survived_on_an_older_libfabric(cluster, job, serve, nccl, libfabric):
    cut_and_heal(cluster, job, serve, nccl, libfabric=libfabric)


@on_releases()
def test_a_tcp_rail_cut_in_mid_transfer_loses_nothing(network, job, serve, nccl):
    hosts = network.hosts(2, rails=3)
    ranks = nccl.spawn(job, hosts, rails="rail0,rail1,rail2", probe_timeout="300ms")
    comm = Communicator(ranks).wait_ready().exchange(0)
    sender, receiver = ranks
    sender.wait_rails({"rail0", "rail1", "rail2"})

    # Slow enough that the cut cannot come too late.
    for nic in hosts[0].nics:
        nic.shape(10)
    comm.post(to_next(ranks, 32 * MiB)).wait_ready()
    until(lambda: sender.state().rails["rail2"].sent_bytes, "traffic on rail2")
    hosts[1]["rail2"].drop()
    assert not comm.status(receiver).idle
    sender.wait_for("paths", rail="rail2", state="down")
    for nic in hosts[0].nics:
        nic.shape(None)
    comm.finish().settle().destroy()

    scrape = wait_all_closed(serve())
    assert [traffic(scrape, rank) for rank in ranks] == [(32 * MiB, 32 * MiB)] * 2
    assert scrape.total("rail_failovers_total", rank="0", rail="rail2") >= 1
    assert scrape.total("rail_resent_bytes_total", rank="0", rail="rail2") > 0
    assert sender.lines("NCCL WARN NET/Railscope.*rail2.* down")


def kill_in_an_all_reduce(job, nccl, where):
    """The last rank dies before it joins. Returns the communicator and the other ranks."""
    ranks = nccl.spawn(job, where, env={"NCCL_ALGO": "Ring"}, peer_timeout="2s")
    comm = Communicator(ranks).wait_ready().all_reduce(SIZE)
    *survivors, victim = ranks
    comm.collective("all_reduce", SIZE, survivors).wait_ready(survivors)
    victim.kill()
    return comm, survivors


@on_releases()
@pytest.mark.parametrize("fabric", ["efa", "tcp"])
def test_a_dead_peer_becomes_nccls_error_and_is_named(cluster, job, nccl, fabric):
    comm, (survivor,) = kill_in_an_all_reduce(job, nccl, cluster.hosts(2) if fabric == "efa" else 2)

    assert comm.wait_error(survivor) == Result.REMOTE_ERROR
    assert any("rank 1 on" in line for line in warnings(survivor))
    comm.abort([survivor])


@on_releases(since=(2, 27))
def test_the_survivors_shrink_and_go_on(cluster, job, nccl):
    comm, survivors = kill_in_an_all_reduce(job, nccl, cluster.hosts(3))

    child = comm.shrink(without=comm.ranks[-1], slot=1, abort=True)
    comm.abort(survivors)

    before = [rank.state().total("received_bytes") for rank in survivors]
    child.all_reduce(SIZE).settle()
    for rank, had in zip(survivors, before, strict=True):
        assert rank.state().total("received_bytes") >= had + SIZE
    child.destroy()
