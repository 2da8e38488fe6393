"""Describes a host's hardware as the kernel does, for libfabric, hwloc, NCCL and the plugin."""

import ipaddress
import os
import struct

_FIRST_BUS, _LAST_BUS = 0x13, 0x3F
_BRIDGE, _GPU = 0x060400, 0x030200

ETHERNET, INFINIBAND = 0x020000, 0x020700


def _in_full(gid):
    return ipaddress.IPv6Address(gid).packed.hex(":", 2)


class Sysfs:
    """A directory that becomes /sys. Devices go behind the latest PCI switch, in order."""

    def __init__(self, root, product):
        self.root = root
        self._switches = 0
        self._rdma_devices = 0
        self._write("devices/virtual/dmi/id", product_name=product)
        self._link("class/dmi/id", "devices/virtual/dmi/id")
        self.add_switch()

    def add_switch(self):
        """On a root port of its own, in the next PCI domain."""
        self._domain = f"{self._switches:04x}"
        self._switches += 1
        self._next_bus = _FIRST_BUS
        root_port = f"devices/pci{self._domain}:10/{self._domain}:10:00.0"
        self._switch = f"{root_port}/{self._domain}:11:00.0"
        self._add_bridge(root_port, 0x11, _LAST_BUS)
        self._add_bridge(self._switch, 0x12, _LAST_BUS)

    def _write(self, directory, **files):
        (self.root / directory).mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            # A process may be reading it.
            fresh = self.root / directory / f".{name}"
            fresh.write_text(f"{value}\n")
            fresh.replace(self.root / directory / name)

    def _link(self, name, target):
        self._write(os.path.dirname(name))
        (self.root / name).symlink_to(os.path.relpath(target, os.path.dirname(name)))

    def _add_function(self, path, vendor, device, kind, buses=(0, 0, 0)):
        link = {"link_speed": "32.0 GT/s PCIe", "link_width": 16}
        numbers = {"vendor": vendor, "device": device}
        self._write(
            path,
            **{f"{way}_{name}": link[name] for way in ("max", "current") for name in link},
            **{
                f"{of}{name}": f"{numbers[name]:#06x}"
                for of in ("", "subsystem_")
                for name in numbers
            },
            **{"class": f"{kind:#08x}", "numa_node": 0},
        )
        config = struct.pack("<HH4xI2xB9x3B", vendor, device, kind << 8, kind == _BRIDGE, *buses)
        (self.root / path / "config").write_bytes(config.ljust(256, b"\0"))
        self._link(f"bus/pci/devices/{os.path.basename(path)}", path)
        self._link(f"{path}/subsystem", "bus/pci")

    def _add_bridge(self, path, first_bus, last_bus):
        own_bus = int(os.path.basename(path).split(":")[1], 16)
        self._add_function(path, 0x1D0F, 0x0200, _BRIDGE, (own_bus, first_bus, last_bus))
        bus = f"pci_bus/{self._domain}:{first_bus:02x}"
        self._write(f"{path}/{bus}")
        self._link(f"class/{bus}", f"{path}/{bus}")

    def _add_card(self, vendor, device, kind):
        bus = self._next_bus
        self._next_bus += 1
        port = f"{self._switch}/{self._domain}:12:{bus - _FIRST_BUS:02x}.0"
        self._add_bridge(port, bus, bus)
        card = f"{port}/{self._domain}:{bus:02x}:00.0"
        self._add_function(card, vendor, device, kind)
        return card

    def add_gpu(self):
        self._add_card(0x10DE, 0x2330, _GPU)

    def add_module(self, name):
        self._write(f"module/{name}", version="1.0")

    def add_rdma_nic(self, name, *, driver, vendor, device, kind, gid, gbps):
        """Returns the name of its file in /dev/infiniband."""
        card = self._add_card(vendor, device, kind)
        verbs = f"uverbs{self._rdma_devices}"
        self._rdma_devices += 1
        port = f"{card}/infiniband/{name}/ports/1"
        self._write(
            port,
            state="4: ACTIVE",
            rate=f"{gbps} Gb/sec",
            link_layer="Unknown",
        )
        self._write(f"{port}/gids", **{"0": gid})
        self._write(f"{card}/infiniband/{name}", node_guid=_in_full(gid)[20:])
        self._write(f"bus/pci/drivers/{driver}")
        self._link(f"{card}/driver", f"bus/pci/drivers/{driver}")
        self._link(f"{card}/infiniband/{name}/device", card)
        self._link(f"class/infiniband/{name}", f"{card}/infiniband/{name}")
        self._write("class/infiniband_verbs", abi_version=6)
        self._write(f"class/infiniband_verbs/{verbs}", ibdev=name)
        return verbs

    def set_counters(self, name, group, **values):
        """`group` is "counters" or "hw_counters"."""
        self._write(f"class/infiniband/{name}/ports/1/{group}", **values)

    def describe_port(self, name, *, active, lid, pkeys, gids):
        """Of an InfiniBand NIC, or of a RoCE one, which has no LID."""
        port = f"class/infiniband/{name}/ports/1"
        self._write(f"{port}/pkeys", **{str(at): f"{key:#06x}" for at, key in enumerate(pkeys)})
        for index, entry in enumerate(gids):
            address, version = entry or ("::", 0)
            self._write(f"{port}/gids", **{str(index): _in_full(address)})
            kind = "RoCE v2" if version == 2 else "IB/RoCE v1"
            self._write(f"{port}/gid_attrs/types", **{str(index): kind})
            if not entry:
                (self.root / port / f"gid_attrs/types/{index}").unlink()
        self._write(
            port,
            state="4: ACTIVE" if active else "1: DOWN",
            rate="400 Gb/sec (4X NDR)" if active else "10 Gb/sec (4X SDR)",
            phys_state="5: LinkUp" if active else "2: Polling",
            link_layer="InfiniBand" if lid else "Ethernet",
            lid=f"{lid:#x}",
        )
