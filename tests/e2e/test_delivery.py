"""A send that has completed arrives, and one that cannot arrive ends in an error."""

import time

import pytest
from harness import KiB, MiB, Result, link, until

RAILS = {"rail0", "rail1", "rail2", "rail3"}


def leave(sender, links, ending):
    if ending == "killed":
        sender.kill()
        return
    for each in links:
        each.tx.close()
    sender.finalize()
    sender.exit()


def complete_within(seconds, links):
    deadline = time.monotonic() + seconds
    while any(each.tx.status().done < each.tx.limit for each in links):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


@pytest.mark.parametrize("ending", ["finalizes", "killed"])
@pytest.mark.parametrize(
    "outage, connections, sends", [("stopped", 16, 8), ("cut", 1, 1)], ids=["stopped", "cut"]
)
def test_completed_sends_outlive_their_sender(job, network, outage, connections, sends, ending):
    """The sender leaves as soon as its sends are complete, while it cannot reach the receiver."""
    left, right = network.hosts(rails=2)
    a, b = job.spawn([left, right])
    begin, end = (b.suspend, b.resume) if outage == "stopped" else (right.isolate, right.rejoin)
    links = [link(a, b) for _ in range(connections)]
    for each in links:
        each.rx.stream(sends, 8)

    begin()
    for each in links:
        each.tx.stream(sends, 8, window=1)  # so that no two share a packet
    if not complete_within(1, links):
        end()
        for each in links:
            each.tx.wait_done()
        begin()
    leave(a, links, ending)
    # A cut stays, as when the sender's host has gone too. Its kernel might otherwise deliver.
    if outage == "stopped":
        b.resume()

    def outcome(receiver):
        status = receiver.status()
        return status if status.result or status.done == sends else None

    ended = [until(lambda rx=each.rx: outcome(rx), "the data or an error") for each in links]
    assert sum(status.done for status in ended) == connections * sends


@pytest.mark.parametrize("ending", ["finalizes", "killed"])
def test_completed_sends_are_received_after_the_sender_is_known_to_be_gone(job, ending):
    a, b = job.spawn(2, rails="lo,lo")
    early, witness = link(a, b), link(a, b)
    witness.rx.stream(1, 8)
    early.tx.stream(8, [8, 4 * KiB]).wait_done()
    leave(a, [early, witness], ending)
    assert witness.rx.wait_error() == Result.REMOTE_ERROR
    assert early.rx.stream(8, [8, 4 * KiB]).wait_done().status().bytes == 4 * (8 + 4 * KiB)


@pytest.mark.parametrize(
    "size", [4 * KiB, pytest.param(MiB, marks=pytest.mark.no_sanitizer)], ids=["eager", "written"]
)
def test_a_one_way_mtu_fault_on_every_rail_ends_at_the_peer_timeout(job, network, size):
    timeout = 5
    left, right = network.hosts(mbit=50)
    a, b = job.spawn(
        [left, right], peer_timeout=timeout, probe_timeout="300ms", stuck_after="500ms"
    )
    made = link(a, b)
    a.wait_rails(RAILS)
    made.stream(size=256 * KiB).wait_traffic(RAILS, 128 * KiB).finish()
    healthy = {rank: rank.descriptors() for rank in (a, b)}
    sent = made.tx.status().done

    for nic in right.nics:
        nic.black_hole("in")
    start = time.monotonic()
    made.stream(1, size)

    def both_have_failed():
        for rank in (a, b):
            assert rank.descriptors() <= 3 * healthy[rank]
        return made.tx.status().result and made.rx.status().result

    until(both_have_failed, "an error at both ends", timeout=4 * timeout)
    assert time.monotonic() - start > timeout / 2
    assert made.tx.status().done == sent
    for end in (made.tx, made.rx):
        assert end.wait_error() == Result.REMOTE_ERROR
        assert end.rank.wait_for("events", stage="failed").failure == "peer_timeout"
    (warning,) = a.warnings("peer_timeout")
    assert "MTU" in warning
    assert b.wait_for("waits", failure="peer_timeout").reason == "peer_silent"
