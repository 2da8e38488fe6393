"""A NIC that is dead at init keeps its device, on standbys, and joins when it comes up."""

import re

import pytest
from harness import KiB, MiB, link, until

GPUS = 3
SIZES = [256 * KiB, 8, 4 * KiB]


def verbs_host(cluster, layer, nics=GPUS):
    host = cluster.host("generic", nics=0, gpus=GPUS, libfabric="system")
    for number in range(nics):
        getattr(host, f"add_{layer}")(f"mlx5_{number}")
    return host


def as_nccl_sees(rank):
    return [(device.name, device.speed_mbps, device.ptr_support) for device in rank.devices()]


def payload(rank, nics):
    rails = rank.state().rails
    return sum(rails[nic.rail].sent_bytes + rails[nic.rail].received_bytes for nic in nics)


def wait_to_carry(stream, rank, nics, protection):
    before = payload(rank, nics)

    def has_carried():
        stream.wait_more(1)
        return payload(rank, nics) > before + MiB

    until(has_carried, f"traffic on {[nic.name for nic in nics]}")
    until(lambda: rank.state().rails[nics[0].rail].protection == protection, protection)


def expect_to_borrow_and_return(ranks, owner, nics, revive):
    """`nics` are the owner's, and the first is dead."""
    dead, *standbys = nics
    stream = link(*ranks).stream(None, SIZES, gpu=True)
    wait_to_carry(stream, owner, standbys, "borrowing")
    assert not payload(owner, [dead])
    revive()
    wait_to_carry(stream, owner, [dead], "protected")
    stream.finish()


@pytest.mark.parametrize(("layer", "side"), [("infiniband", 0), ("roce", 1)])
def test_a_port_that_is_down_keeps_its_device_and_joins(job, cluster, layer, side):
    hosts = [verbs_host(cluster, layer) for _ in range(2)]
    nics = hosts[side].mlx5
    nics[0].down()
    ranks = job.spawn(hosts)
    owner = ranks[side]
    (warning,) = owner.warnings()
    assert re.search(r"rail mlx5_0 is down .* on its standbys \(mlx5_1, mlx5_2\)", warning)
    assert as_nccl_sees(owner) == as_nccl_sees(ranks[1 - side])

    expect_to_borrow_and_return(ranks, owner, nics, nics[0].up)
    assert owner.warnings("at the start|cannot open|address has changed") == [warning]


def test_a_silent_efa_nic_keeps_its_device_and_joins(job, cluster):
    hosts = cluster.hosts(2, "p6-b200", nics=GPUS, gpus=GPUS)
    nics = hosts[1].efa
    nics[0].cut()
    ranks = job.spawn(hosts)

    expect_to_borrow_and_return(ranks, ranks[1], nics, nics[0].heal)
    assert ranks[1].warnings("device efa_0-rdm runs on standby rails")


def test_an_efa_nic_that_opens_no_endpoint_keeps_its_device_and_joins(job, cluster):
    hosts = cluster.hosts(2, "p6-b200", nics=GPUS, gpus=GPUS)
    nics = hosts[0].efa
    nics[0].set(qp_limit=0)
    ranks = job.spawn(hosts)

    expect_to_borrow_and_return(ranks, ranks[0], nics, lambda: nics[0].set(qp_limit=256))
    assert len(ranks[0].warnings("cannot open rail efa_0-rdm")) == 1


def test_a_device_runs_on_the_named_port_that_is_up(job, cluster):
    hosts = [verbs_host(cluster, "infiniband", 2) for _ in range(2)]
    for host in hosts:
        host.mlx5[1].down()
    a, b = job.spawn(hosts, rails="mlx5_0,mlx5_1")
    moved = link(a, b).transfer(9, SIZES, gpu=True)

    assert payload(a, hosts[0].mlx5[:1]) == moved
    assert len(a.warnings("rail mlx5_1 is down .* runs on mlx5_0, with no standby")) == 1


def test_a_port_with_no_like_to_go_by_tells_its_speed_when_it_comes_up(job, cluster):
    host = verbs_host(cluster, "infiniband", 1)
    late = host.add_roce("mlx5_1", active=False)
    rank = job.rank(host, rails="mlx5_0;mlx5_1")
    late.up()
    until(lambda: rank.lines("rail mlx5_1: its port is active"), "the event")
    rank.listen(1)

    assert rank.lines("its port is active, at 400000 Mbit/s")
    assert [device.speed_mbps for device in rank.devices()] == [400_000, 10_000]


def test_info_shows_roles_dead_rails_and_protection(shell, cluster):
    host = verbs_host(cluster, "infiniband", GPUS + 1)
    for nic in host.mlx5[1:]:
        nic.down()
    env = {"NCCL_IB_HCA": "=mlx5_0,mlx5_1"}
    info = shell.run("info", "--json", on=host, env=env, expect=1).json

    def described(rails):
        return [(rail["name"], rail["role"], rail["condition"]) for rail in rails]

    assert [device["protection"] for device in info["devices"]] == ["unprotected", "borrowing"]
    assert described(info["devices"][1]["rails"]) == [("mlx5_1", "own", "link_down")]
    assert described(info["devices"][1]["standbys"]) == [("mlx5_0", "standby", "ready")]

    host.mlx5[2].up()
    text = shell.run("info", on=host, expect=1).out
    assert re.search(r"device 1: mlx5_1\n +mlx5_1 +down .* own\n(.* standby\n){2} +borrowing", text)
    assert re.search(r"\n  mlx5_3 +its port is down, and is taken to be spare\n", text)
    assert "unprotected" not in text
