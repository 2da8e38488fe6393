"""`railscope why` on webs of waits that would take many hosts, or much luck, to stage."""

import contextlib
import random
import time

import pytest
from forged import MISMATCHES, SECOND, Forged, constant, peer, probed, stuck_wait
from tracing import ranks_of, why

pytestmark = pytest.mark.no_sanitizer("thread")

CUT_OFF = {"stage": "STAGE_PROBE", "reason": "WAIT_NO_RAIL_ANSWERS"}


@pytest.fixture
def process(tmp_path):
    """Makes the live process that forged.peer() names: process(rank, host, waits...)."""
    with contextlib.ExitStack() as stack:

        def make(rank, host, *waits, **header):
            who = peer(rank, host)
            header.setdefault("heartbeat", time.time_ns() + 600 * SECOND)
            made = Forged(tmp_path, who["process"], **{"self": who} | header)
            stack.callback(made.release)
            made.survey([{"conn": 100 * rank + i + 1} | wait for i, wait in enumerate(waits)])
            return made.set(surveys=[{"time": header["heartbeat"]}])

        yield make


def test_a_circle_beyond_a_broken_pair_is_followed_once(process, tmp_path):
    process(0, "a", stuck_wait(1, 30, "b", **CUT_OFF))
    process(1, "b", stuck_wait(2, 30, "b"))
    process(2, "b", stuck_wait(1, 30, "b"))

    (finding,) = why(tmp_path).findings
    assert (finding.cause, ranks_of(finding.culprits)) == ("unreachable", [0])
    assert ranks_of(finding.holds_up) == [1, 2] and len(finding.chain) == 2


@pytest.mark.parametrize("result", MISMATCHES)
def test_ports_that_cannot_talk_are_named_with_the_remedy(process, tmp_path, result):
    for rank, host in enumerate("ab"):
        process(rank, host, stuck_wait(2, 30, "odd", **CUT_OFF, **probed(result, result)))
    process(2, "odd")

    report = why(tmp_path)
    (finding,) = report.findings
    assert (finding.cause, finding.confidence, ranks_of(finding.culprits)) == (result, "high", [2])
    assert f"{result} on ib0" in report.text
    assert [word for word in MISMATCHES[result] if word not in report.text] == []


def test_a_rail_that_never_fitted_does_not_hide_a_death(process, tmp_path):
    rails = probed("partition_mismatch", "timeout")
    process(0, "a", stuck_wait(1, 30, "b", reason="WAIT_PEER_SILENT", **rails))
    process(1, "b").release()

    assert [finding.cause for finding in why(tmp_path).findings] == ["gone"]


def test_a_job_is_found_by_an_id_that_its_files_cut_short(process, tmp_path):
    job_id = "a-long-name-" * 6
    process(0, "a", stuck_wait(1, 30, "b", **CUT_OFF), job_id=job_id[:63])
    process(2, "a", stuck_wait(3, 30, "c", **CUT_OFF), job_id=job_id[:62])

    [finding] = why(tmp_path, "--job", job_id).findings
    assert ranks_of(finding.holds_up) == [0]


def test_the_peers_of_an_earlier_run_are_no_suspects(process, tmp_path):
    long_ago = time.time_ns() - 3600 * SECOND
    ended = {"started": long_ago, "heartbeat": long_ago, "exited": long_ago}
    process(2, "a", stuck_wait(3, 30, "elsewhere"), **ended).set(comm_slots=[{"id": 1}]).release()
    listening = {"stage": "STAGE_LISTENING", "reason": "WAIT_PEER_NOT_CONNECTING", "peer": {}}
    process(0, "a", stuck_wait(1, 30, **listening))
    process(1, "a")

    report = why(tmp_path)
    assert ranks_of(report.processes) == [0, 1] and "elsewhere" not in report.text
    assert ranks_of(report.findings[0].culprits) == [1]


def test_waits_that_a_full_table_left_out_are_owned_up_to(process, tmp_path):
    process(0, "a", stuck_wait(1, 30, "a")).set(surveys=[{"waits_omitted": 70}])
    process(1, "a")
    assert "The state file of rank 0 (a, pid 1) had no room for 70 younger" in why(tmp_path).text


def test_a_skipped_file_comes_with_its_remedy(process, tmp_path):
    process(0, "a")
    process(1, "a").path.rename(tmp_path / "rank1.state")
    process(2, "a", version=constant("STATE_VERSION") + 1)
    report = why(tmp_path)
    assert ranks_of(report.processes) == [0, 1] and report.status == 2
    assert "other_version; use a railscope" in report.text


def random_wait(chance, ranks, hosts):
    other = chance.choice(ranks)
    results = [chance.choice([1, 2, chance.randrange(constant("PROBE_RESULT_COUNT"))])]
    wait = stuck_wait(
        other,
        chance.randrange(1, 60),
        hosts[other],
        direction=chance.randrange(2),
        stage=chance.choice(["STAGE_CONNECTED", "STAGE_PROBE", "STAGE_RECV_CONN"]),
        reason=chance.choice(["WAIT_PEER_NOT_SENDING", chance.randrange(9)]),
        failure=chance.randrange(constant("FAILURE_COUNT") + 1) * (chance.random() < 0.15),
        stuck=int(chance.random() < 0.9),
        caller_idle=60 * SECOND * (chance.random() < 0.05),
        path_count=1,
        paths=[{"rail": "eth0", "result": result} for result in results],
    )
    return wait | ({"peer": {}} if chance.random() < 0.1 else {})


def test_any_web_of_waits_gets_a_report_that_keeps_jobs_apart(process, tmp_path):
    chance = random.Random(1)
    for job in range(60):
        ranks = range(5 * job, 5 * job + chance.randint(2, 5))
        hosts = {rank: f"job{job}-{chance.randrange(3)}" for rank in ranks}
        for rank in (rank for rank in ranks if chance.random() < 0.9):
            waits = [random_wait(chance, ranks, hosts) for _ in range(chance.randrange(3))]
            behind = {"heartbeat": time.time_ns() - 9 * SECOND} if chance.random() < 0.1 else {}
            made = process(rank, hosts[rank], *waits, job_id=f"job{job}", **behind)
            if chance.random() < 0.1:
                made.release()

    report = why("--all", tmp_path)
    assert len({finding.cause for finding in report.findings}) > 8
    for finding in report.findings:
        assert finding.evidence and finding.advice
        assert finding.waits or finding.cause in ("stopped", "gone")
        assert len({wait.conn for wait in finding.chain}) == len(finding.chain)
        assert len({each.job_id for each in finding.culprits + finding.holds_up}) == 1
