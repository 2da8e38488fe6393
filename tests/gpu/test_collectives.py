"""The installed NCCL through the plugin, on one real GPU that two ranks share."""

import pytest
from application import Communicator, start, traffic
from harness import BUILD, KiB, MiB

RANK = BUILD / "tests/gpu/rank"
SIZES = [4, 4 * KiB, 4 * KiB + 4, MiB + 4, 32 * MiB]


@pytest.fixture
def connect(job):
    """Makes a communicator of two ranks with these variables, or skips the test."""
    if not RANK.exists():
        pytest.skip("no GPU test was run: CUDA or NCCL is missing; set CUDA_HOME and NCCL_HOME")

    def make(**env):
        ranks = [start(job, RANK, env=env) for _ in range(2)]
        gpus = ranks[0].ask("gpus")
        if not gpus.count:
            pytest.skip(f"no GPU test was run: CUDA finds no GPU ({gpus.why})")
        return Communicator(ranks).wait_ready()

    return make


@pytest.mark.parametrize("protocol", ["Simple", "LL"])
@pytest.mark.parametrize("collective", ["all_reduce", "reduce_scatter", "all_gather"])
def test_a_collective_is_right_and_goes_through_the_plugin(connect, serve, collective, protocol):
    comm = connect(NCCL_PROTO=protocol, NCCL_ALGO="Ring")
    for size in SIZES:
        comm.collective(collective, size).finish()
    comm.settle().destroy()

    # Between two ranks, each of these moves `size` each way. LL doubles that with its flags.
    least = sum(SIZES) * (2 if protocol == "LL" else 1)
    scrape = serve().scrape()
    first, second = (traffic(scrape, rank) for rank in comm.ranks)
    assert first == second[::-1] and min(first) >= least


def test_sends_and_receives_go_through_the_plugin(connect, serve):
    comm = connect().exchange(0, *SIZES)
    comm.settle().destroy()

    scrape = serve().scrape()
    assert all(min(traffic(scrape, rank)) >= sum(SIZES) for rank in comm.ranks)
