"""railscope check, between hosts made of namespaces."""

import os
import re
import signal

import commanding
import pytest
from described_nics import describe_rail
from harness import BUILD, RAILSCOPE, need, until

pytestmark = pytest.mark.no_sanitizer("thread")

shell = commanding.shell

OTHER_VERSION = BUILD / "lib/other-version/libnccl-net-railscope.so"

# A loaded machine makes any rail look slow, and any probe late.
HEALTHY = ["--time", "20ms", "--slow", "0", "--probe-time", "30s"]
FAULTY = ["--probe-only", "--json", "--probe-time", "15s" if os.environ.get("SANITIZE") else "6s"]


def name_hosts(shell, hosts):
    """Lets the hosts find each other by name, over their first interfaces."""
    names = shell.directory / "hosts"
    lines = [f"{host.nics[0].address} {host.name}\n" for host in hosts]
    names.write_text("127.0.0.1 localhost\n" + "".join(lines))
    for host in hosts:
        host.run("mount", "--bind", str(names), "/etc/hosts")


def start(shell, hosts, *arguments, ranks=None, special=None):
    """Starts it by hand on each host. `special` has further arguments for some ranks."""
    place = ["--ranks", ranks or len(hosts), "--root", hosts[0].nics[0].address]
    return [
        shell.start("check", *place, "--rank", i, *arguments, *(special or {}).get(i, []), on=host)
        for i, host in enumerate(hosts)
    ]


def finish(nodes, expect):
    """Every rank exits alike, and only rank 0 reports."""
    assert [node.finish(expect).out for node in nodes][1:] == [""] * (len(nodes) - 1)
    return nodes[0]


def findings(report):
    return {(f["kind"], tuple(f["nodes"]), f["rail"]) for f in report["findings"] if f["problem"]}


@pytest.mark.no_sanitizer
def test_mpirun_on_eight_hosts_finds_the_odd_ones(shell, network):
    need("mpirun")
    hosts = network.hosts(8, rails=3, mbit=100)
    name_hosts(shell, hosts)
    hosts[3]["rail1"].drop()
    hosts[5].ip("link set rail2 mtu 1400")
    # In place of ssh, which would also start in a mount namespace of the host's own.
    agent = shell.directory / "agent"
    cases = "".join(
        f'{h.name}) set -- {" ".join(h.prefix_from_host)} sh -c "$*" ;;\n' for h in hosts
    )
    agent.write_text(f'#!/bin/sh\nhost=$1; shift\ncase $host in\n{cases}esac\nexec "$@"\n')
    agent.chmod(0o755)
    mpirun = ["--allow-run-as-root", "--host", ",".join(host.name for host in hosts)]
    mpirun += ["--bind-to", "none", "--mca", "plm_rsh_agent", agent]
    mpirun += ["--mca", "plm_rsh_no_tree_spawn", "1", "--mca", "oob_tcp_if_include", "rail0"]
    check = [RAILSCOPE, "check", "--time", "20ms", "--slow", "0", "--probe-time", "6s", "--json"]
    report = shell.run(*mpirun, *check, program="mpirun", on=hosts[0], expect=1).json

    assert [node["host"] for node in report["nodes"]] == [host.name for host in hosts]
    assert findings(report) == {("no_path", (3,), "rail1"), ("mtu", (5,), "rail2")}
    assert report["all_pairs"]
    measured = {(p["from"], p["to"]) for p in report["paths"] if p["bytes_per_second"]}
    assert len(measured) == 8 * 7
    assert report["rails"] == "rail0,rail1,rail2"
    assert report["exclude"]["hosts"] == "node[3,5]"


def test_a_healthy_cluster_by_hand(shell, network):
    hosts = network.hosts(3, rails=2, mbit=100)
    name_hosts(shell, hosts)
    host_file = shell.directory / "hostfile"
    host_file.write_text("# the rack\r\nnode0 slots=8\r\nnode1:8\r\n\r\nnode2\r\nnode2\r\n")
    lists = ["node[0-2]", host_file, ",".join(f"{host.nics[0].address}:8" for host in hosts)]
    nodes = [shell.start("check", "--hosts", lists.pop(), *HEALTHY, on=h) for h in hosts[::-1]]
    text = finish(nodes[::-1], 0).out
    assert "3 of 3 nodes took part, in all pairs" in text
    assert re.search(r"node1 \(rank 1\) +2/2 0\.\d\d +- +2/2 0\.\d\d\n", text)
    assert re.search(r"node2 \(rank 2\)( +[\d.]+ .bit/s){2}\n", text)
    assert text.endswith("\nNo problem was found.\n")


def srun(rank):
    step = {"SLURM_STEP_NUM_TASKS": 3, "SLURM_STEP_NODELIST": "gpu[08-09,11]"}
    return step | {"SLURM_PROCID": rank, "SLURM_NTASKS": 64, "SLURM_JOB_ID": 7}


def torchrun(rank):
    """Inside one Slurm task, whose variables must not count."""
    torch = {"RANK": rank, "WORLD_SIZE": 3, "MASTER_ADDR": "gpu08", "MASTER_PORT": 29500}
    return torch | {"SLURM_PROCID": 0, "SLURM_NTASKS": 1}


@pytest.mark.no_sanitizer
@pytest.mark.parametrize(("variables", "absent"), [(srun, "gpu09 (rank 1)"), (torchrun, "rank 1")])
def test_a_launchers_node_that_never_arrives_is_named(shell, network, variables, absent):
    hosts = {0: network.host("gpu08", rails=1), 2: network.host("gpu11", rails=1)}
    name_hosts(shell, hosts.values())
    arguments = ["check", "--probe-only", "--probe-time", "30s"]
    early = shell.start(*arguments, on=hosts[2], env=variables(2))
    until(lambda: list(shell.scratch.iterdir()), "rank 2 to look for rank 0")
    root = shell.start(*arguments, "--wait", "5s", on=hosts[0], env=variables(0))
    text = finish([root, early], 1).out
    assert "2 of 3 nodes took part" in text
    assert re.search(rf"missing +{re.escape(absent)}: never arrived", text)
    assert ("Nodes to exclude: gpu09\n" in text) == (variables is srun)


def test_a_missing_rank_0_is_named(shell, network):
    host = network.host()
    arguments = ["--rank", "1", "--ranks", "2", "--root", "[::1]:999", "--wait", "200ms"]
    node = shell.run("check", *arguments, on=host, expect=2)
    assert "rank 0 did not arrive at [::1]:999 within 200 ms: Connection refused" in node.err


def test_strangers_and_impostors_are_turned_away(shell, network):
    hosts = network.hosts(2, rails=1)
    place = ["check", "--root", hosts[0].nics[0].address, "--probe-only", "--probe-time", "30s"]
    root = shell.start(*place, "--rank", 0, "--ranks", 2, on=hosts[0])
    impostor = shell.run(*place, "--rank", 1, "--ranks", 3, on=hosts[1], expect=2)
    assert "it expects 3 ranks, and rank 0 expects 2" in impostor.err
    hosts[0].run("bash", "-c", "head -c 999 /dev/zero >/dev/tcp/127.0.0.1/10169")
    finish([root, shell.start(*place, "--rank", 1, "--ranks", 2, on=hosts[1])], 0)


def test_each_fault_is_blamed_on_its_own_node(shell, network):
    hosts = network.hosts(5, rails=3)
    hosts[1]["rail1"].black_hole()
    hosts[2].ip("link delete rail2")
    hosts[4].add_container_bridge()
    nodes = start(shell, hosts, *FAULTY, special={3: ["--plugin", OTHER_VERSION]})
    report = finish(nodes, 1).json
    assert findings(report) == {
        ("mtu", (1,), "rail1"),
        ("rail_count", (2,), None),
        ("version", (3,), None),
    }
    harmless = [(f["nodes"], f["rail"]) for f in report["findings"] if not f["problem"]]
    assert harmless == [([4], "docker0")]
    assert (report["rails"], report["exclude"]["hosts"]) == (None, "node[1-3]")


@pytest.mark.no_sanitizer
def test_misrouting_and_a_cut_between_two_nodes(shell, network):
    hosts = [network.host() for _ in range(4)]
    for host in hosts:
        host.add_nic("eth0", 0)
        host.add_nic("eth1", 0)
        host.add_nic("ib0", 1)
    for host in hosts[:3]:
        host.route_by_source()
    hosts[1].run("nft", "add table ip t; add chain ip t c { type filter hook input priority 0; }")
    hosts[1].run("nft", f"add rule ip t c ip saddr {hosts[2]['ib0'].address} drop")
    report = finish(start(shell, hosts, *FAULTY), 1).json
    assert findings(report) == {
        ("misrouting", (3,), "eth1"),
        ("no_path", (1,), "ib0"),
        ("no_path", (2,), "ib0"),
    }
    assert any("does not reach node2 (rank 2)" in f["message"] for f in report["findings"])
    assert report["exclude"]["hosts"] == "node3"


def test_a_slow_rail_is_measured_and_named(shell, network):
    hosts = network.hosts(3, rails=2, mbit=400)
    hosts[1]["rail1"].shape(5)
    report = finish(
        start(shell, hosts, "--time", "100ms", "--probe-time", "30s", "--slow", 50, "--json"), 1
    ).json
    (blame,) = [f for f in report["findings"] if (f["nodes"], f["rail"]) == ([1], "rail1")]
    assert (blame["kind"], blame["message"][:8]) == ("speed", "sends at")
    slow = [p for p in report["paths"] if (p["from"], p["rail"]) == (1, "rail1")]
    assert [(0 < p["bytes_per_second"] < 2e6, p["peer_rail"]) for p in slow] == [
        (True, "rail1")
    ] * 2


@pytest.mark.no_sanitizer
def test_a_large_cluster_is_checked_between_neighbours(shell, network):
    host = network.host()
    place = ["--ranks", 9, "--root", "localhost", "--neighbours", 4, "--json", *HEALTHY]
    nodes = [
        shell.start("check", *place, "--rank", i, "--probe-only", on=host, rails="lo;lo")
        for i in range(9)
    ]
    report = finish(nodes, 0).json
    assert (report["all_pairs"], report["rails"]) == (False, "lo;lo")
    assert len(report["paths"]) == 9 * 4 * 2
    assert {(p["to"] - p["from"]) % 9 for p in report["paths"]} == {1, 4, 5, 8}
    assert {p["result"] for p in report["paths"]} == {"ok"}


def test_nodes_that_fail_or_die_do_not_stop_the_rest(shell, network):
    hosts = network.hosts(4, rails=1)
    place = ["check", "--ranks", 4, "--root", hosts[0].nics[0].address, *HEALTHY, "--json"]
    nodes = [shell.start(*place, "--rank", i, on=hosts[i]) for i in (0, 1)]
    (worker,) = until(nodes[1].children, "rank 1 to arrive")
    os.kill(worker, signal.SIGKILL)
    nodes.append(shell.start(*place, "--rank", 2, on=hosts[2], rails="nonesuch"))
    nodes.append(shell.start(*place, "--rank", 3, on=hosts[3]))
    report = finish(nodes, 1).json
    assert findings(report) == {("lost", (1,), None), ("init_failed", (2,), None)}
    assert "there is no rail 'nonesuch'" in report["findings"][1]["message"]
    assert {(p["from"], p["to"]) for p in report["paths"] if p["bytes_per_second"]} == {
        (0, 3),
        (3, 0),
    }


@pytest.mark.no_sanitizer
def test_a_node_that_hangs_is_given_up(shell, network):
    host = network.host()
    place = ["check", "--ranks", 3, "--root", "localhost", *HEALTHY, "--timeout", "15s", "--json"]
    nodes = [shell.start(*place, "--rank", i, on=host, rails="lo") for i in (0, 1)]
    (worker,) = until(nodes[1].children, "rank 1 to arrive")
    os.kill(worker, signal.SIGSTOP)
    nodes.append(shell.start(*place, "--rank", 2, on=host, rails="lo"))
    assert findings(nodes[0].finish(1).json) == {("lost", (1,), None)}
    os.kill(worker, signal.SIGCONT)
    assert "rank 0 has gone, or has given up on this node" in nodes[1].finish(2).err
    nodes[2].finish(1)


@pytest.mark.no_sanitizer
def test_a_named_rail_without_a_carrier_on_any_node(shell, network):
    hosts = network.hosts(2, rails=2)
    for host in hosts:
        host["rail1"].unplug()
        host.wait_link("rail1", up=False)
        host.env = {"RAILSCOPE_RAILS": "rail0,rail1"}
    report = finish(start(shell, hosts, "--probe-only", *HEALTHY, "--json"), 1).json
    (finding,) = report["findings"]
    assert (finding["nodes"], finding["rail"], finding["severity"]) == ([0, 1], "rail1", "degraded")
    assert "its link is down" in finding["message"]
    ends = [(end["host"], end["peer_host"], end["peer_rail"]) for end in finding["ends"]]
    assert ends == [("node0", "node1", "rail1"), ("node1", "node0", "rail1")]
    assert report["exclude"] == {"hosts": "", "nodes": []}
    finish(start(shell, hosts, "--probe-only", *HEALTHY, "--fail-on", "fatal"), 0)


@pytest.mark.no_sanitizer
def test_a_finding_carries_what_both_nics_counted(shell, network, job):
    hosts = network.hosts(2, rails=2)
    counters = describe_rail(hosts[1]["rail1"], job.directory) / "statistics"
    counters.write(rx_crc_errors=1000)
    hosts[1]["rail1"].drop()
    nodes = start(shell, hosts, *FAULTY)
    until(lambda: hosts[1]["rail0"].received_bytes() > 4096, "the probes to begin")
    counters.write(rx_crc_errors=1345)
    finish(nodes, 1)
    told = nodes[0].json["findings"][0]["ends"][0]["nic_counters"]
    counts = {end["host"]: end["change"]["counts"]["receive_errors"] for end in told["ends"]}
    assert (told["suggests"], counts) == ("cable", {"node0": 0, "node1": 345})


def test_in_a_prolog_only_the_culprit_fails_and_tells_why(shell, network):
    hosts = network.hosts(2, rails=2)
    hosts[1]["rail1"].unplug()
    hosts[1].wait_link("rail1", up=False)
    options = [*FAULTY, "--per-node", "--fail-on", "fatal", "--expect-rails", "rail[0-1]"]
    nodes = start(shell, hosts, *options)
    assert nodes[1].finish(1).out == "railscope: rail1 has no link\n"
    assert nodes[0].finish(3).out == ""
    assert '"hosts": "node1"' in nodes[0].err


@pytest.mark.no_sanitizer
def test_a_rate_and_a_rail_that_all_nodes_lack(shell, network):
    hosts = network.hosts(2, rails=1, mbit=100)
    options = [*HEALTHY, "--json", "--min-rate", "10 Gbit/s", "--expect-rails", 2]
    report = finish(start(shell, hosts, *options), 1).json
    found = {(f["kind"], rank) for f in report["findings"] for rank in f["nodes"]}
    assert found == {(kind, rank) for kind in ("min_rate", "rail_count") for rank in (0, 1)}


@pytest.mark.no_sanitizer
def test_a_cabled_triangle_beside_a_management_switch_is_healthy(shell, network):
    hosts = [network.host() for _ in range(3)]
    for number, host in enumerate(hosts):
        host.add_nic("eno1", 9)
        host.add_nic("left", (number - 1) % 3)
        host.add_nic("right", number)
        host.pose_as_hardware(eno1=1000, left=100_000, right=100_000)
        host.ip("route add default via 10.77.9.254")
    report = finish(start(shell, hosts, *FAULTY), 0).json
    assert (report["findings"], report["rails"]) == ([], None)
    standbys = [(s["name"], s["nodes_reached"]) for n in report["nodes"] for s in n["standbys"]]
    assert standbys == [("eno1", 2)] * 3


@pytest.mark.no_sanitizer
def test_a_bmcs_interface_is_harmless(shell, network):
    hosts = network.hosts(2, rails=1)
    for number, host in enumerate(hosts):
        host.add_nic("usb0", 0, segment=20 + number, address="169.254.7.1")
    report = finish(start(shell, hosts, *FAULTY), 0).json
    found = [(f["severity"], f["rail"], f["nodes"]) for f in report["findings"]]
    assert (found, report["rails"]) == ([("harmless", "usb0", [0, 1])], "rail0")


@pytest.mark.no_sanitizer
def test_a_name_on_another_network_at_each_host_is_not_advised(shell, network):
    hosts = [network.host(), network.host()]
    for host, names in zip(hosts, (["eth0", "ens1"], ["ens7", "eth0"]), strict=True):
        for subnet, name in enumerate(names):
            host.add_nic(name, subnet)
        host.set_ipv4(rp_filter=1)
    report = finish(start(shell, hosts, "--probe-only", *HEALTHY, "--json"), 0).json
    assert (report["findings"], report["rails"]) == ([], None)


@pytest.mark.no_sanitizer
def test_it_takes_the_rails_of_nccl_conf(shell, network):
    hosts = network.hosts(2, rails=2)
    conf = shell.directory / "nccl.conf"
    conf.write_text("NCCL_SOCKET_IFNAME==rail1\nexport RAILSCOPE_RAILS='rail0'\n")
    for host in hosts:
        host.env = {"NCCL_CONF_FILE": conf}
    root = finish(start(shell, hosts, "--probe-only", *HEALTHY, "--json"), 0)
    assert {path["rail"] for path in root.json["paths"]} == {"rail1"}
    assert "nccl.conf:2: 'export RAILSCOPE_RAILS' is lost" in root.err
