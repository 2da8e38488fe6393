"""What the ranks hold, and whether it grows."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from harness import KiB, MiB


class Usage(NamedTuple):
    """The most that any rank holds of each."""

    heap: int
    resident: int
    descriptors: int
    threads: int

    @classmethod
    def of(cls, ranks):
        return cls.peak([cls._of_one(rank) for rank in ranks])

    @classmethod
    def _of_one(cls, rank):
        proc = Path(f"/proc/{rank.pid}")
        resident = int(re.search(r"RssAnon:\s*(\d+)", (proc / "status").read_text())[1]) * KiB
        return cls(rank.heap_bytes(), resident, rank.descriptors(), len(os.listdir(proc / "task")))

    @classmethod
    def peak(cls, usages):
        return cls(*map(max, zip(*usages, strict=True)))

    def __str__(self):
        return (
            f"heap {self.heap / MiB:.2f} MiB, resident {self.resident / MiB:.1f} MiB, "
            f"{self.descriptors} descriptors, {self.threads} threads"
        )

    def excess_over(self, before, **allowed):
        """The names of those that have grown by more than is allowed."""
        grown = {name: getattr(self, name) - getattr(before, name) for name in allowed}
        return [name for name in allowed if grown[name] > allowed[name]]


class Growth:
    """Compares two moments with no communicator, and the two halves of the time between."""

    # Under traffic, pools and sockets stand wherever the latest faults have left them.
    BUSY_MARGINS = {"heap": 0.1, "resident": 0.15, "descriptors": 0.5, "threads": 0}
    BUSY_SAMPLES_LEAST = 6
    IDLE_HEAP_MARGIN = 128 * KiB
    # libfabric 1.17 loses an fi_info with each endpoint and with each socket that it accepts. That
    # comes to 5 KiB a fault, and nothing the plugin does can free it. 2.6 loses nothing.
    LOST_PER_FAULT_BEFORE_2 = 8 * KiB

    def __init__(self, ranks):
        self._ranks = ranks
        self.idle = []
        self.busy = []

    def sample(self, samples):
        samples.append(Usage.of(self._ranks))
        return samples[-1]

    def halves(self):
        middle = len(self.busy) // 2
        return Usage.peak(self.busy[:middle]), Usage.peak(self.busy[middle:])

    def lines(self):
        yield f"idle, before:       {self.idle[0]}"
        if len(self.busy) >= self.BUSY_SAMPLES_LEAST:
            first, second = self.halves()
            yield f"busy, first half:   {first}"
            yield f"busy, second half:  {second}"
        yield f"idle, after:        {self.idle[-1]}"

    def leaks(self, faults):
        is_old = self._ranks[0].state().libfabric_version >> 16 < 2
        lost = faults * self.LOST_PER_FAULT_BEFORE_2 if is_old else 0
        heap = self.IDLE_HEAP_MARGIN + lost
        # If it was the timer that ended the last communicator, it sleeps on until the next init.
        # The reader of the NICs' counters is not waited for, and may be just about to end.
        found = self.idle[-1].excess_over(self.idle[0], heap=heap, descriptors=0, threads=2)
        if len(self.busy) >= self.BUSY_SAMPLES_LEAST:
            first, second = self.halves()
            allowed = {name: getattr(first, name) * by for name, by in self.BUSY_MARGINS.items()}
            allowed["heap"] += lost / 2
            allowed["resident"] += lost / 2
            found += [f"{name} under traffic" for name in second.excess_over(first, **allowed)]
        return found
