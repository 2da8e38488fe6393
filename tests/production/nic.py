"""A test's hold on one stand-in NIC, through the file that tests/nic/nic.h describes."""

import contextlib
import ctypes
import fcntl
import mmap

_CONTROLS = """mute deaf reorders repeats mbit timeout_ms qp_limit reports_order old_firmware
    limits_memlock"""
_COUNTERS = """sent_bytes gpu_bytes read_bytes dmabufs qps pinned_bytes pinned_peak failed
    overtaken repeated"""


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
        self._header = _Header.from_buffer(mmap.mmap(self._file.fileno(), mmap.PAGESIZE))
        self.set(timeout_ms=2000, qp_limit=256, **controls)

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
