"""Hosts made of namespaces, wired through a switch that can be told to misbehave.

Nothing here has a name outside its namespace, or a route out of it, and a namespace lasts only as
long as the process that holds it, so a test that is killed leaves nothing behind. An ordinary user
gets all of this inside a user namespace.
"""

import json
import os
import re
import subprocess
import sys

import pytest

from .basics import PATIENCE, need, until

# Loss happens in the switch: a rule on the host itself would tell the sender about it.
_SWITCH_RULES = """
table bridge faults {
    set mute { type ifname; }
    set deaf { type ifname; }
    set narrow_out { type ifname; }
    set narrow_in { type ifname; }
    set isolated { type ifname; }
    set lossy { type ifname; }
    chain forward {
        type filter hook forward priority filter;
        iifname @mute drop
        oifname @deaf drop
        iifname @isolated drop
        oifname @isolated drop
        iifname @lossy numgen random mod 4 0 drop
        oifname @lossy numgen random mod 4 0 drop
        iifname @narrow_out meta length > 1000 drop
        oifname @narrow_in meta length > 1000 drop
    }
}
"""

# The kernel ends each phase when its set's element expires, however late the test itself runs.
_RESET_RULES = """
table ip resets
delete table ip resets
table ip resets {{
    set refusing {{ type inet_proto; flags timeout; elements = {{ tcp timeout {refuse_ms}ms }}; }}
    set silent {{ type inet_proto; flags timeout; elements = {{ tcp timeout {end_ms}ms }}; }}
    chain input {{
        type filter hook input priority filter;
        meta l4proto @refusing tcp flags & rst == 0 counter reject with tcp reset
        meta l4proto @silent tcp flags & rst == 0 drop
    }}
}}
"""

# A new namespace may inherit these from the machine. Its own /sys shows its own interfaces.
_HOST_SETUP = """
echo "$0" >/proc/sys/kernel/hostname ||
    "$1" -S -c 'import os, socket, sys; socket.sethostname(os.fsencode(sys.argv[1]))' "$0" || exit
mount -t sysfs sysfs /sys
cd /proc/sys/net
echo 0 | tee ipv4/conf/*/rp_filter ipv4/conf/*/arp_ignore ipv6/conf/*/accept_dad >/dev/null
echo 1 >ipv6/conf/all/keep_addr_on_down
ip link set lo up
"""


class Namespace:
    """`prefix` is what to put before a command to run it here, under the same process id."""

    def __init__(self, command):
        self._holder = subprocess.Popen(
            [*command, "sh", "-c", "echo ready && exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        answer = self._holder.stdout.readline().strip()
        if answer != "ready":
            self.close()
            pytest.skip(f"network namespaces cannot be made here: {answer}")
        self.pid = self._holder.pid
        as_user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        spaces = ["--net", "--uts", "--mount", f"--wd={os.getcwd()}"]
        self.prefix = ["nsenter", f"--target={self.pid}", *as_user, *spaces]
        # From another host of the network, which is in the user namespace already.
        self.prefix_from_host = ["nsenter", f"--target={self.pid}", *spaces]

    def run(self, *command, stdin=None):
        done = subprocess.run(
            [*self.prefix, *command], input=stdin, capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == 0, f"{command} {stdin or ''}: {done.stderr}"
        return done.stdout

    def ip(self, *lines):
        self.run("ip", "-batch", "-", stdin="\n".join(lines) + "\n")

    def close(self):
        self._holder.communicate()


class Nic:
    """A host's interface. Its address is 10.77.SUBNET.N or fd77:SUBNET::N."""

    def __init__(self, host, name, port, address):
        self.host = host
        self.name = name
        self.port = port
        self.address = address
        self._switch = host.network.switch
        self._faults = set()

    def _set_faults(self, faults):
        lines = [
            f'{verb} element bridge faults {fault} {{ "{self.port}" }}'
            for verb, changed in (("add", faults - self._faults), ("delete", self._faults - faults))
            for fault in changed
        ]
        if lines:
            self._switch.run("nft", "-f", "-", stdin="\n".join(lines) + "\n")
        self._faults = faults

    def drop(self, direction="both"):
        """Silently loses what this interface sends ("out"), receives ("in"), or both."""
        self._set_faults({"out": {"mute"}, "in": {"deaf"}, "both": {"mute", "deaf"}}[direction])

    def lose_a_quarter(self):
        """Silently loses one packet in four, at random, in each direction."""
        self._set_faults({"lossy"})

    def black_hole(self, direction="both"):
        """Silently loses frames of more than 1,000 bytes, as a switch with a lower MTU does."""
        directions = ["in", "out"] if direction == "both" else [direction]
        self._set_faults({f"narrow_{each}" for each in directions})

    def down(self):
        self.host.ip(f"link set {self.name} down")

    def unplug(self):
        """The interface stays up, and loses its carrier."""
        self._switch.ip(f"link set {self.port} down")

    def heal(self):
        """Undoes drop, lose_a_quarter, black_hole, down and unplug."""
        self._set_faults(set())
        self.host.ip(f"link set {self.name} up")
        self._switch.ip(f"link set {self.port} up")

    def remove(self):
        """Deletes the interface, as unloading its driver does."""
        self.host.ip(f"link delete {self.name}")
        self.host.nics.remove(self)

    def shape(self, mbit, queue="20ms"):
        """Limits what this interface sends; None lifts the limit."""
        tbf = ["tbf", "rate", f"{mbit}mbit", "burst", "128kb", "latency", queue]
        verb, qdisc = ("replace", tbf) if mbit else ("delete", [])
        self.host.run("tc", "qdisc", verb, "dev", self.name, "root", *qdisc)

    def set_mtu(self, mtu):
        self.host.ip(f"link set {self.name} mtu {mtu}")
        self._switch.ip(f"link set {self.port} mtu {mtu}")

    def _bytes(self, direction):
        (shown,) = json.loads(self.host.run("ip", "-json", "-stats", "link", "show", self.name))
        return shown["stats64"][direction]["bytes"]

    def sent_bytes(self):
        """What really left by this interface, whatever the plugin believes."""
        return self._bytes("tx")

    def received_bytes(self):
        return self._bytes("rx")


class Host(Namespace):
    """`host["rail0"]` is an interface, and `host.nics` has them all."""

    def __init__(self, network, name):
        super().__init__([*network.switch.prefix, "unshare", "--net", "--uts", "--mount"])
        self.network = network
        self.name = name
        self.nics = []
        self.env = {}  # what a process here needs
        self.run("sh", "-c", _HOST_SETUP, name, sys.executable)

    def __getitem__(self, name):
        return next(nic for nic in self.nics if nic.name == name)

    def add_nic(self, name, subnet, *, ipv6=False, segment=None, address=None):
        """Interfaces reach each other if they are on one segment: by default, their subnet's.

        `address` replaces the usual one, and "" leaves the interface without any.
        """
        port, number = self.network.add_port(self, name, subnet if segment is None else segment)
        if address is None:
            address = f"fd77:{subnet}::{number}" if ipv6 else f"10.77.{subnet}.{number}"
        numbering = [f"address add {address}/{64 if ipv6 else 24} dev {name}"] if address else []
        self.ip(*numbering, f"link set {name} up")
        self.wait_link(name)
        until(lambda: self.network.is_forwarding(port), f"the switch port of {name} to come up")
        self.nics.append(Nic(self, name, port, address))
        return self.nics[-1]

    def add_container_bridge(self, name="docker0", address="172.17.0.1/16"):
        """A bridge that leads nowhere, with the same address on every host."""
        self.ip(
            f"link add {name} up type bridge",
            f"link add {name}-a up master {name} type veth peer name {name}-b",
            f"link set {name}-b up",
            f"address add {address} dev {name}",
        )
        self.wait_link(name)

    def wait_link(self, name, up=True):
        """The kernel may take a second to act on a carrier."""
        until(lambda: ("state UP" in self.run("ip", "link", "show", name)) == up, f"{name}'s link")

    def pose_as_hardware(self, **speeds):
        """Has sysfs show a device behind each of these interfaces, and this speed in Mbit/s."""
        script = "mount -t tmpfs posed $0 && mkdir $0/device && echo $1 >$0/speed"
        for name, mbit in speeds.items():
            self.run("sh", "-c", script, f"/sys/devices/virtual/net/{name}", str(mbit))

    def set_ipv4(self, **settings):
        """Such as arp_ignore=1, for all interfaces."""
        for name, value in settings.items():
            self.run("sh", "-c", f"echo {value} >/proc/sys/net/ipv4/conf/all/{name}")

    def _set_isolated(self, verbs):
        ports = ", ".join(f'"{nic.port}"' for nic in self.nics)
        lines = [f"{verb} element bridge faults isolated {{ {ports} }}" for verb in verbs]
        self.network.switch.run("nft", "; ".join(lines))

    def isolate(self):
        """Silences every interface at the same instant, over and above their own faults."""
        self._set_isolated(["add"])

    def rejoin(self):
        self._set_isolated(["add", "delete"])  # deleting what is not there is an error

    def refuse_tcp(self, seconds, then_silent=0):
        """Answers every TCP segment with a reset, and then drops them. Both end by themselves."""
        refuse_ms, end_ms = round(1000 * seconds), round(1000 * (seconds + then_silent))
        self.run("nft", "-f", "-", stdin=_RESET_RULES.format(refuse_ms=refuse_ms, end_ms=end_ms))

    def refused_segments(self):
        """How many the latest refuse_tcp() has answered with a reset."""
        rules = self.run("nft", "list chain ip resets input")
        return int(re.search(r"counter packets (\d+)", rules)[1])

    def reset_connections(self):
        """Resets this host's established TCP connections, and returns how many there were."""
        return len(
            self.run("ss", "--kill", "--no-header", "-tn", "state", "established").splitlines()
        )

    def limit_socket_buffers(self, size):
        """For the TCP sockets that are opened from now on."""
        for name in ("tcp_rmem", "tcp_wmem"):
            self.run("sh", "-c", f"echo 4096 {size} {size} >/proc/sys/net/ipv4/{name}")

    def longest_send_queue(self):
        """The most bytes that a TCP socket here, even a closed one, still wants to deliver."""
        lines = self.run("ss", "--no-header", "--tcp", "--numeric").splitlines()
        return max((int(line.split()[2]) for line in lines), default=0)

    def queue_drops(self):
        """The packets that have found a queue of this host full."""
        return sum(qdisc["drops"] for qdisc in json.loads(self.run("tc", "-json", "-s", "qdisc")))

    def route_by_source(self, arp_ignore=1):
        """The cure for several IPv4 interfaces in one subnet."""
        for table, nic in enumerate(self.nics, 100):
            subnet = nic.address.rsplit(".", 1)[0] + ".0/24"
            self.ip(
                f"route add {subnet} dev {nic.name} src {nic.address} table {table}",
                f"rule add from {nic.address} table {table}",
            )
        self.set_ipv4(arp_ignore=arp_ignore)


class Network:
    def __init__(self):
        need("unshare", "nsenter", "ip", "tc", "ss", "nft")
        as_user = ["--user", "--map-root-user"] if os.geteuid() else []
        self.switch = Namespace(["unshare", *as_user, "--net", "--uts", "--mount"])
        self._hosts = []
        self._segments = set()
        self._ports = 0
        try:
            self.switch.run("nft", "-f", "-", stdin=_SWITCH_RULES)
        except AssertionError as error:
            self.close()
            pytest.skip(f"nft cannot filter a bridge here: {error}")

    def host(self, name=None, rails=0, *, ipv6=False):
        """A host, node0 and so on, whose interface railN is in subnet N."""
        host = Host(self, name or f"node{len(self._hosts)}")
        self._hosts.append(host)
        for rail in range(rails):
            host.add_nic(f"rail{rail}", rail, ipv6=ipv6)
        return host

    def hosts(self, count=2, rails=4, *, mbit=None, ipv6=False):
        hosts = [self.host(rails=rails, ipv6=ipv6) for _ in range(count)]
        for nic in (nic for host in hosts for nic in host.nics if mbit):
            nic.shape(mbit)
        return hosts

    def routed_hosts(self, rails, *, mbit, queue_bytes, mtu):
        """A host, a router and a host. The router's links toward the second are the bottleneck.

        A queue in the switch would hold back the sender's socket, and never overflow. Their TCP
        is cubic whatever the machine's default, so it fills the queues until they drop.
        """
        near, router, far = self.host(rails=rails), self.host("router"), self.host()
        router.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
        tbf = ["tbf", "rate", f"{mbit}mbit", "burst", "32kb", "limit", str(queue_bytes)]
        for rail in range(rails):
            name, beyond = f"rail{rail}", 100 + rail
            far.add_nic(name, beyond)
            inward, outward = (
                router.add_nic(f"in{rail}", rail),
                router.add_nic(f"out{rail}", beyond),
            )
            router.run("tc", "qdisc", "add", "dev", outward.name, "root", *tbf)
            for host, subnet, gateway in ((near, beyond, inward), (far, rail, outward)):
                host.ip(f"route add 10.77.{subnet}.0/24 via {gateway.address} congctl cubic")
        for nic in near.nics + router.nics + far.nics:
            nic.set_mtu(mtu)
        return near, router, far

    def add_port(self, host, name, segment):
        """Returns the port's name, and a number that no other port has."""
        self._ports += 1
        port, bridge = f"port{self._ports}", f"segment{segment}"
        if segment not in self._segments:
            self._segments.add(segment)
            self.switch.ip(f"link add {bridge} up type bridge mcast_snooping 0")
        # The kernel puts off, by up to a second, the carrier of a veth that has its peer's index.
        self.switch.ip(
            f"link add {port} index {1000 + self._ports} up master {bridge} "
            f"type veth peer name {name} index {2000 + self._ports} netns {host.pid}"
        )
        return port, self._ports

    def is_forwarding(self, port):
        return "state forwarding" in self.switch.run("bridge", "link", "show", "dev", port)

    def close(self):
        for namespace in [*self._hosts, self.switch]:
            namespace.close()
