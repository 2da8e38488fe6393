"""A device with one NIC borrows its neighbours' while that is dead, and only then."""

import pytest
from harness import KiB, Link, MiB, Nic, Result, link, until
from scenarios import OneNicEach

STANDBYS = {"rail1", "rail2", "rail3"}
MIXED = [300_001, 8, 4 * KiB, 0, 128 * KiB]


def protection(rank):
    return rank.state().rails["rail0"].protection


def wait_protection(rank, wanted):
    until(lambda: protection(rank) == wanted, f"{rank} to be {wanted}")


def ever_borrowed(rank):
    return bool(rank.state().find("events", kind="device_state", protection="borrowing"))


def on_standbys(rank, counter="sent_bytes"):
    rails = rank.state().rails
    return sum(getattr(rails[name], counter) for name in STANDBYS & rails.keys())


def carrying(rank):
    """The pairs of rails that take data."""
    paths = rank.state().find("paths", in_reserve=0)
    return {(path.rail, path.peer_rail) for path in paths if path.state != "down"}


def expect_traffic_to_return(made):
    sender = made.tx.rank
    until(lambda: carrying(sender) == {("rail0", "rail0")}, "the device's own path to be back")
    made.wait_traffic({"rail0"})
    wait_protection(sender, "protected")
    moved = made.finish()
    assert sender.state().total("sent_bytes") == moved
    assert made.rx.rank.state().total("received_bytes") == moved


def test_standbys_are_probed_and_carry_nothing_while_the_own_rail_works(job, network):
    fleet = OneNicEach(job, network, mbit=200, isolated=False)
    a, b = fleet.spawn()
    moved = fleet.link(a, b).transfer(100, MIXED)

    assert [device.name for device in a.devices()] == [f"rs-{name}" for name in fleet.names]
    for rank in (a, b):
        wait_protection(rank, "protected")
        until(
            lambda rank=rank: len(rank.state().find("paths", in_reserve=1)) == 3, "three reserves"
        )
        assert carrying(rank) == {("rail0", "rail0")}
        assert not rank.warnings()
    assert {rail.name: rail.role for rail in a.state().rails.values()} == {
        "rail0": "own",
        **dict.fromkeys(STANDBYS, "standby"),
    }
    assert on_standbys(a) < moved / 10


@pytest.mark.parametrize("side", [0, 1], ids=["at the sender", "at the receiver"])
def test_only_the_end_whose_nic_is_silent_moves_where_all_nics_reach_all(job, network, side):
    fleet = OneNicEach(job, network, mbit=100, isolated=False)
    ranks = fleet.spawn()
    owner, peer = ranks[side], ranks[1 - side]
    made = fleet.link(*ranks).stream(size=MIXED).wait_traffic({"rail0"})

    fleet.hosts[side]["rail0"].drop()
    wait_protection(owner, "borrowing")
    until(lambda: carrying(owner) == {(name, "rail0") for name in STANDBYS}, "the owner to move")
    until(lambda: carrying(peer) == {("rail0", name) for name in STANDBYS}, "the peer to stay")
    made.wait_more(20)
    assert protection(peer) != "borrowing"
    assert on_standbys(owner, "received_bytes" if side else "sent_bytes")
    assert on_standbys(owner, "failovers") == on_standbys(peer, "failovers") == 0
    assert owner.warnings("device rail0 runs on standby rails")

    fleet.hosts[side]["rail0"].heal()
    expect_traffic_to_return(made)


@pytest.mark.parametrize("fault", [Nic.drop, Nic.unplug], ids=["silent", "unplugged"])
def test_both_ends_move_where_the_rails_are_isolated(job, network, fault):
    fleet = OneNicEach(job, network, mbit=100)
    a, b = fleet.spawn()
    made = fleet.link(a, b).stream(size=MIXED).wait_traffic({"rail0"})

    fault(fleet.hosts[1]["rail0"])
    a.wait_for("paths", rail="rail0", state="down")
    made.wait_traffic(STANDBYS)
    wait_protection(b, "borrowing")
    assert carrying(a) == {(name, name) for name in STANDBYS}
    if fault is Nic.unplug:
        assert b.state().rails["rail0"].condition == "link_down"
        made.wait_traffic(STANDBYS, 4 * MiB)
        assert not ever_borrowed(a)

    fleet.hosts[1]["rail0"].heal()
    expect_traffic_to_return(made)


def test_a_dead_standby_is_no_failover_and_the_last_one_leaves_the_device_unprotected(job, network):
    fleet = OneNicEach(job, network, mbit=100, nics=2)
    a, b = fleet.spawn(probe_timeout="300ms")
    made = fleet.link(a, b).stream(size=MIXED)
    wait_protection(a, "protected")

    fleet.hosts[0]["rail1"].drop()
    a.wait_for("paths", rail="rail1", state="down", in_reserve=1)
    wait_protection(a, "unprotected")
    made.wait_more(5).finish()
    assert a.state().total("failovers") == 0
    assert not a.warnings("rail1")


def test_a_connection_is_made_while_the_own_nic_is_silent(job, network):
    fleet = OneNicEach(job, network, mbit=200)
    fleet.hosts[1]["rail0"].drop()
    a, b = fleet.spawn()
    assert link(a, b).transfer(20, MIXED) == on_standbys(a)


@pytest.mark.no_sanitizer
def test_a_peer_with_no_standbys_is_reached_through_ours(job, network):
    fleet = OneNicEach(job, network, mbit=100, nics=2, isolated=False)
    a = job.rank(fleet.hosts[0], rails="rail0;rail1")
    b = job.rank(fleet.hosts[1], rails="rail0;rail1", standby="off")
    made = link(a, b).stream(size=MIXED).wait_traffic({"rail0"})
    a.wait_for("paths", rail="rail1", peer_rail="rail0", in_reserve=1)
    wait_protection(b, "unprotected")
    assert set(b.state().rails) == {"rail0"}

    fleet.hosts[0]["rail0"].drop()
    made.wait_traffic({"rail1"}).finish()


@pytest.mark.no_sanitizer
def test_without_standbys_a_dead_nic_ends_the_connection(job, network):
    fleet = OneNicEach(job, network, mbit=100, nics=2)
    made = link(*fleet.spawn(standby="off", peer_timeout="2s")).stream(size=MIXED).wait_more(5)
    fleet.hosts[0]["rail0"].drop()
    assert made.tx.wait_error() == Result.REMOTE_ERROR


@pytest.mark.no_sanitizer
def test_standbys_take_over_from_a_rail_that_has_lost_nearly_all_its_speed(job, network):
    fleet = OneNicEach(job, network, mbit=200, nics=2)
    a, b = fleet.spawn()
    made = fleet.link(a, b).stream(size=256 * KiB).wait_traffic({"rail0"}, 16 * MiB)

    fleet.hosts[0]["rail0"].shape(5)
    wait_protection(a, "borrowing")
    made.wait_traffic({"rail1"}, 4 * MiB)

    fleet.hosts[0]["rail0"].shape(200)
    expect_traffic_to_return(made)


@pytest.mark.no_sanitizer
def test_a_communicator_that_starts_during_an_outage_of_its_only_nic_waits_for_it(job, network):
    hosts = network.hosts(rails=1)
    a, b = job.spawn(hosts)
    link(a, b)
    hosts[1]["rail0"].unplug()
    until(lambda: b.state().rails["rail0"].condition == "link_down", "the link to be lost")
    listener = b.init(2).listen()
    made = Link(a.init(2).connect(listener.handle), listener.accept())
    hosts[1]["rail0"].heal()
    made.wait_connected().transfer(4)
