"""Verified messages over InfiniBand and RoCE, through cuts, lost ports and new addresses."""

import random

import pytest
from cluster import LINK_LAYERS
from harness import KiB, MiB, Result, link, ring, until
from test_efa_traffic import SIZES, stopped

BOTH = {"mlx5_0", "mlx5_1"}

each_link_layer = pytest.mark.parametrize("layer", LINK_LAYERS)


def spawn(job, cluster, layer, count=2, *, nics=2, mbit=0, **settings):
    hosts = cluster.verbs_hosts(layer, count, nics=nics)
    cluster.set(mbit=mbit)
    return hosts, job.spawn(hosts, probe_timeout="200ms", **settings)


def total(host, counter):
    return sum(getattr(nic, counter)() for nic in host.mlx5)


def wait_down(stream):
    stream.tx.rank.wait_for("paths", state="down")
    stream.wait_more(20)


def wait_back(stream, nic):
    """`nic` is the sender's or the receiver's."""
    until(lambda: not stream.tx.rank.state().find("paths", state="down"), "every path to return")
    before = nic.sent_bytes() + nic.written_bytes()
    until(lambda: nic.sent_bytes() + nic.written_bytes() > before + MiB, "its share")
    stream.wait_more(5)


@each_link_layer
def test_every_size_arrives_from_host_and_gpu(job, cluster, layer):
    hosts, (a, b) = spawn(job, cluster, layer)
    made = link(a, b)
    on_host = made.transfer(70, SIZES)
    in_all = made.transfer(70, SIZES, gpu=True)

    assert a.state().provider == "verbs"
    assert total(hosts[0], "sent_bytes") >= in_all
    assert total(hosts[1], "gpu_bytes") >= in_all - on_host
    assert not a.warnings() and not b.warnings()


@each_link_layer
@pytest.mark.parametrize("processes", [1, 2])
def test_bytes_within_a_host_take_the_nic_too(job, cluster, layer, processes):
    host = cluster.verbs_host(layer)
    ranks = job.spawn([host] * processes)
    assert link(ranks[0], ranks[-1]).transfer(35, SIZES) <= total(host, "sent_bytes")


@each_link_layer
def test_many_small_messages_overrun_no_queue(job, cluster, layer):
    _, (receiver, *senders) = spawn(job, cluster, layer, 4, nics=1)
    links = [link(sender, receiver) for sender in senders]
    for number, each in enumerate(links):
        each.stream(3000, [64, 4 * KiB], window=256, gpu=number > 0)
    for each in links:
        each.finish()


@pytest.mark.parametrize(
    ("layer", "side", "direction"),
    [("infiniband", 0, "both"), ("infiniband", 1, "in"), ("roce", 1, "both"), ("roce", 0, "in")],
)
def test_a_silent_cut_fails_over_and_back(job, cluster, layer, side, direction):
    """NCCL's default lets the NIC retry for half a minute, which nothing may wait for."""
    hosts, (a, b) = spawn(job, cluster, layer, mbit=400, env={"NCCL_IB_TIMEOUT": 31})
    stream = link(a, b).stream(None, [256 * KiB, 8, MiB], gpu=True).wait_traffic(BOTH)
    for nic in hosts[side].mlx5:
        nic.cut(direction)
        wait_down(stream)
        nic.heal()
        wait_back(stream, nic)
    stream.finish()

    assert a.state().total("failovers") >= 2


@each_link_layer
@pytest.mark.parametrize("side", [0, 1])
def test_a_port_that_goes_down_fails_over_and_back(job, cluster, layer, side):
    hosts, ranks = spawn(job, cluster, layer, mbit=400)
    stream = link(*ranks).stream(None, 256 * KiB, gpu=True).wait_traffic(BOTH)
    nic = hosts[side].mlx5[0]
    nic.down()
    wait_down(stream)
    nic.up()
    wait_back(stream, nic)
    stream.finish()

    assert ranks[side].warnings("mlx5_0.*port has gone down")


@each_link_layer
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("nics", [1, 2])
def test_a_port_that_returns_with_a_new_address_rejoins(job, cluster, layer, side, nics):
    hosts, ranks = spawn(job, cluster, layer, nics=nics, mbit=400)
    stream = link(*ranks).stream(None, 256 * KiB, gpu=True).wait_more(20)
    nic = hosts[side].mlx5[0]
    nic.down()
    until(lambda: ranks[side].warnings("port has gone down"), "the event")
    hosts[side].readdress(nic)
    nic.up()
    wait_back(stream, nic)
    stream.finish()

    assert ranks[side].warnings("mlx5_0.*address has changed")
    link(*reversed(ranks)).transfer(14, SIZES)


@each_link_layer
@pytest.mark.parametrize("direction", ["both", "in"])
def test_the_only_nic_is_waited_for_beyond_its_retries(job, cluster, layer, direction):
    env = {"NCCL_IB_TIMEOUT": 10, "NCCL_IB_RETRY_CNT": 3}
    hosts, (a, b) = spawn(job, cluster, layer, nics=1, mbit=400, env=env)
    stream = link(a, b).stream(None, SIZES, gpu=True).wait_more(20)
    (nic,) = hosts[0].mlx5
    nic.cut(direction)
    until(lambda: any(each.failed() for each in cluster.nics), "a NIC to give up")
    nic.heal()
    stream.wait_more(50).finish()


@each_link_layer
def test_a_nic_that_is_dead_from_the_start_joins_later(job, cluster, layer):
    hosts, (a, b) = spawn(job, cluster, layer, mbit=400)
    nic = hosts[0].mlx5[0]
    nic.cut()
    stream = link(a, b).stream(None, gpu=True).wait_more(10)
    nic.heal()
    until(lambda: nic.sent_bytes() > 4 * MiB, "its share")
    stream.finish()


@each_link_layer
def test_first_contact_outlasts_lost_datagrams(job, cluster, layer):
    _, ranks = spawn(job, cluster, layer, 3, nics=1)
    cluster.set(datagram_loss=20)
    for each in ring(ranks, 35, SIZES, gpu=True):
        each.finish()

    assert any(nic.datagrams_lost() for nic in cluster.nics)


@each_link_layer
@pytest.mark.parametrize("mtus", [(4096, 1024), (512, 2048)], ids=str)
def test_two_ends_agree_on_the_smaller_mtu(job, cluster, layer, mtus):
    a, b = job.spawn([cluster.verbs_host(layer, nics=1, mtu=mtu) for mtu in mtus])
    link(a, b).transfer(14, SIZES)
    link(b, a).transfer(14, SIZES)

    assert {nic.path_mtu() for nic in cluster.nics} == {min(mtus)}
    assert not a.warnings() and not b.warnings()


@each_link_layer
def test_a_ring_outlasts_random_faults(job, cluster, layer):
    env = {"NCCL_IB_TIMEOUT": 10, "NCCL_IB_QPS_PER_CONNECTION": 2}
    hosts, ranks = spawn(job, cluster, layer, 3, nics=3, mbit=400, env=env)
    cluster.set(reorders=True)
    links = [link(a, b) for a, b in zip(ranks, [*ranks[1:], ranks[0]], strict=True)]
    for each in links:
        each.stream(None, SIZES, gpu=True)
    draw = random.Random(14)
    for _ in range(8):
        nic = draw.choice(draw.choice(hosts).mlx5[1:])
        fault = draw.choice(["both", "in", "out", "down"])
        nic.down() if fault == "down" else nic.cut(fault)
        draw.choice(links).wait_more(draw.choice([1, 10, 60]))
        nic.up() if fault == "down" else nic.heal()
    for each in links:
        each.finish()

    assert sum(rank.state().total("fences") for rank in ranks)


@each_link_layer
def test_no_write_lands_after_its_stripes_were_sent_again(job, cluster, layer):
    hosts, (a, b) = spawn(job, cluster, layer, mbit=400)
    stream = link(a, b).stream(None, 256 * KiB, gpu=True).wait_traffic(BOTH)
    nic = hosts[0].mlx5[1]
    nic.cut("out")
    until(lambda: a.state().total("resent_bytes"), "stripes to be sent again")
    stream.finish()
    written = total(hosts[1], "gpu_bytes")
    nic.heal()
    link(a, b).stream(None, 256 * KiB).wait_traffic(BOTH).finish()

    assert total(hosts[1], "gpu_bytes") == written
    stream.audit()


def hold_a_write(held, nic):
    """Leaves one write of 64 KiB in the sender's NIC, behind a cut."""
    held.transfer(1, 64 * KiB, gpu=True)
    nic.cut("out")
    held.stream(1, 64 * KiB, gpu=True)
    until(lambda: held.tx.rank.state().total("in_flight_bytes"), "the write to be posted")


@each_link_layer
def test_no_write_lands_after_a_deregistration(job, cluster, layer):
    """The sender is stopped, so only the receiver can prevent it. Numbers are used again."""
    hosts, (late, receiver, other) = spawn(job, cluster, layer, 3, nics=1)
    late_nic, receiving_nic, _ = cluster.nics
    held = link(late, receiver)
    hold_a_write(held, late_nic)
    with stopped(cluster, late):
        held.rx.deregister()
        link(other, receiver).transfer(4, 64 * KiB)
        late_nic.heal()
    until(receiving_nic.writes_refused, "the late write")

    assert total(hosts[1], "gpu_bytes") == 64 * KiB
    held.rx.audit()


@each_link_layer
def test_a_revoked_write_misses_although_its_key_is_good(job, cluster, layer):
    """Another connection from the same peer is abandoned, and the write must arrive just once."""
    _, (late, receiver) = spawn(job, cluster, layer, nics=1)
    late_nic, receiving_nic = cluster.nics
    held, abandoned = link(late, receiver), link(late, receiver).rx
    hold_a_write(held, late_nic)
    with stopped(cluster, late):
        abandoned.stream(1)
        until(lambda: abandoned.status().posted, "a receive")
        abandoned.close()
        late_nic.heal()
    held.finish()

    assert receiving_nic.writes_refused()
    assert receiving_nic.gpu_bytes() == 2 * 64 * KiB


@each_link_layer
def test_revoking_one_peer_touches_no_other(job, cluster, layer):
    hosts, (receiver, bystander, culprit) = spawn(job, cluster, layer, 3, nics=1, mbit=200)
    lasting = link(bystander, receiver).stream(None, 256 * KiB, gpu=True).wait_more(10)
    made = total(hosts[1], "qps_made")
    for turn in range(6):
        doomed = link(culprit, receiver).stream(None, 256 * KiB, gpu=True).wait_more(turn + 1)
        doomed.rx.close()
        doomed.tx.close()
        lasting.wait_more(5)
        doomed.rx.forget()
    lasting.finish()

    assert receiver.state().total("fences") >= 6
    assert total(hosts[1], "qps_made") == made and not total(hosts[1], "failed")
    assert not bystander.state().total("resent_bytes") and not bystander.warnings()


@each_link_layer
def test_a_stopped_peer_holds_up_no_other(job, cluster, layer):
    _, (a, b, c) = spawn(job, cluster, layer, 3)
    waiting = link(a, b).stream(None, 2 * KiB, window=256).wait_more(10)
    moving = link(a, c).stream(None, SIZES, gpu=True)
    with stopped(cluster, b):
        a.wait_for("waits", reason="peer_silent")
        moving.wait_more(100)
    waiting.wait_more(500).finish()
    moving.finish()


@each_link_layer
def test_a_killed_peer_is_an_error_that_names_it(job, cluster, layer):
    _, (a, b) = spawn(job, cluster, layer, mbit=400, peer_timeout="1s")
    stream = link(a, b).stream(None, gpu=True).wait_more(5)
    b.kill()

    assert stream.tx.wait_error() == Result.REMOTE_ERROR
    assert a.warnings("rank 1")
