"""What the exporter says about real ranks."""

import getpass
import re
import socket
import time

import pytest
from forged import path, stuck_wait
from harness import ROOT, KiB, MiB, PluginError, link, need, until
from scraping import promtool

pytest_plugins = ["forged", "scraping"]

RAILS = {"lo", "lo#1", "lo#2", "lo#3"}


def test_scraped_bytes_equal_the_bytes_moved(job, serve):
    a, b = job.spawn(2)
    sizes = [0, 1, 4 * KiB, 4 * KiB + 1, 100_003, 4 * MiB]
    pair, exporter = link(a, b), serve()

    def move_until_every_rail_has_joined():
        pair.transfer(len(sizes), sizes)
        return all(rail.sent_bytes for rail in a.state().rails.values())

    until(move_until_every_rail_has_joined, "traffic on every rail")
    moved, messages = pair.rx.status().bytes, pair.rx.status().done
    rounds = messages // len(sizes)
    assert moved == rounds * sum(sizes)

    scrape = exporter.scrape()
    for scope in ("rail", "comm"):
        assert scrape.by("rank", f"{scope}_sent_bytes_total") == {"0": moved, "1": 0}
        assert scrape.by("rank", f"{scope}_received_bytes_total") == {"0": 0, "1": moved}
    sent = scrape.by("rail", "rail_sent_bytes_total")
    assert sent == scrape.by("rail", "rail_received_bytes_total")
    assert sent.keys() == RAILS and all(sent.values())

    assert scrape.one("comm_sent_messages_total", rank="0", comm="0xc0ffee").value == messages
    assert scrape.total("comm_received_messages_total") == messages
    assert scrape.total("comm_message_size_bytes_sum") == moved
    buckets = scrape.by("le", "comm_message_size_bytes_bucket")
    within = {"64": 2, "4096": 3, "16384": 4, "1048576": 5, "4194304": 6, "+Inf": 6}
    assert all(buckets[le] == rounds * count for le, count in within.items()), buckets
    connected = scrape.by("direction", "comm_connections", stage="connected")
    assert connected == {"send": 1, "recv": 1} and scrape.total("comm_connections") == 2
    assert scrape.total("comm_stage_seconds_total", stage="probe") > 0
    assert scrape.total("probes_total", result="ok") and scrape.total("probe_rtt_seconds_count")
    assert scrape.total("process_registered_bytes", rank="1") >= 4 * MiB

    need("promtool")
    promtool("check", "metrics", stdin=scrape.text)


def test_a_process_and_its_communicator_are_described(job, serve):
    job.start(abi=11, job_id="1234", rank=9).init(0xF00000000000000A, name="tensor", size=8)
    scrape = serve().scrape()
    info = scrape.one("process_info").labels
    assert re.fullmatch(r"\d+\.\d+", info.pop("libfabric")) and info.pop("provider")
    assert info == {
        "job_id": "1234",
        "rank": "9",
        "process": job.ranks[0].state_path.stem,
        "version": scrape.one("exporter_build_info").labels["version"],
        "abi": "11",
        "host": socket.gethostname()[:63],
        "pid": str(job.ranks[0].pid),
        "user": getpass.getuser(),
    }
    comm = scrape.one("comm_info", comm="0xf00000000000000a").labels
    assert (comm["name"], comm["comm_rank"], comm["comm_size"]) == ("tensor", "0", "8")


def test_a_failed_init_stays_visible(job, serve):
    rank = job.start(rails="no-such-nic")
    with pytest.raises(PluginError):
        rank.init()
    exporter = serve()
    assert exporter.scrape().one("init_failures_total", reason="no_rails").value == 1
    rank.exit()
    scrape = exporter.scrape()
    assert scrape.one("init_failures_total", reason="no_rails").value == 1
    assert scrape.states() == {"0": "exited"}
    assert "no-such-nic" in exporter.status()["jobs"][0]["processes"][0]["init_error"]


@pytest.mark.no_sanitizer
def test_liveness_and_the_grace_period(job, serve):
    _, stopped, killed, exited, idle = job.spawn(5, rails="lo")
    patient = serve()
    idle.finalize()
    stopped.suspend()
    killed.kill()
    exited.exit()
    expected = {"0": "running", "1": "stopped", "2": "killed", "3": "exited", "4": "running"}
    patient.scrape_when(lambda scrape: scrape.states() == expected, "each state")

    stopped.resume()
    hasty = serve("--grace-period=200ms", "--keep-files=1ms")
    until(lambda: len(list(job.state_dir.iterdir())) == 3, "the files to go, with no scrape")
    alive = dict.fromkeys("014", "running")
    scrape = hasty.scrape_when(lambda scrape: scrape.states() == alive, "only the living")
    assert set(scrape.by("rank", "comm_info")) == {"0", "1"}


def test_a_stuck_connection_has_a_series_while_it_is_stuck(job, serve):
    pair, exporter = link(*job.spawn(2, stuck_after="300ms")), serve()
    pair.rx.stream(1)
    labels = {"rank": "1", "comm": "0xc0ffee", "stage": "connected", "reason": "peer_not_sending"}
    scrape = exporter.scrape_when(lambda s: s.find("connection_stuck_seconds", **labels), "a wait")
    stuck = scrape.one("connection_stuck_seconds", **labels)
    assert stuck.value >= 0.3 and stuck.labels["peer"].endswith("/rank0")
    for gauge in ("process_stuck_connections", "comm_requests_in_flight"):
        assert scrape.total(gauge, rank="1") == 1
    pair.tx.stream(1)
    pair.finish()
    exporter.scrape_when(lambda s: not s.find("connection_stuck_seconds"), "the wait to end")


def test_series_do_not_grow_with_connections(job, serve):
    a, b = job.spawn(2)
    exporter, counts = serve(), []
    for more in (1, 50):
        for _ in range(more):
            link(a, b)
        scrape = exporter.scrape()
        passing = len(scrape.find("path_unhealthy_seconds", rank="0"))
        counts.append(len(scrape.find(rank="0")) - passing)
    assert scrape.total("comm_connections", rank="0") == 51
    assert counts[0] == counts[1] <= 400


def test_the_series_bound_holds_when_everything_is_wrong(forge, serve):
    waits = [stuck_wait(rank, 1000 * rank) for rank in range(128)]
    paths = [path(n // 4, n % 4, "PATH_DOWN" if n > 500 else "PATH_DEGRADED") for n in range(512)]
    forge().survey(waits, paths)
    scrape = serve().scrape()
    assert len(scrape.find(job_id="forged")) <= 400
    oldest = {f"far/rank{rank}" for rank in range(120, 128)}
    assert set(scrape.by("peer", "connection_stuck_seconds")) == oldest
    assert [s.labels["state"] for s in scrape.find("path_unhealthy_seconds")] == ["down"] * 8


def test_communicators_beyond_the_cap_share_a_bucket(job, serve):
    a, b = job.spawn(2, comm=1, rails="lo")
    for comm in range(2, 67):
        a.init(comm)
    moved = link(a, b).transfer(2, 10 * KiB)
    sent = serve().scrape().by("comm", "comm_sent_bytes_total", rank="0")
    assert len(sent) == 65 and sent["overflow"] == moved


@pytest.mark.parametrize("abi", [8, 12])
def test_counts_outlast_their_communicator(job, serve, abi):
    a, b = job.spawn(2, abi=abi)
    moved = 0
    for _ in range(3):
        pair = link(a, b)
        moved += pair.transfer(2)
        pair.close()
        for rank in (a, b):
            rank.finalize()
            rank.init()
        scrape = serve().scrape()  # a new exporter has no earlier values to hold on to
        assert (
            scrape.total("rail_sent_bytes_total") == scrape.total("comm_sent_bytes_total") == moved
        )


def test_the_reference_lists_what_is_served(forge, serve):
    forge().make_troubled().wait_in_collective(90)
    forge(job_id="killed", heartbeat=time.time_ns()).release()
    scrape = serve().scrape()
    helps = dict(re.findall(r"^# HELP (\S+) (.*)", scrape.text, re.M))
    served = set()
    for name, kind in re.findall(r"^# TYPE (\S+) (.*)", scrape.text, re.M):
        sample = next(s for s in scrape.samples if s.name in (name, f"{name}_count"))
        labels = [label for label in sample.labels if label not in ("job_id", "rank", "process")]
        listed = ", ".join(f"`{label}`" for label in labels)
        served.add(f"| `{name}` | {kind} | {listed} | {helps[name]} |")
    page = (ROOT / "docs/metrics.md").read_text()
    assert set(re.findall(r"^\| `railscope_.*", page, re.M)) == served
    assert f"has {len(scrape.find(job_id='forged')) - 6} series" in page
