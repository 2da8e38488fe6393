"""Real NCCL moves GPU memory through the plugin. The ranks check every byte."""

import pytest
from application import (
    PROTOCOLS,
    Communicator,
    message,
    to_next,
    traffic,
    wait_all_closed,
    warnings,
)
from harness import KiB, MiB
from releases import on_releases

# Around the plugin's largest eager message, and around what NCCL moves in one step.
SMALL = [0, 1, 7, 4 * KiB - 1, 4 * KiB, 4 * KiB + 1, 16 * KiB]
LARGE = [128 * KiB - 1, 128 * KiB, 128 * KiB + 1, MiB + 3]

# From less than a word for each rank, to several of NCCL's steps.
SUMS = [4, 4 * KiB + 4, 300 * KiB, 6 * MiB + 4]

# The bytes on the wire for each byte of data, which tell the protocols apart.
EXPANSION = {"Simple": 1, "LL": 2, "LL128": 128 / 120}


def ring(protocol="Simple"):
    return {"NCCL_ALGO": "Ring", "NCCL_PROTO": protocol}


def end(comm, serve):
    """Destroys the communicator, which must have had no trouble, and returns the last scrape."""
    comm.settle().destroy()
    scrape = wait_all_closed(serve())
    assert not any(map(warnings, comm.ranks))
    return scrape


def assert_summed(scrape, count, sizes, protocol="Simple"):
    """The plugin carried just what all-reduces of these sizes take, on a ring or on a tree."""
    expected = 2 * (count - 1) * sum(sizes) * EXPANSION[protocol]
    padding = 0 if protocol == "Simple" else expected / 100
    assert expected <= scrape.total("comm_received_bytes_total") <= expected + padding


def assert_direct(scrape, ranks, hosts):
    """Each byte that a rank received was written into its GPU by a NIC, and every NIC took part."""
    for rank, host in zip(ranks, hosts, strict=True):
        _, received = traffic(scrape, rank)
        assert rank.state().provider == "efa-direct"
        assert sum(nic.gpu_bytes() for nic in host.efa) >= received > 0
        assert all(nic.gpu_bytes() for nic in host.efa)


@on_releases(basic=True)
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_all_reduce_goes_round_the_ring(cluster, job, serve, nccl, protocol):
    hosts = cluster.hosts(3, peermem=False)  # so a dmabuf is the only way to the GPU
    ranks = nccl.spawn(job, hosts, env=ring(protocol))

    scrape = end(Communicator(ranks).wait_ready().all_reduce(*SUMS), serve)

    assert_summed(scrape, 3, SUMS, protocol)
    assert_direct(scrape, ranks, hosts)


@on_releases()
def test_an_all_reduce_needs_no_dmabuf(cluster, job, serve, nccl):
    hosts = cluster.hosts(2, peermem=True)
    ranks = nccl.spawn(job, hosts, env=ring() | {"STANDIN_GPU_DMABUF": 0})

    scrape = end(Communicator(ranks).wait_ready().all_reduce(*SUMS), serve)

    assert_summed(scrape, 2, SUMS)
    assert_direct(scrape, ranks, hosts)
    assert not any(nic.dmabufs() for nic in cluster.nics)


@on_releases(newest=True)
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_reordered_and_repeated_writes_do_no_harm(cluster, job, serve, nccl, protocol):
    """Under LL and LL128 the kernels take data as it lands, without waiting for the plugin."""
    hosts = cluster.hosts(2, "p5en")
    cluster.set(reorders=True, repeats=True)
    ranks = nccl.spawn(job, hosts, env=ring(protocol))

    scrape = end(Communicator(ranks).wait_ready().all_reduce(*SUMS * 3), serve)

    assert_summed(scrape, 2, SUMS * 3, protocol)
    assert_direct(scrape, ranks, hosts)
    assert any(nic.overtaken() for nic in cluster.nics)
    assert any(nic.repeated() for nic in cluster.nics)


@on_releases()
def test_an_all_reduce_goes_up_and_down_the_tree(cluster, job, serve, nccl):
    hosts = cluster.hosts(4)
    ranks = nccl.spawn(job, hosts, env={"NCCL_ALGO": "Tree", "NCCL_PROTO": "Simple"})

    scrape = end(Communicator(ranks).wait_ready().all_reduce(*SUMS), serve)

    assert_summed(scrape, 4, SUMS)
    assert_direct(scrape, ranks, hosts)


@on_releases(basic=True)
@pytest.mark.parametrize("kind", ["p5", "p5en", "p6-b200", "unordered"])
def test_the_readmes_two_settings_are_enough(cluster, job, serve, nccl, kind):
    """NCCL takes LL for the small sizes, unless the plugin has ruled that out. Its calls block."""
    hosts = cluster.hosts(2, kind)
    ranks = nccl.spawn(job, hosts)

    scrape = end(Communicator(ranks, blocking=True).all_reduce(*SUMS), serve)

    flag_bytes = scrape.total("comm_received_bytes_total") - 2 * sum(SUMS)
    assert flag_bytes == 0 if kind == "unordered" else flag_bytes > 0
    assert_direct(scrape, ranks, hosts)


@on_releases(since=(2, 29, 7))
def test_a_rail_may_have_the_name_of_nccls_own_infiniband_device(cluster, job, serve, nccl):
    """NCCL merges devices by name, and would take the TCP rail for one that has GPUDirect."""
    hosts = cluster.hosts(2, nics=0, libfabric="system")
    for host in hosts:
        host.add_infiniband("mlx5_0")
        host.add_nic("mlx5_0", 0)
    ranks = nccl.spawn(job, hosts, env=ring(), provider="tcp", rails="mlx5_0")

    scrape = end(Communicator(ranks).wait_ready().all_reduce(*SUMS), serve)

    assert all(rank.lines(r"NET/IB : Using \[0\]mlx5_0") for rank in ranks)
    assert not any(rank.lines("GDRDMA") for rank in ranks)
    assert_summed(scrape, 2, SUMS)


@on_releases()
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_all_reduce_over_tcp_is_staged_through_the_host(job, serve, nccl, protocol):
    """A copy by the CPU, as TCP makes, would crash on GPU memory."""
    ranks = nccl.spawn(job, 2, env=ring(protocol))

    scrape = end(Communicator(ranks).wait_ready().all_reduce(*SUMS), serve)

    assert_summed(scrape, 2, SUMS, protocol)
    assert not any(rank.lines("GDRDMA") for rank in ranks)
    abi = "8" if nccl.version < (2, 24) else "11"
    assert {sample.labels["abi"] for sample in scrape.find("process_info")} == {abi}


@on_releases()
@pytest.mark.parametrize("fabric", ["efa", "tcp"])
def test_sends_of_every_size_arrive(cluster, job, serve, nccl, fabric):
    hosts = cluster.hosts(3) if fabric == "efa" else 3
    ranks = nccl.spawn(job, hosts)
    comm = Communicator(ranks).wait_ready()
    for size in SMALL + LARGE:
        comm.exchange(size)
    comm.exchange(*LARGE, *SMALL * 9)  # in one group, too many for a kernel's arguments
    comm.post(to_next(ranks, 32 * MiB)).finish()

    scrape = end(comm, serve)

    each = 2 * (10 * sum(SMALL) + 2 * sum(LARGE)) + 32 * MiB
    assert [traffic(scrape, rank) for rank in ranks] == [(each, each)] * 3
    by_rail = scrape.by("rail", "rail_sent_bytes_total")
    assert len(by_rail) > 1 and all(by_rail.values()) and sum(by_rail.values()) == 3 * each
    if fabric == "efa":
        assert_direct(scrape, ranks, hosts)


@on_releases()
def test_small_sends_arrive_under_ll(cluster, job, serve, nccl):
    ranks = nccl.spawn(job, cluster.hosts(2), env={"NCCL_ALLOC_P2P_NET_LL_BUFFERS": 1})
    comm = Communicator(ranks).wait_ready()
    sizes = [0, 8, 2 * KiB, 2 * KiB + 8, 16 * KiB]
    for _ in range(5):
        comm.exchange(*sizes)

    scrape = end(comm, serve)

    each = 5 * sum(sizes) * EXPANSION["LL"]
    assert [traffic(scrape, rank) for rank in ranks] == [(each, each)] * 2


def registered_bytes(rank):
    return sum(comm.registered_bytes for comm in rank.state().comms)


@on_releases(since=(2, 24))
def test_a_registered_buffer_is_sent_and_received_in_place(cluster, job, serve, nccl):
    """Each round has the addresses of the last, with other pages, so a stale registration shows."""
    hosts = cluster.hosts(2)
    sender, receiver = ranks = nccl.spawn(job, hosts)
    comm = Communicator(ranks, register=True).wait_ready()
    size, rounds = 16 * MiB, 3
    for _ in range(rounds):
        comm.post([message(sender, receiver, size)]).wait_idle()
        with_buffer = {rank: registered_bytes(rank) for rank in ranks}
        comm.finish()
        assert all(with_buffer[rank] - registered_bytes(rank) >= size for rank in ranks)

    scrape = end(comm, serve)

    # Through NCCL's own buffers, a message is at most half a mebibyte.
    assert traffic(scrape, receiver) == (0, rounds * size)
    assert rounds * size / scrape.total("comm_received_messages_total") > MiB
    assert sum(nic.gpu_bytes() for nic in hosts[1].efa) >= rounds * size


@on_releases()
def test_registered_buffers_of_every_size_arrive(cluster, job, serve, nccl):
    """Before 2.24 NCCL copies them through its own, because the plugin does not set regIsGlobal."""
    hosts = cluster.hosts(2)
    ranks = nccl.spawn(job, hosts)

    scrape = end(Communicator(ranks, register=True).wait_ready().exchange(*SMALL, *LARGE), serve)

    assert [traffic(scrape, rank) for rank in ranks] == [(sum(SMALL + LARGE),) * 2] * 2
    assert_direct(scrape, ranks, hosts)


@on_releases(since=(2, 24))
@pytest.mark.parametrize("dmabuf", [1, 0], ids=["dmabuf", "peermem"])
def test_an_all_reduce_uses_registered_buffers(cluster, job, serve, nccl, dmabuf):
    hosts = cluster.hosts(3, peermem=not dmabuf)
    ranks = nccl.spawn(job, hosts, env=ring() | {"STANDIN_GPU_DMABUF": dmabuf})
    comm = Communicator(ranks, register=True).wait_ready()
    for size in SUMS:
        comm.collective("all_reduce", size).wait_idle()
        with_buffers = registered_bytes(ranks[0])
        comm.finish()
        assert with_buffers - registered_bytes(ranks[0]) >= 2 * size

    scrape = end(comm, serve)

    assert_summed(scrape, 3, SUMS)
    assert_direct(scrape, ranks, hosts)


@on_releases()
@pytest.mark.parametrize(("arch", "flushes"), [(80, True), (90, False)])
def test_receives_are_flushed_before_hopper(cluster, job, serve, nccl, arch, flushes):
    """NCCL decides whether to call iflush, and the plugin then has a NIC read the GPU's memory."""
    hosts = cluster.hosts(2)
    ranks = nccl.spawn(job, hosts, env=ring() | {"STANDIN_GPU_ARCH": arch})

    scrape = end(Communicator(ranks).wait_ready().all_reduce(*SUMS).exchange(MiB), serve)

    assert_direct(scrape, ranks, hosts)
    assert [any(nic.read_bytes() for nic in host.efa) for host in hosts] == [flushes] * 2
