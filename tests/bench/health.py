"""What a fault stalls, and what congestion is mistaken for: `make bench-health`."""

import json
import subprocess

from harness import RAILSCOPE, KiB, MiB, Nic, environment, link
from incast import run_incast
from measuring import longest_stall_ms, main, new_job_and_network
from scenarios import Bystander

RAILS = {"rail0", "rail1", "rail2", "rail3"}


def railscope_bench(arguments):
    command = [RAILSCOPE, "bench", *arguments.split(), "--json"]
    return json.loads(subprocess.check_output(command, env=environment()))


def silent_cut():
    """The longest stall of 256 KiB messages when one of four rails of 500 Mbit/s is cut."""
    figures = {}
    for rail, which in ((0, "the rail with the acknowledgements"), (2, "another rail")):
        phases = railscope_bench(
            f"failover --rail {rail} --size 256K --before 1s --outage 1500ms --after 100ms"
        )["phases"]
        figures[f"{which}: before (ms)"] = 1000 * phases[0]["longest_gap_seconds"]
        figures[f"{which}: at the cut (ms)"] = 1000 * phases[1]["longest_gap_seconds"]
    return figures


def stall_at(fault, side, rail):
    with new_job_and_network() as (job, network):
        hosts = network.hosts(mbit=500)
        made = link(*job.spawn(hosts)).stream(size=256 * KiB).wait_traffic(RAILS, 16 * MiB)
        stall = longest_stall_ms([made], lambda: fault(hosts[side][rail]))
        made.finish()
        return stall


def link_down():
    """The same, when the kernel reports the fault. A bridge hides it from the other end."""
    return {
        f"{what} at the {who}, {rail} (ms)": stall_at(fault, side, rail)
        for fault, what in ((Nic.down, "link set down"), (Nic.unplug, "carrier lost"))
        for side, who in enumerate(("sender", "receiver"))
        for rail in ("rail0", "rail2")
    }


def bystander():
    """A streams to B and C over two rails of 500 Mbit/s, and a NIC of B dies."""
    with new_job_and_network() as (job, network):
        trio = Bystander(job, network, mbit=500)
        trio.to_c.wait_more(100)
        before = longest_stall_ms([trio.to_c])
        stall = longest_stall_ms([trio.to_c], trio.doomed.drop, seconds=3)
        trio.to_c.finish()
        return {
            "the longest stall toward C, before (ms)": before,
            "the longest stall toward C (ms)": stall,
            "fences at C": trio.c.state().total("fences"),
            "failovers at C": trio.c.state().total("failovers"),
        }


def killed_peer():
    """From SIGKILL to the peer's error, on four loopback rails."""
    figures = railscope_bench("scale --only killed-peer --runs 1")
    return {
        f"at a {who} (s)": figures[f"killed_peer_{direction}_seconds"]["median"]
        for direction, who in (("send", "sender"), ("recv", "receiver"))
    }


def incast():
    """16 senders to one receiver for 20 s, through a router with queues of 128 KiB."""
    return run_incast(20)


if __name__ == "__main__":
    main(__doc__, silent_cut, link_down, bystander, killed_peer, incast)
