"""`railscope trace record`, `show` and `export`, and what they and `why` make of bad traces."""

# ruff: noqa: F811 (a fixture is imported, and then named as an argument)
import json
import os
import random
import re
import shutil
import signal
import time
from itertools import pairwise

import pytest
from hangs import on_one_host, on_own_hosts, wait_stuck
from harness import BUILD, MiB, link, until
from tracing import (  # noqa: F401
    ON_LOOPBACK,
    PROVIDER,
    as_objects,
    events,
    lab,
    railscope,
    ranks_of,
    shift_trace,
    why,
)

pytestmark = pytest.mark.no_sanitizer("thread")

READERS = [["why"], ["trace", "show"], ["trace", "export"]]


def writer(ranks=4, connections=4, count=200):
    return [BUILD / "tests/trace-writer", PROVIDER, str(ranks), str(connections), str(count)]


def record(host, trace, *arguments):
    # The provider waits for the daemon as long as it takes, instead of 3 s.
    env = {"LTTNG_UST_REGISTER_TIMEOUT": "-1"}
    return railscope("trace", "record", "--output", trace, *arguments, host=host, env=env)


def written_trace(lab, **size):
    trace = lab.directory / "written"
    done = record(lab.host(), trace, "--data-path", "--", *writer(**size))
    assert done.returncode == 0, done.stderr
    return trace


def test_record_runs_a_command_and_cleans_up(lab, tmp_path):
    host = lab.host()
    done = record(host, tmp_path / "a", "--", *writer())
    assert done.returncode == 0 and "from 4 processes" in done.stderr
    assert not lab.has_daemon(host)
    found = {event["event"] for event in events(tmp_path / "a/node0")}
    assert found == {"conn_stage", "probe_result", "conn_waiting"}

    before = sorted((tmp_path / "a").rglob("*"))
    done = record(host, tmp_path / "a", "--", *writer())
    assert done.returncode == 2 and "exists already" in done.stderr
    assert sorted((tmp_path / "a").rglob("*")) == before


def test_record_leaves_another_daemon_and_its_sessions_alone(lab, tmp_path):
    host = lab.host()
    lab.daemon(host)
    lab.session(host)
    assert record(host, tmp_path / "a", "--data-path", "--", *writer()).returncode == 0
    assert events(tmp_path / "a", "request_stage")

    for command, status, words in (
        (["no-such-command"], 2, "cannot run no-such-command"),
        (["sh", "-c", "exit 7"], 1, "exited with status 7"),
        (["true"], 1, "no job with Railscope was running"),
    ):
        done = record(host, tmp_path / command[0], "--", *command)
        assert done.returncode == status and words in done.stderr, done.stderr
    assert re.findall(r"\d\) (\S+) \[(\w+)", lab.lttng(host, "list")) == [("plain", "active")]


def test_record_passes_a_signal_on_and_completes_the_trace(lab, tmp_path):
    host = lab.host()
    script = ['"$@" && touch "$0" && exec sleep 600', tmp_path / "written", *writer()]
    recorder = lab.recorder(host, "-o", tmp_path / "a", "--", "sh", "-c", *script)
    until((tmp_path / "written").exists, "the command to write its events")
    recorder.terminate()
    said = recorder.communicate()[1]
    assert recorder.returncode == 1 and "ended by a signal: Terminated" in said
    assert events(tmp_path / "a", "conn_waiting") and not lab.has_daemon(host)


@pytest.mark.no_sanitizer
def test_a_recorder_that_is_killed_leaves_a_whole_trace_and_no_session(lab, tmp_path):
    host = lab.host()
    script = ['"$@" && touch "$0"; while [ -e "$0" ]; do sleep 0.1; done', tmp_path / "written"]
    recorder = lab.recorder(host, "-o", tmp_path / "a", "--", "sh", "-c", *script, *writer())
    until((tmp_path / "written").exists, "the command to write its events")
    recorder.kill()
    try:
        until(lambda: not lab.has_daemon(host), "the session and its daemon to end")
    finally:
        (tmp_path / "written").unlink()
    assert events(tmp_path / "a", "conn_waiting")


def test_record_keeps_a_snapshot_in_memory_until_asked(job, lab, tmp_path):
    host, (a, b) = on_one_host(job, lab, 2)
    trace = tmp_path / "a"
    recorder = lab.recorder(host, "-o", trace, "--snapshot")
    lab.wait_registered(host, job.ranks)
    link(a, b).rx.stream(1)
    wait_stuck([b])
    time.sleep(1.5)
    assert not list(trace.rglob("metadata"))
    recorder.send_signal(signal.SIGUSR1)
    until(lambda: list(trace.rglob("metadata")), "the snapshot")
    lab.stop(recorder)

    assert len(list(trace.rglob("metadata"))) == 2
    assert ranks_of(why(trace).findings[0].culprits) == [0]
    shown = railscope("trace", "show", trace).stdout.partition("Slowest")[0]
    assert shown.count("conn_req_pending") == 1, "the snapshots overlap"


@pytest.mark.no_sanitizer
def test_record_ends_although_a_traced_process_is_stopped(job, lab, tmp_path, monkeypatch):
    monkeypatch.setenv("LTTNG_APP_SOCKET_TIMEOUT", "2")  # for each request to it, instead of 5 s
    host, (a, b) = on_one_host(job, lab, 2)
    recorder = lab.recorder(host, "-o", tmp_path / "a")
    lab.wait_registered(host, job.ranks)
    link(a, b)
    a.suspend()
    lab.stop(recorder)
    assert events(tmp_path / "a", "conn_stage")
    assert record(host, tmp_path / "b", "--", *writer()).returncode == 0
    assert not lab.has_daemon(host)


def test_a_short_recording_may_follow_another_at_once(job, lab, tmp_path):
    host, ranks = on_one_host(job, lab, 2)
    link(*ranks)
    for trace in tmp_path / "a", tmp_path / "b":
        done = record(host, trace, "--duration", "2s")
        assert done.returncode == 0 and events(trace, "probe_result"), done.stderr


def test_record_says_what_is_missing(lab, tmp_path):
    host = lab.host()
    nsenter = shutil.which("nsenter")
    host.prefix, prefix = [nsenter, *host.prefix[1:]], host.prefix
    done = railscope("trace", "record", "-o", tmp_path / "a", host=host, env={"PATH": tmp_path})
    host.prefix = prefix
    assert done.returncode == 2 and "install lttng-tools" in done.stderr
    assert not (tmp_path / "a/node0").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["replay"],
        ["record", "--duration", "soon"],
        ["record", "true"],
        ["show"],
        ["show", "--conn", "first", "."],
        ["show", "--rank", "-1", "."],
        ["export"],
    ],
    ids=" ".join,
)
def test_bad_usage(arguments):
    done = railscope("trace", *arguments)
    assert done.returncode == 2 and "--help" in done.stderr and not done.stdout


@pytest.fixture
def two_hosts(job, lab):
    """A trace from each of two hosts, of a late accept and then three messages."""
    running, (a, b) = on_own_hosts(job, lab, 2)
    trace = lab.directory / "trace"
    recorders = [lab.recorder(host, "-o", trace, "--data-path") for host in running]
    for host, ranks in running.items():
        lab.wait_registered(host, ranks)
    listener = b.listen()
    tx = a.connect(listener.handle)
    wait_stuck([a], reason="peer_not_accepting")
    time.sleep(1.25)
    rx = listener.accept()
    for end in (rx, tx):
        end.wait_connected().stream(3, MiB)
    for end in (rx, tx):
        end.wait_done()
    lab.stop(*recorders)
    return trace


def check_show(trace):
    text = railscope("trace", "show", trace).stdout
    heading = re.search(r"^( +)rank 0 \(node0, pid \d+\) sends +(?=rank 1 \(node1)", text, re.M)
    left, right = len(heading[1]), len(heading[0])
    assert re.search(rf"^.{{{left}}}conn_resp_pending \(\d", text, re.M)
    assert re.search(rf"^.{{{right}}}resp_pending \(\d", text, re.M)
    assert re.search(r"probe rail0\S*: ok", text)
    assert re.search(r"STUCK .* conn_resp_pending: peer_not_accepting", text)
    assert text.count("3 messages done, 3.00 MiB") == 2
    assert "clock corrected" not in text

    report = as_objects(railscope("trace", "show", "--json", trace).stdout)
    (connection,) = (each for each in report.connections if not each.listener)
    slowest = next(each for each in report.slowest_stages if each.stage == "conn_resp_pending")
    assert (slowest.conn, slowest.at.rank) == (connection.conn, 0)
    assert slowest.longest_seconds > 1.25
    longest = [each.longest_seconds for each in report.slowest_stages]
    assert longest == sorted(longest, reverse=True)

    assert "Listener" not in railscope("trace", "show", "--conn", connection.conn, trace).stdout
    assert railscope("trace", "show", "--summary", trace).stdout.startswith("Slowest stages")
    assert railscope("trace", "show", "--rank", "2", trace).returncode == 2
    assert "(no event of this end)" in railscope("trace", "show", trace / "node0").stdout


def check_export(trace, path):
    assert railscope("trace", "export", "-o", path, trace).returncode == 0
    exported = json.loads(path.read_text())["traceEvents"]
    names = {(e["pid"], e.get("tid")): e["args"]["name"] for e in exported if e["ph"] == "M"}

    def track(pattern, process):
        (pid,) = (pid for (pid, _), name in names.items() if name.startswith(process))
        (key,) = (key for key, name in names.items() if key[0] == pid and re.match(pattern, name))
        return [e for e in exported if (e["pid"], e.get("tid")) == key]

    slices = [e for e in track("to rank 1", "rank 0 (node0") if e["ph"] == "X"]
    assert [e["name"] for e in slices][-2:] == ["conn_resp_pending", "connected"]
    for earlier, later in pairwise(slices):
        assert earlier["ts"] + earlier["dur"] == pytest.approx(later["ts"], abs=0.002)
    requests = [e for e in track("from rank 0", "rank 1 (node1") if e["ph"] in "be"]
    begun, ended = ({e["id"] for e in requests if e["ph"] == phase} for phase in "be")
    assert begun == ended and len(begun) == 3
    rails = track("rail rail0", "rank 0 (node0") + track("rail rail1", "rank 0 (node0")
    assert sum(e["args"]["bytes"] for e in rails if e["name"] == "stripe_sent") == 3 * MiB
    assert any(e["name"] == "probe ok" for e in rails)

    done = railscope("trace", "export", "-o", "/dev/full", trace)
    assert done.returncode == 2 and "cannot write /dev/full" in done.stderr


def test_show_and_export_join_two_hosts(two_hosts, tmp_path):
    check_show(two_hosts)
    check_export(two_hosts, tmp_path / "perfetto.json")

    shift_trace(two_hosts / "node1", -3600 * 10**9)
    report = as_objects(railscope("trace", "show", "--json", two_hosts).stdout)
    (connection,) = (each for each in report.connections if not each.listener)
    assert connection.clock_correction_seconds == pytest.approx(3600, abs=60)
    order = [(e.end, e.stage) for e in connection.timeline if e.kind == "stage"]
    assert order.index(("send", "send_conn")) < order.index(("recv", "recv_conn"))
    assert order.index(("recv", "send_resp")) < order.index(("send", "connected"))


def check_refused(path, words):
    for reader in READERS:
        done = railscope(*reader, path)
        assert (done.returncode, done.stdout) == (2, ""), reader
        assert words in done.stderr and len(done.stderr.splitlines()) == 1, done.stderr


def test_what_is_no_trace(tmp_path):
    check_refused(tmp_path / "missing", "No such file or directory")
    check_refused(tmp_path, "there is no trace")
    (tmp_path / "notes.txt").write_text("hello")
    check_refused(tmp_path / "notes.txt", "directory")
    (tmp_path / "metadata").write_text("hello")
    check_refused(tmp_path, "not a CTF trace")

    older = tmp_path / "older.json"
    older.write_text("{}")
    assert railscope("trace", "export", "-o", older, tmp_path).returncode == 2
    assert older.read_text() == "{}"


@pytest.mark.parametrize(
    ("enabled", "words"),
    [("lttng_ust_statedump:*", "none of Railscope's"), ("railscope:path_state", "is empty")],
)
def test_foreign_and_empty_traces(job, lab, enabled, words):
    host = lab.host()
    lab.daemon(host)
    trace = lab.session(host, events=[enabled])
    job.rank(host, **ON_LOOPBACK, env={"LTTNG_UST_REGISTER_TIMEOUT": "-1"})
    lab.end_session(host)
    check_refused(trace, words)


def test_a_cut_off_trace_does_not_spoil_the_others(lab, tmp_path):
    whole = written_trace(lab)
    cut = shutil.copytree(whole, tmp_path / "cut")
    stream = max(cut.rglob("control_?"), key=lambda path: path.stat().st_size)
    os.truncate(stream, stream.stat().st_size - 3000)
    check_refused(cut, "is cut off")

    report = why(cut, whole)
    assert ranks_of(report.findings[0].culprits) == [2] and "is cut off" in report.text
    done = railscope("trace", "show", cut, whole)
    assert done.returncode == 1 and "Connection" in done.stdout and "is cut off" in done.stderr

    os.truncate(next(whole.rglob("metadata")), 5000)
    check_refused(whole, "its metadata ends within a packet")


def test_damaged_traces_never_crash_a_reader(lab):
    trace = written_trace(lab)
    files = [path for path in trace.rglob("*") if path.is_file() and path.stat().st_size]
    chance = random.Random(5)
    for round_ in range(30):
        path = chance.choice(sorted(files))
        good = path.read_bytes()
        bad = bytearray(good)
        for _ in range(4):
            bad[chance.randrange(len(good.rstrip(b"\0")))] = chance.randrange(256)
        path.write_bytes(bad)
        # libbabeltrace2 leaks when it rejects a trace.
        done = railscope(*READERS[round_ % 3], trace, env={"LSAN_OPTIONS": "detect_leaks=0"})
        assert done.stdout or done.stderr
        path.write_bytes(good)


def test_a_ring_of_hundreds_is_told_briefly_and_long_reads_show_progress(lab):
    trace = written_trace(lab, ranks=512, connections=512, count=0)
    done = railscope("why", "--progress", trace)
    assert re.search(r"\rReading trace 1 of 1: \d+ events", done.stderr)
    assert railscope("why", trace).stderr == ""
    assert len(done.stdout.splitlines()) < 40
    assert "rank 256 (node32, pid 1256) has not posted a send" in done.stdout


def test_text_from_a_job_never_reaches_the_terminal_as_control_codes(job, lab, tmp_path):
    host = lab.host(name="h\x1b[2J\x07\x9b")
    a, b = job.spawn([host] * 2, **ON_LOOPBACK, job_id='j\x1b]0;x\x07\r"\\')
    link(a, b).rx.stream(1)
    wait_stuck([b])
    trace = lab.record({host: job.ranks}, seconds=2)
    assert b"\x1b" in b"".join(path.read_bytes() for path in trace.rglob("control_?"))

    outputs = [railscope(*reader, trace) for reader in READERS]
    outputs += [railscope("why", job.state_dir), railscope("why", "--json", trace)]
    outputs += [railscope("trace", "show", "--json", trace)]
    for done in outputs:
        assert "h?[2J" in done.stdout
        assert re.fullmatch(r"[ -~\n]*", done.stdout + done.stderr) and "\\u00" not in done.stdout
    assert json.loads(outputs[2].stdout)
    assert "\x1b" not in railscope("why", tmp_path / "missing\x1b[2J").stderr
