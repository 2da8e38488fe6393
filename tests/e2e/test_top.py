"""railscope top, piped and on a terminal."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import termios

import pytest
from forged import MISMATCHES, path, probed, stuck_wait
from harness import RAILSCOPE, environment, until
from harness.basics import PATIENCE

pytestmark = pytest.mark.no_sanitizer("thread")

pytest_plugins = ["forged", "scraping"]


def top(state_dir, *options):
    command, env = [RAILSCOPE, "top", *options], environment(state_dir=state_dir)
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)


def test_piped_it_prints_once_and_reports_problems(job, forge):
    forge().make_troubled()
    done = top(job.state_dir)
    assert done.returncode == 1
    assert "Problems: 1 stuck_connections, 1 down_paths" in done.stdout
    assert re.search(
        r"m\d+s +near/rank1 +far/rank8 +peer_not_sending +connected +0xabc", done.stdout
    )
    assert re.search(r"far/rank7 +eth0: up 25.0 us .* eth2: DOWN timeout +eth3: up", done.stdout)


@pytest.mark.parametrize("result", MISMATCHES)
def test_a_mismatch_is_explained_once_for_each_job_that_has_it(job, forge, result):
    for _ in range(2):
        forge(job_id="down").survey(paths=[path(7, 0, "PATH_DOWN", f"PROBE_{result.upper()}")])
    forge(job_id="stuck").survey([stuck_wait(7, 90, **probed("timeout", result))])
    forge(job_id="other").make_troubled()

    printed = top(job.state_dir).stdout
    told = re.findall(rf"Job (\w+).*\n  Probes read {result}: (.*)", printed)
    assert [name for name, _ in told] == ["stuck", "down"] and printed.count("Probes read") == 2
    assert all(word in advice for _, advice in told for word in MISMATCHES[result])
    assert f"eth0: DOWN {result}" in printed


def test_json_is_what_the_exporter_serves(job, forge, serve):
    def timeless(value):
        if isinstance(value, dict):
            changing = ("time", "seconds", "sent_bytes_per_second", "received_bytes_per_second")
            return {key: timeless(item) for key, item in value.items() if key not in changing}
        return [timeless(item) for item in value] if isinstance(value, list) else value

    forge().make_troubled()
    forge(job_id="another")
    printed = json.loads(top(job.state_dir, "--json").stdout)
    assert [each["job_id"] for each in printed["jobs"]] == ["forged", "another"]
    assert timeless(printed) == timeless(serve().status())


def test_a_path_whose_peer_is_frozen_is_not_shown_as_up(job, forge):
    forge().survey(paths=[path(7, 0, "PATH_UP", "PROBE_TIMEOUT")])
    assert "eth0: SILENT timeout" in top(job.state_dir).stdout


def test_no_control_code_reaches_the_terminal(job, forge):
    forge().make_hostile()
    printed = top(job.state_dir).stdout
    assert "FAILED TO START in <img src=x>" in printed
    assert re.fullmatch(r"[ -~\n]+", printed)


def test_nothing_to_show_and_bad_input(job):
    done = top(job.state_dir)
    assert done.returncode == 0 and "No running or lately ended process" in done.stdout
    for state_dir, options, complaint in [
        (job.state_dir / "missing", [], "No such file"),
        (RAILSCOPE, [], "Not a directory"),
        ("off", [], "--state-dir"),
        (job.state_dir, ["--interval=0"], "--interval takes a time"),
    ]:
        done = top(state_dir, *options)
        assert done.returncode == 2 and complaint in done.stderr


@pytest.mark.parametrize("leave_by", ["q", "signal"])
def test_on_a_terminal_it_updates_scrolls_and_tidies_up(job, forge, leave_by):
    ours, its = pty.openpty()
    termios.tcsetwinsize(its, (8, 100))
    settings = termios.tcgetattr(its)
    shown = bytearray()

    def shows(text):
        if select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 1 << 16))
        return text in shown

    command = [RAILSCOPE, "top", f"--state-dir={job.state_dir}", "--interval=100ms"]
    process = subprocess.Popen(command, stdin=its, stdout=its, env=environment({"TERM": "xterm"}))
    try:
        until(lambda: shows(b"No running"), "the first frame")
        forge().make_troubled()
        until(lambda: shows(b"Job forged"), "the new job")
        assert b"REQUESTS" not in shown
        os.write(ours, b"   \033[B")
        until(lambda: shows(b"REQUESTS"), "the end of the text")
        if leave_by == "q":
            os.write(ours, b"q")
        else:
            process.send_signal(signal.SIGINT)
        until(lambda: shows(b"\033[?1049l"), "the ordinary screen")
        assert process.wait(PATIENCE) == 0
        assert termios.tcgetattr(its) == settings
    finally:
        process.kill()
        os.close(ours)
        os.close(its)
