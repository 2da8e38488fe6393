"""Drives tests/rank/rank.c. A call returns at once unless it says that it waits."""

import contextlib
import enum
import json
import os
import re
import select
import signal
import subprocess
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

from .basics import BUILD, PATIENCE, PLUGIN, MiB, environment, until
from .state import State

DEFAULT_COMM = 0xC0FFEE
_TCP_LISTEN = "0A"  # in /proc/net/tcp


class Result(enum.IntEnum):
    OK = 0
    CUDA_ERROR = 1
    SYSTEM_ERROR = 2
    INTERNAL_ERROR = 3
    INVALID_ARGUMENT = 4
    INVALID_USAGE = 5
    REMOTE_ERROR = 6


class PluginError(Exception):
    """The plugin returned an error that the test was not waiting for."""

    def __init__(self, rank, result):
        self.result = Result(result)
        super().__init__(f"{rank}: {self.result.name}: {rank.warnings()}")


class End:
    """A listener, or one end of a connection."""

    def __init__(self, rank, reply):
        self.rank = rank
        self.index = reply.end
        self.handle = bytes(getattr(reply, "handle", b""))
        self.limit = 0

    def _ask(self, command, **arguments):
        reply = self.rank.ask(command, end=self.index, **arguments)
        assert not getattr(reply, "corruption", ""), f"{self.rank}: {reply.corruption}"
        return reply

    def status(self):
        """connected, result, posted, done and bytes. Fails the test if data was ever wrong."""
        return self._ask("status")

    def _until(self, condition, what):
        until(lambda: condition(self.rank.checked(self.status())), f"{self.rank} {what}")
        return self

    def accept(self):
        """Starts to accept one connection from this listener."""
        return End(self.rank, self._ask("accept"))

    def stream(self, count=None, size=MiB, *, window=8, room=None, tag=0, after=None, gpu=False):
        """Starts to send, or to receive and verify, `count` messages; None means without end.

        `size` may be a list to cycle through, and `room` is the size of a receive's buffer.
        With `after`, another end of this rank, message n waits until that has finished n.
        `gpu` puts the buffers on the stand-in GPU.
        """
        sizes = [size] if isinstance(size, int) else list(size)
        self.limit = None if count is None else self.status().done + count
        self._ask(
            "stream",
            count=-1 if count is None else count,
            sizes=sizes,
            room=max(sizes) if room is None else room,
            window=window,
            tag=tag,
            gpu=int(gpu),
            after=after.index if after else -1,
        )
        return self

    def end_at(self, limit=0):
        """Ends the stream at message `limit`, or at the last one posted; returns which."""
        self.limit = max(limit, self._ask("limit", limit=limit).posted)
        return self.limit

    def wait_connected(self):
        return self._until(lambda status: status.connected, "to connect")

    def wait_done(self):
        return self._until(lambda status: status.done == self.limit, "to finish its stream")

    def wait_more(self, messages):
        goal = self.status().done + messages
        return self._until(lambda status: status.done >= goal, f"to move {messages} messages")

    def wait_error(self):
        return Result(until(lambda: self.status().result, f"{self.rank} to get an error"))

    def longest_gap(self):
        """The most seconds between two completions since the last call."""
        return self._ask("gap").ns / 1e9

    def retry(self):
        """Makes the call that failed once more, and returns what it gives this time."""
        return Result(self._ask("retry").result)

    def pause(self, paused=True):
        """Makes no more calls about this end, while the rank's other ends go on."""
        self._ask("pause", paused=int(paused))

    def think(self, seconds, every):
        """Waits this long before each of so many messages, as a rank computes between steps."""
        self._ask("think", ns=round(seconds * 1e9), every=every)

    def audit(self):
        """Fails the test if a completed or deregistered buffer has been written since."""
        self._ask("audit")

    def deregister(self):
        self.rank.checked(self._ask("deregister"))

    def close(self):
        """Deregisters and closes, whatever is in flight."""
        self.rank.checked(self._ask("close"))

    def forget(self):
        """Audits a closed end, frees its buffers and its place, and returns its last status."""
        return self._ask("forget")


class Rank:
    """One process. Calls that take `comm` use the latest communicator unless given an id."""

    def __init__(self, number, command, env, state_dir, log_path):
        self.number = number
        self.state_dir = state_dir
        self.log_path = log_path
        self.killed = False
        self._comms = {}
        with log_path.open("ab") as log:
            self.process = subprocess.Popen(
                command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )
        self.pid = self.process.pid

    def __str__(self):
        return f"rank {self.number}"

    def ask(self, command, **arguments):
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps({"do": command, **arguments}).encode() + b"\n")
            self.process.stdin.flush()
        ready, _, _ = select.select([self.process.stdout], [], [], PATIENCE)
        assert ready, f"{self} hangs in {command}"
        line = self.process.stdout.readline()
        assert line, f"{self} ended with status {self.process.wait()} in {command}"
        return SimpleNamespace(**json.loads(line))

    def checked(self, reply):
        if reply.result:
            raise PluginError(self, reply.result)
        return reply

    def init(self, comm=DEFAULT_COMM, *, name=None, size=1, traffic_class=None):
        """Makes a communicator. With `name`, it is announced through the profiler hook too."""
        signed = comm - (comm >> 63 << 64)
        reply = self.checked(self.ask("init", id=signed, traffic_class=traffic_class))
        self._comms[comm] = self._comms[None] = reply.comm
        if name is not None:
            self.checked(self.ask("name", id=signed, name=name, rank=self.number, size=size))
        return self

    def finalize(self, comm=None):
        self.checked(self.ask("finalize", comm=self._comms[comm]))

    def devices(self):
        listed = self.checked(self.ask("devices", comm=self._comms[None])).devices
        return [SimpleNamespace(**device) for device in listed]

    def listen(self, device=0, comm=None):
        return End(self, self.checked(self.ask("listen", comm=self._comms[comm], device=device)))

    def connect(self, handle, device=0, comm=None):
        reply = self.ask("connect", comm=self._comms[comm], device=device, handle=list(handle))
        return End(self, reply)

    def heap_bytes(self):
        """What malloc has handed out, to anybody. It knows nothing under a sanitizer."""
        return self.ask("heap").bytes

    def _open_files(self):
        for descriptor in Path(f"/proc/{self.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                yield os.readlink(descriptor)

    def descriptors(self):
        """Without the counter of a NIC that it may be reading at this instant."""
        files = list(self._open_files())
        return len(files) - any(file.startswith("/sys/") for file in files)

    def listening_ports(self):
        """Its listening TCP sockets: over TCP, one for each endpoint."""
        proc, held = Path(f"/proc/{self.pid}"), set(self._open_files())
        tables = "".join(table.read_text() for table in (proc / "net").glob("tcp*"))
        rows = map(str.split, tables.splitlines())
        return len({f"socket:[{row[9]}]" for row in rows if row[3] == _TCP_LISTEN} & held)

    def cpu_seconds(self):
        """The time for which its live threads have run."""
        tasks = Path(f"/proc/{self.pid}/task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9

    def run_child(self):
        """Forks a child that calls exit() at once, and waits for it."""
        assert self.ask("child", seconds=0, spawned=0).status == 0

    @contextlib.contextmanager
    def child(self, *, spawned=False):
        """A child that sleeps meanwhile: forked, or else started by posix_spawn."""
        pid = self.ask("child", seconds=10 * PATIENCE, spawned=int(spawned)).pid
        try:
            yield pid
        finally:
            os.kill(pid, signal.SIGKILL)

    def stop_polling(self):
        """The process lives and the plugin's own thread runs, but the plugin gets no calls."""
        self.ask("polling", on=0)

    def start_polling(self):
        self.ask("polling", on=1)

    def suspend(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.killed = True
        self.process.kill()
        self.process.wait()

    def fail(self, status):
        """Waits for the process to call exit() with this status."""
        self.killed = True
        self.process.stdin.write(json.dumps({"do": "exit", "status": status}).encode() + b"\n")
        self.process.stdin.flush()
        assert self.process.wait(PATIENCE) == status

    def dismiss(self):
        # Only once: at exit LeakSanitizer stops the process, and a SIGCONT then would hang it.
        if self.process.stdin.closed:
            return
        self.resume()
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()

    def exit(self):
        """Waits for the process to call exit(), which it does without closing anything."""
        self.dismiss()
        status = self.process.wait(PATIENCE)
        self.process.stdout.close()
        # libfabric's shm provider leaves its regions behind, unless every endpoint was closed.
        for region in Path("/dev/shm").glob(f"{self.pid}:{os.getuid()}:*"):
            region.unlink()
        assert self.killed or status == 0, f"{self} ended with status {status}:\n{self.log()}"
        assert "Sanitizer" not in self.log(), self.log()

    def log(self):
        return self.log_path.read_text(errors="replace")

    def lines(self, pattern=""):
        """The plugin's log lines, of any level, in which the regular expression is found."""
        return [line for line in self.log().splitlines() if re.search(pattern, line)]

    def warnings(self, pattern=""):
        return [line for line in self.lines(pattern) if line.startswith("WARN ")]

    @cached_property
    def state_path(self):
        (path,) = (p for p in self.state_dir.glob("*.state") if State(p).pid == self.pid)
        return path

    def state(self):
        return State(self.state_path)

    def wait_for(self, table, **fields):
        """Waits until the state file has such an entry, and returns it; see State.find."""
        what = f"{fields} among the {table} of {self}"
        return until(lambda: self.state().find(table, **fields), what)[0]

    def wait_rails(self, names):
        """Waits until just these rails have a path that carries traffic."""
        until(lambda: self.state().rails_in_use() == set(names), f"{self} to use {sorted(names)}")


class Job:
    """The ranks of one test, which share a state directory."""

    def __init__(self, directory):
        self.directory = directory
        self.state_dir = directory / "state"
        self.state_dir.mkdir(exist_ok=True)
        self.ranks = []

    def start(self, host=None, *, abi=0, plugin=PLUGIN, env=None, **settings):
        """Starts a rank that has not called init. Settings are as for environment().

        Without a host it has four loopback rails; on one, it finds its rails by itself.
        """
        number = len(self.ranks)
        defaults = {
            "rails": None if host else "lo,lo,lo,lo",
            "state_dir": self.state_dir,
            "job_id": "test",
            "rank": number,
            "trace": "off",
        }
        settings = defaults | settings
        command = [*(host.prefix if host else []), BUILD / "tests/rank", plugin, str(abi)]
        log_path = self.directory / f"rank{number}.log"
        env = environment((host.env if host else {}) | (env or {}), **settings)
        self.ranks.append(Rank(number, command, env, settings["state_dir"], log_path))
        return self.ranks[-1]

    def rank(self, host=None, *, comm=DEFAULT_COMM, **options):
        """Starts a rank and waits for its init."""
        return self.start(host, **options).init(comm)

    def spawn(self, where, *, comm=DEFAULT_COMM, **options):
        """Like rank(), for a number of loopback ranks or for one on each of a list of hosts."""
        hosts = [None] * where if isinstance(where, int) else where
        return [rank.init(comm) for rank in [self.start(host, **options) for host in hosts]]

    def close(self):
        with contextlib.ExitStack() as stack:
            for rank in self.ranks:
                stack.callback(rank.kill)
            for rank in self.ranks:
                rank.dismiss()
                stack.callback(rank.exit)


class Link:
    """Both ends of a connection: `tx` sends and `rx` receives."""

    def __init__(self, tx, rx):
        self.tx = tx
        self.rx = rx

    def _until(self, condition, what):
        ends = (self.tx, self.rx)
        until(lambda: condition(*(end.rank.checked(end.status()) for end in ends)), what)

    def wait_connected(self):
        self._until(lambda tx, rx: tx.connected and rx.connected, "both ends to connect")
        return self

    def stream(self, count=None, size=MiB, **options):
        """Starts both ends; see End.stream."""
        self.rx.stream(count, size, **options)
        self.tx.stream(count, size, **options)
        return self

    def wait_more(self, messages):
        goal = self.rx.status().done + messages
        self._until(lambda tx, rx: rx.done >= goal, f"{messages} more messages")
        return self

    def finish(self):
        """Waits for the stream, ending an endless one, and returns the bytes received so far."""
        if self.rx.limit is None:
            self.rx.end_at(self.tx.end_at(self.rx.end_at()))
        self._until(
            lambda tx, rx: (tx.done, rx.done) == (self.tx.limit, self.rx.limit), "the stream's end"
        )
        self.audit()
        return self.rx.status().bytes

    def wait_traffic(self, rails, size=MiB):
        """Waits until a running stream has put `size` more bytes on each of the sender's rails."""
        before = self.tx.rank.state().rails

        def carried():
            self.wait_more(1)
            now = self.tx.rank.state().rails
            return all(now[rail].sent_bytes >= before[rail].sent_bytes + size for rail in rails)

        until(carried, f"traffic on {sorted(rails)}")
        return self

    def transfer(self, count, size=MiB, **options):
        """Moves and verifies `count` messages, and waits for them."""
        return self.stream(count, size, **options).finish()

    def audit(self):
        self.tx.audit()
        self.rx.audit()

    def close(self):
        self.tx.close()
        self.rx.close()


def link(sender, receiver, *, devices=(0, 0), comm=None):
    """Connects as NCCL does, closing the listener after its accept, and waits for both ends."""
    listener = receiver.listen(devices[1], comm)
    made = Link(sender.connect(listener.handle, devices[0], comm), listener.accept())
    made.wait_connected()
    listener.close()
    return made


def communicators(sender, receiver, ids):
    """Makes these communicators at both ranks, in order, and returns a link in each."""
    started = []
    for comm in ids:
        sender.init(comm)
        listener = receiver.init(comm).listen()
        started.append((listener, Link(sender.connect(listener.handle), listener.accept())))
    for listener, made in started:
        made.wait_connected()
        listener.close()
    return [made for _, made in started]


def transfer_on_each(links, count, size=MiB, **options):
    """Like Link.transfer, on all the links at once."""
    for each in links:
        each.stream(count, size, **options)
    return [each.finish() for each in links]


def ring(ranks, count=None, size=MiB, *, comm=None, **options):
    """Streams from each rank to the next; links[i] leaves ranks[i].

    A rank sends a message only for each one that it has received, as in a collective, so one
    that stops soon stops them all. Only a ring with a `count` can be finished.
    """
    links = [link(a, b, comm=comm) for a, b in zip(ranks, [*ranks[1:], ranks[0]], strict=True)]
    for each in links:
        each.rx.stream(count, size, **options)
    for i, each in enumerate(links):
        each.tx.stream(count, size, after=links[i - 1].rx, **options)
    return links
