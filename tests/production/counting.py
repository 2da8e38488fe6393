"""Counts what a message costs on the stand-in NIC, with tests/bench/counts.c."""

import collections
import subprocess

from harness import BUILD, PLUGIN, KiB, environment
from harness.basics import PATIENCE

PROGRAM = BUILD / "tests/counts"
COUNTERS = ["work_requests", "doorbells", "completions"]


def count(host, plugin=PLUGIN, *, pace="paced", group=1, size=256 * KiB, messages=512, **options):
    """Returns figures for one message, both ends together. Each receive has room for 512 KiB.

    `env` adds variables, and `profile` names a file for callgrind to fill.
    """
    profile = options.get("profile")
    callgrind = ["valgrind", "-q", "--tool=callgrind", "--toggle-collect=counted*"]
    callgrind += ["--compress-strings=no", "--compress-pos=no", f"--callgrind-out-file={profile}"]
    words = [PROGRAM, plugin, pace, group, size, 512 * KiB, messages]
    env = environment(host.env | options.get("env", {}), state_dir=host.directory, trace="on")
    command = [*host.prefix, *(callgrind if profile else []), *map(str, words)]

    def totals():
        return {name: sum(getattr(nic, name)() for nic in host.rdma_nics) for name in COUNTERS}

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=env, text=True, bufsize=1, **pipes) as program:
        _, trips = program.stdout.readline().split()
        before = totals()
        program.stdin.write("\n")
        assert program.stdout.readline() == "wrong 0\n"
        after = totals()
        program.communicate("\n", timeout=PATIENCE)
    assert program.returncode == 0
    figures = {name: (after[name] - before[name]) / messages for name in COUNTERS}
    return figures | {"wire_trips": int(trips)}


def calls_between_libraries(profile):
    """The instructions under the calls from one file to another, by the pair of their names."""
    costs = collections.Counter()
    caller = callee = None
    lines = iter(profile.read_text().splitlines())
    for line in lines:
        key, _, value = line.partition("=")
        if key == "ob":
            caller = value.rpartition("/")[2]
        elif key == "cob":
            callee = value.rpartition("/")[2]
        elif key == "calls":
            cost = int([*next(lines).split(), 0][1])
            if callee not in (None, caller):
                costs[caller, callee] += cost
            callee = None
    return costs


def instructions(profile, plugin):
    """The plugin's own, with the C library's under it; and libfabric's. The clock counts as 0."""
    costs = calls_between_libraries(profile)

    def spent_by(library, callers):
        entered = sum(cost for (by, to), cost in costs.items() if library in to and callers in by)
        left = sum(
            cost
            for (by, to), cost in costs.items()
            if library in by and not to.startswith(("libc.so", "ld-linux"))
        )
        return entered - left

    return spent_by(plugin.name, PROGRAM.name), spent_by("libfabric", plugin.name)
