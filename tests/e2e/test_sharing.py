"""Communicators share endpoints and probes, and keep their counters and their fates apart."""

import time

import pytest
from harness import KiB, MiB, Result, communicators, link, transfer_on_each, until
from harness.rank import Link
from scenarios import SharedWorker

WORKERS = 4
RAILS = 4


def pair_with(job, count):
    """Two loopback ranks, with `count` communicators that have each written on every rail."""
    ranks = job.start(), job.start()
    links = communicators(*ranks, range(1, count + 1))
    transfer_on_each(links, 4, 256 * KiB, window=1)
    return ranks


def probes(ranks):
    return sum(rank.state().probes() for rank in ranks)


def counted(rank, comm, counter):
    """Summed over the communicator's slots in the state file; with None, over all slots."""
    state = rank.state()
    slots = state.comms if comm is None else state.find("comms", id=hex(comm))
    return sum(getattr(slot, counter) for slot in slots)


@pytest.mark.no_sanitizer
def test_100_communicators_take_at_most_5_times_what_one_takes(job):
    one, many = pair_with(job, 1), pair_with(job, 100)
    time.sleep(1)  # for the probes of first contact to end

    # The window for `many` lies within that for `one`. Six rounds allow for their phases.
    one_before, many_before = probes(one), probes(many)

    def six_rounds():
        by_many, by_one = probes(many) - many_before, probes(one) - one_before
        return by_one >= 6 * 2 * RAILS and (by_one, by_many)

    by_one, by_many = until(six_rounds, "six rounds of probes")
    ratios = {"probes": by_many / by_one}
    for measure in ("descriptors", "listening_ports"):
        held = [max(getattr(rank, measure)() for rank in ranks) for ranks in (one, many)]
        ratios[measure] = held[1] / held[0]
    assert max(ratios.values()) <= 5, ratios
    assert counted(many[0], None, "sent_bytes") == 100 * MiB
    assert counted(many[1], None, "received_bytes") == 100 * MiB


def test_further_communicators_open_nothing_and_probe_nothing(job):
    further = 32
    ranks = pair_with(job, WORKERS)
    time.sleep(1)  # for the probes of first contact to end
    start = time.monotonic()
    ports, before = [rank.listening_ports() for rank in ranks], probes(ranks)

    communicators(*ranks, range(WORKERS + 1, WORKERS + 1 + further))

    # Finding one communicator's paths would take two probes on each, from each end. Half of that
    # is allowed, for the probes that chase a packet when a busy machine delays it.
    added = probes(ranks) - before
    keepalives = 2 * WORKERS * RAILS * (time.monotonic() - start + 1)
    assert added - keepalives < further * 2 * RAILS
    for rank, held in zip(ranks, ports, strict=True):
        assert rank.listening_ports() <= held


@pytest.mark.parametrize("workers", [1, None], ids=["one worker", "default"])
def test_each_communicator_counts_only_its_own_messages_on_all_its_devices(job, workers):
    a, b = (job.start(rails="lo,lo;lo,lo", workers=workers) for _ in range(2))
    comms = range(1, 7)
    links = {comm: [] for comm in comms}
    for comm, made in zip(comms, communicators(a, b, comms), strict=True):
        links[comm].append(made)
        if comm % 2:
            links[comm].append(link(a, b, devices=(1, 1), comm=comm))
    for comm in comms:
        for each in links[comm]:
            each.stream(6 * comm, [comm, 3000 + comm, 100 * KiB + comm])
    moved = {comm: sum(each.finish() for each in links[comm]) for comm in comms}

    for comm in comms:
        messages = 6 * comm * len(links[comm])
        for rank, verb, other in ((a, "sent", "received"), (b, "received", "sent")):
            assert counted(rank, comm, f"{verb}_bytes") == moved[comm]
            assert counted(rank, comm, f"{verb}_messages") == messages
            assert counted(rank, comm, f"{other}_bytes") == 0
            assert counted(rank, comm, "requests_in_flight") == 0
        connected = sum(slot.send.connected for slot in a.state().find("comms", id=hex(comm)))
        assert connected == len(links[comm])
    assert a.state().total("sent_bytes") == sum(moved.values())
    assert b.state().total("received_bytes") == sum(moved.values())


def test_a_communicator_that_aborts_under_load_costs_those_on_its_worker_nothing(job, network):
    shared = SharedWorker(job, network, mbit=100, size=[128 * KiB, 8, 4 * KiB])
    a, b = shared.a, shared.b
    victims = []
    for first in ("rx", "tx"):
        victims.append(shared.add_victim())
        assert shared.abort(victims[-1], first) == Result.REMOTE_ERROR
        for each in shared.links:
            each.wait_more(12)

    for comm, each in zip(shared.COMMS, shared.links, strict=True):
        moved = each.finish()
        assert counted(a, comm, "sent_bytes") == counted(b, comm, "received_bytes") == moved
    for (victim,) in victims:
        victim.audit()
    for rank in (a, b):
        assert rank.state().total("failovers") == 0
        assert not rank.warnings("RAILSCOPE_WORKERS")


@pytest.mark.parametrize("first", ["rx", "tx"])
def test_an_abort_of_many_connections_does_not_revoke_once_for_each(job, network, first):
    connections = 64
    shared = SharedWorker(job, network, mbit=100, size=128 * KiB)
    victim = shared.add_victim(connections)
    before = shared.b.state().total("fences")

    assert shared.abort(victim, first) == Result.REMOTE_ERROR
    for each in shared.links:
        each.wait_more(4).finish()
    for each in victim:
        each.audit()
    # Once for each would be twice this, on two rails. A busy machine can outlast a pause.
    assert shared.b.state().total("fences") - before < connections


def test_the_other_connections_of_a_communicator_go_on_after_one_is_aborted(job, network):
    shared = SharedWorker(job, network, mbit=100, size=128 * KiB)
    first, second, third = shared.add_victim(3)
    first.rx.close()
    third.wait_more(8)
    second.tx.close()
    third.wait_more(8).finish()


def test_a_later_communicator_does_not_inherit_the_belief_that_a_peer_is_gone(job, network):
    hosts = network.hosts(rails=1, mbit=100)
    a, b = (job.start(host, workers=1) for host in hosts)
    for rank in (a, b):
        rank.init(1).listen()  # keeps the worker
    (made,) = communicators(a, b, [2])
    made.stream(size=64 * KiB).wait_more(4)
    for host in hosts:
        host.refuse_tcp(3)
    refused_until = time.monotonic() + 3
    assert made.tx.wait_error() == made.rx.wait_error() == Result.REMOTE_ERROR
    made.close()
    time.sleep(max(refused_until - time.monotonic(), 0) + 0.5)

    listener = b.init(3).listen()
    b.suspend()  # so that no probe of its own clears that belief in time
    connecting = a.init(3).connect(listener.handle)
    time.sleep(0.2)
    b.resume()
    Link(connecting, listener.accept()).wait_connected().transfer(2)
