"""Real NCCL makes, divides and ends communicators."""

import pytest
from application import (
    IN_PROGRESS,
    Communicator,
    all_to_all,
    message,
    traffic,
    wait_all_closed,
    warnings,
)
from harness import MiB, Result, until
from releases import on_releases

# Every all-reduce then takes the same connections, and moves twice its size for each rank but one.
SIMPLE = {"NCCL_ALGO": "Ring", "NCCL_PROTO": "Simple"}


def received(serve):
    return wait_all_closed(serve()).total("comm_received_bytes_total")


@on_releases()
def test_two_communicators_run_at_once_and_end_apart(cluster, job, serve, nccl):
    ranks = nccl.spawn(job, cluster.hosts(2))
    first = Communicator(ranks, 0).wait_ready().exchange(MiB)
    second = Communicator(ranks, 1).wait_ready().exchange(MiB)

    late = [message(ranks[0], ranks[1], MiB)]
    first.post(late, [ranks[1]]).wait_ready()
    second.exchange(MiB)
    assert not first.status(ranks[1]).idle
    first.post(late, [ranks[0]]).finish()

    for comm in (first, second):
        comm.post(all_to_all(ranks, 100, 2 * MiB)).wait_ready()
    first.finish().destroy()
    second.finish().exchange(MiB).settle().destroy()

    assert received(serve) == 2 * (4 * MiB + 2 * (100 + 2 * MiB)) + MiB
    assert not any(map(warnings, ranks))


@on_releases()
@pytest.mark.parametrize("share", [False, True], ids=["apart", "shared"])
def test_a_split_outlives_its_parent(cluster, job, serve, nccl, share):
    ranks = nccl.spawn(job, cluster.hosts(4), env=SIMPLE)
    parent = Communicator(ranks, share=share).wait_ready().all_reduce(MiB)

    halves = parent.split([ranks[0::2], ranks[1::2]], slot=1)
    for half in halves:
        half.all_reduce(MiB).exchange(MiB)
    parent.all_reduce(MiB).settle()
    if nccl.version >= (2, 28):  # which calls init for each communicator with resources of its own
        assert {rank.state().live_comms for rank in ranks} == {1 if share else 2}
    parent.destroy()
    for half in halves:
        half.all_reduce(MiB).exchange(MiB).settle().destroy()

    assert received(serve) == 2 * 6 * MiB + 4 * (2 * MiB + 2 * MiB)
    assert not any(map(warnings, ranks))


@on_releases(since=(2, 27))
def test_a_communicator_shrinks(cluster, job, serve, nccl):
    ranks = nccl.spawn(job, cluster.hosts(3), env=SIMPLE)
    parent = Communicator(ranks).wait_ready().all_reduce(MiB).settle()

    child = parent.shrink(without=ranks[1], slot=1).all_reduce(MiB).settle()
    parent.destroy()
    child.all_reduce(MiB).settle().destroy()

    scrape = wait_all_closed(serve())
    assert scrape.total("comm_received_bytes_total") == 4 * MiB + 2 * 2 * MiB
    assert not any(map(warnings, ranks))


@on_releases(basic=True)
@pytest.mark.parametrize("fabric", ["efa", "tcp"])
def test_an_init_after_the_last_destroy_finds_the_plugin_again(cluster, job, serve, nccl, fabric):
    """NCCL 2.28 to 2.30.2 unload the plugin then, and forget NCCL_NET_PLUGIN."""
    ranks = nccl.spawn(job, cluster.hosts(2) if fabric == "efa" else 2, env=SIMPLE)

    for _ in range(3):
        Communicator(ranks).wait_ready().all_reduce(MiB).settle().destroy()

    assert received(serve) == 3 * 2 * MiB
    assert not any(map(warnings, ranks))


@on_releases()
@pytest.mark.parametrize("register", [False, True], ids=["staged", "registered"])
def test_an_abort_under_load_frees_everything(cluster, job, serve, nccl, register):
    """The NICs are so slow that the all-reduce would take minutes."""
    hosts = cluster.hosts(3)
    ranks = nccl.spawn(job, hosts, env=SIMPLE)
    comm = Communicator(ranks, register=register).wait_ready().all_reduce(MiB).settle()
    cluster.set(mbit=1)
    comm.collective("all_reduce", 16 * MiB).wait_ready()
    until(lambda: all(rank.state().total("in_flight_bytes") for rank in ranks), "writes in flight")

    comm.abort()

    aborted = received(serve)
    assert aborted < 4 * (MiB + 16 * MiB)
    cluster.set(mbit=0)
    Communicator(ranks).wait_ready().all_reduce(MiB).settle().destroy()
    assert received(serve) == aborted + 4 * MiB


@on_releases()
@pytest.mark.parametrize("fabric", ["efa", "tcp"])
def test_an_abort_with_a_receive_pending_frees_everything(cluster, job, serve, nccl, fabric):
    where = cluster.hosts(2) if fabric == "efa" else 2
    sender, receiver = ranks = nccl.spawn(job, where, stuck_after="200ms")
    comm = Communicator(ranks).wait_ready().exchange(MiB).settle()
    comm.post([message(sender, receiver, 4 * MiB)], [receiver]).wait_ready()
    receiver.wait_for("waits", reason="peer_not_sending")

    comm.abort()

    assert received(serve) == 2 * MiB
    Communicator(ranks).wait_ready().exchange(MiB).settle().destroy()
    assert received(serve) == 4 * MiB


@on_releases()
def test_an_abort_during_connect_leaves_the_process_usable(cluster, job, serve, nccl):
    """NCCL's own sockets have another interface, so it gets as far as connect, over dead NICs."""
    hosts = cluster.hosts(2)
    ranks = nccl.spawn(job, hosts, env=SIMPLE, stuck_after="200ms", probe_timeout="200ms")
    for nic in hosts[1].efa:
        nic.cut()
    comm = Communicator(ranks).wait_ready().post(all_to_all(ranks, MiB))
    for rank in ranks:
        rank.wait_for("waits", reason="no_rail_answers")
        assert comm.status(rank).result == IN_PROGRESS

    comm.abort()

    # NCCL closes neither the half-made connections nor its listeners.
    exporter = serve()
    exporter.scrape_when(
        lambda scrape: not scrape.total("comm_connections", direction="send"),
        "the connects to be given up",
    )
    for nic in hosts[1].efa:
        nic.heal()
    Communicator(ranks).wait_ready().all_reduce(MiB).settle().destroy()
    scrape = exporter.scrape_when(
        lambda scrape: set(scrape.by("rank", "process_stuck_connections").values()) == {0},
        "nothing to be stuck",
    )
    assert [traffic(scrape, rank) for rank in ranks] == [(MiB, MiB)] * 2


@on_releases()
def test_nccl_does_not_fall_back_when_the_plugin_cannot_start(job, nccl):
    (rank,) = nccl.spawn(job, 1, rails="nosuchrail")

    assert Communicator([rank]).wait_error(rank) == Result.INVALID_USAGE
    assert any("nosuchrail" in line for line in warnings(rank))
