"""The program around the plugin: its children, its signals, and the jobs that came before it."""

# ruff: noqa: F811 (a fixture is imported, and then named as an argument)
import os
import re
import signal
from pathlib import Path

import pytest
from harness import KiB, Link, MiB, Result, link, until
from scraping import serve  # noqa: F401
from test_probes import listening_ports
from tracing import ON_LOOPBACK, events, lab  # noqa: F401

FAULTS = {
    signal.SIGSEGV,
    signal.SIGBUS,
    signal.SIGILL,
    signal.SIGFPE,
    signal.SIGTRAP,
    signal.SIGSYS,
}


def signal_set(task, field):
    mask = int(re.search(rf"^{field}:\s*(\w+)", (task / "status").read_text(), re.M)[1], 16)
    return {number for number in signal.valid_signals() if mask >> (number - 1) & 1}


def inheritable_connections(host, rank):
    listing = host.run("ss", "--tcp", "--all", "--processes")
    infos = [
        Path(f"/proc/{rank.pid}/fdinfo/{fd}")
        for fd in re.findall(rf"pid={rank.pid},fd=(\d+)", listing)
    ]
    flags = [int(re.search(r"flags:\s*(\d+)", info.read_text())[1], 8) for info in infos]
    return [each for each in flags if not each & os.O_CLOEXEC]


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("spawned", [False, True], ids=["forked", "spawned"])
def test_a_child_does_not_keep_a_killed_rank_looking_alive(job, network, serve, spawned):
    host = network.host(rails=0)
    parent, peer = job.spawn([host, host], rails="lo")
    made = link(parent, peer).stream(size=64 * KiB).wait_more(8)
    if spawned:
        until(lambda: not inheritable_connections(host, parent), "close-on-exec")
    with parent.child(spawned=spawned) as child:
        made.wait_more(8)
        parent.kill()
        assert made.rx.wait_error() == Result.REMOTE_ERROR
        assert peer.warnings("peer_lost")
        assert f"pid={child}," not in host.run("ss", "--tcp", "--listening", "--processes")
        assert serve().scrape().states() == {"0": "killed", "1": "running"}


@pytest.mark.no_sanitizer
def test_a_childs_exit_leaves_its_parent_running_and_traced(job, lab):
    host = lab.host()
    lab.daemon(host)
    trace = lab.session(host)
    parent, peer = job.spawn([host, host], **ON_LOOPBACK)
    lab.wait_registered(host, [parent, peer])
    made = link(parent, peer).stream(size=64 * KiB)
    for _ in range(3):
        parent.run_child()
        made.wait_more(8)
    made.finish()
    lab.wait_registered(host, [parent])
    made.close()
    lab.end_session(host)
    assert not parent.state().exited
    assert len([event for event in events(trace, "conn_stage") if event["to"] == "closed"]) == 3


@pytest.mark.no_sanitizer
def test_a_child_exits_although_another_thread_was_in_a_tracepoint(job, lab):
    """The timer thread does the sending, and mostly waits inside LTTng for room in its buffers."""
    host = lab.host()
    lab.daemon(host)
    tiny = ["--subbuf-size=4096", "--num-subbuf=2", "--read-timer=50000", "--blocking-timeout=inf"]
    lab.session(host, channel=tiny)
    parent = job.rank(host, **ON_LOOPBACK, env={"LTTNG_UST_ALLOW_BLOCKING": "1"})
    peer = job.rank(host, rails="lo,lo")
    lab.wait_registered(host, [parent])
    made = link(parent, peer).stream(32, MiB, window=32)
    until(lambda: made.tx.status().posted == 32, "the sends to be posted")
    parent.stop_polling()
    for _ in range(5):
        parent.run_child()
    parent.start_polling()
    made.finish()


@pytest.mark.no_sanitizer
def test_no_thread_that_the_plugin_brings_takes_signals(job, lab):
    rank = job.rank(lab.host(), rails="lo", trace="on")
    link(rank, rank).transfer(1, 64 * KiB)
    main = Path(f"/proc/{rank.pid}/task/{rank.pid}")
    others = [task for task in main.parent.iterdir() if task != main]
    assert len(others) >= 3
    unblockable = {signal.SIGKILL, signal.SIGSTOP}
    for task in others:
        assert signal_set(task, "SigBlk") >= signal.valid_signals() - FAULTS - unblockable
    assert signal_set(main, "SigBlk") == signal.pthread_sigmask(signal.SIG_BLOCK, [])


def test_the_program_keeps_its_signals(job):
    """Without this variable, a library that Debian's libfabric loads would answer with exit(1)."""
    rank = job.rank(env={"IPATH_NO_BACKTRACE": None})
    caught = signal_set(Path(f"/proc/{rank.pid}"), "SigCgt")
    assert not caught & {signal.SIGINT, signal.SIGTERM, signal.SIGABRT}
    rank.killed = True
    rank.process.terminate()
    assert rank.process.wait() == -signal.SIGTERM


@pytest.mark.no_sanitizer("thread")
def test_what_arrives_late_misses_the_connection_that_took_its_place(job, network):
    left, middle, right = network.hosts(3, rails=1)
    late, receiver, other = job.spawn([left, middle, right])
    old = link(late, receiver)
    shape = {"size": [100, MiB], "room": MiB}
    old.rx.stream(**shape)
    old.tx.stream(8, **shape).wait_done()
    until(lambda: old.rx.status().posted == 16, "more receives")
    link(late, receiver)  # records come in order, so the sender now knows those buffers
    listener = receiver.listen()

    left["rail0"].drop("out")
    old.tx.stream(8, **shape)
    until(lambda: old.tx.status().posted == 16, "sends that will be late")
    old.rx.close()
    new = Link(other.connect(listener.handle), listener.accept()).wait_connected()
    new.rx.stream(8, **shape)
    left["rail0"].heal()

    # By the end of this handshake the late ones have come.
    link(late, receiver)
    assert new.rx.status().done == 0
    new.tx.stream(8, **shape)
    new.finish()
    old.rx.audit()
    assert not receiver.warnings()
    assert receiver.state().total("dropped_messages") == 0  # late ones are expected, not strays


@pytest.mark.no_sanitizer("thread")
def test_an_accept_succeeds_although_the_connectors_last_word_is_lost(job, network):
    left, right = network.hosts(rails=1)
    connector, acceptor = job.spawn([left, right])
    listener = acceptor.listen()
    tx = connector.connect(listener.handle)
    acceptor.wait_rails({"rail0"})
    connector.wait_for("events", stage="conn_resp_pending")

    left["rail0"].drop("out")
    rx = listener.accept()
    tx.wait_connected()
    connector.finalize()
    left["rail0"].heal()
    rx.wait_connected()
    assert not acceptor.warnings()
    assert rx.stream(1).wait_error() == Result.REMOTE_ERROR


@pytest.mark.no_sanitizer("thread")
def test_a_finalized_receiver_still_delivers_the_ack_that_a_send_waits_for(job, network):
    left, right = network.hosts(rails=1)
    sender, receiver = job.spawn([left, right])
    made = link(sender, receiver)
    made.transfer(1, 100)
    right["rail0"].drop("out")
    made.tx.stream(1, 100)
    made.rx.stream(1, 100).wait_done()
    receiver.finalize()
    lingering = receiver.descriptors()
    assert made.tx.status().done == 1

    right["rail0"].heal()
    made.tx.wait_done()
    until(lambda: receiver.descriptors() < lingering - 3, "the worker to close")
    assert not sender.warnings()


@pytest.mark.no_sanitizer("thread")
def test_a_rank_of_an_earlier_job_gets_nowhere_with_the_job_that_has_its_peers_ports(job, network):
    left, right = network.hosts(rails=1)
    survivor, dead = job.spawn([left, right], connect_timeout="2s", peer_timeout="2s")
    a, b = job.spawn([left, right])
    old, new = link(survivor, dead), link(a, b)
    stale = dead.listen().handle
    for each in (old, new):
        each.stream(size=64 * KiB).wait_more(8)
    waiting = b.listen().accept()

    ports = zip(listening_ports(right, dead), listening_ports(right, b), strict=False)
    right.run(
        "nft",
        "add table swap; add chain swap arriving { type nat hook prerouting priority dstnat; }; "
        + "; ".join(f"add rule swap arriving tcp dport {x} redirect to :{y}" for x, y in ports),
    )
    dead.kill()
    assert survivor.connect(stale).wait_error() == Result.REMOTE_ERROR
    assert old.tx.wait_error() == Result.REMOTE_ERROR

    new.wait_more(8).finish()
    assert b.state().total("dropped_messages") > 0
    assert not waiting.status().connected
    assert len(b.state().find("events", stage="recv_conn")) == 1
    assert not a.warnings() + b.warnings("failed")
