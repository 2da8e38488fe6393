"""What the plugin tells its observers, recorded with plain lttng commands."""

# ruff: noqa: F811 (a fixture is imported, and then named as an argument)
import re
import time
from collections import Counter
from itertools import pairwise

import pytest
from hangs import on_one_host, stuck, wait_stuck
from harness import ROOT, KiB, MiB, link, until
from tracing import ON_LOOPBACK, events, lab, listed_tracepoints  # noqa: F401

CONNECTING = "none create probe send_conn conn_req_pending conn_resp_pending connected"
ACCEPTING = "none recv_conn send_resp resp_pending connected"


def matching(found, **fields):
    return [event for event in found if fields.items() <= event.items()]


def stages(found, **fields):
    """The stages of one end, having checked that each transition begins where the last ended."""
    moves = matching(found, event="conn_stage", **fields)
    assert all(earlier["to"] == later["from"] for earlier, later in pairwise(moves))
    assert len({move["conn"] for move in moves}) == 1
    return " ".join([moves[0]["from"], *(move["to"] for move in moves)])


def traced_pair(job, lab, **session):
    host = lab.host()
    lab.daemon(host)
    trace = lab.session(host, **session)
    ranks = job.spawn([host] * 2, **ON_LOOPBACK)
    lab.wait_registered(host, ranks)
    return host, trace, ranks


def wait_closed(ranks):
    for rank, closes in zip(ranks, (1, 2), strict=True):
        until(
            lambda r=rank, n=closes: len(r.state().find("events", stage="closed")) == n, "closing"
        )


def test_every_stage_probe_and_request_is_traced(job, lab):
    host, trace, (a, b) = traced_pair(job, lab)
    made = link(a, b)
    for rank in (a, b):
        rank.wait_rails(["lo", "lo#1"])
    made.transfer(3, MiB)
    made.close()
    wait_closed([a, b])
    lab.end_session(host)
    found = events(trace)

    (created,) = matching(found, to="create")
    (listening,) = matching(found, to="listening")
    conn = created["conn"]
    assert stages(found, rank=0) == f"{CONNECTING} closing closed"
    assert stages(found, rank=1, conn=conn) == f"{ACCEPTING} closing closed"
    assert stages(found, rank=1, conn=listening["conn"]) == "none listening closing closed"

    (sender,) = matching(found, to="connected", direction="send")
    (receiver,) = matching(found, to="connected", direction="recv")
    assert (sender["pid"], sender["host"], sender["job_id"]) == (a.pid, "node0", "test")
    assert sender["process"] == receiver["peer_process"] == int(a.state_path.stem, 16)
    assert (sender["peer_rank"], sender["peer_pid"], sender["comm"]) == (1, b.pid, 0xC0FFEE)
    for earlier, later in pairwise(matching(found, event="conn_stage", rank=0)):
        assert later["duration_ns"] / 1e9 == pytest.approx(later["time"] - earlier["time"], abs=1)

    probes = matching(found, event="probe_result", rank=0, result="ok", peer_rank=1)
    assert {probe["rail"] for probe in probes} == {"lo", "lo#1"}
    assert all(probe["duration_ns"] > 0 and probe["attempt"] >= 1 for probe in probes)
    assert matching(found, event="path_state", rank=0, to="up")

    for number in range(3):
        sent = matching(found, event="request_stage", conn=conn, direction="send", buffer=number)
        got = matching(found, event="request_stage", conn=conn, direction="recv", buffer=number)
        steps = " ".join(e["stage"] for e in sent)
        assert re.fullmatch(r"posted stripe_sent( stripe_\w+| resent)* stripe_landed done", steps)
        assert re.fullmatch(
            "posted advertised( stripe_landed)+ done", " ".join(e["stage"] for e in got)
        )
        stripes = matching(sent, stage="stripe_sent")
        assert sum({e["stripe"]: e["bytes"] for e in stripes}.values()) == got[-1]["bytes"] == MiB
        landed = matching(got, stage="stripe_landed")
        assert {e["stripe"] for e in landed} == {e["stripe"] for e in stripes}
        assert {e["rail"] for e in stripes + landed} <= {"lo", "lo#1"}


def test_the_log_level_leaves_the_data_path_out(job, lab):
    host, trace, ranks = traced_pair(job, lab, events=["railscope:*", "--loglevel=INFO"])
    link(*ranks).transfer(3)
    lab.end_session(host)
    assert {e["event"] for e in events(trace)} - {"conn_waiting", "device_state"} == {
        "conn_stage",
        "probe_result",
        "path_state",
    }


def test_every_failed_attempt_is_traced(job, lab):
    here, there = lab.host(rails=1), lab.host(rails=1)
    lab.daemon(here)
    trace = lab.session(here)
    a, b = job.spawn([here, there], trace="on", probe_timeout="100ms", connect_timeout="2s")
    lab.wait_registered(here, [a])
    there.isolate()
    a.connect(b.listen().handle).wait_error()
    lab.end_session(here)

    probes = events(trace, "probe_result")
    assert [probe["attempt"] for probe in probes[:3]] == [1, 2, 3]
    assert {probe["result"] for probe in probes} <= {"timeout", "unreachable"}
    assert matching(events(trace), to="failed", failure="connect_timeout", **{"from": "probe"})


def test_a_daemon_started_after_the_hang_sees_it_although_nccl_has_stopped_calling(job, lab):
    host, (a, b) = on_one_host(job, lab, 2)
    made = link(a, b)
    made.transfer(2)
    made.rx.stream(1, 96 * KiB, tag=9)
    wait_stuck([b])
    b.stop_polling()
    lab.daemon(host)
    lab.wait_registered(host, [b])
    trace = lab.session(host, events=["railscope:conn_waiting"], snapshot=True)

    def three_reports():
        time.sleep(1)
        lab.lttng(host, "snapshot", "record")
        found = events(max(trace.iterdir()))
        return len(found) >= 3 and found

    found = until(three_reports, "conn_waiting to repeat")
    expected = {
        "rank": 1,
        "comm": 0xC0FFEE,
        "peer_rank": 0,
        "peer_host": "node0",
        "stage": "connected",
        "reason": "peer_not_sending",
        "requests": 1,
        "request": 2,
        "tag": 9,
        "bytes": 96 * KiB,
    }
    for report in found:
        assert expected.items() <= report.items()
        assert re.fullmatch(r"lo -> \S+ up ok, lo#1 -> \S+ up ok", report["paths"])
    for earlier, later in pairwise(found):
        assert later["conn"] == earlier["conn"]
        assert later["age_ns"] > earlier["age_ns"]
        assert later["caller_idle_ns"] > earlier["caller_idle_ns"]


def test_reports_are_bounded_with_thousands_stuck(job, lab):
    host, trace, (a, b) = traced_pair(job, lab, events=["railscope:conn_waiting"])
    b.stop_polling()
    for _ in range(2000):
        b.listen().accept()
    b.start_polling()
    until(lambda: sum(wait.connections for wait in stuck(b)) == 2000, "all to be stuck")
    time.sleep(1.5)
    lab.end_session(host)

    found = events(trace)
    assert max(Counter(int(report["time"]) for report in found).values()) <= 20
    assert found[-1]["connections"] == 2000
    assert len(b.warnings()) <= 10 and not a.warnings()


def test_the_log_warns_with_the_same_facts_and_backs_off(job):
    a, b = job.spawn(2, stuck_after="300ms")
    made = link(a, b)
    made.rx.stream(1, 96 * KiB, tag=9)
    wait = until(lambda: stuck(b))[0]
    until(lambda: len(b.warnings()) >= 2, "the warning to be repeated")
    until(lambda: stuck(b)[0].age > 4e9, "a few seconds to pass")

    warnings = b.warnings()
    for fact in ("0xc0ffee", "rank 0", "connected", "peer_not_sending", "tag 9", "lo#1", "ok"):
        assert fact in warnings[0]
    assert wait.conn.removeprefix("0x") in warnings[0]
    ages = [float(re.search(r"for ([\d.]+) s", warning)[1]) for warning in warnings]
    assert all(later >= 3 * earlier for earlier, later in pairwise(ages)), warnings
    assert not a.warnings()


def test_idle_connections_and_unpolled_listeners_are_not_stuck(job, lab):
    host, trace, (a, b) = traced_pair(job, lab, events=["railscope:conn_waiting"])
    c = job.rank(host, **ON_LOOPBACK)
    link(a, b).transfer(2)
    b.listen()
    time.sleep(1.5)  # for any wait that a slow start made stuck to be over
    until(lambda: not stuck(a) and not stuck(b), "the waits of the start to end")
    quiet_from, warnings = time.time(), a.warnings() + b.warnings()
    c.listen().accept()  # the control, which is stuck
    wait_stuck([c])
    time.sleep(2)
    lab.end_session(host)

    assert {report["rank"] for report in events(trace) if report["time"] > quiet_from} == {2}
    assert a.state().waits == b.state().waits == []
    assert a.warnings() + b.warnings() == warnings


def test_the_state_file_keeps_waits_and_recent_events_after_sigkill(job):
    a, b = job.spawn(2, stuck_after="300ms")
    a.connect(b.listen().handle)
    wait_stuck([a], reason="peer_not_accepting")
    path = a.state_path
    a.kill()

    state = a.state()
    (wait,) = state.waits
    assert path.exists() and not state.exited
    assert (wait.stage, wait.reason) == ("conn_resp_pending", "peer_not_accepting")
    moves = [event.stage for event in state.find("events", kind="conn_stage")]
    assert moves == CONNECTING.split()[1:-1]
    assert state.find("events", kind="probe_result") and state.find("events", kind="path_state")


def test_tracing_can_be_turned_off(job, lab):
    host = lab.host()
    on, off = (job.rank(host, rails="lo", trace=setting) for setting in (None, "off"))
    for rank, loaded in ((on, True), (off, False)):
        with open(f"/proc/{rank.pid}/maps") as maps:
            assert ("liblttng-ust" in maps.read()) == loaded


def test_the_reference_equals_lttng_list(job, lab):
    host, _, _ = traced_pair(job, lab)
    page = (ROOT / "docs/tracing.md").read_text()
    sections = dict(re.findall(r"^### (.*)\n((?:(?!#).*\n)*)", page, re.M))

    def fields_in(section):
        cells = re.findall(r"^\| (`.*?) \|", section, re.M)
        return {name for cell in cells for name in re.findall(r"`(\w+)`", cell)}

    common = fields_in(sections["Common fields"])
    documented = {
        title.strip("`"): (
            re.search(r"Level `(\w+)`", text)[1],
            fields_in(text) | (common if "the common fields" in text else set()),
        )
        for title, text in sections.items()
        if title.startswith("`")
    }
    assert documented == listed_tracepoints(lab, host)
