"""`make bench-production`: what a silent cut costs, and what rails hold. RUNS=N cuts."""

import os
import statistics
import time

import pytest
from harness import KiB, MiB, link, until
from test_efa_traffic import each_fabric
from test_standby import carried, each_kind_of_nic, isolate_rails, standbys, wait_protected
from test_verbs_settings import footprint
from test_verbs_traffic import each_link_layer

RUNS = int(os.environ.get("RUNS", "9"))
PHASE_SECONDS = 1
WINDOW, SIZE = 8, 512 * KiB


def longest_gap_ms(stream):
    time.sleep(PHASE_SECONDS)
    stream.wait_more(1)
    return 1000 * stream.rx.longest_gap()


def spread(values):
    return f"{statistics.median(values):.0f} ms ({min(values):.0f} to {max(values):.0f})"


def report_gaps(cut, healthy):
    return f"longest gap {spread(cut)} at a cut, and {spread(healthy)} just before"


def measure_cuts(stream, nics_by_host, phases):
    """Cuts each NIC in turn, and ends the stream."""
    sender, healthy, cut = stream.tx.rank, [], []
    for run in range(RUNS):
        nics = nics_by_host[run % 2]
        nic = nics[run // 2 % 2]
        stream.wait_traffic({each.rail for each in nics}, 16 * MiB).rx.longest_gap()
        healthy.append(longest_gap_ms(stream))
        nic.cut()
        cut.append(max(longest_gap_ms(stream) for _ in range(phases)))
        nic.heal()
        until(lambda: not sender.state().find("paths", state="down"), "the path to return")
    stream.finish()
    return report_gaps(cut, healthy)


@each_fabric
def test_stall_and_pinned_memory(job, cluster, libfabric, provider):
    hosts = cluster.hosts(libfabric=libfabric)
    cluster.set(mbit=2000)
    a, b = job.spawn(hosts, provider=provider)
    stream = link(a, b).stream(None, SIZE, window=WINDOW, gpu=not provider)
    # Three phases, until the NIC has reported its failures too.
    gaps = measure_cuts(stream, [host.efa for host in hosts], phases=3)

    pinned = max(nic.pinned_peak() for nic in cluster.nics) - (WINDOW * SIZE if provider else 0)
    print(
        f"\nlibfabric {libfabric} {provider or 'efa-direct':10}: {gaps}; "
        f"a rail pins {pinned / MiB:.1f} MiB"
    )


@each_link_layer
def test_stall_on_verbs(job, cluster, layer):
    hosts = cluster.verbs_hosts(layer)
    cluster.set(mbit=2000)
    stream = link(*job.spawn(hosts)).stream(None, SIZE, window=WINDOW, gpu=True)
    print(f"\n{layer:10}: {measure_cuts(stream, [host.mlx5 for host in hosts], phases=1)}")


@each_link_layer
def test_footprint_on_verbs(job, cluster, layer):
    for_rail, for_peer, qps = footprint(job, cluster, layer, peers=6)
    print(
        f"\n{layer:10}: a rail pins {for_rail / MiB:.2f} MiB; a peer with traffic both ways pins "
        f"{for_peer / KiB:.0f} KiB and takes {qps:.0f} queue pairs on it"
    )


def wait_spared(stream, nics):
    def on_standbys():
        return [carried(end.rank, nics) for end in (stream.tx, stream.rx)]

    def spared():
        before = on_standbys()
        stream.wait_more(4 * WINDOW)
        return on_standbys() == before

    until(spared, "the traffic to leave the standbys")


@each_kind_of_nic
@pytest.mark.parametrize("rails", ["joined", "isolated"])
def test_stall_with_one_nic_for_each_gpu(job, cluster, fabric, rails):
    """Cuts the sender's only NIC and the receiver's in turn."""
    hosts = cluster.hosts_with_a_nic_per_gpu(fabric)
    if rails == "isolated":
        isolate_rails(hosts)
    cluster.set(mbit=2000)
    ranks = job.spawn(hosts)
    stream = link(*ranks).stream(None, SIZE, window=WINDOW, gpu=True)
    wait_protected(ranks, hosts)
    healthy, cut = [], []
    for run in range(RUNS):
        nic = hosts[run % 2].rdma_nics[0]
        stream.rx.longest_gap()
        healthy.append(longest_gap_ms(stream))
        nic.cut()
        cut.append(max(longest_gap_ms(stream) for _ in range(3)))
        nic.heal()
        wait_spared(stream, standbys(hosts[0]))
    stream.finish()
    print(f"\n{fabric:10} {rails:8}: {report_gaps(cut, healthy)}")


@each_kind_of_nic
@pytest.mark.parametrize("standby", ["off", "on"])
def test_what_standbys_hold(job, cluster, fabric, standby):
    """Of one process with one worker and one peer, with a buffer each way on the GPU and host."""
    hosts = cluster.hosts_with_a_nic_per_gpu(fabric)
    a, b = ranks = job.spawn(hosts, standby=standby)
    for gpu in (True, False):
        for sender, receiver in ((a, b), (b, a)):
            link(sender, receiver).transfer(WINDOW, SIZE, window=WINDOW, gpu=gpu)
    if standby == "on":
        wait_protected(ranks, hosts)
    time.sleep(PHASE_SECONDS)

    def held(counter):
        return sum(getattr(nic, counter)() for nic in hosts[0].rdma_nics)

    print(
        f"\n{fabric:10} standbys {standby:3}: {held('registrations')} registrations, "
        f"{held('qps')} queue pairs and {held('pinned_bytes') / MiB:.1f} MiB pinned, "
        f"with {2 * WINDOW * SIZE // MiB} MiB of host buffers"
    )
