"""`railscope why` on real jobs that are slow. tests/fleet has the seeded trials."""

import time

import pytest
from harness import KiB, link, until
from tracing import ranks_of, why
from training import MBIT, shape, slow_both_ways, train

pytestmark = pytest.mark.no_sanitizer


def test_a_late_rank_a_slow_link_and_congestion_are_told_apart(job, network):
    """The jobs run side by side, since each needs ten seconds."""
    hosts = network.hosts(4, rails=4)
    names = ["healthy", "late", "link", "fabric"]
    jobs = {name: train(job, hosts, f"rail{i}", job_id=name) for i, name in enumerate(names)}
    jobs["fabric"].links[0].wait_more(150)
    jobs["late"].compute(2, 0.55)
    slow_both_ways(hosts[1]["rail2"], 0.45 * MBIT)
    for host in hosts:
        shape(host["rail3"], 0.25 * MBIT)
    time.sleep(11.5)
    # The fabric first, since each further second of congestion becomes part of its past.
    reports = {name: why("--job", name, job.state_dir) for name in reversed(names)}

    assert (reports["healthy"].verdict, reports["healthy"].slowdowns) == ("healthy", [])
    for name in names[1:]:
        report = reports[name]
        assert (report.verdict, report.status, len(report.slowdowns)) == ("slow", 0, 1), name
        assert 0.15 < report.slowdowns[0].share < 0.75 and "% of the job's time" in report.summary
    late, slow, fabric = (reports[name].slowdowns[0] for name in names[1:])
    assert (late.cause, ranks_of(late.culprits)) == ("late_rank", [2])
    assert (slow.cause, slow.rail.host, slow.rail.rail) == ("slow_rail", "node1", "rail2")
    assert slow.other_end is None and "rail rail2 of node1 is slow" in reports["link"].text
    assert slow.nic_counters.ends[0].host == "node1" and "NIC counters." in reports["link"].text
    assert fabric.cause == "congested_fabric" and "earlier in this job" in reports["fabric"].text

    for rank in jobs["late"].ranks:
        rank.suspend()
    for rank in jobs["late"].ranks:
        rank.process.kill()
    for rank in jobs["late"].ranks:
        rank.kill()
    assert "rank 2 (node2" in why("--job", "late", job.state_dir).summary


def test_a_receiver_counts_a_saturated_link_as_the_wire_and_a_late_sender_as_its_peer(job, network):
    hosts = network.hosts(2, rails=1)
    shape(hosts[0]["rail0"], MBIT)
    made = link(*job.spawn(hosts)).stream(size=32 * KiB)

    def waits_in(seconds):
        def now():
            (comm,) = made.rx.rank.state().comms
            return comm.peer_wait_ns / 1e9, comm.wire_wait_ns / 1e9

        before = now()
        until(lambda: sum(now()) - sum(before) > seconds, "the receiver to wait")
        return [later - earlier for later, earlier in zip(now(), before, strict=True)]

    peer, wire = waits_in(1.5)
    assert wire > 3 * peer
    made.tx.pause()
    peer, wire = waits_in(2)
    assert peer > 3 * wire
