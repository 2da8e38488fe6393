"""NCCL 2.14.3, as conda-forge built it, through the plugin. Only CUDA is a stand-in."""

import pytest
from application import IN_PROGRESS, Communicator, all_to_all, message, start, to_next, traffic
from harness import BUILD, KiB, MiB, Result, until

RANK = BUILD / "tests/nccl/rank"

# Around the plugin's largest eager message, and around what NCCL moves in one step.
SMALL = [0, 1, 7, 4 * KiB - 1, 4 * KiB, 4 * KiB + 1, 16 * KiB]
LARGE = [128 * KiB - 1, 128 * KiB, 128 * KiB + 1, MiB + 3]

on_2_and_4_ranks = pytest.mark.parametrize("count", [2, 4])


def spawn(job, where, **options):
    hosts = [None] * where if isinstance(where, int) else where
    return [start(job, RANK, host, **options) for host in hosts]


def warnings(rank):
    return rank.lines("NCCL WARN NET/Railscope")


def wait_all_closed(exporter):
    held = ["comm_connections", "process_registered_bytes", "comm_requests_in_flight"]

    def closed(scrape):
        assert all(scrape.find(metric) for metric in held)
        return not any(scrape.total(metric) for metric in held)

    return exporter.scrape_when(closed, "everything to be closed")


@on_2_and_4_ranks
def test_every_size_arrives_through_the_plugin(job, serve, count):
    ranks = spawn(job, count)
    comm = Communicator(ranks).wait_ready()
    for size in SMALL + LARGE:
        comm.exchange(size)
    comm.exchange(*SMALL, *LARGE)  # queued behind one another, in one group
    comm.post(to_next(ranks, 32 * MiB)).finish()
    comm.settle().destroy()

    scrape = wait_all_closed(serve())
    each = (count - 1) * 2 * sum(SMALL + LARGE) + 32 * MiB
    assert [traffic(scrape, rank) for rank in ranks] == [(each, each)] * count
    by_rail = scrape.by("rail", "rail_sent_bytes_total")
    assert len(by_rail) == 4 and all(by_rail.values()) and sum(by_rail.values()) == count * each
    assert {sample.labels["abi"] for sample in scrape.find("process_info")} == {"6"}
    assert not any(map(warnings, ranks))


def test_ll_data_is_whole_when_its_flags_show(job, serve):
    ranks = spawn(job, 2, env={"NCCL_NCCL_ALLOC_P2P_NET_LL_BUFFERS": 1})  # so 2.14 spells it
    comm = Communicator(ranks).wait_ready()
    sizes = [0, 8, 2 * KiB, 2 * KiB + 8, 16 * KiB]
    for _ in range(5):
        comm.exchange(*sizes)
    comm.settle().destroy()

    scrape = wait_all_closed(serve())
    each = 5 * 2 * sum(sizes)  # half of what LL sends is flags
    assert [traffic(scrape, rank) for rank in ranks] == [(each, each)] * 2


@on_2_and_4_ranks
def test_an_all_reduce_goes_round_the_ring(job, serve, count):
    """A ring's connections are not shared, and have buffers of their own."""
    ranks = spawn(job, count, env={"NCCL_ALGO": "Ring", "NCCL_PROTO": "Simple"})
    comm = Communicator(ranks).wait_ready()
    sizes = [4, 4 * KiB + 4, 20 * MiB + 4]
    for size in sizes:
        comm.collective("all_reduce", size).finish()
    comm.settle().destroy()

    scrape = wait_all_closed(serve())
    assert scrape.total("comm_received_bytes_total") == 2 * (count - 1) * sum(sizes)


@on_2_and_4_ranks
def test_two_communicators_run_at_once_and_end_apart(job, serve, count):
    ranks = spawn(job, count)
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
    second.finish().exchange(MiB).destroy()

    scrape = wait_all_closed(serve())
    between_two = 4 * MiB + 2 * (100 + 2 * MiB)
    assert scrape.total("comm_received_bytes_total") == count * (count - 1) * between_two + MiB
    assert not any(map(warnings, ranks))


@on_2_and_4_ranks
def test_an_abort_with_a_receive_pending_frees_everything(job, serve, count):
    ranks = spawn(job, count, stuck_after="200ms")
    comm = Communicator(ranks).wait_ready().exchange(MiB).settle()
    comm.post([message(ranks[0], rank, 4 * MiB) for rank in ranks[1:]], ranks[1:]).wait_ready()
    for rank in ranks[1:]:
        rank.wait_for("waits", reason="peer_not_sending")

    comm.abort()
    exporter = serve()
    wait_all_closed(exporter)

    Communicator(ranks).wait_ready().exchange(MiB).settle().destroy()
    scrape = wait_all_closed(exporter)
    each = (count - 1) * 2 * MiB
    assert [traffic(scrape, rank) for rank in ranks] == [(each, each)] * count


@on_2_and_4_ranks
def test_an_abort_during_connect_leaves_the_process_usable(job, network, serve, count):
    """NCCL's own sockets use rail0, so it gets as far as connect, over a rail that is dead."""
    hosts = network.hosts(count, rails=2)
    ranks = spawn(job, hosts, rails="rail1", stuck_after="200ms", probe_timeout="200ms")
    for host in hosts:
        host["rail1"].drop()
    comm = Communicator(ranks)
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
    for host in hosts:
        host["rail1"].heal()
    Communicator(ranks).wait_ready().exchange(MiB).settle().destroy()
    scrape = exporter.scrape_when(
        lambda scrape: set(scrape.by("rank", "process_stuck_connections").values()) == {0},
        "nothing to be stuck",
    )
    each = (count - 1) * MiB
    assert [traffic(scrape, rank) for rank in ranks] == [(each, each)] * count


@on_2_and_4_ranks
def test_a_rail_cut_in_mid_transfer_loses_nothing(job, network, serve, count):
    hosts = network.hosts(count, rails=3)
    ranks = spawn(job, hosts, probe_timeout="300ms")
    comm = Communicator(ranks).wait_ready()
    sender, receiver = ranks[:2]
    sender.wait_rails({"rail0", "rail1", "rail2"})

    # Slow enough that the cut cannot come too late.
    for nic in hosts[0].nics:
        nic.shape(10)
    comm.post(to_next(ranks, 32 * MiB)).wait_ready()
    until(lambda: sender.state().rails["rail2"].sent_bytes, "traffic on rail2")
    hosts[1]["rail2"].drop()
    assert not comm.status(receiver).idle
    for nic in hosts[0].nics:
        nic.shape(None)
    comm.finish().settle().destroy()

    scrape = wait_all_closed(serve())
    assert [traffic(scrape, rank) for rank in ranks] == [(32 * MiB, 32 * MiB)] * count
    assert scrape.total("rail_failovers_total", rank="0", rail="rail2") >= 1
    assert scrape.total("rail_resent_bytes_total", rank="0", rail="rail2") > 0
    assert sender.lines("NCCL WARN NET/Railscope.*rail2.* down")


def test_a_dead_peer_becomes_nccls_error_and_is_named(job):
    survivor, victim = ranks = spawn(job, 2, peer_timeout="2s", probe_timeout="200ms")
    comm = Communicator(ranks).wait_ready().exchange(MiB)
    comm.post([message(victim, survivor, MiB)], [survivor]).wait_ready()

    victim.kill()

    assert comm.wait_error(survivor) == Result.REMOTE_ERROR
    assert any("rank 1 on" in line for line in warnings(survivor))
    comm.abort([survivor])


def test_nccl_does_not_fall_back_when_the_plugin_cannot_start(job):
    (rank,) = spawn(job, 1, rails="nosuchrail")

    assert Communicator([rank]).wait_error(rank) == Result.INTERNAL_ERROR
    assert any("nosuchrail" in line for line in warnings(rank))
