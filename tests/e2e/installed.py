"""Runs the Makefile's installing goals, and tries what they have installed."""

import os
import subprocess

from harness import BUILD, ROOT, environment

# The make that runs the tests hands its own options and variables down in these.
_OUTER_MAKE = dict.fromkeys(
    ["MAKEFLAGS", "MAKELEVEL", "BUILD", "WERROR", "PREFIX", "LIBDIR", "DESTDIR"]
)


def run(*command, expect=0, env=None, **options):
    """Returns all that the command printed."""
    done = subprocess.run(
        [str(word) for word in command],
        env=environment(_OUTER_MAKE | (env or {})),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
        **options,
    )
    assert expect in (None, done.returncode), done.stdout
    return done.stdout


def make(goal, expect=0, **variables):
    """Takes the build under test as it is, because other tests are running it."""
    build = os.path.relpath(BUILD, ROOT)
    words = [f"{name}={value}" for name, value in variables.items()]
    return run("make", "-C", ROOT, "--old-file=all", goal, f"BUILD={build}", *words, expect=expect)


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*")}


def demo_and_trace(lab, prefix):
    """Records a demo and reads the trace, on a host where the checkout does not exist."""
    railscope, trace = prefix / "bin/railscope", lab.directory / "trace"
    host = lab.host()
    script = """
        set -e
        cd "$1"
        mount -t tmpfs hidden "$2"
        mount -t tmpfs hidden "$3" 2>/dev/null || [ ! -e "$3" ]
        "$0" trace record --output trace -- "$0" demo --ranks 2 --size 64K --rounds 2
        "$0" trace show trace
    """
    said = run(*host.prefix, "sh", "-c", script, railscope, trace.parent, ROOT, BUILD)
    assert "every sum was right on every rank" in said
    assert "railscope_rail_sent_bytes_total{" in said
    assert "Slowest stages" in said and "conn_resp_pending" in said.split("Slowest stages")[1]
