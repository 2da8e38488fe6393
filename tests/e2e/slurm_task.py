"""A task for srun: one rank of a ring, which fails when its plugin does.

The ranks meet in the working directory. A link `signal.RANK` there names a signal for that rank.
"""

import os
import signal
import sys
import time
from pathlib import Path

from harness import BUILD, PLUGIN, KiB, until
from harness.rank import Rank

number, size = (int(os.environ[name]) for name in ("SLURM_PROCID", "SLURM_NTASKS"))
command = [BUILD / "tests/rank", PLUGIN, "12"]
rank = Rank(number, command, os.environ, None, Path(f"rank{number}.log")).init()

listener = rank.listen()
Path(f"new.{number}").write_bytes(listener.handle)
Path(f"new.{number}").rename(f"handle.{number}")
following = Path(f"handle.{(number + 1) % size}")
until(following.exists, "the next rank")
tx, rx = rank.connect(following.read_bytes()), listener.accept()
rx.wait_connected().stream(size=64 * KiB)
tx.wait_connected().stream(size=64 * KiB, after=rx).think(0.01, every=1)
rx.wait_more(4)
Path(f"running.{number}").touch()

order = Path(f"signal.{number}")
while not order.is_symlink():
    if tx.status().result or rx.status().result:
        rank.process.stdin.close()
        sys.exit(rank.process.wait() or 1)
    time.sleep(0.02)
rank.process.send_signal(signal.Signals[order.readlink().name])
rank.process.wait()
time.sleep(0.5)  # before Slurm hears of it, as while the kernel frees a large process's memory
sys.exit(1)
