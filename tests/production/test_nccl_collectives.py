"""Real NCCL tells the profiler of its collectives, with the plugin and on its own sockets."""

import re
import time

import pytest
from application import Communicator, message
from harness import KiB, until
from releases import on_releases
from tracing import ranks_of, why

PROFILED = (2, 28)
SIZE = 256 * KiB
FOREVER_MS = 600_000

PROFILER = {"NCCL_PROFILER_PLUGIN": "railscope"}
ALONE = PROFILER | {"NCCL_NET_PLUGIN": "none", "NCCL_NET": "Socket"}
WAYS = {"alone": ALONE, "with the network": {}, "both by name": PROFILER}


def start(job, nccl, env=ALONE, count=3, warm=True, **settings):
    ranks = nccl.spawn(
        job, count, env=env | {"NCCL_ALGO": "Ring"}, rails="lo", **{"stuck_after": "1s"} | settings
    )
    comm = Communicator(ranks).wait_ready()
    return (comm.all_reduce(SIZE, SIZE) if warm else comm), ranks


def wait_verdict(job, cause):
    def found():
        report = why(job.state_dir)
        return [finding.cause for finding in report.findings] == [cause] and report

    try:
        return until(found, f"the cause {cause}")
    except pytest.fail.Exception:
        pytest.fail(why(job.state_dir).text)


def kill(ranks):
    for rank in ranks:
        rank.kill()


@on_releases(PROFILED)
@pytest.mark.parametrize("way", WAYS)
def test_a_rank_that_has_not_entered_is_named_before_and_after_the_abort(job, serve, nccl, way):
    comm, ranks = start(job, nccl, WAYS[way])
    assert len(list(job.state_dir.iterdir())) == 3
    assert why(job.state_dir).verdict == "healthy"
    others = [ranks[0], ranks[2]]
    comm.collective("all_reduce", SIZE, others)

    sentence = (
        r"rank 1 \(.*\) has not entered all-reduce 2 on communicator 0x\w+; "
        r"the other 2 have waited for .* s"
    )
    wait_verdict(job, "not_entered")
    report = until(
        lambda: re.fullmatch(sentence, (report := why(job.state_dir)).summary) and report
    )
    (finding,) = report.findings
    assert (finding.collective.bytes, ranks_of(finding.holds_up)) == (SIZE, [0, 2])
    assert ranks[0].lines(
        f"commId {finding.collective.comm}|commHash {finding.collective.comm}|Profiler event mask"
    )
    scrape = serve().scrape()
    assert scrape.by("rank", "comm_collectives_total", progress="entered") == {
        "0": 3,
        "1": 2,
        "2": 3,
    }
    assert set(scrape.by("rank", "collective_stuck_seconds")) == {"0", "2"}

    comm.abort(others)
    kill([*others, ranks[1]])
    report = why(job.state_dir)
    assert re.fullmatch(sentence, report.summary) and len(report.findings) == 1, report.text


@on_releases(PROFILED)
def test_a_rank_that_skips_the_first_collective_is_named_while_nccl_connects(job, nccl):
    comm, ranks = start(job, nccl, warm=False)
    comm.collective("all_reduce", SIZE, ranks[:2])
    assert "rank 2 (" in wait_verdict(job, "not_entered").summary
    kill(ranks)


@on_releases(PROFILED)
def test_another_operation_is_named(job, nccl):
    """The stand-in cannot play an all-gather, so that rank's GPU never gets to it."""
    comm, ranks = start(job, nccl)
    comm.collective("all_reduce", SIZE, ranks[:2])
    comm.collective("all_gather", SIZE, ranks[2:], gpu_ms={ranks[2]: FOREVER_MS})

    summary = (
        r"rank 2 \(.*\) entered all-gather 0 on communicator \w+, "
        r"where ranks 0, 1 entered all-reduce 2"
    )
    wait_verdict(job, "operation_mismatch")
    until(lambda: re.fullmatch(summary, why(job.state_dir).summary), summary)
    kill(ranks)


@on_releases(PROFILED)
@pytest.mark.parametrize("way", ["alone", "with the network"])
def test_another_size_is_named(job, nccl, way):
    comm, ranks = start(job, nccl, WAYS[way])
    busy = dict.fromkeys(ranks, FOREVER_MS)
    comm.collective("all_reduce", SIZE, ranks[1:], gpu_ms=busy).collective(
        "all_reduce", 2 * SIZE, ranks[:1], gpu_ms=busy
    )

    summary = wait_verdict(job, "count_mismatch").summary
    assert re.match(
        rf"rank 0 .* gave {2 * SIZE} bytes to all-reduce 2 .* ranks 1, 2 gave {SIZE}$", summary
    )
    kill(ranks)


@on_releases(PROFILED)
def test_a_gpu_that_hangs_is_named_only_where_kernels_are_followed(job, nccl):
    for setting, cause, culprits in (("kernels", "not_started", [1]), ("on", "unfinished", [])):
        comm, ranks = start(job, nccl, collectives=setting, job_id=setting)
        comm.collective("all_reduce", SIZE, gpu_ms={ranks[1]: FOREVER_MS})
        named = [process.pid for process in wait_verdict(job, cause).findings[0].culprits]
        assert named == [ranks[place].pid for place in culprits]
        kill(ranks)


@on_releases(PROFILED)
def test_a_rank_that_waits_in_another_communicator_is_not_blamed(job, nccl):
    world, ranks = start(job, nccl, count=4)
    pair, _ = world.split([ranks[:2], ranks[2:]], slot=1)
    pair.exchange(KiB)
    pair.post([message(ranks[0], ranks[1], SIZE)], [ranks[1]])
    world.collective("all_reduce", SIZE, ranks[2:])

    def root():
        findings = wait_verdict(job, "not_entered").findings
        return (ranks_of(findings[0].culprits), ranks_of(findings[0].holds_up)) == ([0], [1, 2, 3])

    until(root, "rank 0 alone to be blamed")
    kill(ranks)


@on_releases(PROFILED)
@pytest.mark.parametrize(("way", "setting"), [("alone", "kernels"), ("with the network", "on")])
def test_a_slow_gpu_is_named(job, nccl, way, setting):
    comm, ranks = start(job, nccl, WAYS[way], collectives=setting, stuck_after=None)
    busy = dict.fromkeys(ranks, 200) | {ranks[1]: 900}
    began = time.monotonic()
    while time.monotonic() - began < 11.5:
        comm.collective("all_reduce", 16 * KiB, gpu_ms=busy).finish()

    report = why(job.state_dir)
    assert [(each.cause, ranks_of(each.culprits)) for each in report.slowdowns] == [
        ("late_rank", [1])
    ], report.text
    comm.destroy()
