"""What reading a trace costs, in time against babeltrace2 and in memory.

make test-build && /usr/bin/python3 tests/bench/trace_reading.py
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

from harness import BUILD, RAILSCOPE, Network, environment  # noqa: E402
from tracing import PROVIDER, Lab  # noqa: E402

ROUNDS = 7
RANKS = 16
BASELINE = ["babeltrace2", "--output-format=dummy"]
READERS = {
    "why": [RAILSCOPE, "why"],
    "trace show": [RAILSCOPE, "trace", "show"],
    "trace export": [RAILSCOPE, "trace", "export"],
}
SIZES = [(100_000, 64), (1_000_000, 64), (4_000_000, 64), (1_000_000, 6400)]


def write_trace(lab, host, events, connections):
    """The channel blocks the writer when it is full, so that no event is lost."""
    trace = lab.session(host, channel=["--blocking-timeout=inf"])
    writer = [BUILD / "tests/trace-writer", PROVIDER]
    subprocess.run(
        [*host.prefix, *writer, *map(str, (RANKS, connections, events))],
        env=environment({"LTTNG_UST_ALLOW_BLOCKING": 1}),
        check=True,
    )
    lab.end_session(host)
    return trace.rename(trace.with_name(f"{events}-{connections}"))


def seconds(command):
    start = time.perf_counter()
    status = subprocess.run(command, stdout=subprocess.DEVNULL).returncode
    assert status in (0, 1), command
    return time.perf_counter() - start


def peak_megabytes(command):
    """Sampled, because a child's ru_maxrss counts the Python that it was forked from."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        with contextlib.suppress(OSError, IndexError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = int(status.split("VmHWM:")[1].split()[0])
        time.sleep(0.001)
    return peak / 1024


def report_time(trace):
    print(f"A million events: medians of {ROUNDS} rounds, each paired with a run of babeltrace2")
    for name, command in READERS.items():
        pairs = [(seconds([*BASELINE, trace]), seconds([*command, trace])) for _ in range(ROUNDS)]
        theirs, ours = (statistics.median(column) for column in zip(*pairs, strict=True))
        ratio = statistics.median(mine / base for base, mine in pairs)
        print(f"  {name:13} {ours:.2f} s against {theirs:.2f} s: {ratio:.2f} times (target: 2)")


def report_memory(traces):
    print(f"\nPeak resident MiB\n{'events':>10}{'connections':>13}", end="")
    print("".join(f"{name:>14}" for name in ["babeltrace2", *READERS]))
    for (events, connections), trace in traces.items():
        peaks = [peak_megabytes([*command, trace]) for command in [BASELINE, *READERS.values()]]
        print(f"{events:10,}{connections:13,}" + "".join(f"{peak:14.1f}" for peak in peaks))


def main():
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        network = stack.enter_context(contextlib.closing(Network()))
        lab = stack.enter_context(contextlib.closing(Lab(network, directory)))
        host = lab.host()
        lab.daemon(host)
        traces = {size: write_trace(lab, host, *size) for size in SIZES}
        report_time(traces[1_000_000, 64])
        report_memory(traces)
    print(f"\nLoad average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
