"""One incident gives one notification, from real ranks through Prometheus and Alertmanager."""

import json
import re
import time

import pytest
from harness import until
from monitoring import DASHBOARDS, Alertmanager, Prometheus, target
from training import MBIT, Training, shape, slow_both_ways

pytest_plugins = ["scraping"]
pytestmark = pytest.mark.no_sanitizer

MINUTE = 2  # seconds


def check_links(text):
    runbook, anchor = re.search(
        r"<file:///usr/share/doc/railscope/(\S+)#(\w+)\|Runbook>", text
    ).groups()
    assert f"## {anchor}\n" in (DASHBOARDS.parent / runbook).read_text().lower()
    name, query = re.search(
        r"<http://localhost:3000/d/railscope-(\w+)\?(\S+)\|Dashboard>", text
    ).groups()
    variables = json.loads((DASHBOARDS / f"{name}.json").read_text())["templating"]["list"]
    assert set(re.findall(r"var-(\w+)=", query)) <= {variable["name"] for variable in variables}
    return f"{name}?{query}"


def test_each_incident_gives_one_notification_that_names_its_root(network, job, serve):
    """The incidents happen side by side, each to a job of its own, beside a healthy job."""
    hosts = network.hosts(4, rails=8)
    directories = {host: job.directory / host.name for host in hosts}
    instances = [target(serve(f"--state-dir={directories[host]}")) for host in hosts]

    def start(job_id, rails, count=4):
        places = [hosts[rank * len(hosts) // count] for rank in range(count)]
        options = {"job_id": job_id, "rails": rails, "stuck_after": "3s"}
        return [
            job.rank(host, rank=rank, state_dir=directories[host], **options)
            for rank, host in enumerate(places)
        ]

    for nic in (nic for host in hosts for nic in host.nics):
        shape(nic, MBIT)
    rails = {"stopped": "rail0", "killed": "rail1", "late": "rail2", "healthy": "rail3"}
    rails |= {"cable": "rail4;rail5", "45%": "rail6", "15%": "rail7"}
    jobs = {
        name: Training(start(name, rails[name], 8 if name == "stopped" else 4)) for name in rails
    }

    with (
        Alertmanager(job.directory) as alertmanager,
        Prometheus(
            job.directory, instances, minute=MINUTE, alertmanager=alertmanager.address
        ) as prometheus,
    ):
        prometheus.wait_query("count(railscope:rail_measured_bytes_per_second:avg2m) >= 28")
        jobs["stopped"].ranks[5].suspend()
        jobs["killed"].ranks[2].kill()
        jobs["late"].compute(3, 2)
        hosts[1]["rail4"].unplug()
        slow_both_ways(hosts[2]["rail6"], 0.45 * MBIT)
        slow_both_ways(hosts[0]["rail7"], 0.15 * MBIT)
        expected = {
            "ProcessStopped": [("Rank 5 of job stopped on", 2, "job?var-job_id=stopped")],
            "RankDied": [("Rank 2 of job killed on", 2, "job?var-job_id=killed")],
            "RankLate": [("Rank 3 of job late on", 3, "job?var-job_id=late")],
            "RailDown": [("rail4 on", 1, "rails?var-job_id=cable")],
            "RailSlow": [
                ("rail6 on", 2, "rails?var-job_id=45%25"),
                ("rail7 on", 0, "rails?var-job_id=15%25"),
            ],
        }
        until(lambda: len(alertmanager.notifications) >= 6, "six notifications", timeout=120)
        time.sleep(2 * MINUTE)
        sent = sorted(alertmanager.notifications)

    wanted = [(f"Railscope{name}", *each) for name in sorted(expected) for each in expected[name]]
    assert [title for title, _ in sent] == [each[0] for each in wanted], sent
    for (_, text), (_, start_of_text, host, dashboard) in zip(sent, wanted, strict=True):
        assert (
            text.startswith(f"{start_of_text} {instances[host]} ") and text.count("|Runbook>") == 1
        ), text
        assert check_links(text).startswith(dashboard)
