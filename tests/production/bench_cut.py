"""`make bench-production`: what a silent cut costs on EFA, and what a rail pins. RUNS=N cuts."""

import os
import statistics
import time

from harness import KiB, MiB, link, until
from test_efa_traffic import BOTH, each_fabric

RUNS = int(os.environ.get("RUNS", "9"))
PHASE_SECONDS = 1
WINDOW, SIZE = 8, 512 * KiB


def longest_gap_ms(stream):
    time.sleep(PHASE_SECONDS)
    stream.wait_more(1)
    return 1000 * stream.rx.longest_gap()


def spread(values):
    return f"{statistics.median(values):.0f} ms ({min(values):.0f} to {max(values):.0f})"


@each_fabric
def test_stall_and_pinned_memory(job, cluster, libfabric, provider):
    hosts = cluster.hosts(libfabric=libfabric)
    cluster.set(mbit=2000)
    a, b = job.spawn(hosts, provider=provider)
    stream = link(a, b).stream(None, SIZE, window=WINDOW, gpu=not provider)
    healthy, cut = [], []
    for run in range(RUNS):
        nic = hosts[run % 2].efa[run // 2 % 2]
        stream.wait_traffic(BOTH, 16 * MiB).rx.longest_gap()
        healthy.append(longest_gap_ms(stream))
        nic.cut()
        # Until the NIC has reported its failures too.
        cut.append(max(longest_gap_ms(stream) for _ in range(3)))
        nic.heal()
        until(lambda: not a.state().find("paths", state="down"), "the path to return")
    stream.finish()

    pinned = max(nic.pinned_peak() for nic in cluster.nics) - (WINDOW * SIZE if provider else 0)
    print(
        f"\nlibfabric {libfabric} {provider or 'efa-direct':10}: longest gap {spread(cut)} at a "
        f"cut, and {spread(healthy)} just before; a rail pins {pinned / MiB:.1f} MiB"
    )
