"""What holds only under `make test-libfabric2`. Its name keeps it out of other runs."""

from harness import link


def test_ranks_run_on_libfabric_2_6_and_its_tcp_provider(job, network):
    ranks = job.spawn(network.hosts(rails=2))
    link(*ranks).stream().wait_more(10).finish()
    for state in (rank.state() for rank in ranks):
        assert divmod(state.libfabric_version, 1 << 16) == (2, 6)
        assert state.provider == "tcp"


def test_a_rail_does_without_the_providers_16_mib_for_tagged_messages(job, network):
    ranks = job.spawn(network.hosts(rails=2))
    before = ranks[0].heap_bytes()
    link(*ranks)
    assert 0 < ranks[0].heap_bytes() - before < 8 << 20
