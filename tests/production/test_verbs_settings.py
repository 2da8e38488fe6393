"""What sites set for NCCL's own transport reaches the NIC, and what cannot work says why."""

import re
import resource

import pytest
from harness import KiB, MiB, PluginError, Result, link, until
from harness.rank import Link
from test_efa_traffic import SIZES
from test_verbs_traffic import BOTH, each_link_layer, spawn, total

PARTITIONS = (0xFFFF, 0x8001, 0x8002)


def used_by_a_write(job, cluster, layer, env, traffic_class=None, **port):
    """Returns the sender's NIC and the receiver's."""
    ranks = [job.start(host, env=env) for host in cluster.verbs_hosts(layer, nics=1, **port)]
    for rank in ranks:
        rank.init(traffic_class=traffic_class)
    link(*ranks).transfer(16, 256 * KiB, gpu=True)
    assert not any(rank.warnings() for rank in ranks)
    return cluster.nics


@each_link_layer
def test_the_defaults_are_nccls(job, cluster, layer):
    sender, receiver = used_by_a_write(job, cluster, layer, {})

    assert (sender.timeout(), sender.retry_count()) == (20, 7)
    assert (sender.service_level(), sender.traffic_class(), sender.pkey_index()) == (0, 0, 0)
    assert sender.gid_index() == (3 if layer == "roce" else 0)  # IPv4 on RoCE v2
    assert sender.writing_qps() == 1 and receiver.relaxed_ordering()
    assert bool(sender.empty_writes()) == (layer == "infiniband")


@each_link_layer
def test_each_setting_reaches_the_queue_pairs(job, cluster, layer):
    roce = layer == "roce"
    settings = {"TC": 106, "SL": 5, "TIMEOUT": 22, "RETRY_CNT": 4, "QPS_PER_CONNECTION": 4}
    settings |= {"PCI_RELAXED_ORDERING": 0, "ADAPTIVE_ROUTING": int(roce)}
    settings |= {"GID_INDEX": 5} if roce else {"PKEY": 2}
    env = {f"NCCL_IB_{name}": value for name, value in settings.items()}
    port = {} if roce else {"pkeys": PARTITIONS}
    sender, receiver = used_by_a_write(job, cluster, layer, env, traffic_class=3, **port)

    assert (sender.timeout(), sender.retry_count()) == (22, 4)
    assert sender.service_level() == sender.datagram_service_level() == 5
    assert sender.traffic_class() == sender.datagram_traffic_class() == (106 if roce else 0)
    assert (sender.gid_index(), sender.pkey_index()) == ((5, 0) if roce else (0, 2))
    assert sender.writing_qps() == 4 and not receiver.relaxed_ordering()
    # With adaptive routing the data goes first, and an empty write then tells of it.
    assert bool(sender.plain_writes() and sender.empty_writes()) == roce


@pytest.mark.parametrize(
    ("layer", "counter"), [("infiniband", "service_level"), ("roce", "traffic_class")]
)
def test_the_communicators_traffic_class_is_used(job, cluster, layer, counter):
    sender, _ = used_by_a_write(job, cluster, layer, {}, traffic_class=6)
    assert getattr(sender, counter)() == 6


@pytest.mark.parametrize(
    ("env", "index"),
    [
        ({"NCCL_IB_ROCE_VERSION_NUM": 1}, 2),
        ({"NCCL_IB_ADDR_FAMILY": "AF_INET6"}, 5),
        ({"NCCL_IB_GID_INDEX": 0}, 0),
    ],
    ids=str,
)
def test_each_kind_of_gid_carries_traffic(job, cluster, env, index):
    sender, _ = used_by_a_write(job, cluster, "roce", env)
    assert sender.gid_index() == index


MISMATCHES = {
    "link_layer_mismatch": [("infiniband", {}), ("roce", {})],
    "partition_mismatch": [("infiniband", {"NCCL_IB_PKEY": index}) for index in (1, 2)],
    "gid_family_mismatch": [("roce", {}), ("roce", {"NCCL_IB_ADDR_FAMILY": "AF_INET6"})],
    "roce_version_mismatch": [("roce", {}), ("roce", {"NCCL_IB_ROCE_VERSION_NUM": 1})],
}


@pytest.mark.parametrize("result", MISMATCHES)
def test_ports_that_cannot_talk_say_why(job, cluster, result):
    def start(layer, env):
        port = {"pkeys": PARTITIONS} if layer == "infiniband" else {}
        return job.rank(cluster.verbs_host(layer, nics=1, **port), env=env, connect_timeout="1s")

    a, b = (start(*end) for end in MISMATCHES[result])

    assert a.connect(b.listen().handle).wait_error() != Result.OK
    assert getattr(a.state().rails["mlx5_0"].probes, result)
    assert a.warnings(result)


@each_link_layer
@pytest.mark.parametrize("gpu", [False, True])
def test_only_receive_buffers_have_remote_rights(job, cluster, layer, gpu):
    _, (a, b) = spawn(job, cluster, layer, nics=1)
    sender, receiver = cluster.nics
    made = link(a, b)
    assert not receiver.writable_bytes() and not receiver.readable_bytes()
    made.transfer(8, MiB, window=2, gpu=gpu)

    assert not sender.writable_bytes() and not sender.readable_bytes()
    assert 2 * MiB <= receiver.writable_bytes() < 3 * MiB
    assert gpu or not receiver.readable_bytes()  # only a flush reads


@each_link_layer
def test_exceeded_retries_name_the_peer_the_ports_and_the_time(job, cluster, layer):
    hosts = [cluster.verbs_host(layer, nics=0) for _ in range(2)]
    near, far = (getattr(host, f"add_{layer}")(f"mlx5_{n}") for n, host in enumerate(hosts))
    near.set(mbit=100)
    a, b = job.spawn(hosts, env={"NCCL_IB_TIMEOUT": 12, "NCCL_IB_RETRY_CNT": 5})
    stream = link(a, b).stream(None).wait_more(2)
    far.cut()
    warning = until(lambda: a.warnings("retry counter exceeded"), "the NIC to give up")[0]
    far.heal()
    stream.wait_more(2).finish()

    assert all(word in warning for word in ("rank 1", near.name, far.name, "NCCL_IB_TIMEOUT"))
    waited = float(re.search(r"after ([\d.]+) s", warning)[1])
    assert waited >= 0.09  # six tries of 16.8 ms, on a coarse clock


def limit_locked_memory(rank, size):
    resource.prlimit(rank.pid, resource.RLIMIT_MEMLOCK, (size, size))


@each_link_layer
def test_a_registration_beyond_the_locked_memory_limit_names_it(job, cluster, layer):
    _, (a, b) = spawn(job, cluster, layer, nics=1)
    made = link(a, b)
    cluster.set(limits_memlock=True)
    limit_locked_memory(a, 6 * MiB)
    made.transfer(20, gpu=True)

    assert made.tx.stream(1).wait_error() == Result.SYSTEM_ERROR
    assert a.warnings(f"limit on locked memory is {6 * MiB} bytes.*ulimit -l")


def fail_to_listen(rank):
    with pytest.raises(PluginError):
        rank.init().listen()


@each_link_layer
def test_a_containers_64_kib_of_locked_memory_are_named(job, cluster, layer):
    rank = job.start(cluster.verbs_host(layer))
    cluster.set(limits_memlock=True)
    limit_locked_memory(rank, 64 * KiB)
    fail_to_listen(rank)
    assert rank.warnings("limit on locked memory is 65536 bytes.*--ulimit memlock=-1")


@each_link_layer
def test_a_nic_with_no_queue_pair_left_is_named(job, cluster, layer):
    rank = job.start(cluster.verbs_host(layer))
    cluster.set(qp_limit=0)
    fail_to_listen(rank)
    assert rank.warnings("mlx5_0.*queue pair")


@each_link_layer
@pytest.mark.parametrize("side", [0, 1])
def test_queue_pairs_that_run_out_are_named_and_come_back(job, cluster, layer, side):
    _, ranks = spawn(job, cluster, layer, nics=1)
    for rank in ranks:
        listener = rank.listen()
    nic = cluster.nics[side]
    nic.set(qp_limit=nic.qps())
    made = Link(ranks[0].connect(listener.handle), listener.accept())
    until(lambda: ranks[side].warnings("queue pair.*NCCL_IB_QPS_PER_CONNECTION"), "the warning")
    nic.set(qp_limit=100)
    made.wait_connected().transfer(14, SIZES)


@each_link_layer
@pytest.mark.parametrize("old_kernel", [0, 1])
def test_a_fork_disturbs_nothing(job, cluster, layer, old_kernel):
    _, (a, b) = spawn(job, cluster, layer, env={"STANDIN_OLD_KERNEL": old_kernel})
    stream = link(a, b).stream(None).wait_more(5)
    a.run_child()
    b.run_child()
    stream.wait_more(5).finish()
    assert not a.warnings() and not b.warnings()


def exchange_and_deregister(a, b):
    """Returns a link each way. The links' own buffers are pinned too, while they are registered."""
    links = [link(a, b), link(b, a)]
    for each in links:
        each.transfer(8, [8, 256 * KiB], window=2)
        each.tx.deregister()
        each.rx.deregister()
    return links


def footprint(job, cluster, layer, peers=3):
    """Pinned bytes with one peer, then pinned bytes and queue pairs for each further peer."""
    _, (hub, first, *others) = spawn(job, cluster, layer, 2 + peers, nics=1)
    nic = cluster.nics[0]
    exchange_and_deregister(hub, first)
    pinned, qps = nic.pinned_bytes(), nic.qps()
    for other in others:
        exchange_and_deregister(hub, other)
    return pinned, (nic.pinned_bytes() - pinned) / peers, (nic.qps() - qps) / peers


@each_link_layer
def test_a_rail_pins_at_most_4_mib_and_a_peer_16_kib(job, cluster, layer):
    for_rail, for_peer, _ = footprint(job, cluster, layer)
    assert for_rail <= 4 * MiB and for_peer <= 16 * KiB


@each_link_layer
def test_a_failover_pins_no_more_and_the_end_frees_all(job, cluster, layer):
    hosts, (a, b) = spawn(job, cluster, layer, mbit=400)
    stream = link(a, b).stream(None, [64 * KiB, 4 * KiB], window=32, gpu=True).wait_traffic(BOTH)
    hosts[0].mlx5[0].cut()
    a.wait_for("paths", state="down")
    stream.wait_more(20).finish()

    assert max(nic.pinned_peak() for nic in cluster.nics) <= 4 * MiB
    for end in (stream.tx, stream.rx):
        end.close()
        end.rank.finalize()
    held = ("pinned_bytes", "qps")
    until(lambda: not any(total(host, what) for host in hosts for what in held), "their release")
