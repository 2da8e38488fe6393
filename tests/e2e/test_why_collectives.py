"""How `why` compares ranks' collectives, in the orders that jobs with several GPUs produce."""

import time

import pytest
from forged import SECOND
from tracing import ranks_of, why

pytest_plugins = ["forged"]
pytestmark = pytest.mark.no_sanitizer("thread")


def collective(operation, progress, sequence=None, age=90, **fields):
    return fields | {
        "operation": f"OPERATION_{operation}",
        "progress": f"PROGRESS_{progress}",
        "numbered": sequence is not None,
        "sequence": sequence or 0,
        "age": age * SECOND,
    }


def findings(job, forge, *ranks):
    """Each rank is the list of its latest collectives."""
    ahead = time.time_ns() + 200 * SECOND
    for rank, latest in enumerate(ranks):
        entered = {
            each["operation"]: each["sequence"] + 1
            for each in latest
            if each["numbered"] and each["progress"] != "PROGRESS_CALLED"
        }
        record = {"id": 0xABC, "rank": rank, "size": len(ranks), "stalled": 99 * SECOND}
        record |= {"entered": entered, "latest": latest, "latest_count": len(latest)}
        forge(self={"rank": rank}, heartbeat=ahead, stuck_after=10 * SECOND).set(
            surveys=[{"time": ahead}],
            activities=[{"collectives_count": 1, "collectives": [record]}],
        )
    report = why(job.state_dir)
    return [(each.cause, ranks_of(each.culprits)) for each in report.findings], report.summary


def test_two_collectives_that_were_entered_in_one_tick_are_no_mismatch(job, forge):
    def step(gap):
        scatter = collective("REDUCE_SCATTER", "ENTERED", 0, age=90 + gap)
        return [scatter, collective("ALL_GATHER", "ENTERED", 0)]

    found, summary = findings(job, forge, step(0), step(0), step(1), [])
    assert found == [("not_entered", [3])] and "reduce-scatter 0" in summary


def test_another_operation_on_nvlink_is_a_mismatch(job, forge):
    usual, odd = ([collective(name, "ENTERED", 0)] for name in ("ALL_REDUCE", "ALL_GATHER"))
    assert findings(job, forge, usual, odd, usual)[0] == [("operation_mismatch", [1])]


@pytest.mark.parametrize("progress", ["RUNNING", "ENTERED"], ids=["pipeline", "pxn"])
def test_sends_and_receives_that_match_blame_nobody(job, forge, progress):
    def exchange(peer):
        return [
            collective("SEND", progress, peer=peer),
            collective("RECEIVE", "RUNNING", peer=peer),
        ]

    assert findings(job, forge, exchange(1), exchange(0))[0] == [("unfinished", [])]


def test_a_receive_without_its_send_names_the_sender(job, forge):
    ranks = [collective("RECEIVE", "RUNNING", peer=1)], [collective("SEND", "FINISHED", peer=0)]
    assert findings(job, forge, *ranks)[0] == [("not_entered", [1])]


def test_the_size_of_a_call_that_is_not_yet_numbered_is_not_compared(job, forge):
    usual = [collective("ALL_REDUCE", "RUNNING", 0, bytes=20000)]
    connecting = [collective("ALL_REDUCE", "CALLED", 0, bytes=40)]
    assert findings(job, forge, usual, usual, connecting)[0] == [("unfinished", [])]
