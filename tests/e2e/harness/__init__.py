"""Ranks that load the built plugin, hosts to run them on, and their state files."""

from .basics import BUILD, EXPORTER, PLUGIN, RAILSCOPE, ROOT, KiB, MiB, environment, need, until
from .network import Host, Network, Nic
from .rank import (
    End,
    Job,
    Link,
    PluginError,
    Rank,
    Result,
    communicators,
    link,
    ring,
    transfer_on_each,
)
from .state import State

__all__ = [
    "BUILD",
    "EXPORTER",
    "PLUGIN",
    "RAILSCOPE",
    "ROOT",
    "End",
    "Host",
    "Job",
    "KiB",
    "Link",
    "MiB",
    "Network",
    "Nic",
    "PluginError",
    "Rank",
    "Result",
    "State",
    "communicators",
    "environment",
    "link",
    "need",
    "ring",
    "transfer_on_each",
    "until",
]
