"""Finding out which rails reach a peer, and saying why the others do not."""

import re
import time

import pytest
from harness import BUILD, KiB, Link, MiB, Result, link, until

RAILS = {"rail0", "rail1", "rail2", "rail3"}
OTHER_VERSION = BUILD / "lib/other-version/libnccl-net-railscope.so"


def expect_traffic_on(made, nics):
    """Both the plugin's counters and the kernel's show that just these interfaces carry data."""
    host = nics[0].host
    names = {nic.name for nic in nics}
    made.tx.rank.wait_rails(names)
    before = {nic: nic.sent_bytes() for nic in host.nics}
    made.stream().wait_traffic(names).finish()
    assert {nic.name for nic in host.nics if nic.sent_bytes() > before[nic] + MiB / 2} == names


def expect_connect_to_fail(rank, listener, pattern):
    """On a loaded machine the first deadline may pass before any probe has been answered."""

    def explained():
        assert rank.connect(listener.handle).wait_error() == Result.REMOTE_ERROR
        return rank.warnings(f"connect_timeout.*{pattern}")

    until(explained, f"a failed connect that says {pattern}")


def pairs(rank):
    return {(path.rail, path.peer_rail) for path in rank.state().find("paths", state="up")}


@pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])
def test_hosts_that_have_nothing_in_common_use_every_good_rail(job, network, ipv6):
    left, right = network.host(), network.host()
    left.add_container_bridge()
    right.add_container_bridge()
    left.add_nic("lonely", 9, ipv6=ipv6)
    left.add_nic("dead", 3, ipv6=ipv6).drop()
    good = [left.add_nic(f"eth{subnet}", subnet, ipv6=ipv6) for subnet in (0, 1, 2)]
    for name, subnet in [("eth0", 2), ("ib7", 0), ("ens5", 3), ("eth2", 1)]:
        right.add_nic(name, subnet, ipv6=ipv6)
    right.add_nic("off", 8, ipv6=ipv6).down()

    # No attempt times out during this test, so the connection cannot have waited for one to.
    a, b = job.spawn([left, right], probe_timeout="10m")
    expect_traffic_on(link(a, b), good)
    until(lambda: pairs(a) == {("eth0", "ib7"), ("eth1", "eth2"), ("eth2", "eth0")}, "the pairs")
    assert not a.lines("wrong_interface")


def test_rails_that_the_handle_has_no_room_for_are_used_too(job, network):
    left, right = network.hosts(rails=8, ipv6=True, mbit=200)
    a, b = job.spawn([left, right])
    expect_traffic_on(link(a, b), left.nics)


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("counts", [(1, 3), (3, 1)], ids=["1 to 3", "3 to 1"])
def test_unequal_numbers_of_rails_in_one_subnet_are_all_used(job, network, counts):
    hosts = [network.host(), network.host()]
    for host, count in zip(hosts, counts, strict=True):
        for rail in range(count):
            host.add_nic(f"rail{rail}", 0).shape(200)
        host.route_by_source()
    a, b = job.spawn(hosts)
    made = link(a, b).stream()
    for rank, counter in ((a, "sent_bytes"), (b, "received_bytes")):
        until(
            lambda r=rank, c=counter: all(getattr(x, c) > MiB for x in r.state().rails.values()),
            f"traffic on every rail of {rank}",
        )
    made.finish()


@pytest.mark.no_sanitizer
def test_a_connection_starts_on_the_one_good_path_and_the_others_join(job, network):
    left, right = network.hosts(mbit=200)
    for nic in right.nics[:3]:
        nic.drop()
    a, b = job.spawn([left, right], probe_timeout="200ms")
    made = link(a, b)
    expect_traffic_on(made, left.nics[3:])
    a.wait_for("events", kind="probe_result", rail="rail0", result="timeout")
    for nic in right.nics:
        nic.heal()
    expect_traffic_on(made, left.nics)


@pytest.mark.no_sanitizer
def test_each_attempt_is_recorded_and_counted(job, network):
    left, right = network.hosts(rails=2)
    right["rail1"].drop()
    a, b = job.spawn([left, right], probe_timeout="100ms", probe_attempts=4)
    link(a, b)
    last = a.wait_for("events", kind="probe_result", rail="rail1", result="timeout", attempt=4)
    assert last.duration >= 100e6
    state = a.state()
    attempts = state.find("events", kind="probe_result", rail="rail1", peer_rail=last.peer_rail)
    assert [event.attempt for event in attempts[:4]] == [1, 2, 3, 4]
    assert state.rails["rail1"].probes.timeout >= 4
    assert state.rails["rail1"].probes.ok == 0
    good = state.find("events", kind="probe_result", rail="rail0", result="ok")[0]
    assert (good.peer.host, good.peer.rank, good.peer.pid) == ("node1", 1, b.pid)


def test_an_mtu_black_hole_reads_size_limited_and_is_left_out_until_it_is_mended(job, network):
    left, right = network.hosts(rails=3, mbit=200)
    right["rail0"].black_hole()
    a, b = job.spawn([left, right], probe_timeout="300ms")
    made = link(a, b)
    made.transfer(8)
    a.wait_for("events", kind="probe_result", rail="rail0", result="size_limited")
    expect_traffic_on(made, left.nics[1:])
    assert a.state().rails["rail0"].sent_bytes == 0
    until(lambda: a.lines("rail0.*size_limited"), "the log to say so")
    right["rail0"].heal()
    expect_traffic_on(made, left.nics)


def one_subnet(network):
    hosts = [network.host(), network.host()]
    for host in hosts:
        host.add_nic("first", 0).shape(400)
        host.add_nic("second", 0).shape(400)
    return hosts


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("mode", ["on", "strict"])
def test_a_nic_whose_traffic_leaves_by_another_is_named_and_left_out(job, network, mode):
    left, right = one_subnet(network)
    a, b = job.spawn([left, right], match_interface=mode)
    made = link(a, b)
    a.wait_for("events", kind="probe_result", rail="second", result="wrong_interface")
    expect_traffic_on(made, [left["first"]])
    assert a.state().rails["second"].sent_bytes == 0
    (warning,) = a.warnings("ip rule")
    assert "first" in warning and "second" in warning


@pytest.mark.no_sanitizer
def test_a_peer_that_is_slow_to_answer_is_no_mismatch(job, network):
    """While nothing answers every pair is tried, and most pairs take a detour."""
    left, right = network.hosts(rails=2)
    a, b = job.spawn([left, right])
    listener = b.listen()
    b.suspend()
    made = Link(a.connect(listener.handle), None)
    time.sleep(0.6)
    b.resume()
    made.rx = listener.accept()
    expect_traffic_on(made.wait_connected(), left.nics)
    assert not a.warnings("wrong_interface") + b.warnings("wrong_interface")


@pytest.mark.no_sanitizer
def test_source_routing_cures_two_nics_in_one_subnet(job, network):
    left, right = one_subnet(network)
    left.route_by_source()
    right.route_by_source()
    a, b = job.spawn([left, right], match_interface="strict")
    expect_traffic_on(link(a, b), left.nics)
    assert a.state().rails["second"].probes.wrong_interface == 0
    assert not a.warnings() + b.warnings()


@pytest.mark.no_sanitizer
def test_matching_off_uses_the_misrouted_nic(job, network):
    a, b = job.spawn(one_subnet(network), match_interface="off")
    link(a, b).stream().wait_traffic({"first", "second"}).finish()


def test_a_misrouted_path_serves_when_there_is_no_other(job, network):
    a, b = job.spawn(one_subnet(network), rails="second", probe_timeout="200ms")
    link(a, b).transfer(4)
    a.wait_for("paths", rail="second", state="degraded", result="wrong_interface")


@pytest.mark.no_sanitizer
def test_strict_matching_refuses_even_the_only_path(job, network):
    a, b = job.spawn(
        one_subnet(network), rails="second", match_interface="strict", connect_timeout="1s"
    )
    expect_connect_to_fail(a, b.listen(), "second.*wrong_interface")


@pytest.mark.no_sanitizer
def test_a_peer_on_the_same_host_is_no_mismatch(job, network):
    host = network.host(rails=2)
    a, b = job.spawn([host, host], match_interface="strict")
    link(a, b).stream().wait_traffic({"rail0", "rail1"}).finish()
    assert not a.state().find("events", result="wrong_interface")
    assert not a.warnings() + b.warnings()


@pytest.mark.no_sanitizer
def test_device_0_reaches_device_1_on_an_isolated_subnet_through_the_other_nic(job, network):
    hosts = network.hosts(rails=2)
    a, b = job.spawn(hosts, rails="rail0;rail1", probe_timeout="200ms", standby="off")
    link(a, b, devices=(0, 1)).transfer(4)
    assert [w for w in a.warnings() if "rail0" in w and "rail1" in w]


@pytest.mark.no_sanitizer
def test_device_0_reaches_device_1_on_an_isolated_subnet_through_a_standby(job, network):
    hosts = network.hosts(rails=2)
    a, b = job.spawn(hosts, rails="rail0;rail1", probe_timeout="200ms", match_interface="strict")
    link(a, b, devices=(0, 1)).transfer(4)
    assert a.state().total("sent_bytes") > 0


@pytest.mark.no_sanitizer
def test_device_0_fails_to_reach_device_1_naming_both_nics(job, network):
    left, right = network.host(), network.host()
    left.add_nic("west", 0)
    right.add_nic("spare", 0)
    east = right.add_nic("east", 1)
    a = job.rank(left, connect_timeout="500ms", probe_timeout="100ms")
    b = job.rank(right, rails="spare;east", standby="off")
    assert a.connect(b.listen(device=1).handle).wait_error() == Result.REMOTE_ERROR
    (warning,) = a.warnings()
    assert "west" in warning and "unreachable" in warning
    assert "east" in warning or east.address in warning


def test_another_version_is_named(job):
    a = job.rank(connect_timeout="1s")
    b = job.rank(plugin=OTHER_VERSION)
    expect_connect_to_fail(a, b.listen(), "version_mismatch")
    assert any(rail.probes.version_mismatch for rail in a.state().rails.values())


def listening_ports(host, rank):
    """In the order of their descriptors, which is the same in every rank."""
    listing = host.run("ss", "--listening", "--tcp", "--numeric", "--processes")
    found = re.findall(rf":(\d+) .*pid={rank.pid},fd=(\d+)", listing)
    return [port for port, _ in sorted(found, key=lambda entry: int(entry[1]))]


def test_another_process_at_the_listeners_address_reads_wrong_service(job, network):
    left, right = network.hosts(rails=1)
    a, intended, other = job.spawn([left, right, right], connect_timeout="1s")
    listener = intended.listen()
    other.listen().accept()
    rules = [
        "add table swap",
        "add chain swap arriving { type nat hook prerouting priority dstnat; }",
    ]
    for old, new in zip(*(listening_ports(right, r) for r in (intended, other)), strict=True):
        rules.append(f"add rule swap arriving tcp dport {old} redirect to :{new}")
    right.run("nft", "; ".join(rules))

    expect_connect_to_fail(a, listener, "wrong_service")
    assert not other.state().find("events", stage="recv_conn")


@pytest.mark.no_sanitizer
def test_idle_paths_are_still_probed_but_sparingly(job, network):
    left, right = network.hosts()
    a, b = job.spawn([left, right])
    link(a, b)
    a.wait_rails(RAILS)
    start, before, sent = time.monotonic(), a.state().rails, left["rail0"].sent_bytes()
    until(
        lambda: all(a.state().rails[r].probes.ok >= before[r].probes.ok + 2 for r in RAILS),
        "more probes",
    )
    probes = a.state().rails["rail0"].probes.ok - before["rail0"].probes.ok
    sent = left["rail0"].sent_bytes() - sent
    seconds = time.monotonic() - start + 1
    assert probes < 50 * seconds and sent < 100 * KiB * seconds
    assert [path.rtt > 0 for path in a.state().paths] == [True] * 4


@pytest.mark.no_sanitizer
@pytest.mark.parametrize(
    "pattern, names",
    [("rail", {"rail0", "rail10"}), ("=rail1,rail0", {"rail0"}), ("^rail1", {"rail0", "mgmt"})],
)
def test_nccls_interface_filter_is_honoured(job, network, pattern, names):
    host = network.host()
    for subnet, name in enumerate(["rail0", "rail10", "mgmt"]):
        host.add_nic(name, subnet)
    rank = job.rank(host, env={"NCCL_SOCKET_IFNAME": pattern})
    rank.listen()
    assert len(rank.devices()) == 1
    assert set(rank.state().rails) == names
