"""Which IP interfaces become rails, and how a rail follows an interface that goes and returns."""

import commanding
import pytest
from harness import KiB, MiB, link, until

shell = commanding.shell

SIZE = 128 * KiB  # large enough to be written, and so to be spread over the rails
SLOW = 50  # Mbit/s, at which a stream costs little CPU
RESERVED_PORTS = "/proc/sys/net/ipv4/ip_local_reserved_ports"
PORT_RANGE = "/proc/sys/net/ipv4/ip_local_port_range"


def rails_of(rank, role="own"):
    rank.listen().close()
    return [name for name, rail in rank.state().rails.items() if rail.role == role]


def stream_on(made, rails):
    return made.stream(size=SIZE).wait_traffic(rails, SIZE)


def add_local_networks(host, addresses):
    """As container networks are: bridges that sort before any NIC, and lead nowhere."""
    for number, address in enumerate(addresses):
        host.ip(
            f"link add br-{number} up type bridge",
            f"link add c{number} up master br-{number} type veth peer name d{number}",
            f"link set d{number} up",
            f"address add {address} dev br-{number}",
        )
    for number in range(len(addresses)):
        host.wait_link(f"br-{number}")


@pytest.mark.no_sanitizer
def test_the_one_cabled_nic_is_found_among_more_container_networks_than_there_is_room_for(
    job, network
):
    hosts = [network.host(f"worker-01{number}.cluster.test") for number in (7, 8)]
    for host in hosts:
        host.add_nic("eth0", 0)
        add_local_networks(host, [f"172.{17 + number}.0.1/16" for number in range(18)])
    a, b = job.spawn(hosts)
    link(a, b).transfer(4, SIZE)
    assert rails_of(a)[0] == "eth0"
    assert not a.warnings() + b.warnings()


@pytest.mark.no_sanitizer
def test_the_last_of_sixteen_like_nics_is_enough_to_connect(job, network):
    left, right = network.host(), network.host("worker-017.cluster.test")
    left.add_nic("eth0", 15)
    for subnet in range(16):
        right.add_nic(f"eth{subnet}", subnet)
    link(*job.spawn([left, right])).transfer(4, SIZE)


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("prefix", ["10.88.0.{}/32", "fd88::{}/128"], ids=["ipv4", "ipv6"])
def test_a_routed_address_on_loopback_serves_nics_that_have_none(job, network, prefix):
    hosts = [network.host(), network.host()]
    for number, host in enumerate(hosts, 1):
        host.add_nic("eth0", 0, address="")
        host.ip(
            f"address add fe80::{number}/64 dev eth0",
            f"address add {prefix.format(number)} dev lo",
            f"route add {prefix.format(3 - number)} via inet6 fe80::{3 - number} dev eth0",
        )
    a, b = job.spawn(hosts, match_interface="strict")
    link(a, b).transfer(4, SIZE)
    assert a.wait_for("paths", rail="lo").state == "up"
    assert not a.warnings() + b.warnings()


@pytest.mark.no_sanitizer
def test_a_service_address_on_loopback_is_no_rail_beside_nics_that_have_their_own(job, network):
    host = network.host(rails=1)
    host.ip("address add 10.88.0.1/32 dev lo")
    assert rails_of(job.rank(host)) == ["rail0"]


@pytest.mark.parametrize(
    "rails",
    [None, pytest.param("rail0,rail1", marks=pytest.mark.no_sanitizer)],
    ids=["found", "named"],
)
def test_a_rail_without_a_carrier_is_down_on_its_own_host_and_joins(job, network, rails):
    left, right = network.hosts(rails=2, mbit=SLOW)
    right["rail0"].unplug()
    right.wait_link("rail0", up=False)
    a, b = job.spawn([left, right], rails=rails)
    made = stream_on(link(a, b), {"rail1"})
    until(lambda: b.state().rails["rail0"].condition == "link_down", "the rail to show as down")
    (warning,) = b.warnings("rail0")
    assert "down" in warning

    right["rail0"].heal()
    made.wait_traffic({"rail0", "rail1"}, SIZE).finish()
    until(lambda: b.state().rails["rail0"].condition == "ready", "the rail to show as ready")
    assert a.state().rails["rail0"].probes.wrong_interface == 0
    assert not a.warnings("rail0.* is down|wrong_interface")


@pytest.mark.no_sanitizer
def test_a_named_rail_joins_when_it_gets_its_first_address(job, network):
    left, right = network.host(rails=2), network.host(rails=1)
    right.add_nic("rail1", 1, address="")
    for nic in left.nics:
        nic.shape(SLOW)
    a, b = job.spawn([left, right], rails="rail0,rail1")
    made = stream_on(link(a, b), {"rail0"})
    right.ip("address add 10.77.1.200/24 dev rail1")
    made.wait_traffic({"rail0", "rail1"}, SIZE).finish()


@pytest.mark.no_sanitizer
def test_a_nic_without_a_carrier_is_taken_to_be_as_fast_as_the_others(network, shell):
    """Otherwise NCCL would see this host as slower than its peers."""
    host = network.host(rails=2)
    host["rail1"].unplug()
    host.wait_link("rail1", up=False)
    host.pose_as_hardware(rail0=100_000, rail1=-1)
    (device,) = shell.run("info", "--json", on=host, expect=1).json["devices"]
    assert device["speed_mbps"] == 200_000


@pytest.mark.no_sanitizer
def test_spare_ports_and_empty_bridges_are_no_rails_and_no_fault(job, network):
    host = network.host(rails=1)
    host.add_nic("spare", 1, address="").unplug()
    host.ip(
        "link add docker0 up type bridge",
        "link add stopped master docker0 type veth peer name inside",
        "address add 172.17.0.1/16 dev docker0",
    )
    for name in ("spare", "docker0"):
        host.wait_link(name, up=False)
    rank = job.rank(host)
    assert rails_of(rank) == ["rail0"]
    assert not rank.warnings()


@pytest.mark.parametrize(
    "side, address",
    [
        pytest.param(0, None, id="as it was", marks=pytest.mark.no_sanitizer),
        pytest.param(0, "10.77.1.200", id="sender's new address"),
        pytest.param(1, "10.77.1.200", id="receiver's new address"),
    ],
)
def test_a_nic_that_is_deleted_and_made_again_rejoins(job, network, side, address):
    hosts = network.hosts(rails=2, mbit=SLOW)
    a, b = job.spawn(hosts)
    made = stream_on(link(a, b), {"rail0", "rail1"})
    old = hosts[side]["rail1"]
    old.remove()
    a.wait_rails({"rail0"})
    hosts[side].add_nic("rail1", 1, address=address or old.address).shape(SLOW)
    a.wait_for("paths", rail="rail1", state="up")
    made.wait_traffic({"rail0", "rail1"}, SIZE).finish()
    assert not a.warnings("wrong_interface") + b.warnings("wrong_interface")


@pytest.mark.no_sanitizer
def test_a_hosts_only_rail_follows_a_new_address_once_it_finds_a_port_there(job, network):
    left, right = network.hosts(rails=1, mbit=SLOW)
    a, b = job.spawn([left, right])
    made = stream_on(link(a, b), {"rail0"})
    right.run("tee", RESERVED_PORTS, stdin="1-65535")
    right.ip("address flush dev rail0", "address add 10.77.0.200/24 dev rail0")
    until(lambda: b.warnings("run out of TCP ports"), "the new endpoint to fail")
    right.run("tee", RESERVED_PORTS, stdin="\n")
    made.wait_more(40).finish()


@pytest.mark.no_sanitizer("thread")
def test_several_names_for_one_wire_are_one_rail(job, network, shell):
    host = network.host(rails=2)
    altname = "a-name-too-long-for-an-interface"
    host.add_nic("port", 2, address="")
    host.ip(
        "address add 10.78.0.1/24 dev rail0 label rail0:1",
        f"link property add dev rail0 altname {altname}",
        "link add link rail1 name child up type macvlan",
        "address add 10.78.1.1/24 dev child",
        "link add uplink up type bridge",
        "link set port master uplink",
        "address add 10.78.2.1/24 dev uplink",
        "link add link uplink name above up type macvlan",
        "address add 10.78.3.1/24 dev above",
    )
    for name in ("child", "uplink", "above"):
        host.wait_link(name)
    assert rails_of(job.rank(host)) == ["rail0", "rail1", "uplink"]
    unused = {
        one["name"]: one["reason"] for one in shell.run("info", "--json", on=host).json["unused"]
    }
    assert all("shares its wire" in unused[name] for name in ("rail0:1", "child", "above"))

    named = job.rank(host, rails=f"{altname},rail0,port,rail0:1,child")
    assert rails_of(named) == ["rail0", "uplink", "rail0:1", "child"]
    assert not named.warnings()


def four_in_one_subnet(network):
    host = network.host()
    for rail in range(4):
        host.add_nic(f"rail{rail}", 0)
    return host


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("fault", ["answers ARP", "leaves by"])
def test_nics_in_one_subnet_get_one_warning_with_the_whole_remedy(job, network, fault):
    hosts = [four_in_one_subnet(network) for _ in range(2)]
    for host in hosts:
        if fault == "answers ARP":
            host.route_by_source(arp_ignore=0)
        else:
            host.set_ipv4(rp_filter=1, arp_ignore=1)
    ranks = job.spawn(hosts)
    link(*ranks).transfer(4, SIZE)
    for rank in ranks:
        (warning,) = rank.warnings("wrong_interface")
        for words in (fault, "rail0, rail1, rail2, rail3", "ip rule", "arp_ignore=1", "announce=2"):
            assert words in warning


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("cure", ["arp_filter", "rp_filter"])
def test_nics_in_one_subnet_each_receive_once_arp_is_confined(job, network, cure):
    left, right = network.host(), four_in_one_subnet(network)
    left.add_nic("rail0", 0).shape(SLOW)
    right.route_by_source(arp_ignore=0)
    right.set_ipv4(**{cure: 1})
    a, b = job.spawn([left, right])
    made = link(a, b).stream(size=SIZE)
    until(lambda: all(nic.received_bytes() > SIZE for nic in right.nics), "traffic on every NIC")
    made.finish()
    assert not b.warnings("wrong_interface")


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("prefix", ["FI_TCP", "FI_NET"])
def test_a_range_of_one_port_holds_under_either_prefix_and_is_named(job, network, prefix):
    left, right = network.hosts(rails=1)
    env = {f"{prefix}_PORT_{end}_RANGE": 5000 for end in ("LOW", "HIGH")}
    a, b = job.rank(left), job.rank(right, env=env)
    link(a, b).stream(1, MiB)
    until(lambda: b.warnings(f"{prefix}_PORT_HIGH_RANGE, which are 5000 to 5000"), "the warning")
    assert b.listening_ports() == 1 and ":5000 " in right.run("ss", "-Hltn")


@pytest.mark.no_sanitizer
def test_the_hosts_range_is_named_when_the_first_large_transfer_finds_no_port(job, network):
    left, right = network.hosts(rails=1)
    a, b = job.spawn([left, right])
    made = link(a, b)
    port = right.run("ss", "-Hltn").split()[3].rpartition(":")[2]
    wide = left.run("cat", PORT_RANGE)
    left.run("tee", PORT_RANGE, stdin=f"{port} {port}")
    made.stream(1, MiB)
    until(lambda: a.warnings(f"ip_local_port_range, which is {port} to {port}"), "the warning")
    left.run("tee", PORT_RANGE, stdin=wide)
    made.finish()


@pytest.mark.no_sanitizer
def test_a_healthy_job_with_host_local_interfaces_logs_no_warning(job, network):
    hosts = [network.host(), network.host()]
    nics = [host.add_nic("eth0", 0) for host in hosts]
    for number, host in enumerate(hosts):
        add_local_networks(host, [f"172.{17 + n}.{number}.1/24" for n in range(6)])
        host.ip(f"route add default via {nics[1 - number].address}")
    ranks = job.spawn(hosts)
    made = link(*ranks)
    for rank in ranks:
        until(lambda r=rank: r.state().rails["eth0"].probes.ok >= 6, "some rounds of probes")
    made.transfer(4, SIZE)
    for rank in ranks:
        assert not rank.warnings()
        assert rank.state().rails_in_use() == {"eth0"}


def with_management(network, told_by="sysfs"):
    hosts = [network.host(), network.host()]
    for host in hosts:
        management = host.add_nic("eno1", 9)
        for rail in range(2):
            host.add_nic(f"rail{rail}", rail).shape(SLOW)
        if told_by == "sysfs":
            host.pose_as_hardware(eno1=25_000, rail0=100_000, rail1=100_000)
        else:
            management.shape(SLOW // 10)
        if told_by == "shaper":
            host.ip("route add default via 10.77.9.254")
    return hosts


@pytest.mark.no_sanitizer
def test_a_slow_management_nic_carries_nothing_while_a_fast_rail_works(job, network):
    left, right = with_management(network)
    left["eno1"].shape(SLOW)
    a, b = job.spawn([left, right])
    assert a.devices()[0].name.endswith("-rail0+rail1")
    made = stream_on(link(a, b), {"rail0", "rail1"})
    a.wait_for("paths", rail="eno1", role="standby", state="up")

    def idle_meanwhile():
        before = a.state().rails["eno1"].sent_bytes
        made.wait_more(30)
        return a.state().rails["eno1"].sent_bytes == before

    until(idle_meanwhile, "the fast rails to carry everything")
    left["rail0"].unplug()
    left["rail1"].unplug()
    made.wait_traffic({"eno1"}, SIZE).finish()


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("told_by", ["sysfs", "shaper"])
def test_a_slow_nic_is_a_rail_of_its_own_only_if_it_is_named(job, network, told_by):
    host, _ = with_management(network, told_by)
    everything, fast = ["eno1", "rail0", "rail1"], ["rail0", "rail1"]
    for options, own, standbys in [
        ({}, fast, ["eno1"]),
        ({"standby": "off"}, fast, []),
        ({"env": {"NCCL_SOCKET_IFNAME": "en,rail"}}, fast, ["eno1"]),
        ({"env": {"NCCL_SOCKET_IFNAME": "eno1,rail"}}, everything, []),
        ({"rails": "eno1,rail0,rail1"}, everything, []),
    ]:
        rank = job.rank(host, **options)
        assert (rails_of(rank), rails_of(rank, "standby")) == (own, standbys), options


def check(shell, hosts, *arguments):
    place = ["--ranks", len(hosts), "--root", hosts[0].nics[0].address, "--json", *arguments]
    nodes = [shell.start("check", *place, "--rank", i, on=host) for i, host in enumerate(hosts)]
    for node in nodes:
        node.process.wait(180)
    return nodes[0].json


@pytest.mark.no_sanitizer
def test_check_does_not_recommend_a_nic_that_sysfs_shows_to_be_slow(shell, network):
    report = check(shell, with_management(network), "--probe-only", "--probe-time", "30s")
    # Naming the fast rails would take that NIC away as their standby.
    assert (report["ok"], report["rails"]) == (True, None)


@pytest.mark.no_sanitizer
def test_check_does_not_recommend_a_nic_that_it_measures_to_be_slow(shell, network):
    hosts = with_management(network, told_by="nothing")
    for nic in (nic for host in hosts for nic in host.nics):
        nic.shape(4 if nic.name == "eno1" else 400)
    report = check(shell, hosts, "--time", "100ms", "--probe-time", "30s")
    slow, fast = (
        max(path["bytes_per_second"] for path in report["paths"] if path["rail"].startswith(name))
        for name in ("eno1", "rail")
    )
    # On a machine that is loaded enough, the fast rails are not fast.
    assert ("eno1" in report["rails"]) == (4 * slow >= fast)


@pytest.mark.no_sanitizer
def test_check_blames_a_link_that_is_down_on_its_own_node(shell, network):
    hosts = network.hosts(rails=2)
    hosts[1]["rail1"].unplug()
    hosts[1].wait_link("rail1", up=False)
    report = check(shell, hosts, "--probe-only", "--probe-time", "3s")
    (finding,) = [one for one in report["findings"] if "link is down" in one["message"]]
    assert (finding["nodes"], finding["rail"], report["ok"]) == ([1], "rail1", False)
