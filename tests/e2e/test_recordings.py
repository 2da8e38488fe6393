"""State files and traces of every earlier version keep opening, and keep saying the same."""

import os
import re
import shutil
import subprocess

import pytest
import recordings
from harness import ROOT, environment, need
from harness.basics import PATIENCE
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


@pytest.mark.parametrize("reader", READERS)
def test_a_recording_reads_as_it_did(recording, unpacked, reader):
    assert list(lacking(recording.readings()[reader], READERS[reader](unpacked))) == []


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


def test_a_trace_may_lack_fields_and_hold_unknown_ones(recording, unpacked):
    """As an earlier version's looks to a later reader, and the other way round."""
    for metadata in unpacked.rglob("metadata"):
        text = metadata.read_bytes()
        for known, unknown in (b"_attempt;", b"_novelty;"), (b":path_state", b":path_other"):
            assert known in text
            text = text.replace(known, unknown)
        metadata.write_bytes(text)
    reader = "why from traces"
    assert list(lacking(recording.readings()[reader], READERS[reader](unpacked))) == []


def grow_every_record(include):
    """Does to a copy of include/ what a later version might: 64 more bytes in each record."""

    def change(header, pattern, replacement):
        text, count = re.subn(pattern, replacement, (include / header).read_text(), flags=re.S)
        assert count == 1, pattern
        (include / header).write_text(text)

    for kind in ("rail", "comm"):
        more = [f'X(new{i}, "railscope_{kind}_new{i}_total", COUNTER, PLAIN, "")' for i in range(8)]
        line = rf"(#define ADDED_{kind.upper()}_METRICS\(X\)(?:[^\n]*\\\n)*[^\n]*)"
        change("metrics.h", line, rf"\1 {' '.join(more)}")
    for header, names in {
        "state_file.h": ["state_header", "state_rail", "state_path"],
        "events.h": ["wait", "event"],
    }.items():
        for name in names:
            change(header, rf"(\nstruct {name} {{.*?\n)}};", r"\1uint64_t later[8];\n};")
    rows = re.findall(r"^\tX\(([\d, ]+)\)", (include / "state_file.h").read_text(), re.M)
    version, *sizes = map(int, rows[-1].split(","))
    row = ", ".join(map(str, [version + 1, *(size + 64 for size in sizes)]))
    change("state_file.h", r"STATE_VERSION = \d+", f"STATE_VERSION = {version + 1}")
    change("state_file.h", r"(#define STATE_LAYOUTS\(X\))", rf"\1 X({row})")


@pytest.mark.no_sanitizer
def test_a_later_version_with_larger_records_reads_them_too(tmp_path, monkeypatch):
    need("make", "cc")
    grow_every_record(shutil.copytree(ROOT / "include", tmp_path / "include"))
    programs = [tmp_path / "later/bin" / name for name in ("railscope", "railscope-exporter")]
    settings = [f"BUILD={tmp_path}/later", "CFLAGS=-O0", f"CPPFLAGS=-iquote {tmp_path}/include"]
    subprocess.run(
        ["make", "-s", f"-j{os.cpu_count()}", "-C", ROOT, *settings, *programs],
        env=environment({"MAKEFLAGS": None, "WERROR": None}),
        timeout=10 * PATIENCE,
        check=True,
    )
    monkeypatch.setattr("tracing.RAILSCOPE", programs[0])
    monkeypatch.setattr("scraping.EXPORTER", programs[1])

    for recording in recordings.every_recording():
        unpacked = recording.unpack(tmp_path / recording.directory.name)
        for reader in ("exporter", "top", "why from state files"):
            assert list(lacking(recording.readings()[reader], READERS[reader](unpacked))) == []
        added = [each for each in recordings.scrape(unpacked).samples if "_new" in each.name]
        assert len({each.name for each in added}) == 16 and not any(each.value for each in added)
