"""A provider's error reaches the log, the state file and the trace, and each of their readers."""

# ruff: noqa: F811 (a fixture is imported, and then named as an argument)
import errno
import json
import shutil
import subprocess

import pytest
from forged import HOSTILE, HOSTILE_CLEANED
from harness import BUILD, environment
from harness.basics import PATIENCE
from harness.state import State
from tracing import PROVIDER, events, lab, railscope, why  # noqa: F401

pytest_plugins = ["forged"]

UNREACHABLE = ("warn", "rdmap0", "write", errno.EHOSTUNREACH, 15, "Unreachable\n  remote\x1b[2J\n")
TOLD = "write failed: No route to host (error 113, vendor code 15): Unreachable remote?[2J"
FIELDS = {
    "rail": "rdmap0",
    "operation": "write",
    "error": errno.EHOSTUNREACH,
    "error_text": "No route to host",
    "vendor_code": 15,
    "vendor_text": "Unreachable remote?[2J",
}


def flushed(rail="rdmap1", text=""):
    return ("info", rail, "send", errno.ECANCELED, -1, text)


@pytest.fixture
def report(job, tmp_path):
    """Runs one process that reports these errors, and returns the lines of its log."""
    program = shutil.copy(BUILD / "tests/reporter", tmp_path)
    shutil.copy(PROVIDER, tmp_path)

    def run(*errors, host=None, rank=3, job_id="test"):
        words = [str(word) for error in errors for word in error]
        trace = "on" if host else "off"
        env = environment(
            {"SLURM_JOB_ID": job_id, "RANK": rank}, state_dir=job.state_dir, trace=trace
        )
        command = [*(host.prefix if host else []), program, *words]
        return subprocess.check_output(command, env=env, text=True, timeout=PATIENCE).splitlines()

    return run


def kept(job):
    (path,) = job.state_dir.glob("*.state")
    return State(path).provider_errors


def top(job, *options):
    return railscope("top", "--state-dir", job.state_dir, *options).stdout


def listed_by_top(job):
    return json.loads(top(job, "--json"))["jobs"][0]["processes"][0]["provider_errors"]


def test_an_error_is_one_line_of_the_log(report):
    assert report(UNREACHABLE, flushed()) == [
        f"WARN NET/Railscope: rail rdmap0 of communicator 0xabc: {TOLD}",
        "INFO NET/Railscope: rail rdmap1 of communicator 0xabc: send failed: Operation canceled "
        "(error 125, vendor code -1)",
    ]


def test_a_long_text_is_cut(job, report):
    text = "word " * 1000
    (line,) = report(flushed(text=text))
    assert text[:800] in line and len(line) < 1024
    assert kept(job)[0].vendor_text == text[:511]


def test_repeats_share_an_entry_and_push_out_no_other(job, report):
    report(UNREACHABLE, *(flushed(text=f"try {i}") for i in range(50)))
    first, repeated = kept(job)
    assert FIELDS.items() <= vars(first).items() and first.first_time == first.last_time
    assert repeated.vendor_text == "try 49" and repeated.first_time < repeated.last_time


def test_a_full_table_drops_the_error_that_was_reported_longest_ago(job, report):
    report(*(flushed(f"r{i}") for i in (0, 1, 2, 3, 4, 5, 6, 7, 0, 8)))
    assert {each.rail for each in kept(job)} == {f"r{i}" for i in range(9)} - {"r1"}


def test_why_notes_the_earliest_errors_of_the_job_in_question(job, report):
    report(flushed("elsewhere"), job_id="other")
    report(UNREACHABLE, *(flushed(f"r{i}") for i in range(4)))
    told = why("--job", "test", job.state_dir)
    assert [each.rail for each in told.provider_errors] == ["rdmap0", "r0", "r1", "r2", "r3"]
    assert FIELDS.items() <= vars(told.provider_errors[0]).items()
    assert "Rail rdmap0 of rank 3 (" in told.text and TOLD in told.text
    assert "And 2 later provider errors" in told.text and not told.findings


def test_the_status_document_and_top_list_it(job, report):
    report(UNREACHABLE)
    (listed,) = listed_by_top(job)
    assert FIELDS.items() <= listed.items()
    assert TOLD in top(job)


def test_a_forged_entry_stays_text_and_a_half_written_one_is_left_out(job, forge):
    texts = {"rail": HOSTILE, "operation": "x" * 99, "error_text": HOSTILE, "vendor_text": HOSTILE}
    entries = [{"number": 1, "number_again": again, "report": texts} for again in (1, 2)]
    forge(provider_errors=entries)
    (listed,) = listed_by_top(job)
    assert (listed["vendor_text"], listed["operation"]) == (HOSTILE_CLEANED, "x" * 15)
    told = why(job.state_dir)
    assert len(told.provider_errors) == 1 and "\x1b" not in told.text + top(job)


def test_an_error_is_traced_and_shown(job, lab, report):
    host = lab.host()
    lab.daemon(host)
    trace = lab.session(host)
    report(UNREACHABLE, flushed(), flushed(), host=host)
    lab.end_session(host)

    first, *others = events(trace, "provider_error")
    assert (first["rank"], first["comm"], first["vendor_code"], len(others)) == (3, 0xABC, 15, 2)

    assert TOLD in railscope("trace", "show", trace).stdout
    shown = json.loads(railscope("trace", "show", "--json", trace).stdout)["provider_errors"]
    assert FIELDS.items() <= shown[0].items() and [each["vendor_code"] for each in shown] == [
        15,
        -1,
    ]
    assert TOLD not in railscope("trace", "show", "--rank", "4", trace).stdout

    exported = json.loads(railscope("trace", "export", trace).stdout)["traceEvents"]
    marks = [each["args"] for each in exported if each["name"] == "provider error"]
    assert len(marks) == 3 and FIELDS.items() <= marks[0].items()

    for sources in ([trace], [trace, job.state_dir]):
        told = why(*sources)
        assert told.text.count(TOLD) == 1 and len(told.provider_errors) == 2
