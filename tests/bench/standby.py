"""What standby rails cost, and what they save: `make bench-standby`."""

import time

from harness import KiB, link
from measuring import longest_stall_ms, main, new_job_and_network
from scenarios import OneNicEach

MBIT = 200
SIZE = 256 * KiB


def mbit_of(links, seconds):
    """What each link's receiver gets in the same stretch of time."""

    def reading():
        return [(each.rx.rank.checked(each.rx.status()).bytes, time.monotonic()) for each in links]

    before = reading()
    time.sleep(seconds)
    return [
        8e-6 * (moved - moved_before) / (now - then)
        for (moved, now), (moved_before, then) in zip(reading(), before, strict=True)
    ]


def healthy():
    """One device of four streams over its own rail, with standbys on and off by turns."""
    with new_job_and_network() as (job, network):
        fleet = OneNicEach(job, network, mbit=MBIT)
        links = {"on": fleet.link(*fleet.spawn()), "off": link(*fleet.spawn(standby="off"))}
        mbit = dict.fromkeys(links, 0.0)
        for name in ("on", "off", "off", "on"):
            mbit[name] += mbit_of([links[name].stream(size=SIZE).wait_more(20)], 3)[0]
            links[name].finish()
        state = links["on"].tx.rank.state()
        borrowed = 1 - state.rails["rail0"].sent_bytes / state.total("sent_bytes")
        return {
            "throughput, on against off (%)": 100 * mbit["on"] / mbit["off"],
            "bytes on standbys (%)": 100 * borrowed,
        }


def lose_a_nic(nics, busy, isolated):
    with new_job_and_network() as (job, network):
        fleet = OneNicEach(job, network, mbit=MBIT, nics=nics, isolated=isolated)
        # BBR, where it is the machine's default, takes seconds to find a newcomer's share.
        for host in fleet.hosts:
            host.run("sh", "-c", "echo reno >/proc/sys/net/ipv4/tcp_congestion_control")
        links = [fleet.link(*fleet.spawn(), device) for device in range(busy)]
        for each in links:
            each.stream(size=SIZE).wait_more(20)
        whole = max(mbit_of(links, 2))
        stall = longest_stall_ms(links, fleet.hosts[0]["rail0"].drop, seconds=1.5)
        shares = [mbit / whole for mbit in mbit_of(links, 4)]
        fabric = "isolated rails" if isolated else "one fabric"
        figures = {
            f"{fabric}: the longest stall (ms)": stall,
            f"{fabric}: the owner of the dead NIC (links)": shares[0],
        }
        if busy > 1:
            figures[f"{fabric}: the slowest lender (links)"] = min(shares[1:])
        return figures


def two_devices():
    """One of two devices is busy, and its NIC falls silent."""
    return lose_a_nic(2, 1, isolated=True) | lose_a_nic(2, 1, isolated=False)


def four_devices():
    """Four devices stream, each in its own processes, and one NIC falls silent."""
    return lose_a_nic(4, 4, isolated=True) | lose_a_nic(4, 4, isolated=False)


def lossy_rail():
    """One of a device's four rails loses 25% of its packets in each direction."""
    figures = {}
    for rail in ("rail0", "rail2"):
        with new_job_and_network() as (job, network):
            hosts = network.hosts(mbit=MBIT)
            made = link(*job.spawn(hosts)).stream(size=SIZE, window=16).wait_more(100)
            (whole,) = mbit_of([made], 2)
            made.rx.longest_gap()
            hosts[1][rail].lose_a_quarter()
            (lossy,) = mbit_of([made], 15)
            figures[f"{rail}: against the three sound rails"] = lossy / (whole * 3 / 4)
            figures[f"{rail}: the longest stall (ms)"] = 1000 * made.rx.longest_gap()
    return figures


if __name__ == "__main__":
    main(__doc__, healthy, two_devices, four_devices, lossy_rail)
