"""State files, as tests/rank/state_json.c prints them. Fields have their names from C."""

import json
import subprocess
from types import SimpleNamespace

from .basics import BUILD


def _add(total, more):
    for key, value in vars(more).items():
        if isinstance(value, SimpleNamespace):
            _add(getattr(total, key), value)
        elif key != "device" and not isinstance(value, str):
            setattr(total, key, getattr(total, key) + value)


class State(SimpleNamespace):
    """One reading: the header's fields, and the lists comms, waits, paths and events.

    `rails` maps a rail's label to its counters, summed over communicators and devices.
    """

    def __init__(self, path):
        text = subprocess.check_output([BUILD / "tests/state-json", path])
        super().__init__(**vars(json.loads(text, object_hook=lambda d: SimpleNamespace(**d))))
        self.rails = {}
        for slot in vars(self).pop("rail_slots"):
            if self.rails.setdefault(slot.name, slot) is not slot:
                _add(self.rails[slot.name], slot)

    def total(self, counter):
        """A rail counter, summed over the rails."""
        return sum(getattr(rail, counter) for rail in self.rails.values())

    def probes(self):
        """The probes that have ended, with any result."""
        return sum(sum(vars(rail.probes).values()) for rail in self.rails.values())

    def rails_in_use(self):
        return {name for name, rail in self.rails.items() if rail.paths.up + rail.paths.degraded}

    def find(self, table, **fields):
        """The entries with these values: find("waits", reason="peer_silent")."""
        return [entry for entry in getattr(self, table) if fields.items() <= vars(entry).items()]
