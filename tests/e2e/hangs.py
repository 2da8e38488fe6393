"""Staged hangs. In each, rank 0 is at fault and at least one rank waits for it only indirectly."""

import shutil
from dataclasses import dataclass

from harness import BUILD, KiB, link, ring, until
from tracing import ON_LOOPBACK, PROVIDER, QUICK

OTHER_VERSION = BUILD / "lib/other-version/libnccl-net-railscope.so"


@dataclass
class Hang:
    running: dict  # for each host, the ranks there that can still be traced
    cause: str
    stage: str
    reason: str | None  # None if the connection has failed
    probes: frozenset = frozenset({"ok"})  # what the main wait's paths may show


def wait_stuck(ranks, **fields):
    for rank in ranks:
        until(lambda rank=rank: stuck(rank, **fields), f"{rank} to be stuck with {fields}")


def stuck(rank, **fields):
    return [wait for wait in rank.state().find("waits", **fields) if wait.stuck]


def on_one_host(job, lab, count):
    host = lab.host()
    return host, job.spawn([host] * count, **ON_LOOPBACK)


def on_own_hosts(job, lab, count, **first):
    hosts = [lab.host(rails=2) for _ in range(count)]
    ranks = [job.rank(hosts[0], **QUICK, **first), *job.spawn(hosts[1:], **QUICK)]
    return {host: [rank] for host, rank in zip(hosts, ranks, strict=True)}, ranks


def line_of_three(job, lab):
    """Rank 2 waits for rank 1 to send; the caller makes rank 1 wait for rank 0."""
    host, (culprit, middle, last) = on_one_host(job, lab, 3)
    link(last, culprit).transfer(2)
    link(middle, last).rx.stream(1)
    return {host: job.ranks}, culprit, middle


def never_accepts(job, lab):
    running, culprit, middle = line_of_three(job, lab)
    middle.connect(culprit.listen().handle)
    wait_stuck(job.ranks[1:])
    return Hang(running, "not_accepting", "conn_resp_pending", "peer_not_accepting")


def never_connects(job, lab):
    running, _, middle = line_of_three(job, lab)
    middle.listen().accept()
    wait_stuck(job.ranks[1:])
    return Hang(running, "not_connecting", "listening", "peer_not_connecting")


def receive_never_posted(job, lab):
    running, culprit, middle = line_of_three(job, lab)
    link(middle, culprit).tx.stream(1)
    wait_stuck(job.ranks[1:])
    return Hang(running, "not_receiving", "connected", "peer_not_receiving")


def send_never_posted(job, lab):
    running, culprit, middle = line_of_three(job, lab)
    link(culprit, middle).rx.stream(1)
    wait_stuck(job.ranks[1:])
    return Hang(running, "not_sending", "connected", "peer_not_sending")


def handshakes_in_a_ring(ranks):
    """Those of rank 0 cannot finish. Rank 2 gets as far as waiting for data."""
    first, second, third, fourth = ranks
    link(second, third).rx.stream(1)
    for sender, receiver in ((first, second), (fourth, first)):
        listener = receiver.listen()
        listener.accept()
        sender.connect(listener.handle)
    wait_stuck(ranks)


def wait_probed(ranks, results):
    """The probes of every rank that connects across the fault have ended in one of the results."""

    def probed(rank):
        waits = stuck(rank, reason="no_rail_answers")
        return waits and {path.result for path in waits[0].paths} <= results

    for rank in (ranks[0], ranks[-1]):
        until(lambda rank=rank: probed(rank), f"the probes of {rank} to read {results}")


def with_faulty_rails(job, lab, fault, cause, results):
    running, ranks = on_own_hosts(job, lab, 4)
    for nic in next(iter(running)).nics:
        fault(nic)
    handshakes_in_a_ring(ranks)
    wait_probed(ranks, results)
    return Hang(running, cause, "probe", "no_rail_answers", results)


SILENCE = frozenset({"timeout", "unreachable"})


def all_rails_filtered(job, lab):
    return with_faulty_rails(job, lab, lambda nic: nic.drop(), "unreachable", SILENCE)


def one_direction_filtered(job, lab):
    return with_faulty_rails(job, lab, lambda nic: nic.drop("in"), "unreachable", SILENCE)


def mtu_black_hole(job, lab):
    results = frozenset({"size_limited"})
    return with_faulty_rails(job, lab, lambda nic: nic.black_hole(), "mtu_black_hole", results)


def version_mismatch(job, lab):
    shutil.copy(PROVIDER, lab.directory)
    running, ranks = on_own_hosts(job, lab, 4, plugin=shutil.copy(OTHER_VERSION, lab.directory))
    results = frozenset({"version_mismatch"})
    handshakes_in_a_ring(ranks)
    wait_probed(ranks, results)
    return Hang(running, "version_mismatch", "probe", "no_rail_answers", results)


def running_ring(ranks):
    links = ring(ranks, size=64 * KiB)
    links[0].wait_more(2 * len(ranks))
    return links


def cut_off_while_running(job, lab):
    running, ranks = on_own_hosts(job, lab, 4)
    running_ring(ranks)
    next(iter(running)).isolate()
    wait_stuck(ranks)
    wait_stuck(ranks[:2], reason="peer_silent")
    return Hang(running, "unreachable", "connected", "peer_silent", SILENCE)


def stops_polling(job, lab):
    running, culprit, middle = line_of_three(job, lab)
    link(culprit, middle).rx.stream(1)
    inbound = link(middle, culprit)
    inbound.rx.stream(1)
    until(lambda: inbound.rx.status().posted, "the receive to be posted")
    culprit.stop_polling()
    inbound.tx.stream(1)
    wait_stuck(job.ranks[1:])
    wait_stuck([culprit], reason="caller_not_polling")
    return Hang(running, "not_polling", "connected", "caller_not_polling")


def stopped_in_a_ring_of_eight(job, lab):
    host, ranks = on_one_host(job, lab, 8)
    running_ring(ranks)
    ranks[0].suspend()
    wait_stuck(ranks[1:])
    wait_stuck(ranks[1:2], reason="peer_silent")
    return Hang({host: ranks[1:]}, "stopped", "connected", "peer_silent", SILENCE)


def killed(job, lab):
    host, ranks = on_one_host(job, lab, 4)
    running_ring(ranks)
    ranks[0].kill()
    wait_stuck(ranks[1:])
    wait_stuck(ranks[1:2], failure="peer_lost")
    return Hang({host: ranks[1:]}, "gone", "failed", None, SILENCE | {"ok"})


TABLE = [
    never_accepts,
    never_connects,
    all_rails_filtered,
    one_direction_filtered,
    version_mismatch,
    mtu_black_hole,
    cut_off_while_running,
    receive_never_posted,
    send_never_posted,
    stops_polling,
    stopped_in_a_ring_of_eight,
    killed,
]
