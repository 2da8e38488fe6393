"""Whom the readers blame for a dead NIC, on hosts with one NIC for each device."""

# ruff: noqa: F811 (a fixture is imported, and then named as an argument)
import json
import re
import time

import pytest
from forged import HOSTILE, SECOND, Forged, path, peer, probed, stuck_wait
from harness import KiB, link, until
from tracing import events, lab, railscope, why  # noqa: F401

pytestmark = pytest.mark.no_sanitizer("thread")
pytest_plugins = ["forged", "scraping"]


def blamed(report):
    """Each fault's NIC, and the other end where it is the link that is blamed."""
    return [
        " - ".join(f"{end.host} {end.rail}" for end in (fault, fault.other_end) if end)
        for fault in report.down_rails
    ]


def protections(rank):
    return [event.protection for event in rank.state().find("events", kind="device_state")]


def wait_protection(ranks, *wanted):
    def now():
        return [rank.state().rails["rail0"].protection for rank in ranks]

    until(lambda: now() == list(wanted), f"the devices to be {wanted}")


@pytest.mark.no_sanitizer
def test_a_silent_fault_names_the_link_and_a_lost_carrier_its_owner(job, lab):
    hosts = [lab.host(rails=3), lab.host(rails=3)]
    for host in hosts:
        lab.daemon(host)
    traces = [lab.session(host, events=["railscope:*", "--loglevel=INFO"]) for host in hosts]
    a, b = ranks = job.spawn(hosts, rails="rail0;rail1;rail2", trace="on")
    for host, rank in zip(hosts, ranks, strict=True):
        lab.wait_registered(host, [rank])
    made = link(a, b).stream(size=64 * KiB, window=1)
    wait_protection(ranks, "protected", "protected")
    for rank in ranks:
        rank.wait_rails({"rail0", "rail1", "rail2"})

    hosts[0]["rail0"].drop()
    wait_protection(ranks, "borrowing", "borrowing")
    until(lambda: blamed(why(job.state_dir)) == ["node0 rail0 - node1 rail0"], "the link's name")
    assert "only link, to rail0 of node1," in railscope("top", "--state-dir", job.state_dir).stdout

    hosts[0]["rail0"].unplug()
    wait_protection(ranks, "borrowing", "protected")
    until(lambda: a.state().rails["rail0"].condition == "link_down", "the owner to notice")
    for source in (job.state_dir, a.state_path, b.state_path):
        until(lambda s=source: blamed(why(s)) == ["node0 rail0"], f"the owner's name in {source}")
    report = why(job.state_dir)
    assert "Rail rail0 of node0 is down: its link is down" in report.text
    assert re.search(r"Borrowing, [^:]*: rank 0 \(node0, pid \d+\)\.", report.text)
    shown = railscope("top", "--state-dir", job.state_dir).stdout
    assert re.findall(r"Rail .* is DOWN.*", shown) == ["Rail rail0 of node0 is DOWN: link_down."]
    assert re.search(r"node0/rank0 +0 +BORROWING +rail0 +rail1,rail2\n", shown)
    assert re.search(r"node1/rank1 +rail1 +standby ", shown)

    made.finish()
    for host in hosts:
        lab.end_session(host)
    check_trace(traces, a)


def check_trace(traces, owner):
    changes = events(traces[0], "device_state")
    assert [change["to"] for change in changes] == protections(owner)[: len(changes)]
    assert {(change["device"], change["rail"]) for change in changes} == {(0, "rail0")}
    ups = [each for each in events(traces[0], "path_state") if each["to"] == "up"]
    roles = {(each["rail"], each["role"], each["peer_role"]) for each in ups}
    assert roles >= {("rail0", "own", "own"), *((f"rail{i}", *["standby"] * 2) for i in (1, 2))}
    assert any(each["in_reserve"] for each in ups)

    report = why(*traces)
    assert blamed(report) == ["node0 rail0"]
    assert [each.protection == "borrowing" for each in report.devices] == [True, False]
    shown = railscope("trace", "show", *traces).stdout
    assert re.search(r"Device 0 \(rail0\) of rank 0 .*\n.*protected .*> borrowing\n", shown)
    assert "path rail1 (standby): up" in shown
    devices = json.loads(railscope("trace", "show", "--json", "--rank=1", *traces).stdout)[
        "devices"
    ]
    assert [(each["at"]["rank"], each["rail"]) for each in devices] == [(1, "rail0")]
    assert "borrowing" in [change["protection"] for change in devices[0]["changes"][:-1]]
    exported = json.loads(railscope("trace", "export", *traces).stdout)["traceEvents"]
    assert "device borrowing" in {event["name"] for event in exported}


@pytest.fixture
def node(job):
    """The process of rank N on host N, with the devices eth0+eth1 and eth1+eth0 unless told.

    node(0, {0: {1: "DOWN", 2: "UP"}}): entry 0 has such paths to the same rail of ranks 1 and 2.
    """
    made = []

    def make(rank, links, rails=((0, 0, 0), (0, 1, 1), (1, 1, 0), (1, 0, 1)), slots=(), waits=()):
        who = peer(rank, f"host{rank}")
        now = time.time_ns() + 600 * SECOND  # so that it counts as running
        made.append(Forged(job.state_dir, who["process"], self=who, heartbeat=now))
        table = [{"device": dev, "name": f"eth{nic}", "role": role} for dev, nic, role in rails]
        made[-1].set(rails=table, rail_slots=slots)
        paths = []
        for entry, states in links.items():
            _, nic, role = rails[entry]
            for far, state in states.items():
                paths.append(path(far, nic, f"PATH_{state}", host=f"host{far}") | {"rail": entry})
                paths[-1]["note"] |= {"peer_rail": f"eth{nic}", "role": role, "in_reserve": role}
            counts = {f"PATH_{s}": [*states.values()].count(s) for s in states.values()}
            made[-1].set(rail_slots={entry: {"counters": {"paths": counts}}})
        return made[-1].survey(waits, paths).set(surveys=[{"time": now}])

    yield make
    for each in made:
        each.release()


def rails_down(scrape):
    return {(s.labels["rank"], s.labels["rail"]) for s in scrape.find("rail_down") if s.value}


PROTECTED = [{"protection": "PROTECTION_PROTECTED"}] * 4
BORROWING = [{"protection": "PROTECTION_BORROWING"}, *PROTECTED[1:]]
ONE_DEVICE = [(0, nic, 0) for nic in range(4)]


def test_lenders_and_peers_are_not_blamed_and_one_nic_counts_once(job, node, serve):
    down, up = {1: "DOWN", 2: "DOWN"}, {1: "UP", 2: "UP"}
    owner = node(0, {0: down, 1: up, 2: up, 3: down}, slots=BORROWING)
    peers = [
        node(rank, {0: {0: "DOWN", 3 - rank: "UP"}, 3: {0: "DOWN"}}, slots=PROTECTED)
        for rank in (1, 2)
    ]
    node(3, {2: {0: "UP"}, 3: {0: "DOWN"}}, slots=PROTECTED)  # it has eth0 only as a standby
    exporter = serve()
    scrape = exporter.scrape()
    assert rails_down(scrape) == {("0", "eth0")}
    borrowing = scrape.by("rank", "device_protection", state="borrowing")
    assert borrowing == {"0": 1, "1": 0, "2": 0, "3": 0}
    assert scrape.by("role", "rail_info", rank="0", rail="eth0") == {"own": 1, "standby": 1}
    expected = {"down_paths": 4, "borrowing_devices": 1, "down_rails": 1}
    assert exporter.status()["problems"] == expected

    for source, confidence in (
        (job.state_dir, "high"),
        (owner.path, "high"),
        (peers[0].path, "medium"),
    ):
        report = why(source)
        assert (blamed(report), report.down_rails[0].confidence) == (["host0 eth0"], confidence)
        assert (report.verdict, report.status) == ("healthy", 0)

    owner.release()
    scrape = exporter.scrape()
    assert not rails_down(scrape) and not scrape.total("device_protection", rank="0")


def test_a_path_between_two_sound_nics_is_blamed_on_the_link(job, node, serve):
    for rank in (0, 1):
        node(rank, {0: {1 - rank: "DOWN", 2: "UP"}, 1: {1 - rank: "UP"}}, ONE_DEVICE, PROTECTED)
    assert not rails_down(serve().scrape())
    assert blamed(why(job.state_dir)) == ["host0 eth0 - host1 eth0"]


def test_of_two_nics_with_no_path_why_blames_the_one_with_more_peers(job, node):
    node(0, {0: {1: "DOWN", 2: "DOWN"}}, slots=BORROWING)
    for rank in (1, 2):
        node(rank, {0: {0: "DOWN"}}, slots=BORROWING)
    assert blamed(why(job.state_dir)) == ["host0 eth0"]


def test_a_rail_among_several_is_down_unless_its_nic_works_or_the_peer_owns_up(node, serve):
    links = {0: {9: "DOWN"}, 1: {9: "UP"}}
    node(0, links, ONE_DEVICE, PROTECTED)
    node(1, links | {3: {8: "UP"}}, [*ONE_DEVICE[:3], (1, 0, 1)], PROTECTED)
    told = node(2, links, ONE_DEVICE, PROTECTED)
    told.set(surveys=[{"paths": [{"note": {"peer_link_down": 1}}]}])
    node(3, links, slots=PROTECTED)  # its plugin would say `borrowing`, were the fault its own
    assert rails_down(serve().scrape()) == {("0", "eth0")}


def test_a_dead_link_hides_behind_no_other_condition_and_no_unused_slot_counts(forge, serve):
    process = forge(rail_slot_count=6)
    conditions = [
        "LINK_DOWN",
        "NO_MEMORY_ACCESS",
        "CANNOT_OPEN",
        "READY",
        "NO_MEMORY_ACCESS",
        "LINK_DOWN",
    ]
    process.set(
        rails={1: {"role": "ROLE_STANDBY"}, 2: {"role": "ROLE_STANDBY"}},
        rail_slots=[{"condition": f"CONDITION_{each}"} for each in conditions],
    ).set(rail_slots={4: {"rail": 0, "in_use": 1}, 5: {"rail": 3}})
    scrape = serve().scrape()
    found = [sample.labels["condition"] for sample in scrape.find("rail_info")]
    assert found == ["link_down", "no_memory_access", "cannot_open", "ready"]
    assert rails_down(scrape) == {("1", "eth0")}


def test_a_stuck_pair_is_blamed_on_the_side_without_links_and_not_on_a_standby(job, node):
    probes = probed("timeout", "wrong_interface")
    probes["paths"][1]["role"] = "ROLE_STANDBY"
    cut_off = {"reason": "WAIT_PEER_SILENT"} | probes
    node(0, {}, waits=[stuck_wait(1, 30, "host1", **cut_off)])
    node(1, {}, slots=[{"condition": "CONDITION_LINK_DOWN"}] * 2)
    (finding,) = why(job.state_dir).findings
    assert (finding.cause, finding.either_side) == ("unreachable", False)
    assert [each.rank for each in finding.culprits] == [1]


def test_an_unprotected_device_is_shown_and_is_no_problem(job, node):
    node(0, {}, slots=[{"protection": "PROTECTION_UNPROTECTED"}])
    done = railscope("top", "--state-dir", job.state_dir)
    assert done.returncode == 0 and re.search(r"host0/rank0 +0 +unprotected +eth0", done.stdout)
    assert re.search(r"Unprotected, [^:]*: rank 0 ", why(job.state_dir).text)


def test_hostile_names_of_a_dead_nic_stay_text(job, node):
    process = node(0, {0: {1: "DOWN"}}, slots=BORROWING)
    process.set(header={"self": {"host": HOSTILE}}, rails=[{"name": HOSTILE}] * 2)
    for command in (["why"], ["top", "--state-dir"]):
        printed = railscope(*command, job.state_dir).stdout
        assert "Rail <img src=x>" in printed and re.fullmatch(r"[ -~\n]+", printed)
