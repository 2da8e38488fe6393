"""Ranks that compute and then all-reduce round a ring, step after step, as a training job does."""

from harness import KiB, ring

# A message takes 26 ms on such a link, which dwarfs what a busy machine adds.
MBIT = 20
MESSAGE = 64 * KiB


def shape(nic, mbit):
    """With a burst far below a message, so that a pause saves nothing up."""
    tbf = ["tbf", "rate", f"{mbit}mbit", "burst", "8kb", "latency", "200ms"]
    nic.host.run("tc", "qdisc", "replace", "dev", nic.name, "root", *tbf)


def slow_both_ways(nic, mbit):
    shape(nic, mbit)
    tbf = ["tbf", "rate", f"{mbit}mbit", "burst", "8kb", "latency", "200ms"]
    nic.host.network.switch.run("tc", "qdisc", "replace", "dev", nic.port, "root", *tbf)


class Training:
    def __init__(self, ranks, compute=0.2):
        self.ranks = ranks
        self.links = ring(ranks, size=MESSAGE)
        for place in range(len(ranks)):
            self.compute(place, compute)

    def compute(self, place, seconds):
        self.links[place].tx.think(seconds, every=2 * (len(self.ranks) - 1))


def train(job, hosts, rail, *, compute=0.2, **settings):
    """One rank on each host, over the interface of that name, which is shaped."""
    for host in hosts:
        shape(host[rail], MBIT)
    ranks = [job.rank(host, rails=rail, rank=rank, **settings) for rank, host in enumerate(hosts)]
    return Training(ranks, compute)
