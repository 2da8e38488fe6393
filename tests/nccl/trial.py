"""Tries the stand-in's kernels with a build of NCCL, over NCCL's own sockets and with no plugin.

Usage: trial.py RANK_PROGRAM. It fails if the stand-in does not know that build well enough.
"""

import sys
import tempfile
from pathlib import Path

from application import PROTOCOLS, Communicator, start
from harness import Job, KiB, MiB

OWN_SOCKETS = {"NCCL_NET_PLUGIN": "none", "NCCL_NET": "Socket"}
CHOICES = [{}, *({"NCCL_ALGO": "Ring", "NCCL_PROTO": protocol} for protocol in PROTOCOLS)]


def try_choice(job, program, choice):
    ranks = [start(job, program, env=OWN_SOCKETS | choice) for _ in range(2)]
    Communicator(ranks).wait_ready().all_reduce(4, 64 * KiB, 5 * MiB).exchange(0, MiB).destroy()


def main(program):
    for choice in CHOICES:
        with tempfile.TemporaryDirectory() as directory:
            job = Job(Path(directory))
            try:
                try_choice(job, program, choice)
            except BaseException:
                for rank in job.ranks:
                    rank.kill()
                    print(f"The log of {rank} with {choice}:\n{rank.log()}")
                raise
            job.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
