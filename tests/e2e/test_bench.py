"""railscope bench. These check what it reports, and never how fast anything is."""

import re
import signal

import commanding
import pytest
from commanding import TAMPER
from harness import PLUGIN, MiB, State, until

pytestmark = pytest.mark.no_sanitizer("thread")

shell = commanding.shell

QUICK = ["--iterations", "20", "--cpus", "any"]
BRIEF = ["--warm-up", "200ms", "--before", "500ms", "--size", "256K"]


def test_prints_a_row_for_each_size(shell):
    bench = shell.run("bench", "-b", "1", "-e", "1M", "-f", "32", "--time", "2ms")
    assert "# railscope: Railscope, ABI v12, device 0 (rs-lo)" in bench.out
    rows = [line.split() for line in bench.out.splitlines() if not line.startswith("#")]
    assert [int(row[0]) for row in rows] == [1, 32, 1024, 32768, MiB]
    for size, latency, p99, rate, bandwidth, wrong in ([float(x) for x in row] for row in rows):
        assert 0 < latency <= p99
        assert bandwidth == pytest.approx(size * rate / 1e9, abs=0.002)
        assert wrong == 0


def test_the_messages_really_cross_the_plugin(shell, job):
    arguments = ["--sizes", "100000", "--only", "bandwidth", "--window", "4", "--abi", "6", *QUICK]
    bench = shell.run("bench", *arguments, "--rails", "lo,lo", "--json", state_dir=job.state_dir)
    (subject,) = bench.json["subjects"]
    assert subject["description"] == "Railscope, ABI v6, device 0 (lo+lo#1)"
    assert subject["sizes"][0]["latency_us"] is None
    states = [State(path) for path in job.state_dir.glob("*.state")]
    # Each slot is verified once and warms up twice. Then 8 connections each take 2 groups of 2.
    messages = 3 * (8 * 4 * 2) + 32
    assert sorted(state.total("sent_bytes") for state in states) == [0, messages * 100000]


@pytest.mark.parametrize("provider", [None, "shm"])
def test_ratios_are_those_of_the_figures(shell, provider):
    versus = ["--versus", "bare", "--versus", "RAILSCOPE_STATE_DIR=off", "--runs", "1"]
    bench = shell.run("bench", "--sizes", "8,200K", *versus, *QUICK, "--json", provider=provider)
    ours, *others = bench.json["subjects"]
    assert [other["name"] for other in others] == ["bare", "RAILSCOPE_STATE_DIR=off"]
    assert re.match(f"libfabric .*, provider ({provider or 'net|tcp'})", others[0]["description"])
    for other in others:
        for mine, theirs in zip(ours["sizes"], other["sizes"], strict=True):
            for figure, ratio in ("latency_us", "latency"), ("bytes_per_second", "bandwidth"):
                expected = mine[figure]["median"] / theirs[figure]["median"]
                assert theirs[f"{ratio}_ratio"]["median"] == pytest.approx(expected, rel=1e-3)


def test_another_plugin_is_measured_and_its_damage_counted(shell):
    arguments = ["--plugin", TAMPER, "--versus", PLUGIN, "--runs", "2", "--sizes", "13,64K", *QUICK]
    arguments += ["--connections", "2", "--group", "2", "--window", "2"]
    bench = shell.run("bench", *arguments, "--json", env={"TAMPER_PLUGIN": PLUGIN}, expect=1)
    tamper, honest = bench.json["subjects"]
    assert tamper["description"].startswith("Tamper, ABI v8")
    assert [row["wrong"] for row in tamper["sizes"] + honest["sizes"]] == [16, 16, 0, 0]
    assert "32 messages arrived wrong" in bench.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--plugin", "/no/such.so"], "/no/such.so: cannot open"),
        (["--plugin", "libm.so.6"], "is no NCCL network plugin"),
        (["--rails", "nonesuch"], "there is no rail 'nonesuch'"),
        (["--device", "1"], "there is no device 1"),
    ],
)
def test_what_cannot_be_measured_is_explained(shell, arguments, message):
    assert message in shell.run("bench", *arguments, expect=2).err


def test_an_interrupted_run_reports_nothing(shell):
    bench = shell.start("bench", "--time", "1m", "--cpus", "any")
    until(lambda: len(bench.children()) == 2, "the ranks to start")
    bench.process.send_signal(signal.SIGTERM)
    assert bench.finish(2).out == ""


def test_runs_between_two_hosts(shell, network):
    hosts = network.hosts(2, rails=2)
    arguments = ["--sizes", "1M", *QUICK, "--ranks", "2", "--root", hosts[0]["rail0"].address]
    ends = [shell.start("bench", *arguments, "--rank", i, on=hosts[i]) for i in range(2)]
    assert "device 0 (rs-rail0+rail1)" in ends[0].finish().out
    assert ends[1].finish().out == ""
    assert sum(nic.sent_bytes() for nic in hosts[1].nics) > 40 * MiB


@pytest.mark.parametrize("fault", ["drop", "one-way", "link-down"])
def test_failover_cuts_the_chosen_rail(shell, network, fault):
    scenario = ["--speeds", "40,40,40", "--rail", "1", "--outage", "2s", "--after", "500ms"]
    report = shell.run("bench", "failover", *BRIEF, *scenario, "--fault", fault, "--json").json
    assert (report["fault"], report["wrong"]) == (fault, 0)
    phases = [(phase["name"], phase["capacity_mbps"]) for phase in report["phases"]]
    assert phases == [("before", 120), ("outage", 80), ("healed", 120)]
    assert report["longest_gap_seconds"] == max(
        phase["longest_gap_seconds"] for phase in report["phases"][1:]
    )
    outage = [sample for sample in report["timeline"] if sample["phase"] == "outage"]
    middle, end = outage[len(outage) // 2], outage[-1]
    assert middle["rail_bytes"][1] == end["rail_bytes"][1] > 0
    assert report["failovers_on_cut_rail"] >= 1


@pytest.mark.no_sanitizer
def test_failover_reports_the_return_of_the_rail(shell, network):
    scenario = ["--speeds", "40,40", "--outage", "1s", "--after", "6s"]
    bench = shell.run("bench", "failover", *BRIEF, *scenario)
    assert re.search(r"^full share again: +\d\.\d\d s after healing", bench.out, re.M), bench.out


@pytest.mark.no_sanitizer
@pytest.mark.parametrize(
    ("arguments", "capacities"),
    [(["--fault", "none"], [50]), (["--new-speeds", "5,20", "--outage", "1s"], [50, 25, 25])],
)
def test_failover_shapes_the_rails(shell, network, arguments, capacities):
    scenario = ["--speeds", "40,10", "--before", "2s", "--after", "2s", "--size", "64K"]
    report = shell.run("bench", "failover", *BRIEF, *scenario, *arguments, "--json").json
    assert [phase["capacity_mbps"] for phase in report["phases"]] == capacities
    assert report["recovery_seconds"] is None
    # Load can only lower this. The margin is for the shaper's burst and the window.
    assert 0 < report["phases"][-1]["of_capacity"] < 1.3


def scale(shell, only, *arguments, **options):
    words = ["--only", only, "--runs", "1", "--time", "200ms", *arguments, "--json"]
    return shell.run("bench", "scale", *words, **options).json


def test_scale_reports_each_figure(shell):
    small = ["--connections", "50", "--peers", "2", "--busy", "2", "--rails", "lo,lo"]
    report = scale(shell, "test,connect,pattern,idle", *small)
    figures = {name: figure["median"] for name, figure in report.items()}
    assert len(figures) == 6
    assert all(value > 0 for value in figures.values())
    ratio = figures["crowded_empty_test_ns"] / figures["empty_test_ns"]
    assert figures["empty_test_ratio"] == pytest.approx(ratio, rel=1e-3)


def both_sizes(figure):
    return figure["median"], figure["tenth"]["median"]


@pytest.mark.no_sanitizer
def test_a_connection_takes_little_memory_and_no_descriptor_or_thread(shell):
    report = scale(shell, "connections", "--connections", "1000")
    assert both_sizes(report["connections_count"]) == (1000, 100)
    assert both_sizes(report["connections_threads"]) == (2, 2)
    # On a loaded machine, some of the 16 paths may still be dialling.
    assert report["connections_descriptors_each"]["median"] < 0.1
    assert 0 < report["connections_used_kib_each"]["median"] <= 16
    full, tenth = both_sizes(report["connections_open_us_each"])
    assert report["connections_open_us_each"]["ratio"]["median"] == pytest.approx(
        full / tenth, 1e-3
    )
    for call in "listen", "connect", "accept", "regMr", "isend", "test", "deregMr", "finalize":
        assert report[f"connections_longest_{call}_cpu_ms"]["median"] > 0


@pytest.mark.no_sanitizer
def test_a_hundred_communicators_share_one_thread(shell):
    report = scale(shell, "communicators", "--rails", "lo")
    assert both_sizes(report["communicators_count"]) == (200, 20)
    assert both_sizes(report["communicators_threads"]) == (2, 2)
    # Four workers, each with 9 or 12 for one rail and one peer, and up to 6 more after trouble.
    assert 4 * 9 <= 200 * report["communicators_descriptors_each"]["median"] <= 4 * 18


def test_all_to_all_and_many_peers_at_once(shell):
    report = scale(shell, "all-to-all,peers", "--ranks", "4", "--peers", "3", "--rails", "lo,lo")
    assert both_sizes(report["all_to_all_count"]) == both_sizes(report["peers_count"]) == (6, 2)


@pytest.mark.no_sanitizer
def test_scale_verifies_its_traffic(shell):
    words = ["--only", "all-to-all", "--ranks", "2", "--plugin", TAMPER]
    bench = shell.run("bench", "scale", *words, env={"TAMPER_PLUGIN": PLUGIN}, expect=1)
    assert "arrived wrong" in bench.err
    assert bench.out == ""


@pytest.mark.no_sanitizer
def test_scale_times_a_dead_rail_and_a_killed_peer(shell, network):
    report = scale(shell, "dead-rail,killed-peer")
    assert list(report) == [
        "dead_rail_connect_ms",
        "killed_peer_send_seconds",
        "killed_peer_recv_seconds",
    ]
    assert all(figure["median"] > 0 for figure in report.values())
