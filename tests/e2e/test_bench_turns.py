"""How railscope bench compares: subjects that take turns, and the variants of the ping-pong."""

import os
import signal

import commanding
import pytest
from harness import until

pytestmark = pytest.mark.no_sanitizer

shell = commanding.shell

ENDLESS = ["bench", "--sizes", "8", "--versus", "bare", "--time", "1s", "--runs", "99"]


def stopped(pids):
    def state(pid):
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(")")[2].split()[0]

    return frozenset(pid for pid in pids if state(pid) == "T")


def start_taking_turns(shell):
    bench = shell.start(*ENDLESS, "--cpus", "any")
    until(lambda: len(bench.children()) == 4, "both pairs to start")
    return bench, bench.children()


def test_one_pair_is_stopped_while_the_other_has_its_turn(shell):
    bench, ranks = start_taking_turns(shell)
    waiting = set()

    def both_have_waited():
        waiting.update(pair for pair in [stopped(ranks)] if len(pair) == 2)
        return any(frozenset(ranks) - pair in waiting for pair in waiting)

    until(both_have_waited, "each pair to be stopped in turn")
    bench.process.send_signal(signal.SIGTERM)
    bench.finish(expect=2)


def test_a_rank_that_dies_ends_all_the_trials(shell):
    bench, ranks = start_taking_turns(shell)
    until(lambda: stopped(ranks), "the turns to begin")
    os.kill(int(ranks[-1]), signal.SIGKILL)
    bench.finish(expect=1)
    assert "died: Killed" in bench.err


def test_a_ring_and_a_threaded_baseline_are_measured(shell):
    arguments = ["--sizes", "8,20K", "--ring", "--versus", "bare-threaded", "--runs", "1"]
    bench = shell.run("bench", *arguments, "--time", "10ms", "--cpus", "any", "--json")
    _, bare = bench.json["subjects"]
    assert bare["description"].startswith("libfabric")
    assert [row["latency_ratio"]["median"] > 0 for row in bare["sizes"]] == [True, True]
