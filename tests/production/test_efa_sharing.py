"""Communicators share a NIC's queue pairs and pinned memory, and EFA tells of a killed peer."""

import pytest
from harness import KiB, Result, communicators, link, transfer_on_each
from test_efa_traffic import spawn

# One message that can go eagerly, and one that is written.
SIZES = [8, 8 * KiB]


def connect_and_transfer(ranks, ids):
    links = communicators(*ranks, ids)
    assert transfer_on_each(links, 2, SIZES, window=1) == [sum(SIZES)] * len(ids)
    return links


def test_1000_communicators_run_on_a_nic_with_256_queue_pairs(job, cluster):
    hosts = cluster.hosts(nics=1)
    cluster.set(qp_limit=256)
    ranks = [job.start(host) for host in hosts]
    links = []
    for first in range(1, 1001, 50):
        links += connect_and_transfer(ranks, range(first, first + 50))
    assert links[0].transfer(2, SIZES) == 2 * sum(SIZES)
    for rank in ranks:
        assert rank.state().live_comms == 1000
        assert not rank.warnings("queue pairs")


@pytest.mark.parametrize("provider", [None, "efa"])
def test_100_communicators_take_at_most_5_times_what_one_takes(job, cluster, provider):
    hosts = cluster.hosts(nics=1)
    ranks = [job.start(host, provider=provider) for host in hosts]

    def held_with(ids):
        """The links' own buffers are pinned too, so they are deregistered first."""
        for each in connect_and_transfer(ranks, ids):
            each.tx.deregister()
            each.rx.deregister()
        return [(nic.qps(), nic.pinned_bytes()) for nic in cluster.nics]

    by_one, by_100 = held_with([1]), held_with(range(2, 101))
    for (qps, pinned), (more_qps, more_pinned) in zip(by_one, by_100, strict=True):
        assert more_qps <= 5 * qps
        assert more_pinned <= 5 * pinned


@pytest.mark.parametrize(
    ("libfabric", "provider", "victim"),
    [("2.6", None, "tx"), ("2.6", None, "rx"), ("2.1", None, "rx"), ("2.6", "efa", "tx")],
)
def test_a_killed_peer_is_lost_long_before_the_peer_timeout(
    job, cluster, libfabric, provider, victim
):
    _, ranks = spawn(job, cluster, libfabric=libfabric, provider=provider, mbit=400)
    made = link(*ranks).stream(size=256 * KiB).wait_more(8)
    dead, survivor = (made.tx, made.rx) if victim == "tx" else (made.rx, made.tx)
    dead.rank.kill()

    assert survivor.wait_error() == Result.REMOTE_ERROR
    assert survivor.rank.wait_for("events", stage="failed").failure == "peer_lost"
    (warning,) = survivor.rank.warnings("peer_lost")
    assert f"rank {dead.rank.number}" in warning
    assert survivor.rank.state().total("failovers") == 0
