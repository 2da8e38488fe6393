"""The soak's ranks, and the communicators and connections that come and go among them."""

import itertools
from collections import Counter
from dataclasses import dataclass

from harness import KiB, Link, MiB, Result, link, until

# Around the limits of an eager message and of a stripe.
EDGES = [0, 1, 4 * KiB, 4 * KiB + 1, 64 * KiB - 1, 64 * KiB, 64 * KiB + 1, 256 * KiB]
STANDING_COMM = 1


@dataclass(eq=False)
class Flow:
    """A connection with an endless stream of verified messages."""

    link: Link
    comm: int

    def __str__(self):
        return f"{self.link.tx.rank} to {self.link.rx.rank} in communicator {self.comm}"


class Traffic:
    """A ring of flows lasts as long as the soak. The others, and their communicators, do not."""

    def __init__(self, ranks, dice):
        self.ranks = ranks
        self.dice = dice
        self.moved = Counter()
        self.comms = []
        self.ring = []
        self.flows = []
        self._comm_ids = itertools.count(STANDING_COMM)
        self._closed = []

    def begin(self):
        self._comm_ids = itertools.count(STANDING_COMM)
        comm = self.begin_comm()
        self.comms.clear()
        pairs = zip(self.ranks, [*self.ranks[1:], self.ranks[0]], strict=True)
        self.ring = [self._start(a, b, comm) for a, b in pairs]

    def end(self):
        self.end_all_but_ring()
        for flow in self.ring:
            self._finish(flow)
        self.ring.clear()
        for rank in self.ranks:
            rank.finalize(STANDING_COMM)
        self.forget_closed()
        self.wait_comms(0)

    def end_all_but_ring(self):
        while self.flows:
            self.finish_flow(self.flows[0])
        while self.comms:
            self.end_comm(self.comms[0])
        self.forget_closed()
        self.wait_comms(1)

    def wait_comms(self, count):
        """One that has ended stays until its peers have all that it owes them, or time is up."""
        for rank in self.ranks:
            until(lambda r=rank: r.state().live_comms == count, f"{rank}'s communicators to end")

    def wait_progress(self):
        for flow in self.ring + self.flows:
            flow.link.wait_more(2).audit()

    def _draw_sizes(self):
        largest = self.dice.choice([4 * KiB, 100 * KiB, MiB, MiB])
        drawn = [int(largest ** self.dice.random()) for _ in range(16)]
        sizes = [*drawn, largest, *(edge for edge in EDGES if edge <= largest)]
        self.dice.shuffle(sizes)
        return sizes

    def _start(self, sender, receiver, comm):
        made = link(sender, receiver, comm=comm)
        self.moved["connections"] += 1
        sizes = self._draw_sizes()
        made.stream(size=sizes, window=self.dice.choice([1, 2, 8]), tag=self.dice.randrange(4))
        return Flow(made, comm)

    def _finish(self, flow):
        flow.link.finish()
        flow.link.close()
        self._closed.append(flow.link)

    def open_flow(self):
        comm = self.dice.choice([STANDING_COMM, *self.comms])
        self.flows.append(self._start(*self.dice.sample(self.ranks, 2), comm))
        return self.flows[-1]

    def finish_flow(self, flow):
        self.flows.remove(flow)
        self._finish(flow)

    def abort_flow(self, flow, by_sender):
        """One end closes with work in flight, which the other must learn as an error."""
        ends = (flow.link.tx, flow.link.rx)
        quitter, other = ends if by_sender else reversed(ends)
        self.flows.remove(flow)
        quitter.close()
        assert other.wait_error() == Result.REMOTE_ERROR, f"{flow}: {other.status()}"
        other.close()
        self._closed.append(flow.link)

    def begin_comm(self):
        self.comms.append(next(self._comm_ids))
        self.moved["communicators"] += 1
        for rank in self.ranks:
            rank.init(self.comms[-1])
        return self.comms[-1]

    def end_comm(self, comm):
        """Whatever flows it still has are cut off, as ncclCommAbort does."""
        self.comms.remove(comm)
        for rank in self.dice.sample(self.ranks, len(self.ranks)):
            rank.finalize(comm)
        self._closed += [flow.link for flow in self.flows if flow.comm == comm]
        self.flows = [flow for flow in self.flows if flow.comm != comm]

    def forget_closed(self):
        """Until now their buffers were kept, poisoned, for a late write to spoil."""
        for closed in self._closed:
            closed.tx.forget()
            received = closed.rx.forget()
            self.moved.update(messages=received.done, bytes=received.bytes)
        self._closed.clear()
