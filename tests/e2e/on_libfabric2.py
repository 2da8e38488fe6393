"""Shows that `make test-libfabric2` tests what it says. Its name keeps it out of other runs."""

from harness import link


def test_ranks_run_on_libfabric_2_6_and_its_tcp_provider(job, network):
    ranks = job.spawn(network.hosts(rails=2))
    link(*ranks).stream().wait_more(10).finish()
    for state in (rank.state() for rank in ranks):
        assert divmod(state.libfabric_version, 1 << 16) == (2, 6)
        assert state.provider == "tcp"
