"""Jobs that a test checks and a benchmark measures."""

from harness import KiB, MiB, communicators, link


class Incast:
    """16 ranks stream to one, over two rails of 200 Mbit/s behind queues of 128 KiB.

    With jumbo frames a queue holds less than one frame for each sender, so TCP often has to wait
    for its retransmission timer. At an MTU of 1,500 it seldom does.
    """

    SENDERS = 16

    def __init__(self, job, network):
        near, self.router, far = network.routed_hosts(2, mbit=200, queue_bytes=128 * KiB, mtu=9000)
        self.ranks = job.spawn([far, *[near] * self.SENDERS])
        self.receiver, *self.senders = self.ranks
        self.links = [link(sender, self.receiver) for sender in self.senders]
        for sender in self.senders:
            sender.wait_rails({"rail0", "rail1"})
        for each in self.links:
            each.stream(size=MiB)

    def finish(self):
        """Ends the streams together, and returns the bytes that arrived."""
        for each in self.links:
            each.rx.end_at(each.tx.end_at(each.rx.end_at()))
        return sum(each.finish() for each in self.links)

    def total(self, counter):
        return sum(rank.state().total(counter) for rank in self.ranks)


class Bystander:
    """Rank `a` streams to `b` and to `c`. A test then kills `doomed`, which is a NIC of `b`.

    The socket buffers are smaller than a stripe, so libfabric itself holds the writes that the
    dead NIC does not take.
    """

    RAILS = frozenset({"rail0", "rail1"})

    def __init__(self, job, network, mbit):
        hosts = network.hosts(3, rails=len(self.RAILS), mbit=mbit)
        for host in hosts:
            host.limit_socket_buffers(32 * KiB)
        self.a, self.b, self.c = job.spawn(hosts)
        self.doomed = hosts[1]["rail1"]
        self.to_b, self.to_c = link(self.a, self.b), link(self.a, self.c)
        for each in (self.to_b, self.to_c):
            each.rx.rank.wait_rails(self.RAILS)
            each.stream(size=256 * KiB)
        self.to_b.wait_more(8)
        self.to_c.wait_more(8)


class SharedWorker:
    """Three communicators stream between two ranks that have one worker each."""

    COMMS = (1, 2, 3)

    def __init__(self, job, network, mbit, size):
        hosts = network.hosts(rails=2, mbit=mbit)
        self.a, self.b = (job.start(host, workers=1) for host in hosts)
        self.links = [each.stream(size=size) for each in communicators(self.a, self.b, self.COMMS)]
        self._last_comm = max(self.COMMS)

    def add_victim(self, connections=1):
        """The links of a further communicator, with writes in flight."""
        self._last_comm += 1
        victim = communicators(self.a, self.b, [self._last_comm])
        victim += [link(self.a, self.b) for _ in range(connections - 1)]
        for each in victim:
            each.stream(size=max(256 // connections, 8) * KiB)
        victim[-1].wait_more(4)
        return victim

    def abort(self, victim, first):
        """Ends `first`, "tx" or "rx", abort as NCCL does; the others follow upon their error."""
        leaders = [getattr(each, first) for each in victim]
        followers = [each.rx if first == "tx" else each.tx for each in victim]
        for end in leaders:
            end.close()
        leaders[0].rank.finalize(self._last_comm)
        result = followers[-1].wait_error()
        for end in followers:
            end.close()
        followers[0].rank.finalize(self._last_comm)
        return result


class OneNicEach:
    """Hosts on which each device has one NIC: device N has railN, and borrows the others.

    On an `isolated` fabric each rail is a network of its own. Otherwise every NIC reaches all.
    """

    def __init__(self, job, network, *, mbit, nics=4, hosts=2, isolated=True):
        self.job = job
        self.names = [f"rail{number}" for number in range(nics)]
        self.hosts = [network.host() for _ in range(hosts)]
        for host in self.hosts:
            for number, name in enumerate(self.names):
                host.add_nic(name, number if isolated else 0).shape(mbit)
            if not isolated:
                host.route_by_source()

    def spawn(self, **settings):
        """A rank on each host."""
        return self.job.spawn(self.hosts, rails=";".join(self.names), **settings)

    def link(self, sender, receiver, device=0):
        """Waits until every rail has a path at both ends."""
        made = link(sender, receiver, devices=(device, device))
        for rank in (sender, receiver):
            rank.wait_rails(self.names)
        return made
