"""The recordings in tests/fixtures/, and what each reader makes of them.

A reading leaves out what depends on when and where it is taken, and sentences for people.
"""

import contextlib
import json
import lzma
import tarfile

from forged import hold_lock
from harness import ROOT
from scraping import Exporter
from tracing import railscope

FIXTURES = ROOT / "tests/fixtures"

# The exporter adds the time since the last survey to these, and judges a heartbeat by its clock.
AGING_METRICS = ("railscope_connection_stuck_seconds", "railscope_path_unhealthy_seconds")
PASSING_METRICS = ("railscope_exporter_", "railscope_process_state")
PROSE = {"summary", "evidence", "advice", "notes"}


class Recording:
    def __init__(self, directory):
        self.directory = directory
        self.archive = directory / "recording.tar.xz"
        self._readings = directory / "readings.json.xz"

    def unpack(self, into):
        with tarfile.open(self.archive) as tar:
            tar.extraction_filter = getattr(tarfile, "data_filter", None)
            tar.extractall(into)
        return into

    def keep(self, readings):
        self._readings.write_bytes(lzma.compress(json.dumps(readings, indent=1).encode()))

    def readings(self):
        return json.loads(lzma.decompress(self._readings.read_bytes()))


def every_recording():
    return [Recording(archive.parent) for archive in sorted(FIXTURES.glob("*/recording.tar.xz"))]


def without(keys, value):
    if isinstance(value, dict):
        return {key: without(keys, item) for key, item in value.items() if key not in keys}
    return [without(keys, item) for item in value] if isinstance(value, list) else value


def lacking(recorded, now, where="reading"):
    """What `now` has lost or changed. Objects may have gained keys, and lists entries."""
    if isinstance(recorded, dict) and isinstance(now, dict):
        for key, value in recorded.items():
            if key in now:
                yield from lacking(value, now[key], f"{where}.{key}")
            else:
                yield f"{where}.{key} is gone"
    elif isinstance(recorded, list) and isinstance(now, list):
        rest = iter(now)
        for index, value in enumerate(recorded):
            if all(any(lacking(value, candidate)) for candidate in rest):
                yield f"{where}[{index}] is gone, or has changed"
                if index < len(now):
                    yield from lacking(value, now[index], f"{where}[{index}]")
                return
    elif recorded != now:
        yield f"{where} was {recorded!r}, and is {now!r}"


@contextlib.contextmanager
def as_if_alive(state_dir):
    """The waits, paths and gauges of a process are shown only while its file is locked."""
    with contextlib.ExitStack() as stack:
        for path in state_dir.glob("*.state"):
            hold_lock(stack.enter_context(path.open("r+b")))
        yield state_dir


def scrape(unpacked):
    with as_if_alive(unpacked / "state") as state_dir:
        exporter = Exporter(state_dir, unpacked / "log", "--grace-period=1ms")
        try:
            return exporter.wait_listening().scrape()
        finally:
            exporter.stop()


def read_metrics(unpacked):
    metrics = {}
    for name, labels, value in scrape(unpacked).samples:
        if not name.startswith(PASSING_METRICS):
            sample = {"labels": labels} | ({} if name in AGING_METRICS else {"value": value})
            metrics.setdefault(name, []).append(sample)
    return metrics


def top(unpacked):
    with as_if_alive(unpacked / "state") as state_dir:
        done = railscope("top", "--json", "--grace-period=1ms", "--state-dir", state_dir)
    return json.loads(done.stdout)


def read_top(unpacked):
    jobs = without({"seconds", "stopped_processes"}, top(unpacked)["jobs"])
    for process in (process for job in jobs for process in job["processes"]):
        del process["state"]
    return jobs


def report(*arguments):
    done = railscope(*arguments)
    assert not done.stderr, done.stderr
    return {"status": done.returncode, "report": without(PROSE, json.loads(done.stdout))}


def read_export(unpacked):
    """The events of each track, in the order of time: the file's own order means nothing."""
    reading = report("trace", "export", unpacked / "trace")
    tracks = {}
    for event in reading["report"].pop("traceEvents"):
        tracks.setdefault(f"{event['pid']}/{event.get('tid')}", []).append(event)
    for events in tracks.values():
        events.sort(key=lambda event: (event.get("ts", 0), event["name"]))
    return reading | {"tracks": tracks}


READERS = {
    "exporter": read_metrics,
    "top": read_top,
    "why from state files": lambda unpacked: report("why", "--json", unpacked / "state"),
    "why from evidence": lambda unpacked: report("why", "--json", unpacked / "evidence"),
    "why after an abort": lambda unpacked: report("why", "--json", unpacked / "aborted"),
    "why from traces": lambda unpacked: report("why", "--json", unpacked / "trace"),
    "trace show": lambda unpacked: report("trace", "show", "--json", unpacked / "trace"),
    "trace export": read_export,
}
