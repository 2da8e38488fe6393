"""A dead path ends in an error by a deadline; a peer that is alive and late is waited for."""

import math
import time

import pytest
from harness import Link, MiB, Result, link, until

# A peer that is alive is outlasting these when a wait has grown older than they are.
DEADLINE = 2
IMPATIENT = {"stuck_after": "200ms", "connect_timeout": DEADLINE, "peer_timeout": DEADLINE}

RAIL_COUNTS = pytest.mark.parametrize("rails", ["lo", "lo,lo,lo,lo"], ids=["1 rail", "4 rails"])


def outlast_deadlines(rank, reason):
    def old_enough():
        waits = rank.state().find("waits", reason=reason, stuck=1)
        return next((wait for wait in waits if wait.age > 1.5e9 * DEADLINE), None)

    wait = until(old_enough, f"{rank} to wait long for {reason}")
    assert wait.failure == "none"
    # The warning is repeated with back-off.
    assert 1 <= len(rank.warnings(reason)) <= 2 + math.log2(wait.age / 200e6)
    return wait


def expect_one_lasting_error(end, failure, peer):
    assert end.wait_error() == Result.REMOTE_ERROR
    assert end.rank.wait_for("events", stage="failed").failure == failure
    assert end.retry() == Result.REMOTE_ERROR
    (warning,) = end.rank.warnings(failure)
    assert f"rank {peer.number}" in warning
    return warning


def expect_no_rail_blamed(*ranks):
    for rank in ranks:
        assert rank.state().total("failovers") == 0


def test_when_no_rail_answers_one_warning_names_the_peer_the_stage_and_each_rail(job, network):
    left, right = network.hosts(rails=2)
    for nic in right.nics:
        nic.drop()
    a, b = job.spawn([left, right], connect_timeout="1500ms", probe_timeout="200ms")
    handle = b.listen().handle
    start = time.monotonic()
    tx = a.connect(handle)
    warning = expect_one_lasting_error(tx, "connect_timeout", b)
    assert time.monotonic() - start >= 1.5
    assert a.warnings() == [warning]
    for word in ("node1", "probe", "rail0", "rail1", "timeout"):
        assert word in warning
    wait = a.wait_for("waits", failure="connect_timeout", reason="no_rail_answers")
    assert {path.rail: path.result for path in wait.paths} == {
        "rail0": "timeout",
        "rail1": "timeout",
    }


@pytest.mark.no_sanitizer
def test_a_rail_that_starts_to_answer_before_the_deadline_connects(job, network):
    left, right = network.hosts(rails=1)
    right["rail0"].drop()
    a, b = job.spawn([left, right], stuck_after="200ms", probe_timeout="100ms")
    listener = b.listen()
    made = Link(a.connect(listener.handle), listener.accept())
    a.wait_for("waits", stage="probe", reason="no_rail_answers", stuck=1)
    until(lambda: a.state().rails["rail0"].probes.timeout > 3, "a second round of probes")
    right["rail0"].heal()
    made.wait_connected().transfer(2)


def test_peers_that_are_late_at_any_step_are_reported_and_waited_for(job):
    a, b = job.spawn(2, **IMPATIENT)
    unaccepted, unconnected = b.listen(), b.listen()
    accepting = unconnected.accept()
    connecting = a.connect(unaccepted.handle)
    unreceived, unsent = link(a, b), link(a, b)
    unreceived.tx.stream(3)
    unsent.rx.stream(3)

    for rank, peer, reason, stage in [
        (a, b, "peer_not_accepting", "conn_resp_pending"),
        (a, b, "peer_not_receiving", "connected"),
        (b, a, "peer_not_sending", "connected"),
        (b, None, "peer_not_connecting", "listening"),
    ]:
        wait = outlast_deadlines(rank, reason)
        assert wait.stage == stage
        assert not peer or (wait.peer.rank, wait.peer.pid) == (peer.number, peer.pid)

    Link(connecting, unaccepted.accept()).wait_connected().transfer(2)
    Link(a.connect(unconnected.handle), accepting).wait_connected().transfer(2)
    unreceived.rx.stream(3)
    unsent.tx.stream(3)
    assert unreceived.finish() == unsent.finish() == 3 * MiB
    until(lambda: not a.state().waits + b.state().waits, "the waits to end")


@pytest.mark.no_sanitizer
def test_a_peer_whose_caller_has_stopped_polling_is_alive_and_says_so(job):
    a, b = job.spawn(2, **IMPATIENT)
    made = link(a, b)
    made.rx.stream(20)
    b.stop_polling()
    made.tx.stream(20)
    outlast_deadlines(a, "peer_not_receiving")
    outlast_deadlines(b, "caller_not_polling")
    b.start_polling()
    made.finish()
    expect_no_rail_blamed(a, b)


@RAIL_COUNTS
@pytest.mark.parametrize("victim", ["tx", "rx"])
@pytest.mark.parametrize("busy", [True, False], ids=["in mid-stream", "while awaited"])
def test_a_killed_peer_is_a_remote_error_long_before_the_peer_timeout(job, rails, victim, busy):
    made = link(*job.spawn(2, rails=rails))
    dead, survivor = (made.tx, made.rx) if victim == "tx" else (made.rx, made.tx)
    if busy:
        made.stream().wait_more(8)
    else:
        survivor.stream(1)
    dead.rank.kill()
    expect_one_lasting_error(survivor, "peer_lost", dead.rank)
    expect_no_rail_blamed(survivor.rank)
    survivor.close()
    survivor.rank.finalize()


def test_a_killed_peer_is_lost_although_another_process_takes_its_port(job, network):
    here, there = network.hosts(rails=1)
    env = {f"FI_{p}_PORT_{end}_RANGE": "5000" for p in ("TCP", "NET") for end in ("LOW", "HIGH")}
    dead, heir = job.spawn([there, there], env=env)
    survivor = job.rank(here)
    waiting = link(dead, survivor).rx.stream(1)
    survivor.suspend()
    dead.kill()
    heir.listen()
    survivor.resume()
    expect_one_lasting_error(waiting, "peer_lost", dead)


def test_a_peer_killed_before_it_accepts_fails_the_connect(job):
    a, b = job.spawn(2)
    tx = a.connect(b.listen().handle)
    a.wait_for("events", stage="conn_resp_pending")
    b.kill()
    expect_one_lasting_error(tx, "peer_lost", b)


def test_a_killed_peer_does_not_disturb_the_others(job):
    hub, doomed, other = job.spawn(3)
    lost, kept = link(doomed, hub).stream(), link(other, hub).stream()
    lost.wait_more(8)
    doomed.kill()
    assert lost.rx.wait_error() == Result.REMOTE_ERROR
    lost.rx.close()
    kept.wait_more(20).finish()
    lost.rx.audit()


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("victim", ["tx", "rx"])
def test_a_paused_peer_is_survived_and_no_rail_gets_the_blame(job, network, victim):
    a, b = job.spawn(network.hosts(mbit=100), stuck_after="200ms", probe_timeout="200ms")
    made = link(a, b).stream().wait_more(8)
    paused, waiting = (a, b) if victim == "tx" else (b, a)
    paused.suspend()
    assert waiting.wait_for("waits", reason="peer_silent", stuck=1).peer.pid == paused.pid
    time.sleep(1)
    paused.resume()
    made.wait_more(16).finish()
    expect_no_rail_blamed(a, b)


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("rails", [1, 4])
def test_silence_on_every_rail_is_survived_and_no_rail_gets_the_blame(job, network, rails):
    left, right = network.hosts(rails=rails, mbit=100)
    a, b = job.spawn([left, right], stuck_after="200ms", probe_timeout="200ms")
    made = link(a, b).stream().wait_more(4)
    right.isolate()
    for rank in (a, b):
        rank.wait_for("waits", reason="peer_silent", stuck=1)
    expect_no_rail_blamed(a, b)
    right.rejoin()
    made.wait_more(12).finish()


def test_silence_on_every_rail_ends_at_the_peer_timeout_on_both_sides(job, network):
    left, right = network.hosts(mbit=100)
    a, b = job.spawn([left, right], peer_timeout=DEADLINE, probe_timeout="200ms")
    made = link(a, b).stream().wait_more(4)
    right.isolate()
    start = time.monotonic()
    assert "node1" in expect_one_lasting_error(made.tx, "peer_timeout", b)
    assert time.monotonic() - start > DEADLINE / 2
    assert "node0" in expect_one_lasting_error(made.rx, "peer_timeout", a)
    expect_no_rail_blamed(a, b)

    made.close()
    right.rejoin()
    until(lambda: left.longest_send_queue() < 4096, "the old writes to drain")
    made.audit()
    link(a, b).transfer(4)


@pytest.mark.no_sanitizer
def test_silence_with_no_work_pending_fails_nothing(job):
    a, b = job.spawn(2, rails="lo", peer_timeout="1s", probe_timeout="100ms")
    made = link(a, b)
    made.transfer(2)
    b.suspend()
    time.sleep(2)
    b.resume()
    made.transfer(2)
    assert not a.warnings() + b.warnings()


@pytest.mark.no_sanitizer
def test_a_peer_that_falls_silent_before_it_accepts_has_a_deadline_too(job):
    a, b = job.spawn(2, **IMPATIENT)
    tx = a.connect(b.listen().handle)
    a.wait_for("events", stage="conn_resp_pending")
    b.suspend()
    assert "conn_resp_pending" in expect_one_lasting_error(tx, "peer_timeout", b)


@pytest.mark.no_sanitizer
def test_a_provider_that_reports_no_dead_peer_ends_at_the_peer_timeout(job):
    a, b = job.spawn(2, provider="shm", rails=None, peer_timeout=DEADLINE)
    made = link(a, b)
    made.transfer(8)
    made.rx.stream(1)
    a.suspend()
    expect_one_lasting_error(made.rx, "peer_timeout", a)


def test_a_paused_peer_is_survived_on_shared_memory(job):
    a, b = job.spawn(2, provider="shm", rails=None, probe_timeout="100ms")
    made = link(a, b)
    made.transfer(8)
    made.rx.stream(8)
    a.suspend()
    until(lambda: b.state().rails["shm"].probes.timeout > 3, "a second round of probes")
    a.resume()
    made.tx.stream(8)
    made.finish()


def test_time_in_which_a_rank_was_itself_suspended_is_not_held_against_its_peer(job):
    a, b = job.spawn(2, peer_timeout=4)
    made = link(a, b)
    made.rx.stream(1)
    a.suspend()
    b.wait_for("waits", reason="peer_silent")
    b.suspend()
    time.sleep(4)
    b.resume()
    time.sleep(0.3)
    a.resume()
    made.tx.stream(1)
    assert made.finish() == MiB


def test_an_idle_connection_outlives_resets_that_looked_like_a_death(job, network):
    left, right = network.hosts(rails=1)
    a, b = job.spawn([left, right])
    idle, busy = link(a, b), link(a, b)
    busy.rx.stream(1)
    reject = "tcp flags & rst == 0 reject with tcp reset"
    rule = f"chain in {{ type filter hook input priority 0; {reject}; }}"
    for host in (left, right):
        host.run("nft", "-f", "-", stdin=f"table ip wall {{\n{rule}\n}}\n")
    assert busy.rx.wait_error() == Result.REMOTE_ERROR
    assert b.warnings("peer_lost")
    for host in (left, right):
        host.run("nft", "delete table ip wall")
    for rank in (a, b):
        passed = rank.state().rails["rail0"].probes.ok
        until(lambda r=rank, p=passed: r.state().rails["rail0"].probes.ok > p + 2, "answers")
    idle.transfer(2)
