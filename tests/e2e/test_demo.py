"""railscope demo."""

import os
import re
import signal
import socket
import tempfile
import urllib.request
from pathlib import Path

import commanding
from commanding import TAMPER
from harness import PLUGIN, MiB, until

shell = commanding.shell

SMALL = ["--size", "1M", "--rounds", "3"]


def is_gone(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def sent_by_rank_0(exposition):
    pattern = r'railscope_rail_sent_bytes_total\{(?=.*rank="0").*rail="([^"]+)".*\} (\d+)'
    return {rail: int(value) for rail, value in re.findall(pattern, exposition)}


def test_shows_stages_traffic_and_a_scrape_as_an_ordinary_user(shell):
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        words = [shell.install(into=Path(directory)), "demo", *SMALL]
        if os.geteuid() == 0:
            words = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", *words]
        # A job's settings must not lead the demo to other rails.
        demo = shell.run(*words[1:], program=words[0], rails="ib0", provider="verbs")
    assert demo.err == ""
    stages = [re.findall(r"[a-z_]{3,}", line) for line in demo.out.splitlines() if " > " in line]
    connect = "connect create probe send_conn conn_req_pending conn_resp_pending connected"
    accept = "accept recv_conn send_resp resp_pending connected"
    assert stages == [connect.split(), accept.split()] * 4
    assert "3 rounds of 1.00 MiB" in demo.out
    assert re.findall(r"^  (lo\S*) ", demo.out, re.M) == ["lo", "lo#1", "lo#2", "lo#3"]
    # In a ring of four, a rank sends six quarters of the vector in each round.
    assert sum(sent_by_rank_0(demo.out).values()) == 3 * 6 * MiB // 4


def test_a_wrong_sum_is_noticed(shell):
    program = shell.install(plugin=TAMPER)
    demo = shell.run("demo", *SMALL, program=program, env={"TAMPER_PLUGIN": PLUGIN}, expect=1)
    assert re.search(r"rank \d: round 0: element \d+ is .*, not ", demo.err)
    assert "every sum was right" not in demo.out


def serve(shell):
    demo = shell.start("demo", *SMALL, "--ranks", "3", "--serve", "--listen", "127.0.0.1:0")
    demo.wait_for("in a terminal")
    return demo


def test_serves_growing_counters_until_interrupted(shell):
    demo = serve(shell)
    url = re.search(r"http://\S+/metrics", demo.out)[0]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def sent():
        with direct.open(url) as response:
            return sum(sent_by_rank_0(response.read().decode()).values())

    first = sent()
    until(lambda: sent() > first, "more traffic")
    children = demo.children()
    demo.process.send_signal(signal.SIGINT)
    assert demo.finish().err == ""
    assert len(children) == 4
    assert all(is_gone(child) for child in children)


def test_a_killed_rank_ends_the_demo(shell):
    demo = serve(shell)
    os.kill(demo.children()[-1], signal.SIGKILL)
    assert "rank 2 died: Killed" in demo.finish(1).err


def test_no_child_outlives_a_killed_demo(shell):
    demo = serve(shell)
    children = demo.children()
    demo.process.kill()
    demo.finish(-signal.SIGKILL)
    until(lambda: all(is_gone(child) for child in children), "the children to end")
    (left,) = shell.scratch.iterdir()
    left.rename(shell.directory / "left")


def test_a_taken_port_is_explained(shell):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        demo = shell.run("demo", "--listen", address, expect=2)
    assert f"the exporter did not start at {address}; --listen picks another" in demo.err


def test_fault_shows_a_rail_dying_standbys_taking_over_and_the_sums_staying_right(shell, network):
    demo = shell.run("demo", "--fault", "--size", "2M")
    _, outage, _ = re.split(r"  -- .*\n", demo.out)
    assert re.search(r"s +\d+ +0 down +\d+ ", outage), demo.out
    assert re.search(r" down .* [1-9]\d* +\d+$", outage, re.M), "traffic on standbys"
    assert re.search(r"Device 1 \(rail1\) of rank [12] .*\n.*borrowing", demo.out), demo.out
    assert "every sum was right on every rank" in demo.out
    assert re.search(r"^  rail1 .* [1-9]\d*$", demo.out, re.M), "its failovers"
