"""make bench-job: `why` and `top` on 512 simulated hosts of 8 ranks, against a bare download."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import BUILD, RAILSCOPE, Network
from many_hosts import PORT, serving

HOSTS, RANKS, CULPRIT, RUNS = 512, 4096, 2741, 5


def measure(command, output):
    """Its seconds, and its peak memory in MB."""
    began = time.monotonic()
    with output.open("w") as out:
        _, _, usage = os.wait4(subprocess.Popen(command, stdout=out).pid, 0)
    return time.monotonic() - began, usage.ru_maxrss * 1024 / 1e6


def report(host, directory, hosts):
    urls = [f"http://{name}:{PORT}/evidence" for name in hosts.split(",")]
    commands = {
        "download": ["curl", "-s", "--noproxy", "*", "-Z", "--no-progress-meter", *urls],
        "why": [RAILSCOPE, "why", "--json", "--job", "4711", "--hosts", hosts],
        "top": [RAILSCOPE, "top", "--job", "4711", "--hosts", hosts],
    }
    runs = [
        {
            name: measure([*host.prefix, *words], directory / name)
            for name, words in commands.items()
        }
        for _ in range(RUNS)
    ]
    for name in commands:
        seconds = sorted(run[name][0] for run in runs)
        ratio = statistics.median(run[name][0] / run["download"][0] for run in runs)
        memory = max(run[name][1] for run in runs)
        print(f"{name}: {seconds[0]:.2f} to {seconds[-1]:.2f} s, {ratio:.1f}x, {memory:.0f} MB")
    print(f"{(directory / 'download').stat().st_size / RANKS / 1024:.1f} KiB a rank")
    print(json.loads((directory / "why").read_text())["summary"])


def main():
    network = Network()
    try:
        with tempfile.TemporaryDirectory() as name:
            host, directory = network.host(), Path(name)
            writer = BUILD / "tests/fleet-write"
            with serving(host, writer, directory / "hosts", HOSTS, CULPRIT) as hosts:
                report(host, directory, hosts)
    finally:
        network.close()


if __name__ == "__main__":
    main()
