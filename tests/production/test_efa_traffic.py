"""Verified messages over libfabric's real EFA provider, in each release that Railscope accepts."""

import contextlib
import random
from pathlib import Path

import pytest
from cluster import LIBFABRICS
from harness import KiB, MiB, Result, link, ring, until

SIZES = [0, 1, 8, 4 * KiB, 4 * KiB + 1, 70 * KiB, MiB + 3]
BOTH = {"efa_0-rdm", "efa_1-rdm"}

# libfabric, and the fabric that RAILSCOPE_PROVIDER asks for. Only efa-direct takes GPU memory
# from a libfabric that was built without CUDA.
SERVED = [*((release, None) for release in LIBFABRICS), ("2.6", "efa")]
each_fabric = pytest.mark.parametrize(("libfabric", "provider"), SERVED)


def spawn(job, cluster, count=2, kind="p5", *, libfabric="2.6", nics=2, mbit=0, **settings):
    hosts = cluster.hosts(count, kind, nics=nics, libfabric=libfabric)
    cluster.set(mbit=mbit)
    return hosts, job.spawn(hosts, probe_timeout="200ms", **settings)


def cut_and_heal(nic, stream, direction="both"):
    sender = stream.tx.rank
    stream.wait_traffic(BOTH)
    nic.cut(direction)
    until(lambda: len(sender.state().find("paths", state="down")) > 0, "a path to go down")
    stream.wait_more(20)
    nic.heal()
    until(lambda: not sender.state().find("paths", state="down"), "every path to return")
    stream.wait_traffic(BOTH)


@each_fabric
def test_every_size_arrives_through_the_nics(job, cluster, libfabric, provider):
    hosts, (a, b) = spawn(job, cluster, libfabric=libfabric, provider=provider)
    made = link(a, b)
    on_host = made.transfer(70, SIZES)
    total = made.transfer(70, SIZES, gpu=not provider)

    assert a.state().provider == (provider or "efa-direct")
    assert sum(nic.sent_bytes() for nic in hosts[0].efa) >= total
    assert sum(nic.gpu_bytes() for nic in hosts[1].efa) >= (0 if provider else total - on_host)
    assert not a.warnings() and not b.warnings()


@each_fabric
@pytest.mark.parametrize("processes", [1, 2])
def test_bytes_within_a_host_take_the_nic_too(job, cluster, libfabric, provider, processes):
    host = cluster.host(libfabric=libfabric)
    ranks = job.spawn([host] * processes, provider=provider)
    total = link(ranks[0], ranks[-1]).transfer(70, SIZES)

    assert sum(nic.sent_bytes() for nic in host.efa) >= total
    for rank in ranks:
        assert "/dev/shm/" not in Path(f"/proc/{rank.pid}/maps").read_text()


@each_fabric
def test_reordering_and_payloads_placed_twice_do_no_harm(job, cluster, libfabric, provider):
    hosts, ranks = spawn(job, cluster, 3, "p5en", libfabric=libfabric, provider=provider)
    cluster.set(reorders=True, repeats=True)
    for each in ring(ranks, 140, SIZES, gpu=not provider):
        each.finish()

    for host in hosts:
        assert sum(nic.overtaken() for nic in host.efa) and sum(nic.repeated() for nic in host.efa)


@each_fabric
@pytest.mark.parametrize(("side", "direction"), [(0, "both"), (1, "both"), (0, "in"), (1, "in")])
def test_a_cut_nic_is_survived_and_rejoins(job, cluster, libfabric, provider, side, direction):
    hosts, (a, b) = spawn(job, cluster, libfabric=libfabric, provider=provider, mbit=400)
    cluster.set(reorders=True, timeout_ms=300)
    stream = link(a, b).stream(None, [256 * KiB, 8, MiB], gpu=not provider)
    for nic in hosts[side].efa:
        cut_and_heal(nic, stream, direction)
    stream.finish()

    assert a.state().total("failovers") >= 2


@each_fabric
@pytest.mark.parametrize("direction", ["both", "in"])
def test_the_only_nic_is_waited_for(job, cluster, libfabric, provider, direction):
    hosts, (a, b) = spawn(job, cluster, libfabric=libfabric, provider=provider, nics=1, mbit=400)
    cluster.set(timeout_ms=50)
    stream = link(a, b).stream(None, SIZES, gpu=not provider).wait_more(20)
    (nic,) = hosts[0].efa
    nic.cut(direction)
    until(lambda: nic.failed() > 3, "the NIC to give up")
    nic.heal()
    stream.wait_more(50).finish()


@each_fabric
def test_a_nic_that_is_dead_from_the_start_joins_later(job, cluster, libfabric, provider):
    hosts, (a, b) = spawn(job, cluster, libfabric=libfabric, provider=provider, mbit=400)
    cluster.set(timeout_ms=50)
    nic = hosts[0].efa[0]
    nic.cut()
    stream = link(a, b).stream(None, gpu=not provider).wait_more(10)
    nic.heal()
    until(lambda: nic.sent_bytes() > 8 * MiB, "its share")
    stream.finish()


@each_fabric
def test_a_ring_outlasts_random_cuts(job, cluster, libfabric, provider):
    hosts, ranks = spawn(job, cluster, 3, libfabric=libfabric, provider=provider, nics=3, mbit=400)
    cluster.set(reorders=True, repeats=True, timeout_ms=30)
    links = [link(a, b) for a, b in zip(ranks, [*ranks[1:], ranks[0]], strict=True)]
    for each in links:
        each.stream(None, SIZES, gpu=not provider)
    draw = random.Random(12)
    for _ in range(12):
        nic = draw.choice(draw.choice(hosts).efa[1:])
        nic.cut(draw.choice(["both", "in", "out"]))
        draw.choice(links).wait_more(draw.choice([1, 10, 60]))
        nic.heal()
    for each in links:
        each.finish()

    assert sum(rank.state().total("fences") for rank in ranks)


@each_fabric
def test_failures_at_every_moment_of_a_close_crash_nobody(job, cluster, libfabric, provider):
    """Each abandoned receive closes the targets, which fails the writes that are on their way."""
    hosts, (a, b) = spawn(job, cluster, libfabric=libfabric, provider=provider)
    cluster.set(reorders=True)
    lasting = link(b, a).stream(None, SIZES, gpu=not provider)

    def abandon_after(messages):
        doomed = link(a, b).stream(None, 256 * KiB, window=32, gpu=not provider).wait_more(messages)
        doomed.rx.close()
        doomed.tx.close()
        lasting.wait_more(5)
        doomed.rx.forget()

    for turn in range(12):
        abandon_after(turn + 1)
    # On a loaded machine, every one of those closes may fall between two writes.
    until(lambda: any(nic.failed() for nic in hosts[0].efa) or abandon_after(1), "a write to fail")
    lasting.finish()


@pytest.mark.parametrize("libfabric", LIBFABRICS)
def test_a_write_to_a_closed_target_misses_its_successors(job, cluster, libfabric):
    """The write's key stays good, and the NIC would hand out the closed target's number again."""
    hosts = cluster.hosts(3, nics=1, libfabric=libfabric)
    late, receiver, other = job.spawn(hosts)
    (late_nic,), (receiving_nic,) = hosts[0].efa, hosts[1].efa
    held = link(late, receiver)
    held.transfer(1, 64 * KiB, gpu=True)
    late_nic.set(timeout_ms=60_000)
    late_nic.cut("out")
    held.stream(1, 64 * KiB, gpu=True)
    until(lambda: late.state().total("in_flight_bytes"), "the write to be posted")
    with stopped(cluster, late):
        for fences in range(1, 3):
            abandoned = link(other, receiver).rx.stream(1)
            until(lambda: abandoned.status().posted, "a receive")  # noqa: B023
            abandoned.close()
            assert receiver.state().total("fences") == fences
        receiver.init(2).listen(comm=2)  # up to 2.1 the key is good at its endpoints too
        late_nic.heal()
    held.finish()

    assert late_nic.failed()
    assert receiving_nic.gpu_bytes() == 2 * 64 * KiB


@contextlib.contextmanager
def stopped(cluster, rank):
    with contextlib.ExitStack() as locks:
        for nic in cluster.nics:
            locks.enter_context(nic.locked())
        rank.suspend()
        until(lambda: ") T " in Path(f"/proc/{rank.pid}/stat").read_text(), f"{rank} to stop")
    yield
    rank.resume()


@each_fabric
def test_a_rail_pins_at_most_16_mib_through_a_failover(job, cluster, libfabric, provider):
    hosts, (a, b) = spawn(job, cluster, libfabric=libfabric, provider=provider, mbit=400)
    stream = link(a, b).stream(None, [64 * KiB, 4 * KiB], window=32, gpu=not provider)
    for nic in (hosts[0].efa[0], hosts[1].efa[1]):
        cut_and_heal(nic, stream)
    stream.finish()

    buffers = 32 * 65 * KiB if provider else 0
    assert max(nic.pinned_peak() for nic in cluster.nics) - buffers <= 16 * MiB
    for end in (stream.tx, stream.rx):
        end.close()
        end.rank.finalize()
    until(lambda: not any(nic.pinned_bytes() or nic.qps() for nic in cluster.nics), "their release")


@each_fabric
def test_a_killed_peer_is_an_error_in_the_providers_words(job, cluster, libfabric, provider):
    _, (a, b) = spawn(job, cluster, libfabric=libfabric, provider=provider, peer_timeout="2s")
    stream = link(a, b).stream(None, gpu=not provider).wait_more(10)
    b.kill()

    assert stream.tx.wait_error() == Result.REMOTE_ERROR
    assert "queue pair" in a.wait_for("provider_errors", vendor_code=9).vendor_text
    assert a.warnings("rank 1")


def test_a_stopped_peer_holds_up_no_other(job, cluster):
    _, (a, b, c) = spawn(job, cluster, 3)
    waiting = link(a, b).stream(None, 2 * KiB, window=256)
    moving = link(a, c).stream(None, SIZES, gpu=True)
    with stopped(cluster, b):
        a.wait_for("waits", reason="peer_silent")
        moving.wait_more(200)
    waiting.wait_more(500).finish()
    moving.finish()


@pytest.mark.parametrize("libfabric", ["2.4", "2.6"])
def test_a_nic_with_old_firmware_is_served(job, cluster, libfabric):
    hosts = cluster.hosts(libfabric=libfabric)
    cluster.set(old_firmware=True)
    a, b = job.spawn(hosts)
    link(a, b).transfer(1000, 64, window=256, gpu=True)
    assert a.state().provider == "efa-direct"
