"""Memory and descriptors are flat while a rail is dead, and return after it heals."""

import time

import pytest
from harness import KiB, communicators, link, until

RAILS = {"rail0", "rail1"}

pytestmark = pytest.mark.no_sanitizer


def least_held(ranks, seconds):
    """Each rank's least heap and descriptors meanwhile, which leaves out a dial in progress."""
    samples = {rank: [] for rank in ranks}
    for _ in range(10 * seconds):
        for rank in ranks:
            samples[rank].append((rank.heap_bytes(), rank.descriptors()))
        time.sleep(0.1)
    return [tuple(map(min, zip(*samples[rank], strict=True))) for rank in ranks]


def test_heap_and_descriptors_are_flat_under_a_dead_rail(job, network):
    left, right = network.hosts(rails=2)
    ranks = [job.start(host, probe_timeout="300ms") for host in (left, right)]
    links = communicators(*ranks, range(1, 21))
    until(lambda: not ranks[0].state().find("paths", result="none"), "every path's first probe")
    right["rail1"].drop()
    for rank in ranks:
        rank.wait_rails({"rail0"})
    time.sleep(3)

    early = least_held(ranks, 2)
    time.sleep(7)
    late = least_held(ranks, 2)
    for (heap, descriptors), (later_heap, later_descriptors) in zip(early, late, strict=True):
        assert later_heap - heap <= 16 * KiB
        assert later_descriptors <= descriptors
    links[-1].transfer(2)


def test_descriptors_return_after_a_rail_heals(job, network):
    left, right = network.hosts(rails=2, mbit=20)
    ranks = a, b = job.spawn([left, right])
    made = link(a, b).stream(size=128 * KiB).wait_traffic(RAILS)
    healthy = [rank.descriptors() for rank in ranks]

    right["rail1"].drop()
    a.wait_for("paths", rail="rail1", state="down")
    time.sleep(3)
    right["rail1"].heal()
    made.wait_traffic(RAILS).finish()

    def returned():
        return all(rank.descriptors() <= held for rank, held in zip(ranks, healthy, strict=True))

    until(returned, f"the descriptors to return to {healthy}")
    made.stream(size=128 * KiB).wait_traffic(RAILS, 256 * KiB).finish()
