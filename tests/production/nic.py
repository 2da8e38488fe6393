"""A test's hold on one stand-in NIC, through the file that tests/nic/nic.h describes."""

import contextlib
import ctypes
import enum
import fcntl
import ipaddress
import mmap
import os
import struct

_CONTROLS = """mute deaf reorders repeats mbit timeout_ms qp_limit reports_order old_firmware
    limits_memlock datagram_loss plane gpu_fault"""
_COUNTERS = """sent_bytes gpu_bytes read_bytes dmabufs qps pinned_bytes pinned_peak failed
    overtaken repeated writable_bytes readable_bytes registrations work_requests doorbells
    completions written_bytes writes_refused not_ready datagrams_lost qps_made writing_qps
    plain_writes empty_writes service_level traffic_class gid_index pkey_index path_mtu timeout
    retry_count relaxed_ordering datagram_service_level datagram_traffic_class"""
_PKEYS, _GIDS = 4, 16

# enum ibv_event_type
_PORT_ACTIVE, _PORT_ERR, _LID_CHANGE, _PKEY_CHANGE, _GID_CHANGE = 9, 10, 11, 12, 18


class GpuFault(enum.IntEnum):
    """Values of the control `gpu_fault`."""

    DROPS_WRITES = 1
    DROPS_READS = 2
    REFUSES_REGISTRATION = 3
    ABORTS_WRITES = 4


class _Header(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_uint64) for name in f"{_CONTROLS} {_COUNTERS}".split())


class StandInNic:
    """`name` is the kernel's, and `rail` is libfabric's and the plugin's.

    Each counter is a method, such as sent_bytes().
    """

    def __init__(self, name, path, **controls):
        self.name = name
        self.rail = f"{name}-rdm"
        self._file = path.open("w+b")
        self._file.truncate(mmap.PAGESIZE)
        self._page = mmap.mmap(self._file.fileno(), mmap.PAGESIZE)
        self._header = _Header.from_buffer(self._page)
        self.set(timeout_ms=2000, qp_limit=256)
        self.set(**controls)

    def __getattr__(self, counter):
        if counter not in _COUNTERS.split():
            raise AttributeError(counter)
        return lambda: getattr(self._header, counter)

    def set(self, **controls):
        for name, value in controls.items():
            assert name in _CONTROLS.split()
            setattr(self._header, name, value)

    def cut(self, direction="both"):
        """Silently loses what this NIC sends ("out"), receives ("in"), or both."""
        self.set(mute=direction != "in", deaf=direction != "out")

    def heal(self):
        self.set(mute=False, deaf=False)

    @contextlib.contextmanager
    def locked(self):
        """No process is inside this NIC meanwhile, so one can be stopped without stopping it."""
        fcntl.lockf(self._file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.lockf(self._file, fcntl.LOCK_UN)

    def close(self):
        self._file.close()


class VerbsNic(StandInNic):
    """An InfiniBand or RoCE NIC, whose port a test changes as a subnet manager or a kernel would.

    `gids` lists (address, RoCE version), with 0 for the version on InfiniBand, or None for a gap.
    """

    def __init__(self, name, path, describe, **port):
        super().__init__(name, path, qp_limit=4096)
        self.rail = name
        self._path = path
        self._describe = describe
        self.port = {}
        self._change(**port)

    def _change(self, *events, **changes):
        self.port.update(changes)
        port = self.port
        pkeys = [*port["pkeys"], *[0] * _PKEYS][:_PKEYS]
        gids = [*port["gids"], *[None] * _GIDS][:_GIDS]
        self._describe(active=port["active"], lid=port["lid"], pkeys=pkeys, gids=gids)
        mtu_code = port["mtu"].bit_length() - 8
        packed = struct.pack(
            f"{4 + _PKEYS}Q", not port["lid"], port["active"], port["lid"], mtu_code, *pkeys
        )
        for address, version in (entry or ("::", 0) for entry in gids):
            packed += struct.pack("16sQ", ipaddress.IPv6Address(address).packed, version)
        start = ctypes.sizeof(_Header)
        self._page[start : start + len(packed)] = packed
        for event in events:
            self._raise(event)

    def _raise(self, event):
        for queue in self._path.parent.glob(f"{self._path.name}.events.*"):
            with contextlib.suppress(FileNotFoundError):
                fd = os.open(queue, os.O_RDWR | os.O_NONBLOCK)
                os.write(fd, struct.pack("3I", event, 0, 0))
                os.close(fd)

    def down(self):
        self._change(_PORT_ERR, active=False)

    def up(self):
        self._change(_PORT_ACTIVE, active=True)

    def set_lid(self, lid):
        self._change(_LID_CHANGE, lid=lid)

    def set_gids(self, gids):
        self._change(_GID_CHANGE, gids=gids)

    def set_pkeys(self, pkeys):
        self._change(_PKEY_CHANGE, pkeys=pkeys)
