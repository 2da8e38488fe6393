"""The dashboards and the alert rules, against a real Prometheus that scrapes real ranks."""

import itertools
import json
import re

import pytest
from described_nics import DescribedHost
from harness import ROOT, KiB, MiB, PluginError, link, need, ring, until
from monitoring import DASHBOARDS, RULES, Prometheus, target
from scraping import promtool

pytest_plugins = ["forged", "scraping"]
pytestmark = pytest.mark.no_sanitizer

NAMES = ["fleet", "rails", "job"]


def dashboard(name):
    return json.loads((DASHBOARDS / f"{name}.json").read_text())


def check_dashboard(prometheus, board, chosen):
    """Fills in the variables as Grafana does: `All`, or what a single-choice one is set to."""
    values = {"__rate_interval": "10s"}

    def wait_for_data(expression):
        return prometheus.wait_query(re.sub(r"\$(\w+)", lambda name: values[name[1]], expression))

    for variable in board["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        offered = {labels[label] for labels, _ in wait_for_data(selector)}
        values[variable["name"]] = variable.get("allValue", chosen)
        assert variable["multi"] or chosen in offered
    for panel in board["panels"]:
        for query in panel["targets"]:
            # A fallback to 0 would hide a misspelt name.
            found = wait_for_data(query["expr"].removesuffix(" or vector(0)"))
            legend = set(re.findall(r"{{(\w+)}}", query.get("legendFormat", "")))
            assert all(legend <= labels.keys() for labels, _ in found), panel["title"]
            check_links(board, panel, found)


def check_links(board, panel, found):
    """Each takes what the panel's rows have, to variables that the other dashboard has."""
    own = {variable["name"] for variable in board["templating"]["list"]}
    for each in panel["fieldConfig"]["defaults"].get("links", []):
        name, query = re.fullmatch(r"/d/railscope-(\w+)\?(.*)", each["url"]).groups()
        theirs = {variable["name"] for variable in dashboard(name)["templating"]["list"]}
        kept = set(re.findall(r"\${(\w+):queryparam}", query))
        taken = dict(re.findall(r"var-(\w+)=\${__(?:data.fields|field.labels).(\w+):", query))
        assert taken and kept <= own and kept | taken.keys() <= theirs, each
        assert all(set(taken.values()) <= labels.keys() for labels, _ in found), each


def test_every_panel_has_data_and_the_right_alerts_fire(network, job, serve, forge):
    described = DescribedHost(job.directory / "sys")
    (described.add_port("mlx5_0", "Ethernet") / "hw_counters").zero(["rp_cnp_handled"])
    exporter, doomed = serve(described.option), serve(f"--state-dir={job.directory / 'empty'}")
    with Prometheus(job.directory, [target(exporter), target(doomed)]) as prometheus:
        hosts = network.hosts(2, mbit=50)
        a, b = job.spawn(hosts, stuck_after="2s")
        link(a, b).stream()
        prometheus.wait_query("rate(railscope_rail_sent_bytes_total[9s]) > 0")
        prometheus.wait_firing(set())

        hosts[1]["rail2"].drop()
        link(b, a).rx.stream(1)
        with pytest.raises(PluginError):
            job.rank(job_id="broken", rails="no-such-nic")
        doomed.stop()
        expected = {
            ("RailDown", "test", "rail2", None),
            ("ConnectionStuck", "test", None, None),
            ("PluginFailedToStart", "broken", None, "no_rails"),
            ("ExporterDown", None, None, None),
        }
        prometheus.wait_firing(expected, "job_id", "rail", "reason")
        prometheus.wait_query('ALERTS{alertname=~".*Stuck", peer="node1/rank1"}')
        down = prometheus.wait_query('railscope_path_unhealthy_seconds{rank="0", state="down"}')
        assert [(path["rail"], path["peer"]) for path, _ in down] == [("rail2", "node1/rank1")]
        forge(job_id="test").wait_in_collective(90)
        for name in NAMES:
            check_dashboard(prometheus, dashboard(name), "test")
        assert "/d/railscope-job?" in json.dumps(dashboard("fleet"))
        assert "var-rail=" in json.dumps(dashboard("job"))


def test_a_slow_rail_is_singled_out_and_a_late_receiver_blames_no_rail(network, job, serve):
    with Prometheus(job.directory, [target(serve())]) as prometheus:
        hosts = network.hosts(4, mbit=50)
        hosts[0]["rail1"].shape(5)
        link(*job.spawn(hosts[:2], job_id="slow")).stream()
        late = link(*job.spawn(hosts[2:], job_id="late"))
        late.transfer(8)  # the first stripes measure the shaper's burst, not its rate
        late.tx.stream()

        def waited(kind):
            found = prometheus.wait_query(f'railscope_comm_{kind}_wait_seconds_total{{rank="2"}}')
            return sum(value for _, value in found)

        def receive_late(rounds):
            for _ in range(rounds):
                goal = waited("peer") + 0.8
                until(lambda goal=goal: waited("peer") > goal, "the sender to wait")
                late.rx.stream(2, MiB).wait_done()

        receive_late(3)
        prometheus.wait_query('ALERTS{job_id="slow", alertstate="firing"}')
        fired = prometheus.query('count_over_time(ALERTS{alertstate="firing"}[1h])')
        blamed = {(each["alertname"], each.get("rail") or each["rank"]) for each, _ in fired}
        assert blamed - {("RailscopeRankLate", "3")} == {("RailscopeRailSlow", "rail1")}
        assert waited("peer") > waited("wire") > 0

        def worst(expression):
            ((labels, _),) = prometheus.wait_query(f"topk(1, {expression})")
            return labels["rail"]

        busy = 'railscope_rail_busy_seconds_total{rank="0"}'
        assert worst(f"{busy} / railscope_rail_sent_bytes_total") == "rail1"
        latency = "railscope_rail_stripe_latency_seconds"
        assert worst(f'{latency}_sum{{rank="0"}} / {latency}_count') == "rail1"


def test_a_dead_nic_alerts_on_its_own_host_and_on_no_lender_or_peer(network, job, serve):
    hosts = network.hosts(3, rails=2)
    directories = [job.directory / host.name for host in hosts]
    targets = [target(serve(f"--state-dir={directory}")) for directory in directories]

    def start(count, job_id, rails):
        return [
            job.rank(host, job_id=job_id, rails=rails, state_dir=directory)
            for host, directory in zip(hosts[:count], directories, strict=False)
        ]

    def expect(*alerts):
        owner = {(*alert, targets[0]) for alert in alerts}
        prometheus.wait_firing(owner, "job_id", "rail", "instance", severity="warning")

    with Prometheus(job.directory, targets) as prometheus:
        hosts[0].add_nic("late", 9).unplug()
        hosts[1].add_nic("late", 9)
        ranks = start(3, "ring", "rail0;rail1")
        ring(ranks, 2, 64 * KiB)
        link(ranks[0], ranks[1], devices=(1, 1))
        for rank in ranks:
            rank.wait_rails({"rail0", "rail1"})
        until(lambda: "NO-CARRIER" in hosts[0].run("ip", "link", "show", "late"), "no link")
        link(*start(2, "narrow", "late;rail1")).transfer(1, 64 * KiB)
        link(*start(2, "wide", "late,rail1")).transfer(1, 64 * KiB)
        prometheus.wait_query("count(railscope_device_protection == 1) == 9")
        prometheus.wait_query('count(railscope_rail_paths{role="standby", state="up"} > 0) >= 7')
        at_start = [("RailDown", name, "late") for name in ("narrow", "wide")]
        expect(*at_start)

        hosts[0]["rail0"].drop()
        prometheus.wait_query('count(railscope_rail_paths{role="standby", state="down"} > 0) == 2')
        expect(*at_start, ("RailDown", "ring", "rail0"))
        prometheus.wait_query('ALERTS{alertname=~".*Unprotected", job_id="ring", severity="info"}')


def test_two_interfaces_in_one_subnet_fire_their_alert(network, job, serve):
    with Prometheus(job.directory, [target(serve())]) as prometheus:
        hosts = [network.host(), network.host()]
        for host, name in itertools.product(hosts, ("eth0", "eth1")):
            host.add_nic(name, subnet=0)
        link(*job.spawn(hosts)).transfer(1)
        until(lambda: ("WrongInterface", "eth1") in prometheus.firing("rail"), "the alert")
        assert ("WrongInterface", "eth0") not in prometheus.firing("rail")


def test_the_rules_pass_their_unit_tests():
    need("promtool")
    promtool("check", "config", DASHBOARDS / "prometheus.yml")
    promtool("test", "rules", DASHBOARDS / "alerts_test.yml")


def test_every_alert_has_a_severity_a_unit_test_and_a_runbook_entry():
    rules = dict(re.findall(r"- alert: (\w+)(.*?runbook: \S+)", RULES, re.S))
    assert len(rules) == RULES.count("- alert:")
    unit_tests = "".join(path.read_text() for path in DASHBOARDS.glob("*_test.yml"))
    runbook = (ROOT / "docs/runbook.md").read_text()
    assert set(re.findall(r"^## (Railscope\w+)", runbook, re.M)) == rules.keys()
    for name, rule in rules.items():
        link_to_entry = f"runbook: docs/runbook.md#{name.lower()}"
        assert re.search(r"severity: (info|warning|critical)\n", rule) and rule.endswith(
            link_to_entry
        )
        assert link_to_entry in unit_tests


@pytest.mark.parametrize("name", NAMES)
def test_dashboards_are_well_formed(name):
    board = dashboard(name)
    assert {path.stem for path in DASHBOARDS.glob("*.json")} == set(NAMES)
    assert board["uid"] == f"railscope-{name}"
    variables = [variable["name"] for variable in board["templating"]["list"]]
    assert variables[:3] == ["datasource", "job", "instance"]
    assert len({panel["id"] for panel in board["panels"]}) == len(board["panels"])
    taken = set()
    for panel in board["panels"]:
        assert panel["title"] and panel["description"] and '"unit"' in json.dumps(panel)
        assert panel["datasource"] == {"type": "prometheus", "uid": "${datasource}"}
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        cells = set(itertools.product(range(x, x + width), range(y, y + height)))
        assert x + width <= 24 and not cells & taken, panel["title"]
        taken |= cells
        assert len({query["refId"] for query in panel["targets"]}) == len(panel["targets"])
        for expression in (query["expr"] for query in panel["targets"]):
            assert '{job=~"$job", instance=~"$instance"' in expression
            windows = re.findall(r"(?:rate|increase)\(.*?\[(.*?)\]", expression)
            assert set(windows) <= {"$__rate_interval"}
