"""NICs' counters in a directory that is laid out as the kernel's sysfs."""

import os

from forged import constant
from harness import until

PORT_COUNTERS = [
    "link_downed",
    "link_error_recovery",
    "symbol_error",
    "port_rcv_errors",
    "port_xmit_wait",
    "local_link_integrity_errors",
    "port_rcv_remote_physical_errors",
    "port_rcv_constraint_errors",
    "port_xmit_constraint_errors",
    "excessive_buffer_overrun_errors",
    "port_xmit_discards",
]
MLX5_COUNTERS = [
    "local_ack_timeout_err",
    "roce_adp_retrans",
    "out_of_sequence",
    "packet_seq_err",
    "implied_nak_seq_err",
    "out_of_buffer",
    "rx_icrc_encapsulated",
]
STATISTICS = ["rx_crc_errors", "rx_frame_errors", "rx_missed_errors", "tx_dropped"]


class Directory:
    def __init__(self, path):
        self.path = path

    def __truediv__(self, name):
        return Directory(self.path / name)

    def write(self, **files):
        """Each file changes at one stroke, since a process may be reading it."""
        self.path.mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            (draft := self.path / ".draft").write_text(f"{value}\n")
            draft.replace(self.path / name)
        return self

    def zero(self, names):
        return self.write(**dict.fromkeys(names, 0))

    def link(self, name, target):
        (self.write().path / name).symlink_to(os.path.relpath(target.path, self.path))

    def hang(self, name):
        """A read of this file never ends, as when the firmware does not answer."""
        os.mkfifo(draft := self.path / ".draft")
        draft.replace(self.path / name)

    def describe_interface(self, index=9999):
        (self / "statistics").zero(STATISTICS)
        link = {"flags": "0x1003", "carrier": 1, "speed": 100_000, "carrier_down_count": 0}
        return self.write(ifindex=index, dev_port=0, **link)

    def describe_pcie(self, speed="32.0", lanes=16, *, most_speed="32.0", most_lanes=16):
        return self.write(
            config="",
            current_link_speed=f"{speed} GT/s PCIe",
            max_link_speed=f"{most_speed} GT/s PCIe",
            current_link_width=lanes,
            max_link_width=most_lanes,
        )


class DescribedHost(Directory):
    """Each card is behind a PCIe switch of its own."""

    def __init__(self, path):
        super().__init__(path)
        self.cards = {}
        self.option = f"--sysfs={path}"

    def add_card(self, name, vendor="0x15b3"):
        card = self / f"devices/pci{len(self.cards)}"
        for level in ("root", "upstream", "downstream", "function"):
            card = (card / level).describe_pcie()
        aer = "RxErr 0\nBadTLP 0\nTOTAL_ERR_COR 0"
        self.cards[name] = card.write(vendor=vendor, device="0x1021", aer_dev_correctable=aer)
        return card

    def _add_to_class(self, kind, name, card):
        device = (card or self / "devices/virtual") / kind / name
        if card:
            device.link("device", card)
        (self / "class" / kind).link(name, device.write())
        return device

    def add_port(self, name, layer="InfiniBand", number=1, vendor="0x15b3"):
        if number == 1:
            self._add_to_class("infiniband", name, self.add_card(name, vendor))
        port = self / f"class/infiniband/{name}/ports/{number}"
        if vendor == "0x15b3":
            (port / "counters").zero(PORT_COUNTERS)
            (port / "hw_counters").zero(MLX5_COUNTERS)
        rate = "400 Gb/sec (4X NDR)"
        return port.write(state="4: ACTIVE", phys_state="5: LinkUp", rate=rate, link_layer=layer)

    def add_interface(self, name, card=None):
        return self._add_to_class("net", name, card).describe_interface()


def describe_rail(nic, directory):
    """Puts a directory in the place of what sysfs shows of a harness host's interface."""
    described = Directory(directory / f"{nic.host.name}-{nic.name}").describe_interface()
    nic.host.run("mount", "--bind", described.path, f"/sys/devices/virtual/net/{nic.name}")
    return described


def wait_noted(rank, rail):
    """Until the state file has a reading of that NIC. In a note, its name follows the host's."""
    key = rank.state().host.encode().ljust(64, b"\0") + rail.encode() + b"\0"
    start = constant("NIC_NOTES_AT")
    until(lambda: key in rank.state_path.read_bytes()[start:], f"a reading of {rail}")
