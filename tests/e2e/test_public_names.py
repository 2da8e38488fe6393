"""Every name in tests/fixtures/names.txt still exists. README.md there says how to add to it."""

# ruff: noqa: F811 (a fixture is imported, and then named as an argument)
import json
import os
import re
import subprocess

import commanding
import pytest
import recordings
from harness import EXPORTER, PLUGIN, RAILSCOPE, ROOT, need
from scraping import get
from tracing import ON_LOOPBACK, lab, listed_tracepoints, railscope  # noqa: F401

pytestmark = pytest.mark.no_sanitizer
pytest_plugins = ["scraping"]

shell = commanding.shell

NAMES = recordings.FIXTURES / "names.txt"


def recorded(kind):
    lines = NAMES.read_text().splitlines()
    return {line.removeprefix(f"{kind}: ") for line in lines if line.startswith(f"{kind}: ")}


def hold(kind, names):
    """Fails if a recorded name of this kind is not among `names`."""
    if os.environ.get("RECORD_NAMES"):
        lines = {*NAMES.read_text().splitlines(), *(f"{kind}: {name}" for name in names)}
        NAMES.write_text("".join(f"{line}\n" for line in sorted(lines)))
    assert recorded(kind), f"{NAMES} has no name of the kind '{kind}'"
    assert sorted(recorded(kind) - set(names)) == []


def fields(value, path=""):
    """The path of every key in a JSON document, such as .jobs[].user."""
    if isinstance(value, list):
        return {field for item in value for field in fields(item, f"{path}[]")}
    keys = value if isinstance(value, dict) else {}
    return {f for key in keys for f in (f"{path}.{key}", *fields(value[key], f"{path}.{key}"))}


@pytest.fixture
def unpacked(tmp_path):
    return recordings.every_recording()[-1].unpack(tmp_path / "recording")


def test_symbols():
    need("nm")
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", PLUGIN], text=True)
    hold("symbol", [line.split()[-1] for line in listing.splitlines()])


def test_words_and_their_numbers():
    """State files and traces store the numbers, and labels and reports show the words."""
    lists = re.findall(
        r"^#define (\w+)\(X\) \\\n((?:\tX.*\n)+)", (ROOT / "include/vocabulary.h").read_text(), re.M
    )
    words = {name.lower(): re.findall(r'"(\w+)"', body) for name, body in lists}
    hold("word", [f"{name} {word} {i}" for name in words for i, word in enumerate(words[name])])


def test_commands_and_flags(shell):
    forms = {"railscope-exporter"} | recorded("command")
    for parent in ("", "trace "):
        listed = re.findall(r"^  (\w+) ", shell.run(*parent.split(), "--help").out, re.M)
        forms |= {f"railscope {parent}{name}" for name in listed}
    for choices in re.findall(r"railscope bench ([a-z|]+)", shell.run("bench", "--help").out):
        forms |= {f"railscope bench {name}" for name in choices.split("|")}

    flags = []
    for form in forms:
        program, *words = form.split()
        told = shell.run(*words, "--help", program=RAILSCOPE if words else EXPORTER).out
        assert told.startswith(f"Usage: {form}")
        for letter, name in re.findall(r"^  (?:(-\w), |    )(--[\w.-]+)", told, re.M):
            flags += [f"{form} {flag}" for flag in (letter, name) if flag]
    hold("command", forms)
    hold("flag", flags)


def test_routes(serve):
    url = serve().url
    hold("route", [route for route in recorded("route") if get(url + route)])


def test_metrics_and_labels(unpacked):
    scrape = recordings.scrape(unpacked)
    hold("metric", re.findall(r"^# TYPE (.*)", scrape.text, re.M))
    hold("label", {f"{each.name} {label}" for each in scrape.samples for label in each.labels})


def test_tracepoints_and_fields(job, lab):
    host = lab.host()
    lab.daemon(host)
    lab.wait_registered(host, [job.rank(host, **ON_LOOPBACK)])
    listed = listed_tracepoints(lab, host)
    hold("tracepoint", [f"{name} {level}" for name, (level, _) in listed.items()])
    hold("tracepoint field", [f"{name} {field}" for name in listed for field in listed[name][1]])


def test_the_json_of_the_readers(unpacked):
    # Whether the recorded processes count as stopped depends on this machine's clock.
    hold("json of top", fields(recordings.without({"stopped_processes"}, recordings.top(unpacked))))
    for command in ("why --json", "trace show --json", "trace export"):
        report = json.loads(railscope(*command.split(), unpacked / "trace").stdout)
        hold(f"json of {command.removesuffix(' --json')}", fields(report))


def test_settings_and_the_json_of_info(shell, network):
    report = shell.run("info", "--json", on=network.host(rails=2), rails="rail0").json
    hold("setting", [setting["name"] for setting in report["settings"]])
    hold("json of info", fields(report))


def test_the_json_of_check(shell, network):
    hosts = network.hosts(rails=1)
    hosts[1].add_nic("spare", 9)
    options = ["--ranks", 2, "--root", hosts[0]["rail0"].address, "--probe-only", "--json"]
    nodes = [
        shell.start("check", *options, "--probe-time", "500ms", "--rank", rank, on=host)
        for rank, host in enumerate(hosts)
    ]
    hold("json of check", fields([node.finish(1) for node in nodes][0].json))


BENCHMARKS = {
    "bench": "--sizes 8 --iterations 20 --runs 1 --cpus any --versus bare",
    "bench scale": "--only test,connect,pattern,idle --connections 8 --peers 2 --busy 2 "
    "--time 50ms --runs 1 --rails lo",
    "bench failover": "--speeds 40,40 --size 64K --warm-up 100ms --before 200ms --outage 200ms "
    "--after 200ms",
}


@pytest.mark.parametrize("command", BENCHMARKS)
def test_the_json_of_the_benchmarks(shell, network, command):
    report = shell.run(*command.split(), *BENCHMARKS[command].split(), "--json").json
    hold(f"json of {command}", fields(report))
