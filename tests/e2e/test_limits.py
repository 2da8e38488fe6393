"""Past a limit of the host, the error names it, and traffic that was flowing carries on.

tests/integration/test_limits.c has the plugin's own limits, and tests/verbs/test_pinning.c has
the one on registrations.
"""

import itertools
import os
import resource
from contextlib import contextmanager

import pytest
from harness import KiB, PluginError, Result, link, until

pytestmark = pytest.mark.no_sanitizer("thread")

EAGER, WRITTEN = 4 * KiB, 256 * KiB
RAILS = {"lo", "lo#1", "lo#2", "lo#3"}
PORT_RANGE = "/proc/sys/net/ipv4/ip_local_port_range"


@contextmanager
def descriptors_run_out(rank, limit=3):
    """Yields a pattern for the explanation. Below those in use, a close frees none either."""
    before = resource.prlimit(rank.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(rank.pid, resource.RLIMIT_NOFILE, (limit, before[1]))
    yield f"run out of file descriptors: its limit is {limit}\\. Raise that: `ulimit -n`"
    resource.prlimit(rank.pid, resource.RLIMIT_NOFILE, before)


@contextmanager
def only_port(host, port):
    """Yields a pattern for the explanation."""
    before = host.run("cat", PORT_RANGE)
    host.run("tee", PORT_RANGE, stdin=f"{port} {port}")
    yield f"run out of TCP ports in net.ipv4.ip_local_port_range, which is {port} to {port}. Widen"
    host.run("tee", PORT_RANGE, stdin=before)


def listening_ports(host):
    lines = host.run("ss", "--no-header", "--tcp", "--listening", "--numeric").splitlines()
    return {int(line.split()[3].rpartition(":")[2]) for line in lines}


def wait_warning(rank, pattern):
    return until(lambda: rank.warnings(pattern), f"{rank} to warn: {pattern}")


def flowing(sender, receiver, rails=frozenset(RAILS)):
    """A stream that has dialled all that it needs."""
    return link(sender, receiver).stream(size=WRITTEN, window=4).wait_traffic(rails, WRITTEN)


def expect_no_new_worker(rank, explanation):
    """A new communicator says why it has no endpoints of its own, and shares those of the first."""
    rank.init(0xBAD).listen().close()
    assert rank.warnings(f"cannot open rail .*{explanation}"), rank.warnings()
    assert rank.warnings("0xbad goes on with the endpoints of an earlier one")
    rank.finalize()


def abandon_a_receive(spare):
    """That revokes the writes to every rail."""
    spare.rx.stream(1, WRITTEN)
    until(lambda: spare.rx.status().posted, "the receive to be posted")
    spare.rx.deregister()


def connect_in_vain(short, listener, explanation, stream):
    """Returns the end that waits, while `stream` carries on."""
    waiting = short.connect(listener.handle)
    wait_warning(short, f"new peers and paths cannot connect.*{explanation}")
    expect_no_new_worker(short, explanation)
    stream.wait_more(10)
    assert not waiting.status().connected
    return waiting


def test_no_descriptor_to_dial_or_to_open_a_rail_with(job):
    short, old, new = job.spawn(3)
    stream = flowing(short, old)
    listener = new.listen()
    with descriptors_run_out(short) as explanation:
        waiting = connect_in_vain(short, listener, explanation, stream)
    listener.accept().wait_connected()
    waiting.wait_connected()
    stream.finish()
    assert len(short.warnings("new peers and paths")) == 1


def test_a_connect_that_times_out_for_want_of_descriptors_says_so(job):
    short, new = job.spawn(2, connect_timeout="300ms")
    short.listen()
    with descriptors_run_out(short) as explanation:
        assert short.connect(new.listen().handle).wait_error() == Result.REMOTE_ERROR
    assert short.warnings(f"connect_timeout.*{explanation}"), short.warnings()


def test_no_descriptor_to_accept_with(job):
    """libfabric reports nothing at all, and its listener stays readable."""
    short, old, new = job.spawn(3)
    stream = flowing(old, short)
    listener = short.listen()
    with descriptors_run_out(short) as explanation:
        waiting, accepted = new.connect(listener.handle), listener.accept()
        wait_warning(short, explanation)
        until(lambda: new.state().total("backpressure"), "the dial to be under way")
        stream.wait_more(10)
        assert not accepted.status().connected
    accepted.wait_connected()
    waiting.wait_connected()
    stream.finish()


def test_a_revocation_reopens_with_the_descriptors_that_it_frees(job):
    """On one rail, since with more the spare pairs may yet be dialled, and take them."""
    sender, short = job.spawn(2, rails="lo")
    stream, spare = flowing(sender, short, {"lo"}), link(sender, short)
    taken = {int(fd) for fd in os.listdir(f"/proc/{short.pid}/fd")}
    with descriptors_run_out(short, next(fd for fd in itertools.count() if fd not in taken)):
        abandon_a_receive(spare)
        stream.wait_more(20)
    stream.finish()


def test_a_revocation_that_cannot_reopen_holds_writes_until_it_can(job):
    sender, short = job.spawn(2)
    written, eager, spare = flowing(sender, short), link(sender, short), link(sender, short)
    with descriptors_run_out(short) as explanation:
        abandon_a_receive(spare)
        wait_warning(short, explanation)
        held_at = written.rx.status().done
        eager.transfer(100, EAGER)
        assert written.rx.status().done == held_at
        spare.rx.audit()
    written.wait_traffic(RAILS, WRITTEN).finish()


def test_no_port_to_dial_from_or_to_open_a_rail_on(job, network):
    here, there = network.hosts(rails=1)
    short, old, new = job.spawn([here, there, there])
    stream = flowing(short, old, {"rail0"})
    listener = new.listen()
    with only_port(here, min(listening_ports(here))) as explanation:
        connect_in_vain(short, listener, explanation, stream)
    listener.accept().wait_connected()
    stream.finish()


def test_a_revocation_keeps_off_its_old_port_until_the_sender_has_heard(job, network):
    """Until then the sender would write to it. No other port is free."""
    here, there = network.hosts(rails=1)
    short, sender = job.spawn([here, there])
    short.listen()
    before = listening_ports(here)
    kept, spare = link(sender, short), link(sender, short)
    (target,) = listening_ports(here) - before
    sender.suspend()
    with only_port(here, target) as explanation:
        abandon_a_receive(spare)
        errors = short.state().total("errors")
        until(lambda: short.state().total("errors") > errors + 5, "further tries to reopen")
        # Each try holds the port for an instant.
        until(lambda: target not in listening_ports(here), "the port to be left alone")
        wait_warning(short, explanation)
        sender.resume()
        until(lambda: target in listening_ports(here), "the target to reopen")
    kept.transfer(1, WRITTEN)


def test_the_providers_own_range_of_ports_is_named(job, network):
    ends = {"LOW": "5000", "HIGH": "5000"}
    env = {f"FI_{p}_PORT_{end}_RANGE": port for p in ("TCP", "NET") for end, port in ends.items()}
    rank = job.rank(network.host(rails=1), env=env)
    rank.listen()
    expect_no_new_worker(rank, "FI_TCP_PORT_HIGH_RANGE, which are 5000 to 5000, have run out")


def test_init_without_descriptors_says_so(job, network):
    rank = job.start(network.host(rails=1), rails="rail0")
    rank.start_polling()  # so it has loaded the plugin
    with descriptors_run_out(rank) as explanation, pytest.raises(PluginError):
        rank.init()
    assert rank.warnings(f"cannot start.*{explanation}"), rank.warnings()
