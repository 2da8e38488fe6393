"""Hosts with one NIC for each GPU, whose devices borrow each other's NICs with no settings."""

import contextlib
import subprocess
from pathlib import Path

import pytest
from application import Communicator, traffic, wait_all_closed, warnings
from cluster import LIBFABRICS
from harness import BUILD, KiB, MiB, environment, link, until
from harness.basics import PATIENCE
from releases import on_releases
from test_nccl_faults import cut_in_an_all_reduce

from nic import GpuFault

PROOF_BYTES = 4 * KiB
PROVEN, FAILED, POSTPONED = "reaches", "cannot reach", "is not yet proven to reach"

each_kind_of_nic = pytest.mark.parametrize("fabric", ["efa", "infiniband"])


def standbys(host):
    return host.rdma_nics[1:]


def verdicts(rank, nic, verdict):
    return rank.lines(f"INFO .*standby {nic.rail} {verdict} the memory of GPU 0")


def wait_verdict(rank, nic, verdict):
    return until(lambda: verdicts(rank, nic, verdict), f"word that {nic.rail} {verdict} the GPU")[0]


def wait_shown(rank, nic, field, value):
    until(lambda: getattr(rank.state().rails[nic.rail], field) == value, f"{nic.rail}: {value}")


def wait_protected(ranks, hosts):
    """Until every standby is proven, and has a path."""
    for rank, host in zip(ranks, hosts, strict=True):
        for nic in standbys(host):
            wait_verdict(rank, nic, PROVEN)
        rank.wait_rails({nic.rail for nic in host.rdma_nics})


def carried(rank, nics):
    """The payload that these NICs have sent and received."""
    rails = rank.state().rails
    return sum(rails[nic.rail].sent_bytes + rails[nic.rail].received_bytes for nic in nics)


def written_by_standbys(host):
    return sum(nic.gpu_bytes() for nic in standbys(host))


def isolate_rails(hosts):
    for host in hosts:
        for plane, nic in enumerate(host.rdma_nics):
            nic.set(plane=plane)


def wait_own_nics_carry_all(comm, hosts):
    def on_standbys():
        return [carried(rank, standbys(host)) for rank, host in zip(comm.ranks, hosts, strict=True)]

    def all_reduce_spares_them():
        before = on_standbys()
        comm.all_reduce(MiB).settle()
        return on_standbys() == before

    until(all_reduce_spares_them, "an all-reduce that uses no standby")


@on_releases(basic=True, newest=True)
@each_kind_of_nic
@pytest.mark.parametrize("rails", ["joined", "isolated"])
def test_nccl_goes_on_over_standbys_while_its_nic_is_cut(cluster, job, serve, nccl, fabric, rails):
    hosts = cluster.hosts_with_a_nic_per_gpu(fabric, peermem=False)
    if rails == "isolated":
        isolate_rails(hosts)
    ranks = nccl.spawn(job, hosts)
    comm = Communicator(ranks).wait_ready().all_reduce(MiB)
    wait_protected(ranks, hosts)
    wait_own_nics_carry_all(comm, hosts)
    own = hosts[1].rdma_nics[0]
    assert not any(map(warnings, ranks))

    cut_in_an_all_reduce(comm, cluster.nics, own)
    borrowers = hosts if rails == "isolated" else hosts[1:]
    before = [written_by_standbys(host) for host in borrowers]
    comm.all_reduce(MiB)
    for host, had in zip(borrowers, before, strict=True):
        assert written_by_standbys(host) >= had + MiB
    wait_shown(ranks[1], own, "protection", "borrowing")

    own.heal()
    wait_own_nics_carry_all(comm, hosts)
    comm.destroy()
    scrape = wait_all_closed(serve())
    assert traffic(scrape, ranks[0]) == traffic(scrape, ranks[1])[::-1]


def part_two_standbys_from_their_gpus(hosts):
    """The sender's first standby and the receiver's second. Returns the two."""
    faulty = hosts[0].rdma_nics[1], hosts[1].rdma_nics[2]
    faulty[0].set(gpu_fault=GpuFault.DROPS_READS)
    faulty[1].set(gpu_fault=GpuFault.DROPS_WRITES)
    return faulty


@each_kind_of_nic
def test_a_standby_that_cannot_reach_the_gpu_gets_no_data_at_a_cut(job, cluster, fabric):
    """Either fault would corrupt the stream, and neither gives an error."""
    hosts = cluster.hosts_with_a_nic_per_gpu(fabric)
    faulty = part_two_standbys_from_their_gpus(hosts)
    ranks = job.spawn(hosts)
    stream = link(*ranks).stream(None, 256 * KiB, gpu=True)
    for rank, nic in zip(ranks, faulty, strict=True):
        assert "IOMMU" in wait_verdict(rank, nic, FAILED)
    assert not any(rank.warnings() for rank in ranks)

    for host in hosts:
        host.rdma_nics[0].cut()
    stream.wait_traffic({hosts[0].rdma_nics[3].rail}, 4 * MiB).finish()

    for rank, nic in zip(ranks, faulty, strict=True):
        assert not carried(rank, [nic]) and nic.gpu_bytes() == PROOF_BYTES
        assert len(verdicts(rank, nic, FAILED)) == 1
        wait_shown(rank, nic, "condition", "no_memory_access")


@each_kind_of_nic
def test_unlike_standbys_are_paired_where_no_others_reach_both_gpus(job, cluster, fabric):
    hosts = cluster.hosts_with_a_nic_per_gpu(fabric, gpus=3)
    faulty = part_two_standbys_from_their_gpus(hosts)
    ranks = job.spawn(hosts)
    stream = link(*ranks).stream(None, 256 * KiB, gpu=True)
    for rank, nic in zip(ranks, faulty, strict=True):
        wait_verdict(rank, nic, FAILED)
    for rank, host in zip(ranks, hosts, strict=True):
        rank.wait_rails({nic.rail for nic in host.rdma_nics})

    for host in hosts:
        host.rdma_nics[0].cut()
    stream.wait_traffic({hosts[0].rdma_nics[2].rail}, 4 * MiB).finish()
    assert carried(ranks[1], [hosts[1].rdma_nics[1]]) >= 4 * MiB


@pytest.mark.parametrize(
    ("fabric", "libfabric"), [*(("efa", release) for release in LIBFABRICS), ("roce", None)]
)
def test_a_standby_is_proven_once_and_the_proof_leaves_nothing(job, cluster, fabric, libfabric):
    hosts = cluster.hosts_with_a_nic_per_gpu(fabric, gpus=2, libfabric=libfabric)
    ranks = job.spawn(hosts)
    for _ in range(2):
        made = link(*ranks)
        made.transfer(1, KiB, gpu=True)
        wait_protected(ranks, hosts)
        made.close()
        for rank in ranks:
            rank.finalize()
        until(lambda: not any(nic.qps() + nic.registrations() for nic in cluster.nics), "release")
        for rank in ranks:
            rank.init()

    assert [standbys(host)[0].gpu_bytes() // PROOF_BYTES for host in hosts] == [1, 1]
    assert not any(rank.warnings() for rank in ranks)


@each_kind_of_nic
def test_a_proof_that_cannot_run_is_tried_again(job, cluster, fabric):
    hosts = cluster.hosts_with_a_nic_per_gpu(fabric)
    silent, full, refusing = standbys(hosts[0])
    a, b = job.spawn(hosts)
    made = link(a, b)
    silent.cut()
    for nic in (full, refusing):
        nic.set(qp_limit=0)
    made.transfer(1, KiB, gpu=True)
    assert "Check its link" in wait_verdict(a, silent, POSTPONED)
    assert "queue pairs" in wait_verdict(a, full, POSTPONED)
    assert not a.lines(f"standby .* {PROVEN} ")

    silent.heal()
    full.set(qp_limit=256)
    refusing.set(gpu_fault=GpuFault.REFUSES_REGISTRATION, qp_limit=256)

    wait_verdict(a, silent, PROVEN)
    wait_verdict(a, full, PROVEN)
    assert "refuses to register" in wait_verdict(a, refusing, FAILED)


def test_a_standby_that_is_refused_the_gpu_costs_no_warning(job, cluster):
    hosts = cluster.hosts_with_a_nic_per_gpu("infiniband", gpus=3)
    aborting, refusing = standbys(hosts[0])
    aborting.set(gpu_fault=GpuFault.ABORTS_WRITES)
    refusing.set(gpu_fault=GpuFault.REFUSES_REGISTRATION)
    a, b = job.spawn(hosts)
    link(a, b).transfer(4, gpu=True)

    assert "did not complete" in wait_verdict(a, aborting, FAILED)
    assert a.lines(f"INFO .*cannot register .* GPU memory on standby rail {refusing.rail}")
    assert not a.warnings()


def is_attempting(rank):
    for name in Path(f"/proc/{rank.pid}/task").glob("*/comm"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if name.read_text() == "railscope-reach\n":
                return True
    return False


def wait_attempt(rank):
    until(lambda: is_attempting(rank), "an attempt")


@each_kind_of_nic
def test_fork_close_and_exit_end_a_proof_that_waits(job, cluster, fabric):
    """The standbys lose all that they send, so an attempt is under way when each of these comes."""
    hosts = cluster.hosts_with_a_nic_per_gpu(fabric, gpus=2)
    ranks = job.spawn(hosts)
    made = link(*ranks)
    for host in hosts:
        standbys(host)[0].cut()
    made.transfer(1, KiB, gpu=True)
    leaving, staying = ranks

    wait_attempt(staying)
    staying.run_child()
    wait_attempt(staying)
    made.rx.close()
    staying.finalize()
    until(lambda: not hosts[1].rdma_nics[0].qps(), "the worker to close")
    staying.init()
    assert not standbys(hosts[1])[0].registrations()
    wait_attempt(leaving)
    leaving.exit()


@pytest.mark.parametrize("case", ["capture", "reset"])
def test_the_scratch_memory_disturbs_no_job(case):
    env = environment({"LD_LIBRARY_PATH": BUILD / "tests/cuda"})
    command = [BUILD / "tests/scratch", case]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)

    assert done.returncode == 0, done.stderr
