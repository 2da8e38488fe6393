"""What all commands have in common, and the script that installs packages."""

import re
import subprocess

import commanding
import pytest
from harness import RAILSCOPE, ROOT, need

pytestmark = pytest.mark.no_sanitizer("thread")

shell = commanding.shell

COMMANDS = ["demo", "bench", "info", "check", "top", "why", "trace"]


def test_help_lists_every_command_and_each_has_its_own(shell):
    assert re.findall(r"^  (\w+) ", shell.run("--help").out, re.M) == COMMANDS
    for name, command in [(name, shell.start(name, "--help")) for name in COMMANDS]:
        assert command.finish().out.startswith(f"Usage: railscope {name}")
    assert shell.run("help", "info").out.startswith("Usage: railscope info")
    assert re.fullmatch(r"railscope \d+\.\d+\.\d+\n", shell.run("--version").out)


def test_the_manual_has_every_option(shell):
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    forms = ["demo", "bench", "bench failover", "bench scale", "info", "check", "why", "top"]
    helps = "".join(shell.run(*form.split(), "--help").out for form in forms)
    options = set(re.findall(r"^  (?:-., |    )(--[a-z-]+)", helps, re.M))
    assert len(options) > 30
    assert {option for option in options if not re.search(option + "[ `]", manual)} == set()


MISTAKES = {
    "": "Usage: railscope COMMAND",
    "frobnicate": "there is no command 'frobnicate'",
    "\x1b[2J": "there is no command '?[2J'",
    "info extra": "unexpected argument 'extra'",
    "info --bogus": "--bogus",
    "demo --ranks 1": "--ranks takes a number from 2 to 16, not '1'",
    "bench --sizes 8,2G": "--sizes takes a size such as 4K or 1M",
    "bench --time soon": "--time takes a time such as 250ms",
    "bench -b 1M -e 1K": "--min-bytes is larger than --max-bytes",
    "bench --versus nothing": "--versus takes",
    "bench failover --rail 4": "there is no rail 4",
    "bench failover --new-speeds 100": "must list 4 speeds",
    "check": "two nodes or more",
    "check --rank 1 --ranks 2": "give --root or --hosts",
    "check --rank 2 --ranks 2": "there is no rank 2 among 2",
    "check --hosts node[3-1]": "not a list of hosts",
    "check --hosts node[1-99999999]": "not a list of hosts",
    "check --hosts nobody1,nobody2": "is not in --hosts",
    "check --rank 1 --ranks 2 --root here:there": "is not a HOST or HOST:PORT",
}


def test_a_mistake_is_named_and_nothing_runs(shell):
    commands = {line: shell.start(*line.split()) for line in MISTAKES}
    for line, command in commands.items():
        assert MISTAKES[line] in command.finish(2).err
        assert command.out == ""


def test_a_report_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        done = subprocess.run([RAILSCOPE, "--help"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "cannot write" in done.stderr) == (2, True)


def test_a_missing_plugin_is_named(shell):
    command = shell.run("demo", program=shell.install(plugin=None), expect=2)
    assert "lib/libnccl-net-railscope.so is missing; run 'make'" in command.err


@pytest.fixture
def system(shell, tmp_path):
    """Runs packages.sh where libmnl-dev is missing, and apt-get and sudo only say their words."""
    need("xargs")
    tools = tmp_path / "tools"
    tools.mkdir()

    def run(verb, *, user, expect, sudo_works=True):
        scripts = {
            "dpkg-query": 'case "$*" in *libmnl-dev) exit 1 ;; esac; echo installed',
            "apt-get": 'echo "RAN apt-get $*"',
            "sudo": '[ "$1" = -n ] || { echo "RAN sudo"; "$@"; }' if sudo_works else "exit 1",
            "id": f"echo {user}",
        }
        for name, script in scripts.items():
            (tools / name).write_text(f"#!/bin/sh\n{script}\n")
            (tools / name).chmod(0o755)
        script, path = ROOT / "tools/packages.sh", f"{tools}:/usr/bin:/bin"
        return shell.run(verb, "build", program=script, env={"PATH": path}, expect=expect)

    return run


@pytest.mark.parametrize("user", [0, 1000])
def test_packages_are_announced_and_then_installed(system, user):
    lines = system("install", user=user, expect=0).out.splitlines()
    assert lines[0] == f"Installing{' by sudo' if user else ''}, with apt-get: libmnl-dev"
    assert re.fullmatch("RAN apt-get install .*-recommends libmnl-dev", lines[-1])
    assert ("RAN sudo" in lines) == bool(user)


@pytest.mark.parametrize(("verb", "sudo_works"), [("install", False), ("explain", True)])
def test_the_install_line_is_printed_where_nothing_may_be_installed(system, verb, sudo_works):
    command = system(verb, user=1000, sudo_works=sudo_works, expect=1)
    assert "sudo apt-get install --no-install-recommends libmnl-dev\n" in command.err
    assert "RAN" not in command.out
