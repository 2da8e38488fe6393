"""Runs the built exporter, and reads what it serves.

PYTEST_DONT_REWRITE: tests import this module before they name it as a plugin.
"""

import json
import re
import subprocess
import urllib.request
from collections import namedtuple

import pytest
from harness import EXPORTER, environment, until
from harness.basics import PATIENCE

Sample = namedtuple("Sample", "name labels value")

_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\["\\n])*)"')
_SAMPLE = re.compile(rf"(\w+)(?:\{{((?:{_LABEL.pattern},?)*)\}})? (?P<value>[0-9.]+)")


def get(url, context=None):
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    with urllib.request.build_opener(*handlers).open(url, timeout=PATIENCE) as response:
        return response.read()


def _parse_sample(line):
    match = _SAMPLE.fullmatch(line)
    assert match, f"malformed line: {line}"
    labels = {k: re.sub(r"\\(.)", r"\1", v) for k, v in _LABEL.findall(match[2] or "")}
    return Sample(match[1], labels, json.loads(match["value"]))


class Scrape:
    """Fails the test on malformed text or a repeated series. Names leave out `railscope_`."""

    def __init__(self, body):
        self.text = body.decode()
        lines = [line for line in self.text.split("\n")[:-1] if not line.startswith("#")]
        self.samples = [_parse_sample(line) for line in lines]
        assert len({line.rsplit(" ", 1)[0] for line in lines}) == len(lines), "a series is repeated"

    def find(self, name=None, **labels):
        return [
            sample
            for sample in self.samples
            if (name is None or sample.name == f"railscope_{name}")
            and labels.items() <= sample.labels.items()
        ]

    def one(self, name, /, **labels):
        (sample,) = self.find(name, **labels)
        return sample

    def total(self, name, **labels):
        return sum(sample.value for sample in self.find(name, **labels))

    def by(self, label, name, **labels):
        """Totals by the values of one label."""
        values = {sample.labels[label] for sample in self.find(name, **labels)}
        return {value: self.total(name, **labels, **{label: value}) for value in values}

    def states(self):
        """The state of each process, by rank."""
        return {s.labels["rank"]: s.labels["state"] for s in self.find("process_state") if s.value}

    def skipped(self):
        return {why: n for why, n in self.by("reason", "exporter_files_skipped").items() if n}


class Exporter:
    def __init__(self, state_dir, log_path, *options, on=None):
        self.log_path = log_path
        command = [EXPORTER, f"--state-dir={state_dir}", "--web.listen-address=127.0.0.1:0"]
        command = [*(on.prefix if on else []), *command, "--evidence-dir=off"]
        command.append("--sysfs=off")  # a test of NICs describes its own, with a later option
        with log_path.open("w") as log:
            self.process = subprocess.Popen([*command, *options], env=environment(), stderr=log)

    def wait_listening(self):
        def announcement():
            assert self.process.poll() is None, self.log()
            return re.search(r"^listening on (https?://\[?(.*?)\]?:(\d+))\n", self.log(), re.M)

        found = until(announcement, "the exporter to listen")
        self.url, self.address = found[1], (found[2], int(found[3]))
        return self

    def log(self):
        return self.log_path.read_text()

    def scrape(self):
        return Scrape(get(f"{self.url}/metrics"))

    def scrape_when(self, condition, what):
        return until(lambda: condition(scrape := self.scrape()) and scrape, what)

    def status(self):
        return json.loads(get(f"{self.url}/status.json"))

    def stop(self):
        self.process.terminate()
        try:
            assert self.process.wait(PATIENCE) == 0, self.log()
        finally:
            self.process.kill()


@pytest.fixture
def serve(job):
    """Starts exporters, with further options, on the job's state directory. Each must end well."""
    started = []

    def start(*options, on=None):
        log_path = job.directory / f"exporter{len(started)}.log"
        started.append(Exporter(job.state_dir, log_path, *options, on=on))
        return started[-1].wait_listening()

    yield start
    for exporter in started:
        exporter.stop()


def promtool(*arguments, stdin=None):
    """Fails the test unless promtool is content."""
    done = subprocess.run(["promtool", *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
