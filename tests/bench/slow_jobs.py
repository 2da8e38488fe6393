"""make bench-slow-jobs [RUNS=100]: how often `why` is right about real ranks, from ten seconds.

Each trial has four hosts in namespaces, and halves one speed. The seed picks the culprit.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness import Job, Network
from tracing import ranks_of, why
from training import MBIT, shape, slow_both_ways, train

KINDS = ["healthy", "late rank", "slow link"]
SIDE_BY_SIDE = 3
COMPUTE = 0.2


def plant(kind, training, nics, culprit):
    for place, nic in enumerate(nics):
        training.compute(place, COMPUTE * (2 if (kind, place) == ("late rank", culprit) else 1))
        slow_both_ways(nic, MBIT / 2 if (kind, place) == ("slow link", culprit) else 4 * MBIT)
        if (kind, place) != ("slow link", culprit):
            shape(nic, MBIT)


def is_right(kind, report, culprit):
    if kind == "healthy" or len(report.slowdowns) != 1:
        return kind == "healthy" and report.verdict == "healthy"
    (found,) = report.slowdowns
    cause = "late_rank" if kind == "late rank" else "slow_rail"
    return (found.cause, ranks_of(found.culprits), found.other_end) == (cause, [culprit], None)


def run(job, network, runs):
    kinds = KINDS * SIDE_BY_SIDE
    hosts = network.hosts(4, rails=len(kinds))
    jobs = [train(job, hosts, f"rail{i}", compute=COMPUTE, job_id=i) for i in range(len(kinds))]
    draw, right, trials = random.Random(1), Counter(), Counter()
    while trials["healthy"] < runs:
        culprits = [draw.randrange(len(hosts)) for _ in kinds]
        for i, kind in enumerate(kinds):
            plant(kind, jobs[i], [host[f"rail{i}"] for host in hosts], culprits[i])
        time.sleep(11.3)  # ten whole seconds, and the survey that follows them
        for i, kind in enumerate(kinds):
            report = why("--job", str(i), job.state_dir)
            trials[kind] += 1
            right[kind] += is_right(kind, report, culprits[i])
            if not is_right(kind, report, culprits[i]):
                print(f"{kind}, culprit {culprits[i]}: {report.text}")
    for kind in KINDS:
        print(f"{kind}: {right[kind]} of {trials[kind]} right")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        network, job = Network(), Job(Path(directory))
        try:
            run(job, network, int(sys.argv[1]) if len(sys.argv) > 1 else 100)
        finally:
            job.close()
            network.close()
