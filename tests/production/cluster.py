"""Hosts with a GPU and RDMA NICs. README.md says what is real in them and what is not."""

import functools
import itertools
import os
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import BUILD, ROOT
from sysfs import ETHERNET, INFINIBAND, Sysfs

from nic import StandInNic, VerbsNic

LIBFABRICS = ["2.1", "2.3", "2.4", "2.6"]
LINK_LAYERS = ["infiniband", "roce"]


class Kind(NamedTuple):
    product: str
    device: int
    gbps: int
    reports_order: bool


KINDS = {
    "p4d": Kind("p4d.24xlarge", 0xEFA0, 100, False),
    "p5": Kind("p5.48xlarge", 0xEFA1, 100, True),
    "p5en": Kind("p5en.48xlarge", 0xEFA2, 200, False),
    "p6-b200": Kind("p6-b200.48xlarge", 0xEFA3, 400, True),
    # No maker has vouched for the order of this one's writes.
    "unordered": Kind("g9.48xlarge", 0xEFA2, 200, False),
    # For InfiniBand and RoCE.
    "generic": Kind("Server", 0, 0, False),
}

# The described hardware takes the place of /sys and /dev, around what programs need of the real.
_HOST_SETUP = """
set -e
cd "$0"
for path in sys/devices/system sys/devices/virtual/net sys/class/net sys/fs dev/shm dev/pts; do
    mkdir -p $path
    mount --rbind /$path $path
done
for path in dev/null dev/zero dev/random dev/urandom; do
    touch $path
    mount --bind /$path $path
done
ln -s /proc/self/fd dev/fd
mount --rbind sys /sys
mount --rbind dev /dev
"""


def _libraries(libfabric):
    directories = [BUILD / "tests/nic", BUILD / "tests/cuda"]
    if libfabric != "system":
        directories.append(ROOT / f"build/libfabric/{libfabric}/lib")
    for directory in directories:
        if not directory.exists():
            pytest.skip(f"{directory} is missing; `make test-production` makes it")
    return ":".join(map(str, directories))


class Machine:
    """A harness Host with described hardware. `env` is what a process on it needs.

    `efa` lists its EFA NICs, and `mlx5` its InfiniBand and RoCE ones. Its interface eth0 is on the
    management network.
    """

    def __init__(self, cluster, host, kind, nics, gpus, env):
        self._cluster = cluster
        self._host = host
        self._kind = kind
        self._root = cluster.directory / host.name
        self.sysfs = Sysfs(self._root / "sys", kind.product)
        self.env = env
        self.directory = cluster.mount_point / host.name  # as its processes see it
        (self._root / "dev/infiniband").mkdir(parents=True)
        for _ in range(gpus):
            self.sysfs.add_gpu()
        if env["STANDIN_PEERMEM"]:
            self.sysfs.add_module("nvidia_peermem")
        self.efa = [self._add_efa(f"efa_{number}", kind) for number in range(nics)]
        self.mlx5 = []
        host.add_nic("eth0", 200)
        host.run("sh", "-c", _HOST_SETUP, self.directory)

    def __getattr__(self, name):
        return getattr(self._host, name)

    def __getitem__(self, name):
        return self._host[name]

    def _add_rdma_nic(self, name, **card):
        """Returns the path of its file, whose name is its link-local GID."""
        gid = self._cluster.next_gid()
        device_file = self.sysfs.add_rdma_nic(name, gid=gid, **card)
        (self._root / "dev/infiniband" / device_file).touch()
        return self._cluster.directory / gid

    def _add_efa(self, name, kind):
        card = {"driver": "efa", "vendor": 0x1D0F, "device": kind.device, "kind": ETHERNET}
        path = self._add_rdma_nic(name, gbps=kind.gbps, **card)
        self._cluster.nics.append(StandInNic(name, path, reports_order=kind.reports_order))
        return self._cluster.nics[-1]

    def _add_mlx5(self, name, kind, gids, **port):
        """`gids` makes the table from the link-local GID."""
        card = {"driver": "mlx5_core", "vendor": 0x15B3, "device": 0x1021, "kind": kind}
        path = self._add_rdma_nic(name, gbps=400, **card)
        describe = functools.partial(self.sysfs.describe_port, name)
        self.mlx5.append(VerbsNic(name, path, describe, gids=gids(path.name), **port))
        self._cluster.nics.append(self.mlx5[-1])
        return self.mlx5[-1]

    def add_infiniband(self, name, *, active=True, mtu=4096, pkeys=(0xFFFF,)):
        port = {"active": active, "mtu": mtu, "pkeys": pkeys, "lid": self._cluster.next_address()}
        return self._add_mlx5(name, INFINIBAND, lambda own: [(own, 0)], **port)

    def add_roce(self, name, *, active=True, mtu=4096, **table):
        """`table` is what Cluster.roce_gids takes."""
        port = {"active": active, "mtu": mtu, "pkeys": (0xFFFF,), "lid": 0}
        gids = functools.partial(self._cluster.roce_gids, **table)
        return self._add_mlx5(name, ETHERNET, gids, **port)

    def add_gpu_with_nic(self, fabric):
        """Behind a PCI switch of their own. `fabric` is "efa" or one of LINK_LAYERS."""
        number = len(self.rdma_nics)
        if number:
            self.sysfs.add_switch()
        self.sysfs.add_gpu()
        if fabric == "efa":
            self.efa.append(self._add_efa(f"efa_{number}", self._kind))
        else:
            getattr(self, f"add_{fabric}")(f"mlx5_{number}")

    @property
    def rdma_nics(self):
        return self.efa + self.mlx5

    def readdress(self, nic):
        """Gives the port another LID, or other IP addresses."""
        if nic.port["lid"]:
            nic.set_lid(self._cluster.next_address())
        else:
            nic.set_gids(self._cluster.roce_gids(nic.port["gids"][0][0]))

    def hide_device_files(self):
        """As in a container that was started without them."""
        for device_file in (self._root / "dev/infiniband").iterdir():
            device_file.unlink()


class Cluster:
    """Its files lie in a tmpfs that only its namespaces have, and that ends with them."""

    def __init__(self, network, mount_point):
        self.nics = []
        self.mount_point = mount_point
        self._network = network
        self._gids = itertools.count(1)
        self._addresses = itertools.count(1)
        mount_point.mkdir()
        network.switch.run("mount", "-t", "tmpfs", "tmpfs", mount_point)
        self.directory = Path(f"/proc/{network.switch.pid}/root{mount_point}")

    def next_gid(self):
        return f"fe80::efa:{next(self._gids):x}"

    def next_address(self):
        """A LID, or the end of an IP address."""
        return next(self._addresses)

    def roce_gids(self, link_local, families=(4, 6), versions=(1, 2)):
        """As Linux fills the table: each address once for each version, the link-local first."""
        number = self.next_address()
        addresses = {4: f"::ffff:192.0.2.{number}", 6: f"2001:db8::{number:x}"}
        listed = [link_local, *(addresses[family] for family in families)]
        return [(address, version) for address in listed for version in versions]

    def host(self, kind="p5", *, nics=2, gpus=1, libfabric="2.6", peermem=True):
        """`libfabric` is one of LIBFABRICS, or "system"."""
        env = {
            "LD_LIBRARY_PATH": os.pathsep.join([str(BUILD / "lib"), _libraries(libfabric)]),
            "STANDIN_FABRIC": self.mount_point,
            "STANDIN_PEERMEM": int(peermem),
        }
        return Machine(self, self._network.host(), KINDS[kind], nics, gpus, env)

    def hosts(self, count=2, kind="p5", **options):
        return [self.host(kind, **options) for _ in range(count)]

    def verbs_host(self, link_layer, *, nics=2, peermem=True, **port):
        """`link_layer` is one of LINK_LAYERS, and `port` is what its add_ method takes."""
        host = self.host("generic", nics=0, libfabric="system", peermem=peermem)
        for number in range(nics):
            getattr(host, f"add_{link_layer}")(f"mlx5_{number}", **port)
        return host

    def verbs_hosts(self, link_layer, count=2, **options):
        return [self.verbs_host(link_layer, **options) for _ in range(count)]

    def hosts_with_a_nic_per_gpu(self, fabric, count=2, *, gpus=4, libfabric="2.6", peermem=True):
        """`fabric` is "efa" or one of LINK_LAYERS. Their processes have the first GPU."""
        kind, libfabric = ("p6-b200", libfabric) if fabric == "efa" else ("generic", "system")
        hosts = self.hosts(count, kind, nics=0, gpus=0, libfabric=libfabric, peermem=peermem)
        for host in hosts:
            for _ in range(gpus):
                host.add_gpu_with_nic(fabric)
        return hosts

    def set(self, **controls):
        for nic in self.nics:
            nic.set(**controls)


@pytest.fixture
def cluster(network, tmp_path):
    made = Cluster(network, tmp_path / "fabric")
    yield made
    for nic in made.nics:
        nic.close()
