"""What a scrape costs the exporter, and what it costs a job.

make test-build && /usr/bin/python3 tests/bench/scrape.py
"""

import contextlib
import itertools
import os
import re
import statistics
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

from forged import Forged  # noqa: E402
from harness import Job, Link, MiB, link, until  # noqa: E402
from scraping import Exporter, get  # noqa: E402

PROCESSES = 8
CONNECTIONS = 4000
SCRAPES = 50
WINDOWS = 200
WINDOW_SECONDS = 0.1


def start_exporter(stack, state_dir):
    """With no limit on its work, so that no answer is a repeat."""
    exporter = Exporter(state_dir, state_dir.with_suffix(".log"), "--max-cpu=100")
    stack.callback(exporter.stop)
    return exporter.wait_listening()


def start_job(stack):
    job = Job(Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))))
    stack.callback(job.close)
    return job


def timed_scrape(exporter):
    """As Prometheus asks: with gzip. The time includes connecting, and Python's own."""
    request = urllib.request.Request(f"{exporter.url}/metrics", headers={"Accept-Encoding": "gzip"})
    began = time.perf_counter()
    get(request)
    return time.perf_counter() - began


def peak_megabytes(exporter):
    status = Path(f"/proc/{exporter.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


def cpu_seconds(exporter):
    return int(Path(f"/proc/{exporter.process.pid}/schedstat").read_text().split()[0]) / 1e9


def connect_all(ranks):
    """Each rank sends to every other, and has CONNECTIONS ends in all."""
    listeners = [rank.listen() for rank in ranks]
    for number, sender in enumerate(ranks):
        others = listeners[number + 1 :] + listeners[:number]
        chosen = itertools.islice(itertools.cycle(others), CONNECTIONS // 2)
        while batch := list(itertools.islice(chosen, 50)):
            for pair in [Link(sender.connect(each.handle), each.accept()) for each in batch]:
                pair.wait_connected()


def clone_tenfold(stack, ranks, directory):
    """Locked copies of the real files under new ids, which the exporter takes for live ones."""
    directory.mkdir()
    for process, rank in enumerate(ranks * 10, 1):
        clone = Forged(directory, process)
        stack.callback(clone.release)
        clone.path.write_bytes(rank.state_path.read_bytes())
        clone.set(header={"self": {"process": process}, "heartbeat": time.time_ns() + 10**12})
    return directory


def measure_exporter(stack):
    job = start_job(stack)
    ranks = job.spawn(PROCESSES)
    connect_all(ranks)
    few = start_exporter(stack, job.state_dir)
    many = start_exporter(stack, clone_tenfold(stack, ranks, job.directory / "clones"))
    times = {few: [], many: []}
    cpu_before = {exporter: cpu_seconds(exporter) for exporter in times}
    for _ in range(SCRAPES):
        for exporter, taken in times.items():
            taken.append(timed_scrape(exporter))
        time.sleep(0.1)
    for exporter, processes in ((few, PROCESSES), (many, 10 * PROCESSES)):
        cpu = (cpu_seconds(exporter) - cpu_before[exporter]) / SCRAPES
        scrape = exporter.scrape()
        assert scrape.total("comm_connections", stage="connected") == processes * CONNECTIONS
        print(
            f"{processes} processes of {CONNECTIONS} connections: {len(scrape.samples)} series, "
            f"median {statistics.median(times[exporter]) * 1e3:.1f} ms, "
            f"slowest {max(times[exporter]) * 1e3:.1f} ms, CPU {cpu * 1e3:.1f} ms, "
            f"peak {peak_megabytes(exporter):.1f} MB"
        )
    print("  target for the first: under 20 ms and 20 MB")
    ratio = statistics.median(b / a for a, b in zip(times[few], times[many], strict=True))
    memory = peak_megabytes(many) / peak_megabytes(few)
    print(f"Ten times the processes: {ratio:.1f}x the time, {memory:.1f}x the memory; target 10x")


def message_rate(pair, exporter):
    """Over one window, in the middle of which `exporter`, if there is one, is scraped."""
    began, before = time.perf_counter(), pair.rx.status().done
    time.sleep(WINDOW_SECONDS / 2)
    took = timed_scrape(exporter) if exporter else 0
    time.sleep(max(0, WINDOW_SECONDS / 2 - took))
    return (pair.rx.status().done - before) / (time.perf_counter() - began)


def measure_job(stack, size):
    job = start_job(stack)
    pair = link(*job.spawn(2)).stream(size=size)
    exporter = start_exporter(stack, job.state_dir)
    until(lambda: pair.rx.status().done > 1000, "the job to warm up")
    ratios = []
    for window in range(WINDOWS):
        order = (exporter, None) if window % 2 else (None, exporter)
        rates = {scraped: message_rate(pair, scraped) for scraped in order}
        ratios.append(rates[exporter] / rates[None])
    margin = 2 * statistics.stdev(ratios) / len(ratios) ** 0.5
    print(
        f"{size}-byte messages, scraped every {WINDOW_SECONDS} s against not at all: "
        f"{statistics.geometric_mean(ratios):.3f} +- {margin:.3f} of the rate; target 1"
    )


def main():
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    with contextlib.ExitStack() as stack:
        measure_exporter(stack)
    for size in (8, MiB):
        with contextlib.ExitStack() as stack:
            measure_job(stack, size)


if __name__ == "__main__":
    main()
