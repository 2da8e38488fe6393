"""Random faults under verified traffic, on real libfabric in namespaces: `make soak`."""

import argparse
import contextlib
import os
import random
import shutil
import sys
import tempfile
import time
import traceback
from pathlib import Path

import pytest
from faults import FASTEST_MBIT, Faults
from growth import Growth
from harness import Job, KiB, MiB, Network
from traffic import Traffic

HOSTS = 3
RAILS = 3
ROUNDS_PER_SAMPLE = 8
SKIPPED = 77
# Otherwise malloc keeps the ranks' freed buffers, and resident memory says nothing of the plugin.
NO_HOARDING = {"MALLOC_MMAP_THRESHOLD_": 128 * KiB}


class Soak:
    def __init__(self, seed, hosts, job, story):
        dice = random.Random(seed)
        # A communicator whose farewell is lost stays for the peer timeout, which must be outwaited.
        self.ranks = [job.start(host, peer_timeout="40s", env=NO_HOARDING) for host in hosts]
        self.traffic = Traffic(self.ranks, dice)
        self.faults = Faults(hosts, self.traffic, dice, self.tell)
        self.growth = Growth(self.ranks)
        self.rounds = 0
        self._story = story
        self._began = time.monotonic()

    def elapsed(self):
        return time.monotonic() - self._began

    def tell(self, text):
        print(f"{self.elapsed():9.3f}  {text}", file=self._story, flush=True)

    def run(self, duration):
        # What libfabric and the plugin keep for good, they have after one communicator's life.
        self.traffic.begin()
        self.traffic.end()
        self.growth.sample(self.growth.idle)

        self.traffic.begin()
        end = self.elapsed() + duration
        while self.elapsed() < end:
            self.faults.play_round()
            self.rounds += 1
            if self.rounds % ROUNDS_PER_SAMPLE == 0:
                self.traffic.end_all_but_ring()
                usage = self.growth.sample(self.growth.busy)
                print(f"{self.elapsed():6.0f} s: {self.faults.struck.total()} faults; {usage}")
        self.traffic.end()
        self.growth.sample(self.growth.idle)

    def summarize(self):
        moved, struck = self.traffic.moved, self.faults.struck
        states = [rank.state() for rank in self.ranks]
        failovers, fences, resent = (
            sum(state.total(name) for state in states)
            for name in ("failovers", "fences", "resent_bytes")
        )
        print(f"{self.elapsed():.0f} s, {self.rounds} rounds, {struck.total()} faults:")
        for kind, count in struck.most_common():
            print(f"{count:8} {kind}")
        print(
            f"verified {moved['messages']} messages, {moved['bytes'] / MiB:.0f} MiB, "
            f"on {moved['connections']} connections of {moved['communicators']} communicators"
        )
        print(f"{failovers} failovers, {fences} fences, {resent / MiB:.0f} MiB sent again")
        print(*self.growth.lines(), sep="\n")
        leaks = self.growth.leaks(struck.total())
        assert not leaks, f"these have grown: {', '.join(leaks)}"


def soak_in(directory, seed, duration):
    with contextlib.ExitStack() as stack:
        network = stack.enter_context(contextlib.closing(Network()))
        job = stack.enter_context(contextlib.closing(Job(directory)))
        story = stack.enter_context((directory / "story.log").open("w"))
        soak = Soak(seed, network.hosts(HOSTS, RAILS, mbit=FASTEST_MBIT), job, story)
        soak.run(duration)
        soak.summarize()


def main():
    parser = argparse.ArgumentParser(prog="make soak", description=__doc__)
    parser.add_argument("--duration", type=float, default=1200, help="in seconds")
    parser.add_argument("--seed", type=int, default=random.randrange(1, 10**6))
    options = parser.parse_args()
    replay = f"make soak SEED={options.seed} DURATION={options.duration:g}"
    directory = Path(tempfile.mkdtemp(prefix="railscope-soak-"))
    # As in tests/run.sh: a library that Debian's libfabric loads would catch crashes.
    os.environ["IPATH_NO_BACKTRACE"] = "1"
    sys.stdout.reconfigure(line_buffering=True)
    print(f"{replay}: {HOSTS} hosts with {RAILS} rails; logs in {directory}")
    status = 0
    try:
        soak_in(directory, options.seed, options.duration)
        print(f"passed: {replay}")
    except pytest.skip.Exception as reason:
        print(f"cannot run: {reason}")
        status = SKIPPED
    except (Exception, pytest.fail.Exception):
        traceback.print_exc(file=sys.stdout)
        print(f"FAILED. {directory} has the faults (story.log), the logs and the state files.")
        print(f"replay: {replay}")
        return 1
    shutil.rmtree(directory)
    return status


sys.exit(main())
