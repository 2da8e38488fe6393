"""Congestion, resets and another peer's fault are no reason to fail a rail or a peer."""

import time

import pytest
from harness import KiB, MiB, link, until
from scenarios import Bystander, Incast

RAILS = {"rail0", "rail1"}


def expect_no_blame(rank):
    state = rank.state()
    assert state.total("failovers") == 0
    assert not state.find("events", kind="path_state", state="down")


@pytest.mark.no_sanitizer
def test_an_incast_fails_no_rail(job, network):
    incast = Incast(job, network)
    time.sleep(10)
    moved = incast.finish()
    assert incast.router.queue_drops() > 0
    assert incast.total("received_bytes") == moved
    assert incast.total("failovers") == 0
    for rank in incast.ranks:
        assert not rank.warnings("cable")


@pytest.mark.no_sanitizer
def test_rails_that_slow_abruptly_again_and_again_are_not_failed(job, network):
    left, right = network.hosts(rails=2, mbit=200)
    a, b = job.spawn([left, right])
    made = link(a, b).stream()
    for nic in 2 * left.nics:
        made.wait_traffic(RAILS, 4 * MiB)
        nic.shape(10)
        time.sleep(1)
        nic.shape(200)
    made.finish()
    expect_no_blame(a)
    expect_no_blame(b)


def test_a_peers_dead_nic_is_not_held_against_another_peer(job, network):
    trio = Bystander(job, network, mbit=50)
    a, b, c = trio.a, trio.b, trio.c
    trio.doomed.drop()
    assert a.wait_for("paths", rail="rail1", state="down").peer.pid == b.pid
    before = c.state().rails["rail1"].received_bytes
    until(lambda: c.state().rails["rail1"].received_bytes > before + MiB, "rail1 to serve rank 2")
    trio.to_b.wait_more(4).finish()
    trio.to_c.finish()

    expect_no_blame(c)
    state = a.state()
    blamed = state.find("events", kind="path_state", state="down")
    assert {(event.peer.pid, event.rail) for event in blamed} == {(b.pid, "rail1")}
    assert state.total("failovers") == 1
    assert not a.warnings("down.*rank 2|rank 2.*down")


def reset_established(hosts):
    if not sum(host.reset_connections() for host in hosts):
        pytest.skip("this kernel does not let ss reset a socket")


def refuse(hosts, then_silent=0):
    for host in hosts:
        host.refuse_tcp(0.9, then_silent)
    time.sleep(0.9 + then_silent)
    assert sum(host.refused_segments() for host in hosts) > 0


def reject_by_icmp(hosts):
    """As `iptables -j REJECT` does, for longer than it takes to call a peer lost."""
    rule = "chain in { type filter hook input priority 0; meta l4proto tcp reject; }"
    for host in hosts:
        host.run("sh", "-c", "echo 0 >/proc/sys/net/ipv4/icmp_ratelimit")
        host.run("nft", "-f", "-", stdin=f"table ip wall {{\n{rule}\n}}\n")
    time.sleep(4)
    for host in hosts:
        host.run("nft", "delete table ip wall")


RESETS = {
    "rejected by ICMP": reject_by_icmp,
    "established": reset_established,
    "refused": refuse,
    "refused, then silent": lambda hosts: refuse(hosts, then_silent=3),
}


@pytest.mark.parametrize("kind", RESETS)
def test_a_burst_of_resets_on_every_rail_fails_nothing(job, network, kind):
    hosts = network.hosts(rails=2, mbit=20)
    a, b = job.spawn(hosts)
    busy, awaited = link(a, b), link(b, a)
    awaited.rx.stream(1, 8)
    busy.stream(size=[128 * KiB, 8]).wait_traffic(RAILS, 256 * KiB)

    RESETS[kind](hosts)
    busy.wait_traffic(RAILS, MiB).finish()
    awaited.tx.stream(1, 8)
    assert awaited.finish() == 8
    assert not a.warnings("peer_lost") + b.warnings("peer_lost")
