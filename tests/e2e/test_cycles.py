"""Load, init, connect, abort, finalize and unload, over and over, while traced and scraped."""

# ruff: noqa: F811 (a fixture is imported, and then named as an argument)
import contextlib
import os
import select
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import BUILD, PLUGIN, KiB, State, until
from harness.basics import PATIENCE
from scraping import serve  # noqa: F401
from tracing import events, lab  # noqa: F401

SANITIZED = bool(os.environ.get("SANITIZE"))

# Two batches fill the 64 series that communicators may have, and every cache.
BATCH = 40
WARM_UP = 2

HEAP_NOISE = 96 * KiB
# libfabric 1.17 loses an fi_info with each endpoint and each accepted socket, about 8 KiB a cycle.
# LeakSanitizer, and the run on 2.6, look for smaller leaks.
LOST_BY_LIBFABRIC_1 = 12 * KiB


def thread_names(pid):
    """Of those that are not just ending."""
    names = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            names.append((task / "comm").read_text().strip())
    return names


class Cycler:
    """Drives tests/host/cycles.c, and scrapes it all the while."""

    def __init__(self, process, state_dir, exporter):
        self.process = process
        self.state_dir = state_dir
        self.exporter = exporter
        self.counters = {}

    def state(self):
        (path,) = self.state_dir.iterdir()
        return State(path)

    def scrape(self):
        """Fails the test if a counter has fallen."""
        scrape = self.exporter.scrape()
        for name, labels, value in scrape.samples:
            if name.endswith(("_total", "_count", "_sum", "_bucket")):
                series = (name, *labels.items())
                assert value >= self.counters.get(series, 0), series
                self.counters[series] = value
        return scrape

    def ask(self, cycles):
        """Returns the size of the heap."""
        print(cycles, file=self.process.stdin, flush=True)

        def answered():
            return select.select([self.process.stdout], [], [], 0.1)[0] or not self.scrape()

        until(answered, f"{cycles} cycles")
        line = self.process.stdout.readline()
        assert line, f"the cycles ended with status {self.process.wait()}"
        return int(line)

    def run(self, batches):
        """The exporter hides a count that falls, so the state file's own are checked too."""
        before = {}
        for _ in range(batches):
            self.ask(BATCH)
            state = self.state()
            counts = {name: state.total(name) for name in ("sent_bytes", "received_messages")}
            assert all(counts[name] >= before[name] for name in before)
            before = counts

    def footprint(self):
        until(lambda: not self.state().live_comms, "the last communicator to go")
        process = Path(f"/proc/{self.process.pid}")
        heap = self.ask(0)
        threads = thread_names(self.process.pid)
        # The timer sleeps on where it was the one to end the last communicator.
        assert threads.count("railscope") <= 1
        series = [s for s in self.scrape().find() if s.labels.get("comm") != "overflow"]
        return SimpleNamespace(
            heap=heap,
            mappings=len((process / "maps").read_text().splitlines()),
            descriptors=len(os.listdir(process / "fd")),
            threads=len(threads) - threads.count("railscope"),
            files=os.listdir(self.state_dir) + os.listdir(process / "root/dev/shm"),
            series=len(series),
        )


def batches_for(abi, libfabric):
    """1,000 cycles where they are cheap. TEST_CYCLES asks for that many everywhere."""
    usual = BATCH if SANITIZED else 1000 if (abi, libfabric) == (12, 1) else 4 * BATCH
    return int(os.environ.get("TEST_CYCLES", usual)) // BATCH


# Before v11 an abort abandons its listeners, which then last for the connect timeout.
@pytest.mark.parametrize("abi, connect_timeout", [(12, "60s"), (8, "200ms")], ids=["v12", "v8"])
def test_cycles_leave_everything_flat(job, lab, serve, abi, connect_timeout):
    host = lab.host()
    lab.daemon(host)
    trace = lab.session(host)
    settings = [
        "RAILSCOPE_RAILS=lo,lo",
        f"RAILSCOPE_STATE_DIR={job.state_dir}",
        f"RAILSCOPE_CONNECT_TIMEOUT={connect_timeout}",
        "FI_TCP_MAX_RX_SIZE=256",  # or libfabric 2 spends the test's time on 16 MB for each rail
    ]
    process = lab.start(
        host,
        *("env", *settings, BUILD / "tests/cycles", PLUGIN, str(abi), "1"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    cycler = Cycler(process, job.state_dir, serve("--max-cpu=100"))
    cycler.run(WARM_UP)
    before = cycler.footprint()
    libfabric = cycler.state().libfabric_version >> 16
    batches = batches_for(abi, libfabric)
    cycler.run(batches)
    # A worker may outlast its communicator, until it knows that its peer is gone.
    until(lambda: cycler.footprint().descriptors <= before.descriptors, "descriptors to return")
    after = cycler.footprint()
    print(f"{batches * BATCH} cycles: {before} became {after}")

    for name in ("threads", "files", "series"):
        assert getattr(after, name) == getattr(before, name), name
    if not SANITIZED:
        lost = LOST_BY_LIBFABRIC_1 * batches * BATCH if libfabric == 1 else 0
        assert after.heap <= before.heap + lost + HEAP_NOISE
        assert after.mappings <= before.mappings + 16  # the C library's arenas and stacks
    scrape = cycler.scrape()
    assert scrape.total("comm_received_bytes_total") > 0
    for gauge in ("comm_connections", "rail_paths", "process_registered_bytes"):
        assert scrape.find(gauge) and scrape.total(gauge) == 0, gauge

    process.stdin.close()
    assert process.wait(PATIENCE) == 0
    lab.end_session(host)
    aborted_in = {e["from"] for e in events(trace, "conn_stage") if e["to"] == "closing"}
    print(f"aborted in {sorted(aborted_in)}")
    assert aborted_in >= {"listening", "probe", "conn_resp_pending", "recv_conn", "connected"}
