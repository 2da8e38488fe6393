"""Hosts with an LTTng of their own, and the commands that read what it records.

Root's session daemon always lives in /var/run/lttng and wakes processes through /dev/shm. Each
host here has its own of both, so tests run side by side and leave the machine's daemon alone.
"""

import json
import re
import signal
import subprocess
import time
from types import SimpleNamespace

import pytest
from harness import BUILD, RAILSCOPE, environment, need, until
from harness.basics import PATIENCE

PROVIDER = BUILD / "lib/librailscope-tracepoints.so"

# Long enough for two rounds of conn_waiting, and for a silent process to stand out.
RECORDING_SECONDS = 3

# Settings with which a hang is soon reported, and never ends in a deadline.
QUICK = {"trace": "on", "stuck_after": "300ms", "connect_timeout": "10m"}
ON_LOOPBACK = QUICK | {"rails": "lo,lo"}


# The daemon gives its sockets to the group `tracing`, which a user namespace does not have.
_PRIVATE_LTTNG = """
set -e
mount -t tmpfs run /run
mount -t tmpfs shm /dev/shm
printf 'root:x:0:\\ntracing:x:0:\\n' >/run/group
mount --bind /run/group /etc/group
"""


def railscope(*arguments, host=None, env=None, **options):
    command = [*(host.prefix if host else []), RAILSCOPE, *arguments]
    done = subprocess.run(
        command, capture_output=True, env=environment(env), timeout=PATIENCE, **options
    )
    done.stdout = done.stdout.decode("ascii")
    done.stderr = done.stderr.decode("ascii", errors="replace")
    assert done.returncode in (0, 1, 2) and "Sanitizer" not in done.stderr, done.stderr
    return done


def as_objects(text):
    return json.loads(text, object_hook=lambda fields: SimpleNamespace(**fields))


def why(*arguments):
    """The JSON report, with the text report as `text` (on one line) and the exit `status`."""
    done = railscope("why", "--json", *arguments)
    assert done.stdout, done.stderr
    report = as_objects(done.stdout)
    report.status = done.returncode
    report.text = " ".join(railscope("why", *arguments).stdout.split())
    return report


def ranks_of(processes):
    return [process.rank for process in processes]


def events(trace, name=None):
    """A trace as babeltrace2 prints it, so that the provider is not judged by our own reader."""
    text = subprocess.run(
        ["babeltrace2", "--clock-seconds", trace], capture_output=True, text=True, check=True
    ).stdout
    found = []
    for seconds, event, payload in re.findall(r"^\[([\d.]+)\].* railscope:(\w+): (.*)", text, re.M):
        fields = {
            key: word or (int(number, 0) if number else string)
            for key, word, string, number in re.findall(
                r'(\w+) = (?:\( "(\w+)" [^)]*\)|"([^"]*)"|(-?\w+))', payload
            )
        }
        if name in (None, event):
            found.append(fields | {"event": event, "time": float(seconds)})
    return found


def listed_tracepoints(lab, host):
    """The level and the fields of each, by its name."""
    listing = lab.lttng(host, "list", "--userspace", "--fields")
    return {
        name: (level, set(re.findall(r"field: (\w+)", fields)))
        for name, level, fields in re.findall(
            r"railscope:(\w+) \(loglevel: TRACE_(\w+).*\n((?:\s+field: .*\n)*)", listing
        )
    }


def shift_trace(trace, ns):
    """As if the clock of its host had been off by so much."""
    (metadata,) = trace.rglob("metadata")
    text = metadata.read_bytes()
    shifted = re.sub(rb"(?<=offset = )\d{19}", lambda m: b"%d" % (int(m[0]) + ns), text)
    assert shifted != text and len(shifted) == len(text)
    metadata.write_bytes(shifted)


class Lab:
    """Makes traceable hosts, and ends whatever it has started on them."""

    def __init__(self, network, directory):
        need("lttng", "lttng-sessiond", "babeltrace2")
        self.network = network
        self.directory = directory
        self._started = []

    def host(self, name=None, rails=0):
        return self.adopt(self.network.host(name, rails))

    def adopt(self, host):
        host.run("sh", "-c", _PRIVATE_LTTNG)
        return host

    def start(self, host, *command, **options):
        env = environment({"LTTNG_HOME": "/run"})
        self._started.append(subprocess.Popen([*host.prefix, *command], env=env, **options))
        return self._started[-1]

    def try_lttng(self, host, *arguments):
        command = [*host.prefix, "lttng", "--no-sessiond", *arguments]
        env = environment({"LTTNG_HOME": "/run"})
        return subprocess.run(command, capture_output=True, text=True, env=env, timeout=PATIENCE)

    def lttng(self, host, *arguments):
        done = self.try_lttng(host, *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def has_daemon(self, host):
        return self.try_lttng(host, "list").returncode == 0

    def daemon(self, host):
        self.start(host, "lttng-sessiond", "--no-kernel", "--quiet")
        until(lambda: self.has_daemon(host), "the session daemon")

    def session(self, host, *, events=("railscope:*",), channel=None, snapshot=False):
        """Starts to record with plain lttng commands, and returns the trace's directory."""
        trace = self.directory / f"plain-{host.name}"
        self.lttng(host, "create", "plain", f"--output={trace}", *["--snapshot"] * snapshot)
        if channel:
            self.lttng(host, "enable-channel", "--userspace", "mine", *channel)
            events = [*events, "--channel=mine"]
        self.lttng(host, "enable-event", "--userspace", *events)
        self.lttng(host, "start")
        return trace

    def end_session(self, host):
        self.lttng(host, "destroy", "plain")

    def wait_registered(self, host, ranks):
        def registered():
            listed = self.try_lttng(host, "list", "--userspace").stdout
            return all(f"PID: {rank.pid} " in listed for rank in ranks)

        until(registered, "the ranks to find the session daemon")

    def recorder(self, host, *options):
        """Starts `railscope trace record`, and waits until it is recording."""
        process = self.start(
            host, RAILSCOPE, "trace", "record", *options, stderr=subprocess.PIPE, text=True
        )
        first = process.stderr.readline()
        assert first.startswith("Recording"), first + process.stderr.read()
        return process

    def stop(self, *recorders, status=0):
        for recorder in recorders:
            recorder.send_signal(signal.SIGINT)
        for recorder in recorders:
            said = recorder.communicate(timeout=PATIENCE)[1]
            assert status in (None, recorder.returncode), said

    def record(self, running, seconds=RECORDING_SECONDS):
        """Records hosts as an operator would; `running` maps each to the ranks that run there."""
        trace = self.directory / "trace"
        recorders = [self.recorder(host, "--output", trace) for host in running]
        for host, ranks in running.items():
            self.wait_registered(host, ranks)
        time.sleep(seconds)
        self.stop(*recorders, status=None)
        return trace

    def close(self):
        for process in reversed(self._started):
            if process.poll() is None:
                process.terminate()
                process.communicate(timeout=PATIENCE)


@pytest.fixture
def lab(network, tmp_path):
    made = Lab(network, tmp_path)
    yield made
    made.close()
