"""Drives tests/nccl/rank.c: processes that know only NCCL, which loads the plugin by itself."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor

from harness import PLUGIN, Rank, Result, environment, until

IN_PROGRESS = 7

_messages = itertools.count(1, 16)  # a collective takes a number for each rank


def start(job, program, host=None, *, env=None, **settings):
    """Starts a rank that NCCL takes for a host of its own. Settings are as for environment()."""
    number = len(job.ranks)
    libraries = [str(PLUGIN.parent), os.environ.get("LD_LIBRARY_PATH")]
    nccl = {
        "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
        "NCCL_NET_PLUGIN": "railscope",
        "NCCL_NET": "Railscope",
        "NCCL_HOSTID": f"host{number}",
        "NCCL_SOCKET_IFNAME": "rail0" if host else "lo",
        "NCCL_IB_DISABLE": 1,
        "NCCL_RAS_ENABLE": 0,
        "NCCL_DEBUG": "INFO",
        "NCCL_DEBUG_SUBSYS": "INIT,NET",
    }
    defaults = {
        "rails": ",".join(nic.name for nic in host.nics) if host else "lo,lo,lo,lo",
        "state_dir": job.state_dir,
        "job_id": "test",
        "rank": number,
        "trace": "off",
    }
    command = [*(host.prefix if host else []), program]
    env = environment(nccl | (env or {}), **defaults | settings)
    job.ranks.append(Rank(number, command, env, job.state_dir, job.directory / f"rank{number}.log"))
    return job.ranks[-1]


class Communicator:
    """Calls return once NCCL has them, unless they say that they wait."""

    def __init__(self, ranks, slot=0):
        self.ranks = ranks
        self.slot = slot
        unique = ranks[0].ask("new_id").id
        self._each(lambda rank: self._init(rank, unique))

    def _init(self, rank, unique):
        rank.ask("init", comm=self.slot, id=unique, rank=rank.number, size=len(self.ranks))

    def _each(self, action, ranks=None):
        with ThreadPoolExecutor(len(self.ranks)) as pool:
            return list(pool.map(action, ranks or self.ranks))

    def status(self, rank):
        """`result` is NCCL's asynchronous error, and `idle` says that the stream has no work."""
        return rank.ask("status", comm=self.slot)

    def _until(self, condition, what, ranks):
        def reached():
            statuses = [self.status(rank) for rank in ranks or self.ranks]
            for status in statuses:
                assert status.result in (Result.OK, IN_PROGRESS), Result(status.result).name
            return all(map(condition, statuses))

        until(reached, what)
        return self

    def wait_ready(self, ranks=None):
        """Waits until NCCL has made its connections and launched what it was given."""
        return self._until(lambda status: status.result == Result.OK, "NCCL to connect", ranks)

    def wait_error(self, rank):
        until(lambda: self.status(rank).result not in (Result.OK, IN_PROGRESS), "an error")
        return Result(self.status(rank).result)

    def post(self, messages, ranks=None):
        """Has these ranks post their side of the messages, as one group each."""

        def post_side(rank):
            transfers = [
                {"send": rank is sender, "peer": peer.number, "size": size, "message": number}
                for sender, receiver, size, number in messages
                if rank in (sender, receiver)
                for peer in [receiver if rank is sender else sender]
            ]
            rank.ask("transfer", comm=self.slot, transfers=transfers)

        self._each(post_side, ranks)
        return self

    def collective(self, name, size):
        number = next(_messages)
        self._each(lambda rank: rank.ask(name, comm=self.slot, size=size, message=number))
        return self

    def finish(self):
        """Waits for everything posted, and checks every byte of it."""
        self._until(lambda status: status.idle, "the streams to finish", None)
        wrong = self._each(lambda rank: rank.ask("verify", comm=self.slot).wrong)
        assert not any(wrong), f"wrong data, by rank: {wrong}"
        return self

    def exchange(self, *sizes):
        """Every rank sends a message of each size to every other. Waits, and verifies them."""
        return self.post(all_to_all(self.ranks, *sizes)).finish()

    def settle(self):
        """Waits until NCCL has collected each request, and so the plugin has counted it."""

        def busy(rank):
            return any(comm.requests_in_flight for comm in rank.state().comms)

        until(lambda: not any(map(busy, self.ranks)), "NCCL to collect its requests")
        return self

    def destroy(self):
        self._each(lambda rank: rank.ask("end", comm=self.slot, abort=False))

    def abort(self, ranks=None):
        self._each(lambda rank: rank.ask("end", comm=self.slot, abort=True), ranks)


def message(sender, receiver, size):
    return sender, receiver, size, next(_messages)


def all_to_all(ranks, *sizes):
    return [message(a, b, size) for size in sizes for a, b in itertools.permutations(ranks, 2)]


def to_next(ranks, size):
    return [message(a, b, size) for a, b in itertools.pairwise([*ranks, ranks[0]])]


def traffic(scrape, rank):
    """The payload bytes that the exporter says this rank has sent and received."""
    return tuple(
        scrape.total(f"comm_{way}_bytes_total", rank=str(rank.number))
        for way in ("sent", "received")
    )
