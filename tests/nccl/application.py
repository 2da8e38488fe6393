"""Drives tests/nccl/rank.c: processes that know only NCCL, which loads the plugin by itself."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor

from harness import PLUGIN, Rank, Result, environment, until

IN_PROGRESS = 7
PROTOCOLS = ["Simple", "LL", "LL128"]

_messages = itertools.count(1, 16)  # a collective takes a number for each rank


def start(job, program, host=None, *, env=None, **settings):
    """Starts a rank that NCCL takes for a host of its own. Settings are as for environment().

    Without a host it has four loopback rails; on one, it finds its rails by itself.
    """
    number = len(job.ranks)
    inherited = {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH")} | getattr(host, "env", {})
    libraries = [str(PLUGIN.parent), inherited["LD_LIBRARY_PATH"]]
    nccl = {
        "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
        "NCCL_NET_PLUGIN": "railscope",
        "NCCL_NET": "Railscope",
        "NCCL_HOSTID": f"host{number}",
        "NCCL_SOCKET_IFNAME": host.nics[0].name if host else "lo",
        "NCCL_DEBUG": "INFO",
        "NCCL_DEBUG_SUBSYS": "INIT,NET,REG",
    }
    defaults = {
        "rails": None if host else "lo,lo,lo,lo",
        "state_dir": job.state_dir,
        "job_id": "test",
        "rank": number,
        "trace": "off",
    }
    command = [*(host.prefix if host else []), program]
    env = environment(inherited | nccl | (env or {}), **defaults | settings)
    job.ranks.append(Rank(number, command, env, job.state_dir, job.directory / f"rank{number}.log"))
    return job.ranks[-1]


class Communicator:
    """Calls return once NCCL has them, unless they say that they wait.

    `slot` tells it from the others in the same processes. The options are `blocking`, `share`
    (splits share its resources) and `register` (each buffer goes through ncclCommRegister).
    """

    def __init__(self, ranks, slot=0, *, exists=False, **options):
        self.ranks = ranks
        self.slot = slot
        if not exists:
            arguments = {"id": ranks[0].ask("new_id").id, "size": len(ranks), **options}
            self._each(lambda rank: self._ask(rank, "init", rank=ranks.index(rank), **arguments))

    def _ask(self, process, command, /, **arguments):
        return process.ask(command, comm=self.slot, **arguments)

    def _child(self, ranks, slot, replies):
        """`replies` has what NCCL made of each rank's place."""
        places = [(replies[rank].rank, replies[rank].size) for rank in ranks]
        assert places == [(place, len(ranks)) for place in range(len(ranks))]
        return Communicator(ranks, slot, exists=True)

    def split(self, groups, slot):
        """Waits for a communicator for each group of ranks, and returns them."""
        colors = {rank: color for color, group in enumerate(groups) for rank in group}
        replies = self._each(lambda rank: self._ask(rank, "split", child=slot, color=colors[rank]))
        by_rank = dict(zip(self.ranks, replies, strict=True))
        return [self._child(group, slot, by_rank) for group in groups]

    def shrink(self, without, slot, *, abort=False):
        """Waits for a communicator of all but one rank, which takes no part, and returns it."""
        others = [rank for rank in self.ranks if rank is not without]
        arguments = {"child": slot, "without": self.ranks.index(without), "abort": abort}
        replies = self._each(lambda rank: self._ask(rank, "shrink", **arguments), others)
        return self._child(others, slot, dict(zip(others, replies, strict=True)))

    def _each(self, action, ranks=None):
        with ThreadPoolExecutor(len(self.ranks)) as pool:
            return list(pool.map(action, ranks or self.ranks))

    def status(self, rank):
        """`result` is NCCL's asynchronous error, and `idle` says that the stream has no work."""
        return self._ask(rank, "status")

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

    def wait_idle(self):
        return self._until(lambda status: status.idle, "the streams to finish", None)

    def wait_error(self, rank):
        until(lambda: self.status(rank).result not in (Result.OK, IN_PROGRESS), "an error")
        return Result(self.status(rank).result)

    def post(self, messages, ranks=None):
        """Has these ranks post their side of the messages, as one group each."""

        def post_side(rank):
            transfers = [
                {"send": rank is sender, "peer": peer, "size": size, "message": number}
                for sender, receiver, size, number in messages
                if rank in (sender, receiver)
                for peer in [self.ranks.index(receiver if rank is sender else sender)]
            ]
            self._ask(rank, "transfer", transfers=transfers)

        self._each(post_side, ranks)
        return self

    def collective(self, name, size, ranks=None, gpu_ms=None):
        """`gpu_ms` has, by rank, for how long its GPU is busy before."""
        number, busy = next(_messages), (gpu_ms or {}).get

        def call(rank):
            self._ask(rank, name, size=size, message=number, gpu_ms=busy(rank, 0))

        self._each(call, ranks)
        return self

    def finish(self):
        """Waits for everything posted, and checks every byte of it."""
        self.wait_idle()
        wrong = self._each(lambda rank: self._ask(rank, "verify").wrong)
        assert not any(wrong), f"wrong data, by rank: {wrong}"
        return self

    def all_reduce(self, *sizes):
        """Sums this many bytes, for each size in turn. Waits, and verifies them."""
        for size in sizes:
            self.collective("all_reduce", size).finish()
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
        self._each(lambda rank: self._ask(rank, "end", abort=False))

    def abort(self, ranks=None):
        self._each(lambda rank: self._ask(rank, "end", abort=True), ranks)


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


def warnings(rank):
    return rank.lines("NCCL WARN NET/Railscope")


def wait_all_closed(exporter):
    """Waits until the plugin holds nothing for NCCL in any rank, and returns that scrape."""
    held = ["comm_connections", "process_registered_bytes", "comm_requests_in_flight"]

    def closed(scrape):
        assert all(scrape.find(metric) for metric in held)
        return not any(scrape.total(metric) for metric in held)

    return exporter.scrape_when(closed, "everything to be closed")
