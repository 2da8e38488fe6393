"""What communicators cost, and what they cost each other: `make bench-sharing`."""

import functools
import random
import statistics
import subprocess
import tempfile
import time

from harness import BUILD, PLUGIN, KiB, MiB, communicators, environment, transfer_on_each
from measuring import longest_stall_ms, main, new_job, new_job_and_network
from scenarios import SharedWorker

WORKERS = 4
IDLE_SECONDS = 5


def idle_costs(count):
    with new_job() as job:
        ranks = job.start(), job.start()
        transfer_on_each(communicators(*ranks, range(1, count + 1)), 4, 256 * KiB, window=1)
        for rank in ranks:
            rank.stop_polling()
        time.sleep(2)

        def reading():
            probes = sum(rank.state().probes() for rank in ranks)
            return probes, sum(rank.cpu_seconds() for rank in ranks), time.monotonic()

        before = reading()
        time.sleep(IDLE_SECONDS)
        probes, cpu, seconds = (now - then for now, then in zip(reading(), before, strict=True))
        return {
            "descriptors": max(rank.descriptors() for rank in ranks),
            "endpoints (listening ports)": max(rank.listening_ports() for rank in ranks),
            "probes a second": probes / seconds / len(ranks),
            "idle CPU (% of a core)": 100 * cpu / seconds / len(ranks),
        }


def footprint():
    """A process with 100 communicators against one with 1, on four loopback rails."""
    one, many = idle_costs(1), idle_costs(100)
    figures = {}
    for name in one:
        figures[f"{name}: 1 communicator"] = one[name]
        figures[f"{name}: 100 communicators"] = many[name]
        figures[f"{name}: ratio"] = many[name] / one[name]
    return figures


def timed(*arguments, rails):
    """The figures that tests/bench/communicators.c prints."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as state_dir:
        printed = subprocess.check_output(
            [BUILD / "tests/communicators", PLUGIN, *map(str, arguments)],
            env=environment(rails=rails, state_dir=state_dir, trace="off"),
        )
    return [float(line) for line in printed.splitlines()]


def further():
    """From init to a connection each way between two processes, on four loopback rails."""
    ms = [ns / 1e6 for ns in timed("join", 100, rails="lo,lo,lo,lo")]
    return {
        "the first communicator (ms)": ms[0],
        f"the 2nd to the {WORKERS}th, median (ms)": statistics.median(ms[1:WORKERS]),
        "each further one, median (ms)": statistics.median(ms[WORKERS:]),
        "each further one, 90th percentile (ms)": statistics.quantiles(ms[WORKERS:], n=10)[-1],
    }


def threads():
    """Two busy communicators, each with both ends of a loopback connection on one thread."""
    figures = {}
    for size, unit, scale in (
        (8, "8 B, thousand messages/s", 1e-3),
        (MiB, "1 MiB, GB/s", MiB / 1e9),
    ):
        modes = random.sample(["threads", "processes"], 2)
        rates = {mode: timed(mode, size, 2000, rails="lo") for mode in modes}
        alone = statistics.mean(rates["processes"])
        figures[f"{unit}: in a process each"] = scale * alone
        figures[f"{unit}: on two threads"] = scale * statistics.mean(rates["threads"])
        figures[f"{unit}: the slower thread's ratio"] = min(rates["threads"]) / alone
    return figures


def abort():
    """The longest stall of three communicators while a fourth aborts its connections."""
    with new_job_and_network() as (job, network):
        shared = SharedWorker(job, network, mbit=1000, size=64 * KiB)
        figures = {"with no fourth communicator (ms)": longest_stall_ms(shared.links)}
        for connections in (1, 128):
            for first, who in (("rx", "receiver"), ("tx", "sender")):
                victim = shared.add_victim(connections)
                abort_victim = functools.partial(shared.abort, victim, first)
                name = f"{connections} to abort, at the {who}"
                figures[f"{name}: before (ms)"] = longest_stall_ms(shared.links)
                figures[f"{name}: during (ms)"] = longest_stall_ms(shared.links, abort_victim)
        for each in shared.links:
            each.finish()
        figures["failovers"] = sum(rank.state().total("failovers") for rank in job.ranks)
        return figures


if __name__ == "__main__":
    main(__doc__, footprint, further, threads, abort)
