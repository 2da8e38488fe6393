"""What init makes of each host, release and setting: it serves them, or says why not."""

import resource

import pytest
from cluster import LIBFABRICS
from harness import MiB, PluginError, Result, link, until
from test_efa_traffic import each_fabric

HOST, CUDA, DMABUF = 1, 2, 4


def refusal(job, host, **options):
    """The one warning with which init fails."""
    rank = job.start(host, **options)
    with pytest.raises(PluginError) as failure:
        rank.init()
    assert failure.value.result == Result.INVALID_USAGE
    (warning,) = rank.warnings()
    assert rank.state().init_error in warning
    return warning


@pytest.mark.parametrize("libfabric", LIBFABRICS)
@pytest.mark.parametrize(
    ("kind", "mbps", "latency_us", "policy"),
    [("p5", 200_000, 75, False), ("p5en", 400_000, 35, True), ("p6-b200", 800_000, 35, True)],
)
def test_a_host_starts_with_no_settings(job, cluster, libfabric, kind, mbps, latency_us, policy):
    host = cluster.host(kind, libfabric=libfabric)
    if kind == "p6-b200" and libfabric != "2.1":
        host.add_infiniband("cx7_0")  # which leads to NVSwitch's manager, and is no rail
    rank = job.rank(host)

    (device,) = rank.devices()
    assert device.name.endswith("efa_0-rdm+efa_1-rdm")
    assert (device.speed_mbps, device.latency_us) == (mbps, latency_us)
    assert device.ptr_support == HOST | CUDA | DMABUF
    assert bool(rank.lines("setting NCCL_NETDEVS_POLICY=max:1")) == policy
    assert not rank.lines("NCCL_PROTO") and not rank.warnings()


def test_libfabric_2_1_is_refused_where_another_nic_hides_efa_from_it(job, cluster):
    host = cluster.host("p6-b200", libfabric="2.1")
    host.add_infiniband("cx7_0")  # it comes first by name, as on the real host
    assert "as P6-B200 has. Use libfabric 2.2 or later" in refusal(job, host)


def test_the_users_own_device_policy_stands(shell, cluster):
    info = shell.run("info", "--json", on=cluster.host("p5en"), env={"NCCL_NETDEVS_POLICY": "all"})
    assert info.json["sets_for_nccl"] is None


@pytest.mark.parametrize("libfabric", [*LIBFABRICS, "system"])
def test_p4d_is_refused_by_name(job, cluster, libfabric):
    host = cluster.host("p4d", libfabric=libfabric)
    warning = refusal(job, host)
    assert "P4d" in warning and "RAILSCOPE_PROVIDER=tcp" in warning
    assert job.rank(host, provider="tcp").state().provider in ("tcp", "net")


@pytest.mark.parametrize(
    ("libfabric", "cause"),
    [("2.1", "one endpoint for each address vector"), ("2.3", "cannot close an endpoint")],
)
def test_a_release_with_only_an_unsafe_fabric_is_refused(job, cluster, libfabric, cause):
    host = cluster.host(libfabric=libfabric)
    cluster.set(old_firmware=True)
    warning = refusal(job, host)
    assert cause in warning and "Use libfabric 2.4 or later" in warning


@pytest.mark.parametrize("libfabric", ["2.1", "2.3", "2.4"])
def test_asking_for_efa_where_it_is_unsafe_gives_efa_direct(job, cluster, libfabric):
    rank = job.rank(cluster.host(libfabric=libfabric), provider="efa")
    assert rank.state().provider == "efa-direct"


def test_fi_provider_as_aws_sets_it_gives_efa_direct(job, cluster):
    assert job.rank(cluster.host(), env={"FI_PROVIDER": "efa"}).state().provider == "efa-direct"


@pytest.mark.parametrize("protocols", [None, "", "Simple", "simple", "^LL,LL128", "^ll128, ll"])
def test_a_nic_that_writes_out_of_order_keeps_nccl_to_simple(shell, cluster, protocols):
    host = cluster.host("unordered")
    info = shell.run("info", on=host, env={"NCCL_PROTO": protocols})
    assert ("NCCL_PROTO=Simple, because" in info.out) == (not protocols)


@pytest.mark.parametrize("protocols", ["^LL128", "LL", "Simple,LL128", "Simple;allreduce:LL"])
def test_a_protocol_that_such_a_nic_would_corrupt_is_refused(job, cluster, protocols):
    warning = refusal(job, cluster.host("unordered"), env={"NCCL_PROTO": protocols})
    assert f"NCCL_PROTO={protocols} allows one" in warning


@pytest.mark.parametrize(
    ("peermem", "dmabuf", "kinds"),
    [(True, 0, HOST | CUDA), (False, 1, HOST | DMABUF), (False, 0, HOST)],
)
def test_only_memory_that_the_nic_can_register_is_offered(job, cluster, peermem, dmabuf, kinds):
    rank = job.rank(cluster.host(peermem=peermem), env={"STANDIN_GPU_DMABUF": dmabuf})
    assert rank.devices()[0].ptr_support == kinds
    assert bool(rank.lines("cannot register GPU memory: it needs a peer memory")) == (kinds == HOST)


@each_fabric
def test_a_fork_on_an_old_kernel_aborts_nothing(job, cluster, libfabric, provider):
    hosts = cluster.hosts(libfabric=libfabric)
    a, b = job.spawn(hosts, provider=provider, env={"STANDIN_OLD_KERNEL": 1})
    stream = link(a, b).stream(None).wait_more(5)
    a.run_child()
    stream.wait_more(5).finish()


def listen_in_new_communicator(rank, comm):
    return rank.init(comm).listen(comm=comm)


@each_fabric
def test_queue_pairs_that_run_out_are_named_and_come_back(job, cluster, libfabric, provider):
    hosts = cluster.hosts(nics=1, libfabric=libfabric)
    hosts[0].efa[0].set(qp_limit=11)
    a, b = job.spawn(hosts, provider=provider)
    first = link(a, b, comm=0xC0FFEE)
    listen_in_new_communicator(a, 2)
    listen_in_new_communicator(a, 3)
    listen_in_new_communicator(a, 4)
    assert a.warnings("cannot open rail.*256 queue pairs")
    assert a.warnings("0x4 goes on with the endpoints of an earlier one")
    assert hosts[0].efa[0].qps() == 9
    a.finalize(4)
    first.transfer(20)

    a.finalize(2)
    until(lambda: hosts[0].efa[0].qps() == 6, "the queue pairs' release")
    a.init(4)
    b.init(4)
    link(a, b, comm=4).transfer(20)


@pytest.mark.parametrize("libfabric", LIBFABRICS)
def test_a_full_nic_does_not_stop_init_unless_all_are(job, cluster, libfabric):
    host = cluster.host(libfabric=libfabric)
    host.efa[0].set(qp_limit=0)
    assert not job.rank(host).lines("NCCL_PROTO")
    host.efa[1].set(qp_limit=0)
    assert "256 queue pairs" in refusal(job, host)


def test_the_limit_on_pinned_memory_is_named(job, cluster):
    a, b = job.spawn(cluster.hosts())
    cluster.set(limits_memlock=True)
    resource.prlimit(a.pid, resource.RLIMIT_MEMLOCK, (4 * MiB, 4 * MiB))
    made = link(a, b)
    made.transfer(20, gpu=True)

    assert made.tx.stream(1).wait_error() == Result.SYSTEM_ERROR
    assert a.warnings(f"limit on locked memory is {4 * MiB} bytes.*ulimit -l")


def infiniband_host(cluster, **options):
    host = cluster.host(nics=0, **options)
    host.add_infiniband("mlx5_0")
    host.add_infiniband("mlx5_1")
    host.add_infiniband("mlx5_2", active=False)
    return host


@pytest.mark.parametrize(
    "env",
    [{}, {"NCCL_SOCKET_IFNAME": "eth0", "FI_PROVIDER": "^psm3"}, {"FI_PROVIDER": "verbs,tcp"}],
    ids=str,
)
def test_active_infiniband_ports_are_used_with_no_ip_address(job, cluster, env):
    rank = job.rank(infiniband_host(cluster), env=env)
    (device,) = rank.devices()
    assert rank.state().provider == "verbs" and device.name.endswith("mlx5_0+mlx5_1")
    assert device.ptr_support == HOST | CUDA | DMABUF and not rank.warnings()


@pytest.mark.parametrize(
    ("env", "cause"),
    [({}, "Give a container /dev/infiniband"), ({"NCCL_IB_HCA": "mlx5_9"}, "=mlx5_9 names none")],
)
def test_unusable_infiniband_never_falls_to_tcp(job, cluster, env, cause):
    host = infiniband_host(cluster)
    if not env:
        host.hide_device_files()
    warning = refusal(job, host, env=env)
    assert "(mlx5_0, mlx5_1)" in warning and cause in warning
    assert "RAILSCOPE_PROVIDER=tcp" in warning


@pytest.mark.parametrize("env", [{}, {"NCCL_IB_DISABLE": 1}])
def test_a_container_without_its_efa_devices_never_falls_to_tcp(job, shell, cluster, env):
    host = cluster.host()
    host.hide_device_files()
    assert "Give a container /dev/infiniband" in refusal(job, host, env=env)
    assert "(efa_0, efa_1)" in shell.run("info", on=host, env=env, expect=1).out


@pytest.mark.parametrize(
    "env",
    [
        {"RAILSCOPE_PROVIDER": "tcp"},
        {"RAILSCOPE_RAILS": "eth0"},
        {"FI_PROVIDER": "tcp"},
        {"FI_PROVIDER": "^verbs"},
        {"NCCL_IB_DISABLE": 1},
        {"NCCL_IB_HCA": "^mlx5"},
    ],
    ids=str,
)
@pytest.mark.parametrize("libfabric", ["system", "2.6"])
def test_tcp_is_used_when_asked_for(job, cluster, libfabric, env):
    rank = job.rank(infiniband_host(cluster, libfabric=libfabric), env=env)
    assert rank.state().provider in ("tcp", "net") and not rank.warnings()


def test_ports_that_are_down_do_not_keep_a_host_from_tcp(job, cluster):
    host = cluster.host(nics=0)
    host.add_infiniband("mlx5_0", active=False)
    assert job.rank(host).state().provider == "tcp"


def test_tcp_under_rxm_is_never_chosen(job, cluster):
    host = cluster.host(nics=0, libfabric="system")
    assert "matches no provider" in refusal(job, host, provider="tcp;ofi_rxm")
