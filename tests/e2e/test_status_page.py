"""The status page in headless Chromium, and the JSON behind it."""

import os
import re
from pathlib import Path

import pytest
from browser import Browser
from forged import HOSTILE_CLEANED, path
from harness import link, ring, until

pytest_plugins = ["forged", "scraping"]


def show_a_troubled_job(job, network, page):
    """A ring keeps moving while one rail is dead, and a second communicator waits for a send."""
    hosts = network.hosts(3, rails=4, mbit=20)
    ranks = [job.start(host, job_id="81734", stuck_after="2s") for host in hosts]
    for rank in ranks:
        rank.init(0x5D1E0C7A93B2F461, name="data-parallel", size=3)
    links = ring(ranks)
    for rank in ranks[:2]:
        rank.init(0x9A40E6B1C8D7352F, name="pipeline", size=2)
    link(ranks[1], ranks[0]).rx.stream(1)
    links[0].wait_more(4)
    hosts[2]["rail2"].drop()

    stuck = page.wait_for(".stuck tbody tr", "0x9a40e6b1c8d7352f")
    assert "node0/rank0\tnode1/rank1" in stuck and "peer_not_sending" in stuck

    def only_the_dead_rail_is_down():
        rows = [re.findall(r"\b(up|degraded|down)\b", row) for row in page.texts(".grid tbody tr")]
        dead = [[rail for rail, state in enumerate(row) if state == "down"] for row in rows]
        return dead == [[], [2], [], [2], [2], [2]]

    until(only_the_dead_rail_is_down, "the grid to show the dead rail")
    page.wait_for(".rails tbody tr", "Mbit/s")
    assert "1 of 3" in "".join(page.texts(".communicators tbody tr"))
    assert "down paths" in page.texts("#summary")[0]


def show_a_borrowing_device(forge, page):
    paths = [path(7, 0, "PATH_DOWN", "PROBE_TIMEOUT"), path(7, 1), path(7, 2)]
    paths[2]["note"]["in_reserve"] = 1
    process = forge(job_id="borrower").survey(paths=paths)
    process.set(
        rails={rail: {"role": "ROLE_STANDBY"} for rail in (1, 2, 3)},
        rail_slots=[{"protection": "PROTECTION_BORROWING"}],
    )
    page.wait_for(".notice", "eth0 of near is down: its only link, to ib0 of far,")
    assert "eth0\teth1, eth2, eth3" in page.wait_for(".devices tbody tr", "borrowing")
    page.wait_for(".rails tbody tr", "eth1\tstandby")
    page.wait_for(".grid tbody tr", "reserve")


@pytest.mark.no_sanitizer
def test_the_page_follows_a_job(network, job, forge, serve):
    """With SCREENSHOT=docs/status-page.png, this also renews that picture."""
    exporter = serve()
    with Browser(job.directory) as page:
        page.open(exporter.url)
        page.wait_for("main", "No process has a state file")

        show_a_troubled_job(job, network, page)
        if "SCREENSHOT" in os.environ:
            page.screenshot(Path(os.environ["SCREENSHOT"]))

        forge(job_id="odd").survey(paths=[path(7, 0, "PATH_DOWN", "PROBE_PARTITION_MISMATCH")])
        page.wait_for(".notice", "NCCL_IB_PKEY")

        show_a_borrowing_device(forge, page)

        forge().make_hostile().set(rail_slots=[{"condition": "CONDITION_LINK_DOWN"}])
        page.wait_for(".notice.bad", f"Rail {HOSTILE_CLEANED} of {HOSTILE_CLEANED} is down")
        for selector in (
            "h2",
            ".notice",
            ".stuck",
            ".devices",
            ".grid",
            ".rails",
            ".communicators",
        ):
            page.wait_for(selector, HOSTILE_CLEANED)
        assert page.evaluate("document.images.length") == 0

        requested = [
            event["request"]["url"] for event in page.happened("Network.requestWillBeSent")
        ]
        assert requested and all(url.startswith((exporter.url, "data:")) for url in requested)
        assert not page.happened("Runtime.exceptionThrown") + page.happened("Log.entryAdded")

        assert not page.texts("#offline")
        exporter.stop()
        page.wait_for("#offline", "out of date")


def test_jobs_are_grouped_by_id_and_user(forge, serve):
    for job_id, user in [("10", "ada"), ("9", "ada"), ("10", "bob"), ("10", "ada")]:
        forge(job_id=job_id, user=user)
    jobs = serve().status()["jobs"]
    found = [(j["job_id"], j["user"], [p["rank"] for p in j["processes"]]) for j in jobs]
    assert found == [("9", "ada", [2]), ("10", "ada", [1, 4]), ("10", "bob", [3])]


def test_the_grid_keeps_the_unhealthy_peers_and_each_cell_its_worst_path(forge, serve):
    forge().survey(paths=[*(path(rank, 1) for rank in range(100)), path(99, 1, "PATH_DOWN")])
    (process,) = serve().status()["jobs"][0]["processes"]
    assert len(process["peers"]) == 32 and process["more_peers"]
    assert process["peers"][-1]["peer"] == "far/rank99"
    cells = process["peers"][-1]["paths"]
    assert [cell and cell["state"] for cell in cells] == [None, "down", None, None]


def test_throughput_is_measured_between_readings(forge, serve):
    process, exporter = forge(), serve()

    def rate():
        return exporter.status()["jobs"][0]["processes"][0]["rails"][0]["sent_bytes_per_second"]

    until(lambda: rate() == 0, "a first measurement")
    process.set(rail_slots=[{"counters": {"sent_bytes": 10**9}}])
    assert 10**9 / 60 < until(rate, "a rate") <= 10**9 / 0.4
    until(lambda: rate() == 0, "the rate to fall again")
