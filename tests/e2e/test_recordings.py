"""State files and traces of every release keep opening, and keep saying the same."""

import re

import pytest
import recordings
from harness import need
from recordings import READERS, lacking
from tracing import events, railscope

pytestmark = pytest.mark.no_sanitizer("thread")


@pytest.fixture(params=recordings.every_recording(), ids=lambda each: each.directory.name)
def recording(request):
    return request.param


@pytest.fixture
def unpacked(recording, tmp_path):
    return recording.unpack(tmp_path)


def test_a_comparison_allows_additions_and_nothing_else():
    recorded = {"a": [{"b": 1}, {"b": 2}]}
    assert not list(lacking(recorded, {"a": [{"b": 1, "c": 0}, {"b": 7}, {"b": 2}], "d": 0}))
    for changed in ({}, {"a": [{"b": 1}]}, {"a": [{"b": 2}, {"b": 1}]}, {"a": [{"b": 1}, {}]}):
        assert list(lacking(recorded, changed))


def test_a_recording_reads_as_it_did(recording, unpacked):
    for reader, reading in recording.readings().items():
        assert list(lacking(reading, READERS[reader](unpacked), reader)) == []


def test_the_reports_for_people_tell_the_recorded_story(unpacked):
    for source in ("state", "trace"):
        told = railscope("why", unpacked / source).stdout
        assert re.match(r"Culprit: rank 0 \(node0, pid \d+\) has not posted a send", told)
        assert "rank 2 -> 1 -> 0" in told and "timeout on rail1" in told
    shown = railscope("trace", "show", unpacked / "trace").stdout
    assert "path rail1: down" in shown and "failed: refused" in shown and "STUCK" in shown
    with recordings.as_if_alive(unpacked / "state") as state_dir:
        top = railscope("top", "--state-dir", state_dir).stdout
    assert "rail1: DOWN timeout" in top and "peer_not_sending" in top and "FAILED TO START" in top


def test_a_recording_holds_every_kind_of_event(unpacked):
    need("babeltrace2")
    found = events(unpacked / "trace")
    kinds = {"conn_stage", "probe_result", "path_state", "conn_waiting", "request_stage"}
    assert {event["event"] for event in found} >= kinds
    assert any(event.get("stage") == "resent" for event in found)
