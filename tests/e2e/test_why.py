"""`railscope why` on real hangs: from a trace begun afterwards, and from state files alone."""

# ruff: noqa: F811 (a fixture is imported, and then named as an argument)
import array
import re
import shutil
import time

import hangs
import pytest
from forged import Forged, stuck_wait
from hangs import on_one_host, stuck, wait_stuck
from harness import KiB, MiB, link, until
from tracing import ON_LOOPBACK, lab, railscope, ranks_of, shift_trace, why  # noqa: F401

pytestmark = pytest.mark.no_sanitizer("thread")

HOUR = 3600 * 10**9


def copy_state(ranks, directory):
    """As from another host: the files, without their locks."""
    directory.mkdir(parents=True)
    for rank in ranks:
        shutil.copy(rank.state_path, directory)
    return directory


def only_finding(report):
    assert (report.verdict, report.status) == ("stuck", 1), report.text
    assert len(report.findings) == 1, report.text
    return report.findings[0]


def check_diagnosis(report, hang, size):
    finding = only_finding(report)
    wait = finding.waits[0]
    assert (finding.cause, ranks_of(finding.culprits)) == (hang.cause, [0]), report.text
    assert finding.confidence != "low" and not finding.either_side, report.text
    assert ranks_of(finding.holds_up) == list(range(1, size)), report.text
    assert wait.stage == hang.stage and hang.reason in (None, wait.reason), report.text
    assert {path.result for path in wait.paths} <= hang.probes, report.text

    headline, _, rest = report.text.partition(" Job: test ")
    assert re.match(r"(Likely c|C)ulprit: [^()]*rank 0 \(node0\b", headline), report.text
    for part in (f"Stage: {hang.stage}", hang.reason or "peer_lost", "Since: ", "What to try - "):
        assert part in rest, report.text


def as_case(stage):
    """Sanitized runs leave out those that take the same way through the code as another."""
    alike = (hangs.one_direction_filtered, hangs.mtu_black_hole, hangs.receive_never_posted)
    return pytest.param(
        stage, id=stage.__name__, marks=[pytest.mark.no_sanitizer] * (stage in alike)
    )


@pytest.mark.parametrize("stage", [as_case(stage) for stage in hangs.TABLE])
def test_staged_hang(job, lab, tmp_path, stage):
    hang = stage(job, lab)
    trace = lab.record(hang.running)
    size = len(job.ranks)

    check_diagnosis(why(trace), hang, size)
    check_diagnosis(why(job.state_dir), hang, size)
    check_diagnosis(why(copy_state(job.ranks, tmp_path / "copies")), hang, size)
    check_diagnosis(why(trace, job.state_dir), hang, size)

    # Without the culprit's own evidence, nobody else may be blamed.
    report = why(copy_state(job.ranks[1:], tmp_path / "the-others"))
    for finding in report.findings:
        assert 0 in ranks_of(finding.culprits + finding.other_side), report.text
    assert report.verdict == "stuck"


@pytest.mark.no_sanitizer
def test_a_healthy_job_gets_no_blame(job, lab):
    host = lab.host()
    a, b, c = job.spawn([host] * 3, **ON_LOOPBACK | {"stuck_after": None})
    link(a, b).transfer(4)
    busy = link(b, c)
    c.listen()
    recorder = lab.recorder(host, "--output", lab.directory / "trace")
    lab.wait_registered(host, job.ranks)
    for _ in range(20):
        busy.transfer(1)
        time.sleep(0.1)
    lab.stop(recorder)

    for evidence in (lab.directory / "trace", job.state_dir):
        report = why(evidence)
        assert (report.verdict, report.findings, report.status) == ("healthy", [], 0)
        assert report.text.startswith("Nothing is stuck")
        assert ranks_of(report.processes) == [0, 1, 2]


@pytest.mark.no_sanitizer
def test_a_slow_job_gets_no_blame_from_its_state_files(job):
    a, b, c = job.spawn(3, stuck_after="10m")
    link(a, b).rx.stream(1)
    link(b, c).rx.stream(1)
    for rank in (b, c):
        rank.wait_for("waits", reason="peer_not_sending")

    report = why(job.state_dir)
    assert (report.verdict, report.findings, report.status) == ("slow", [], 0)
    assert "for rank 0 to send (peer_not_sending), which is less than" in report.text


@pytest.mark.no_sanitizer
def test_waits_that_pass_the_threshold_and_end_get_no_blame(job, lab):
    host, (a, b, c) = on_one_host(job, lab, 3)
    link(b, c)
    slow = link(a, b)
    lab.daemon(host)
    lab.wait_registered(host, job.ranks)
    snapshots = lab.session(host, events=["railscope:*", "--loglevel=INFO"], snapshot=True)

    def report_now():
        """Of all the snapshots so far: each uses up a buffer, so the latest soon lacks the past."""
        lab.lttng(host, "snapshot", "record")
        return why(snapshots)

    def report_in_mid_wait():
        slow.rx.stream(1)
        wait_stuck([b])
        time.sleep(1.25)
        report = report_now()
        slow.tx.stream(1)
        slow.finish()
        until(lambda: not stuck(b), "the wait to end")
        return report

    # The first long wait cannot be told from a hang; those after it can.
    report_in_mid_wait()
    during = until(lambda: "as long ended before" in (r := report_in_mid_wait()).text and r)
    time.sleep(2)
    after = until(lambda: "that wait has ended" in (r := report_now()).text and r)
    for report in (during, after):
        assert (report.verdict, report.findings, report.status) == ("slow", [], 0), report.text
        assert "for rank 0 to send (peer_not_sending)" in report.text
    assert why(job.state_dir).verdict == "healthy"


def line_across_hosts(job, lab):
    """Rank 3 waits for 2, 2 for 1, and 1 for 0, which sends nothing."""
    running, ranks = hangs.on_own_hosts(job, lab, 4)
    for sender, receiver in zip(ranks, ranks[1:], strict=False):
        link(sender, receiver).rx.stream(1)
    wait_stuck(ranks[1:])
    return lab.record(running)


def shift_state(directory, ns):
    (path,) = directory.iterdir()
    words, now = array.array("q", path.read_bytes()), time.time_ns()
    path.write_bytes(array.array("q", (w + ns * (abs(w - now) < HOUR) for w in words)).tobytes())


def test_missing_ends_and_skewed_clocks(job, lab, tmp_path):
    trace = line_across_hosts(job, lab)
    traces = [trace / f"node{n}" for n in range(4)]
    states = [copy_state([rank], tmp_path / f"copies/{rank.number}") for rank in job.ranks]
    for number, hours in enumerate((5, -3, 0, -48)):
        if hours:
            shift_trace(traces[number], hours * HOUR)
            shift_state(states[number], hours * HOUR)

    for sources in (traces, states):
        finding = only_finding(why(*sources))
        assert (finding.cause, finding.confidence) == ("not_sending", "high")
        assert [(wait.waiter.rank, wait.peer.rank) for wait in finding.chain] == [
            (3, 2),
            (2, 1),
            (1, 0),
        ]
        assert 0 < finding.waits[0].age_seconds < 600
        assert abs(time.time() - 3 * 3600 - finding.waits[0].since) < 600

        # Without the last host nothing is lost; without the first two, the chain ends early.
        assert ranks_of(only_finding(why(*sources[:3])).culprits) == [0]
        report = why(*sources[2:])
        finding = only_finding(report)
        assert (ranks_of(finding.culprits), finding.confidence) == ([1], "low")
        assert report.text.startswith(
            "Stuck, but the evidence is not enough: the waits lead to rank 1 (node1"
        )
        assert "Get the evidence of node1" in report.text


@pytest.mark.parametrize("mode", ["--discard", "--overwrite"])
def test_lost_events_are_owned_up_to(job, lab, mode):
    host, (a, b, c) = on_one_host(job, lab, 3)
    lab.daemon(host)
    lab.wait_registered(host, job.ranks)
    # Four small buffers, emptied twice a second.
    small = [mode, "--subbuf-size=4096", "--num-subbuf=4", "--read-timer=500000"]
    trace = lab.session(host, channel=small)
    first, second = link(a, b), link(b, c)
    # Overwritten packets show only as a gap after an earlier packet of the same CPU.
    for _ in range(3):
        time.sleep(0.6)
        first.transfer(3000, 8)
    first.rx.stream(1)
    second.rx.stream(1)
    wait_stuck([b, c])
    time.sleep(3)
    lab.end_session(host)

    report = why(trace)
    finding = only_finding(report)
    assert (finding.cause, ranks_of(finding.culprits)) == ("not_sending", [0])
    assert finding.confidence == "medium"
    assert re.search(r"lost \d+ events? and \d+ whole packets?", report.text)
    assert "Its evidence has gaps" in report.text


@pytest.mark.no_sanitizer
def test_a_trace_too_short_to_tell_says_so(job, lab):
    host, (a, b) = on_one_host(job, lab, 2)
    link(a, b).stream(size=4 * KiB)
    lab.daemon(host)
    lab.wait_registered(host, job.ranks)

    def short_trace():
        trace = lab.directory / f"trace-{time.time_ns()}"
        railscope("trace", "record", "-o", trace, "--data-path", "-d", "50ms", host=host)
        done = railscope("why", trace)
        return "A trace covers only" in done.stdout and done

    done = until(short_trace, "a recording that the machine did not drag out")
    assert done.returncode == 2 and done.stdout.startswith("Not enough evidence")


def test_ranks_that_wait_for_each_other_are_a_deadlock(job):
    a, b, c, d = job.spawn(4, stuck_after="300ms")
    for sender, receiver in ((a, b), (b, c), (c, a), (c, d)):
        link(sender, receiver).rx.stream(1)
    wait_stuck(job.ranks)

    report = why(job.state_dir)
    finding = only_finding(report)
    assert (finding.cause, ranks_of(finding.culprits)) == ("deadlock", [0, 1, 2])
    assert ranks_of(finding.holds_up) == [3]
    assert re.search(
        r"Chain: rank (0 -> 2 -> 1 -> 0|1 -> 0 -> 2 -> 1|2 -> 1 -> 0 -> 2)", report.text
    )


@pytest.mark.no_sanitizer
def test_a_circle_is_no_deadlock_if_one_of_it_has_stopped_polling(job):
    a, b, c = job.spawn(3, stuck_after="300ms")
    ends = [link(sender, receiver).rx for sender, receiver in ((a, b), (b, c), (c, a))]
    for end in ends:
        end.stream(1)
    until(lambda: ends[-1].status().posted, "the receive to be posted")
    a.stop_polling()
    wait_stuck(job.ranks)

    finding = until(lambda: (f := only_finding(why(job.state_dir))).cause != "deadlock" and f)
    assert (finding.cause, ranks_of(finding.culprits)) == ("not_polling", [0])
    assert ranks_of(finding.holds_up) == [1, 2]


def test_both_ends_of_one_connection_are_joined(job):
    a, b = job.spawn(2, stuck_after="300ms")
    mismatched = link(a, b)
    mismatched.tx.stream(1, tag=5)
    mismatched.rx.stream(1, tag=7)
    wait_stuck(job.ranks)

    report = why(job.state_dir)
    assert len({wait.conn for wait in only_finding(report).waits}) == 1
    assert "tag 5" in report.text and "tag 7" in report.text
    assert "wait, with different tags" in report.text


@pytest.mark.no_sanitizer
def test_like_cases_are_grouped_and_the_widest_comes_first(job):
    ranks = job.spawn(7, stuck_after="300ms")
    for sender, receiver in ((0, 2), (1, 3), (3, 4)):
        link(ranks[sender], ranks[receiver]).rx.stream(1)
    ranks[6].connect(ranks[5].listen().handle)
    wait_stuck([ranks[n] for n in (2, 3, 4, 6)])

    report = why(job.state_dir)
    assert [(f.cause, ranks_of(f.culprits), ranks_of(f.holds_up)) for f in report.findings] == [
        ("not_sending", [0, 1], [2, 3, 4]),
        ("not_accepting", [5], [6]),
    ]
    assert re.match(r"Culprit: ranks 0, 1 \(\S+\) have not posted a send", report.text)


def test_a_loose_end_beside_a_culprit_is_only_noted(job, tmp_path):
    a, b, elsewhere = job.spawn(3, stuck_after="300ms")
    for sender in (a, elsewhere):
        link(sender, b).rx.stream(1)
    until(lambda: len(stuck(b)) == 2, "both waits to be stuck")
    here = copy_state([a, b], tmp_path / "here")

    report = why(here)
    assert [(ranks_of(f.culprits), f.confidence) for f in report.findings] == [
        ([0], "high"),
        ([2], "low"),
    ]
    assert "--all shows 1 more finding; next, the waits lead to rank 2" in report.text
    assert "Finding 2 of 2" not in report.text and "Finding 2 of 2" in why("--all", here).text


def test_a_container_is_reached_through_proc(job, lab):
    a, b = job.spawn([lab.host()] * 2, **ON_LOOPBACK, state_dir=None)
    link(a, b).rx.stream(1)
    inside = f"/proc/{a.pid}/root/dev/shm/railscope"

    until(lambda: "rank 0 (node0, pid" in why(inside).summary, "the hang to be found")
    assert only_finding(why(inside)).culprits[0].presence == "running"


def test_a_listener_with_several_suspects_names_no_culprit(job):
    _, listener, _ = job.spawn(3, stuck_after="300ms")
    listener.listen().accept()
    wait_stuck([listener])

    report = why(job.state_dir)
    finding = only_finding(report)
    assert (finding.culprits, finding.confidence) == ([], "low")
    assert "Not waiting for anybody: ranks 0, 2" in report.text


def test_ranks_known_only_from_the_communicators_size_are_suspects_too(job):
    _, listener = (job.start(stuck_after="300ms").init(name="world", size=16) for _ in range(2))
    listener.listen().accept()
    wait_stuck([listener])

    report = why(job.state_dir)
    assert only_finding(report).culprits == []
    assert "There is no evidence from ranks 2-15" in report.text


def test_a_hang_that_nccl_has_aborted_is_still_in_its_trace(job, lab):
    host, (a, b, c) = on_one_host(job, lab, 3)
    ends = [link(a, b).rx.stream(1), link(b, c).rx.stream(1)]
    wait_stuck([b, c])
    recorder = lab.recorder(host, "--output", lab.directory / "trace")
    lab.wait_registered(host, job.ranks)
    time.sleep(2)
    for end in ends:
        end.close()
    time.sleep(2)
    lab.stop(recorder)

    report = why(lab.directory / "trace")
    finding = only_finding(report)
    assert (finding.cause, ranks_of(finding.culprits)) == ("not_sending", [0])
    assert re.search(r"rank 1 gave up after waiting \S+ s for rank 0 to send", report.text)


def test_a_connect_that_timed_out_and_was_closed_is_explained_by_recent_events(job, network):
    hosts = network.hosts(2, rails=1)
    a, b = job.spawn(hosts, probe_timeout="100ms", connect_timeout="1s")
    hosts[1].isolate()
    end = a.connect(b.listen().handle)
    end.wait_error()
    a.finalize()
    until(lambda: not a.state().waits, "the failed connection to be gone")

    report = why(job.state_dir)
    finding = only_finding(report)
    assert (finding.cause, finding.either_side) == ("unreachable", True)
    assert sorted(ranks_of(finding.culprits + finding.other_side)) == [0, 1]
    assert "failed in stage probe with connect_timeout" in report.text
    assert re.search("last probes of rank 1: (timeout|unreachable) on rail0", report.text)


def filter_input(host, packets):
    chain = f"type filter hook input priority filter; iifname != lo {packets} drop;"
    host.run("nft", f"table ip firewall {{ chain input {{ {chain} }}; }}")


@pytest.mark.no_sanitizer
def test_a_firewall_that_admits_no_new_connections_is_located(job, network):
    hosts = network.hosts(2, rails=1)
    walled, free = job.spawn(hosts, stuck_after="300ms", probe_timeout="20s")
    filter_input(hosts[0], "tcp flags syn / syn,ack")
    link(walled, free).transfer(1)
    link(free, walled).stream(1)

    told = until(lambda: "but data does not" in (text := why(job.state_dir).text) and text)
    assert "All the stalled data is bound for node0" in told


@pytest.mark.no_sanitizer
def test_the_advised_command_shows_which_direction_is_filtered(job, network):
    deaf, hearing = network.hosts(2, rails=1)
    a, b = job.spawn([deaf, hearing], stuck_after="300ms")
    filter_input(deaf, "meta l4proto tcp")
    a.connect(b.listen().handle)
    wait_stuck([a])

    command = re.search(r"'(ss .*?)'", why(job.state_dir).text)[1].split()
    until(lambda: deaf["rail0"].address in hearing.run(*command), "a half-open connection")
    assert hearing["rail0"].address not in deaf.run(*command)


def test_a_rank_that_closes_early_is_named(job):
    a, b = job.spawn(2)
    made = link(a, b)
    made.rx.stream(1)
    made.tx.close()
    made.rx.wait_error()

    finding = only_finding(why(job.state_dir))
    assert (finding.cause, ranks_of(finding.culprits)) == ("closed", [0])


@pytest.mark.parametrize(
    ("reason", "result", "cause"),
    [
        ("WAIT_PEER_SILENT", "PROBE_OK", "data_stalled"),
        ("WAIT_NO_RAIL_ANSWERS", "PROBE_WRONG_INTERFACE", "wrong_interface"),
        ("WAIT_NO_RAIL_ANSWERS", "PROBE_WRONG_SERVICE", "wrong_service"),
        (200, 200, "unknown"),
    ],
)
def test_rarer_causes_from_forged_state_files(tmp_path, reason, result, cause):
    paths = [{"rail": "eth0", "peer_rail": "ib0", "result": result}]
    process = Forged(tmp_path, 1)
    process.survey([stuck_wait(2, 30, reason=reason, path_count=1, paths=paths)])
    process.set(header={"heartbeat": time.time_ns()})

    report = why(tmp_path)
    assert only_finding(report).cause == cause
    assert "rank 2 (far" in report.summary and "on eth0->ib0" in report.text


def test_a_cascade_of_errors_leads_to_the_first_death(job):
    a, b, c = job.spawn(3, stuck_after="10m")
    first, second = link(a, b), link(b, c)
    first.rx.stream(1)
    second.rx.stream(1)
    a.kill()
    first.rx.wait_error()
    first.rx.close()
    b.kill()
    second.rx.wait_error()
    second.rx.close()
    c.kill()

    finding = only_finding(why("--state-dir", job.state_dir))
    assert (finding.cause, ranks_of(finding.culprits)) == ("gone", [0])
    assert ranks_of(finding.holds_up) == [1, 2]


def test_an_oversize_send_names_its_sender(job):
    a, b = job.spawn(2)
    wrong = link(a, b)
    wrong.rx.stream(1, 64 * KiB)
    wrong.tx.stream(1, MiB)
    wrong.rx.wait_error()

    finding = only_finding(why(job.state_dir))
    assert (finding.cause, ranks_of(finding.culprits)) == ("size_mismatch", [0])


def test_a_hang_can_be_read_after_sigkill_but_is_not_blamed_on_the_next_job(job):
    a, b, c = job.spawn(3, stuck_after="300ms")
    link(a, b).rx.stream(1)
    link(b, c).rx.stream(1)
    wait_stuck([b, c])
    for rank in (a, b, c):
        rank.suspend()
    for rank in (a, b, c):
        rank.kill()
    live = ("--state-dir", job.state_dir)

    finding = only_finding(why(*live))
    assert (finding.cause, ranks_of(finding.culprits)) == ("not_sending", [0])
    assert finding.culprits[0].presence == "killed"

    link(*job.spawn(2, job_id="next")).transfer(1)
    report = why(*live)
    assert report.verdict == "healthy" and "Left out: 3 ended processes" in report.text
    for option in (["--all"], ["--job", "test"]):
        assert ranks_of(only_finding(why(*live, *option)).culprits) == [0]


def test_the_default_is_the_live_state_directory(job, tmp_path):
    env = {"RAILSCOPE_STATE_DIR": job.state_dir}
    done = railscope("why", env=env)
    assert done.returncode == 2 and f"no state file in {job.state_dir}" in done.stderr
    done = railscope("why", env={"RAILSCOPE_STATE_DIR": "off"})
    assert done.returncode == 2 and "RAILSCOPE_STATE_DIR is off" in done.stderr

    job.spawn(1)
    (job.state_dir / "0000000000000001.state").write_text("not a state file")
    done = railscope("why", env=env)
    assert done.returncode == 0 and "Skipped 1 state file" in done.stdout
    done = railscope("why", "--job", "another", env=env)
    assert done.returncode == 2 and "belongs to job 'another'" in done.stderr
