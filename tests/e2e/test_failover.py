"""While one path lives, every byte arrives exactly once, and none arrives late."""

import random
import time

import pytest
from harness import KiB, Link, MiB, Nic, link, ring, until

RAILS = {"rail0", "rail1", "rail2", "rail3"}
MIXED = [600 * KiB, 8, 4 * KiB, 300_001, 0, 20_000, 100]

FAULTS = {
    "drop": Nic.drop,
    "drop in": lambda nic: nic.drop("in"),
    "drop out": lambda nic: nic.drop("out"),
    "down": Nic.down,
    "unplug": Nic.unplug,
    "black hole": Nic.black_hole,
}


class Pair:
    """Rank `a` on host `left` sends to `b` on `right`, over four slow rails that are all up."""

    def __init__(self, job, network, mbit=50, ipv6=False, **options):
        self.left, self.right = network.hosts(mbit=mbit, ipv6=ipv6)
        self.a, self.b = job.spawn([self.left, self.right], **options)
        self.link = link(self.a, self.b)
        self.a.wait_rails(RAILS)

    def expect_exactly_once(self):
        """Ends the stream, lets TCP deliver whatever it still holds, and checks once more."""
        moved = self.link.finish()
        drain(self.left)
        self.link.audit()
        assert self.a.state().total("sent_bytes") == moved
        assert self.b.state().total("received_bytes") == moved


@pytest.fixture
def pair(job, network):
    return Pair(job, network)


def drain(host):
    until(lambda: host.longest_send_queue() < KiB, f"the writes that {host.name} holds to drain")


def changes(rank, rail):
    return [event.state for event in rank.state().find("events", kind="path_state", rail=rail)]


@pytest.mark.parametrize(
    "fault, side, rail",
    [
        ("drop", "right", "rail0"),
        ("drop", "left", "rail2"),
        ("drop in", "right", "rail1"),
        ("drop out", "right", "rail0"),
        ("down", "left", "rail0"),
        ("down", "right", "rail3"),
        ("unplug", "left", "rail1"),
        ("black hole", "right", "rail2"),
    ],
)
def test_a_rail_fails_under_load_and_comes_back(pair, fault, side, rail):
    nic = getattr(pair, side)[rail]
    pair.link.stream(size=MIXED, window=16).wait_traffic(RAILS)
    FAULTS[fault](nic)
    pair.a.wait_for("paths", rail=rail, state="down")
    pair.link.wait_traffic(RAILS - {rail})
    assert pair.a.state().rails[rail].failovers >= 1
    nic.heal()
    pair.link.wait_traffic(RAILS)
    pair.expect_exactly_once()


def test_a_failover_is_counted_recorded_and_logged_once(pair):
    pair.link.stream().wait_traffic(RAILS)
    pair.right["rail1"].drop()
    down = pair.a.wait_for("events", kind="path_state", rail="rail1", state="down")
    assert (down.peer_rail, down.peer.host, down.peer.rank) == ("rail1", "node1", 1)
    pair.link.wait_more(16)
    rail = pair.a.state().rails["rail1"]
    assert (rail.failovers, rail.paths.down, rail.paths.up) == (1, 1, 0)
    assert rail.resent_bytes > 0
    until(lambda: pair.a.warnings("NIC counters.*rail1"), "the report of the NICs")
    warning, _ = pair.a.warnings("rail1")
    assert "node1" in warning and "down" in warning

    logged = len(pair.a.lines("rail1"))
    pair.right["rail1"].heal()
    pair.link.wait_traffic({"rail1"})
    since = changes(pair.a, "rail1")
    since = since[since.index("down") + 1 :]
    assert since and len(pair.a.lines("rail1")) == logged + len(since)
    pair.expect_exactly_once()
    assert pair.b.state().rails["rail1"].fences >= 1


@pytest.mark.parametrize("options", [{"ipv6": True}, {"abi": 6}], ids=["ipv6", "v6 table"])
def test_all_rails_but_one_fail_at_once(job, network, options):
    pair = Pair(job, network, **options)
    pair.link.stream().wait_traffic(RAILS)
    pair.right["rail0"].drop()
    pair.left["rail1"].down()
    pair.right["rail2"].drop("out")
    pair.a.wait_rails({"rail3"})
    pair.link.wait_more(10)
    for nic in pair.left.nics + pair.right.nics:
        nic.heal()
    pair.link.wait_traffic(RAILS)
    pair.expect_exactly_once()


def test_every_rail_fails_in_turn_while_data_flows_both_ways(pair):
    back = link(pair.b, pair.a).stream(size=MIXED)
    pair.link.stream(size=MIXED)
    for nic in pair.right.nics:
        nic.drop()
        pair.a.wait_for("paths", rail=nic.name, state="down")
        pair.link.wait_more(14)
        back.wait_more(14)
        nic.heal()
    back.finish()
    pair.link.finish()
    drain(pair.left)
    drain(pair.right)
    back.audit()
    pair.link.audit()


@pytest.mark.parametrize("direction", ["both", "out"])
def test_a_write_that_a_dead_rail_held_never_reaches_a_completed_buffer(job, network, direction):
    """Nothing reuses these buffers, so they stay poisoned for the healed rail to spoil."""
    pair = Pair(job, network)
    before = pair.left["rail1"].sent_bytes()
    pair.link.stream(2, 8 * MiB)
    until(lambda: pair.left["rail1"].sent_bytes() > before + 100 * KiB, "a stripe to begin")
    pair.right["rail1"].drop(direction)
    pair.link.finish()
    pair.right["rail1"].heal()
    pair.a.wait_rails(RAILS)
    pair.expect_exactly_once()


def test_a_write_that_the_network_held_never_reaches_a_deregistered_buffer(pair):
    pair.link.stream(size=4 * MiB, window=4).wait_traffic(RAILS)
    pair.right.isolate()
    pair.link.rx.deregister()
    pair.right.rejoin()
    pair.link.tx.wait_error()
    drain(pair.left)
    pair.link.rx.audit()


def test_small_sends_arrive_whichever_rail_then_proves_dead(pair):
    """The sender makes no further call until they have."""
    pair.right.isolate()
    pair.link.tx.stream(16, 1000, window=16)
    until(lambda: pair.a.state().comms[0].requests_in_flight == 16, "the sends to be posted")
    pair.a.stop_polling()
    pair.link.rx.stream(16, 1000)
    for nic in pair.right.nics[:3]:
        nic.drop()
    pair.right.rejoin()
    pair.link.rx.wait_done()
    for nic in pair.right.nics:
        nic.heal()
    pair.a.start_polling()
    pair.a.wait_rails(RAILS)
    pair.expect_exactly_once()


def test_small_messages_are_not_duplicated_when_only_acknowledgements_are_lost(job, network):
    pair = Pair(job, network, probe_timeout="300ms")
    pair.link.stream(size=[1, 100, 4 * KiB], window=32)
    for nic in pair.right.nics[:2]:
        nic.drop("out")
        pair.a.wait_for("paths", rail=nic.name, state="down")
        pair.link.wait_more(200)
        nic.heal()
    pair.expect_exactly_once()


def test_failover_needs_no_call_from_either_side(job, network):
    pair = Pair(job, network)
    pair.link.stream(2, 8 * MiB)
    until(lambda: pair.link.tx.status().posted == 2, "the sends to be posted")
    pair.a.stop_polling()
    pair.b.stop_polling()
    pair.right["rail0"].drop()
    until(lambda: pair.b.state().total("received_bytes") == 16 * MiB, "the data to arrive")
    pair.a.start_polling()
    pair.b.start_polling()
    pair.right["rail0"].heal()
    pair.expect_exactly_once()


def test_a_rail_that_dies_while_idle_is_found_by_the_probes(job, network):
    pair = Pair(job, network, probe_timeout="200ms")
    pair.right["rail0"].drop()
    pair.a.wait_rails(RAILS - {"rail0"})
    pair.link.transfer(8)
    assert pair.a.state().rails["rail0"].sent_bytes == 0
    pair.right["rail0"].heal()
    pair.a.wait_rails(RAILS)


@pytest.mark.parametrize("moment", ["before connect", "before accept", "after accept"])
def test_rails_fail_during_the_handshake(pair, moment):
    """The paths are known to be good, so the handshake walks straight into the dead ones."""
    steps = {}
    listener = pair.b.listen()

    def connect():
        steps["tx"] = pair.a.connect(listener.handle)
        until(lambda: len(pair.a.state().find("events", stage="conn_resp_pending")) == 2)

    def accept():
        steps["rx"] = listener.accept()

    def cut():
        for nic in pair.right.nics[:3]:
            nic.drop()
        pair.right.rejoin()

    order = {
        "before connect": [cut, connect, accept],
        "before accept": [connect, cut, accept],
        "after accept": [connect, pair.right.isolate, accept, cut],
    }
    for step in order[moment]:
        step()
    made = Link(**steps).wait_connected()
    made.transfer(7, MIXED)

    # The copies that were held up must not make a second connection.
    extra = listener.accept()
    for nic in pair.right.nics:
        nic.heal()
    made.stream().wait_traffic(RAILS).finish()
    assert not extra.status().connected


def test_a_flapping_rail_is_held_down_although_it_has_healed(pair):
    pair.link.stream().wait_traffic(RAILS)
    nic = pair.right["rail2"]
    for _ in range(3):
        nic.drop()
        pair.a.wait_rails(RAILS - {"rail2"})
        nic.heal()
        pair.link.wait_traffic(RAILS)
    outages = pair.a.state().find("events", kind="path_state", rail="rail2", previous="down")
    assert outages[-1].duration >= 2e9
    pair.expect_exactly_once()


@pytest.mark.parametrize("seed", [1, 2])
def test_a_ring_survives_faults_at_random(job, network, seed):
    """Each host's rails serve two peers, so one peer's revocation interrupts the other too."""
    hosts = network.hosts(3, mbit=100)
    links = ring(job.spawn(hosts), size=MIXED)
    dice = random.Random(seed)
    spared = dice.choice(sorted(RAILS))
    nics = [nic for host in hosts for nic in host.nics if nic.name != spared]
    for _ in range(6):
        broken = dice.sample(nics, 2)
        for nic in broken:
            FAULTS[dice.choice(sorted(FAULTS))](nic)
        links[0].wait_more(14)
        broken[0].heal()
    for nic in nics:
        nic.heal()
    for each in links:
        each.wait_more(14).audit()


def expect_no_failover(pair):
    pair.expect_exactly_once()
    for rank in (pair.a, pair.b):
        state = rank.state()
        assert (state.total("failovers"), state.total("resent_bytes")) == (0, 0)


@pytest.mark.parametrize("mbit", [50, 400])
def test_a_rail_that_becomes_slow_is_not_failed(job, network, mbit):
    """Its stripes in flight were cut for the old rate, so they may go by another rail."""
    pair = Pair(job, network, mbit)
    pair.link.stream().wait_traffic(RAILS, 4 * MiB)
    pair.left["rail1"].shape(10)
    pair.link.wait_traffic({"rail1"})
    pair.expect_exactly_once()
    for rank in (pair.a, pair.b):
        assert rank.state().total("failovers") == 0


def test_saturated_rails_with_long_queues_are_not_failed(pair):
    for nic in pair.left.nics + pair.right.nics:
        nic.shape(50, queue="300ms")
    back = link(pair.b, pair.a).stream(size=4 * MiB, window=2)
    pair.link.stream(size=4 * MiB, window=2).wait_more(6)
    pair.link.finish()
    back.finish()
    for rank in (pair.a, pair.b):
        assert rank.state().total("failovers") == 0


def test_ranks_that_are_starved_of_cpu_blame_no_rail(pair):
    pair.link.stream().wait_traffic(RAILS)
    dice = random.Random(1)
    for _ in range(12):
        rank = dice.choice([pair.a, pair.b])
        rank.suspend()
        time.sleep(dice.uniform(0.02, 0.4))
        rank.resume()
        time.sleep(dice.uniform(0, 0.03))
    expect_no_failover(pair)


@pytest.mark.no_sanitizer
def test_a_rail_that_loses_packets_gets_no_data_until_that_ends(pair):
    pair.link.stream(size=256 * KiB).wait_traffic(RAILS)
    pair.right["rail2"].lose_a_quarter()
    until(lambda: pair.a.warnings("rail2 .* is (down|degraded)"), "a warning that names rail2")
    before = pair.a.state().rails["rail2"].sent_bytes
    pair.link.wait_traffic(RAILS - {"rail2"}, 4 * MiB)
    assert pair.a.state().rails["rail2"].sent_bytes - before < MiB

    pair.right["rail2"].heal()
    pair.link.wait_traffic(RAILS)
    pair.expect_exactly_once()
