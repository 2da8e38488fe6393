"""State files written by a test, for what the plugin would never write or would take long to.

PYTEST_DONT_REWRITE: tests import this module before they name it as a plugin.
"""

import fcntl
import itertools
import os
import struct
import subprocess
import time
from functools import cache

import pytest
from harness import BUILD

SECOND = 10**9

# Markup, quotes, escapes, a line break, a control code, good and bad UTF-8; and what is left of it.
HOSTILE = b'<img src=x>"\\\n\x1b\xc3\xa9\xff'
HOSTILE_CLEANED = '<img src=x>"\\??\N{LATIN SMALL LETTER E WITH ACUTE}?'


@cache
def _layout():
    fields, constants = {}, {}
    for line in subprocess.check_output([BUILD / "tests/state-layout"], text=True).splitlines():
        match line.split():
            case ["constant", name, value]:
                constants[name] = int(value)
            case ["field", owner, name, offset, size, of, is_array]:
                fields[owner, name] = (int(offset), int(size), of, is_array == "1")
    return fields, constants


def constant(name):
    return _layout()[1][name]


def _encode(value, size):
    value = _layout()[1].get(value, value)
    if isinstance(value, int):
        return (value % (1 << 8 * size)).to_bytes(size, "little")
    return (value.encode() if isinstance(value, str) else value).ljust(size, b"\0")[:size]


def _writes(owner, base, values):
    for name, value in values.items():
        offset, size, of, is_array = _layout()[0][owner, name]
        items = value if is_array else [value]
        for index, item in items.items() if isinstance(items, dict) else enumerate(items):
            at = base + offset + _layout()[1].get(index, index) * size
            yield from _writes(of, at, item) if of != "-" else [(at, _encode(item, size))]


def hold_lock(file):
    """Until the file is closed, as a live process does."""
    fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))


def peer(rank, host="far"):
    return {"process": 1000 + rank, "rank": rank, "pid": 1, "host": host}


def stuck_wait(rank, seconds, host="far", **fields):
    return {
        "comm": 0xABC,
        "peer": peer(rank, host),
        "age": seconds * SECOND,
        "connections": 1,
        "stage": "STAGE_CONNECTED",
        "reason": "WAIT_PEER_NOT_SENDING",
        "stuck": 1,
    } | fields


def path(rank, rail, state="PATH_UP", result="PROBE_OK", host="far", peer_rail="ib0"):
    note = {"rail": f"eth{rail}", "peer_rail": peer_rail, "state": state, "result": result}
    return {"peer": peer(rank, host), "rail": rail, "note": note, "age": SECOND, "rtt": 25_000}


# What each probe result of two ports that cannot talk must tell the operator: cause, and settings.
MISMATCHES = {
    "link_layer_mismatch": ("InfiniBand", "RoCE", "NCCL_IB_HCA"),
    "partition_mismatch": ("different partitions", "NCCL_IB_PKEY"),
    "gid_family_mismatch": ("IPv4", "IPv6", "NCCL_IB_ADDR_FAMILY", "NCCL_IB_GID_INDEX"),
    "roce_version_mismatch": ("v1", "v2", "NCCL_IB_ROCE_VERSION_NUM", "NCCL_IB_GID_INDEX"),
}


def probed(*results):
    """The fields of a wait whose rails' last probes ended so."""
    paths = [
        {"rail": f"ib{i}", "peer_rail": f"ib{i}", "result": f"PROBE_{result.upper()}"}
        for i, result in enumerate(results)
    ]
    return {"path_count": len(paths), "paths": paths}


class Forged:
    """A live process with four rails and the communicator 0xabc. Fields have their C names."""

    def __init__(self, directory, process, /, **header):
        self.label = f"{process:016x}"
        self.path = directory / f"{self.label}.state"
        self._fd = os.open(self.path.with_suffix(".new"), os.O_RDWR | os.O_CREAT, 0o644)
        os.ftruncate(self._fd, constant("FILE_BYTES"))
        hold_lock(self._fd)
        self.set(
            header={
                "magic": "STATE_MAGIC",
                "version": "STATE_VERSION",
                "file_bytes": "FILE_BYTES",
                "self": {"process": process, "rank": process, "pid": 4242, "host": "near"},
                "job_id": "forged",
                "user": "ada",
                "started": time.time_ns(),
                # Ahead of the clock, so that it needs no thread to keep it running.
                "heartbeat": time.time_ns() + 200 * SECOND,
                "live_comms": 1,
                "rail_count": 4,
                "rail_slot_count": 4,
                "comm_slot_count": 1,
            },
            rails=[{"name": f"eth{i}", "speed_mbps": 100_000} for i in range(4)],
            rail_slots=[{"rail": i, "in_use": 1} for i in range(4)],
            comm_slots=[{"generation": 2, "id": 0xABC, "rank": -1}],
        )
        self.set(header=header)
        self.path.with_suffix(".new").rename(self.path)

    def set(self, **tables):
        """A struct is a dict; an array is a list, or a dict by index; a constant is its name."""
        for offset, data in _writes("state_file", 0, tables):
            os.pwrite(self._fd, data, offset)
        return self

    def survey(self, waits=(), paths=()):
        counts = {"wait_count": len(waits), "path_count": len(paths)}
        stuck = sum(wait["connections"] for wait in waits if wait["stuck"])
        rest = {"time": time.time_ns(), "stuck_connections": stuck, "waits": waits, "paths": paths}
        return self.set(surveys=[counts | rest])

    def make_hostile(self):
        """Puts HOSTILE into every text."""
        texts = ("job_id", "user", "plugin_version", "provider", "init_error")
        header = dict.fromkeys(texts, HOSTILE) | {"self": {"host": HOSTILE}, "init_failures": [1]}
        report = dict.fromkeys(("rail", "operation", "error_text", "vendor_text"), HOSTILE)
        header["provider_errors"] = [{"number": 1, "number_again": 1, "report": report}]
        self.set(header=header, rails=[{"name": HOSTILE}], comm_slots=[{"name": HOSTILE}])
        self.wait_in_collective(5, HOSTILE)
        note = {"rail": HOSTILE, "peer_rail": HOSTILE, "result": "PROBE_TIMEOUT"}
        return self.survey(
            [stuck_wait(1, 30, HOSTILE, path_count=1, paths=[note])],
            [path(1, 0, "PATH_DOWN", "PROBE_TIMEOUT", HOSTILE, HOSTILE)],
        )

    def make_troubled(self):
        """Rank 8 keeps it waiting, and eth2 is down toward rank 7."""
        paths = [path(rank, rail) for rank in (7, 8) for rail in range(4)]
        paths[2] = path(7, 2, "PATH_DOWN", "PROBE_TIMEOUT")
        slots = {2: {"counters": {"paths": {"PATH_UP": 1, "PATH_DOWN": 1}}}}
        return self.set(rail_slots=slots).survey([stuck_wait(8, 90)], paths)

    def wait_in_collective(self, seconds, name=""):
        """Also has eth0 send to ib0 of the host far."""
        age = seconds * SECOND
        latest = [{"age": age, "progress": "PROGRESS_RUNNING", "numbered": 1}]
        record = {"id": 0xABC, "name": name, "stalled": age, "latest_count": 1, "latest": latest}
        pace = {"peer_share": 100, "peer_host": name or "far", "peer_rail": name or "ib0"}
        activity = {"rail_count": 1, "rails": [pace], "collectives_count": 1}
        activity["collectives"] = [record | {"entered": [1]}]
        return self.set(header={"stuck_after": 10 * SECOND}, activities=[activity])

    def release(self):
        """Lets go of the lock, as a kill does."""
        if self._fd is not None:
            os.close(self._fd)
        self._fd = None
        return self


@pytest.fixture
def forge(job):
    """Makes forged files in the job's state directory: forge(job_id="x"), by header field."""
    made, numbers = [], itertools.count(1)

    def make(**header):
        made.append(Forged(job.state_dir, next(numbers), **header))
        return made[-1]

    yield make
    for each in made:
        each.release()
