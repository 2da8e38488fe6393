"""`why` and `top` from a login node, through the exporters, and the exporters' stores."""

import json
import os
import re
import shutil
import subprocess
import sys
import time

import pytest
from forged import SECOND, Forged, stuck_wait
from hangs import running_ring, wait_stuck
from harness import BUILD, KiB, link, until
from many_hosts import serving
from monitoring import Prometheus, target
from scraping import get
from tracing import as_objects, railscope, ranks_of, why

pytest_plugins = ["forged", "scraping"]
pytestmark = pytest.mark.no_sanitizer("thread")


def culprits(report):
    return [(finding.cause, ranks_of(finding.culprits)) for finding in report.findings]


def at(exporter):
    return ["--hosts", "127.0.0.1", "--port", str(exporter.address[1])]


class Site:
    """Hosts with an exporter each, and a login node that knows their names."""

    def __init__(self, job, network, serve, count):
        self.job = job
        self.login, *self.hosts = [
            network.host(name, rails=1) for name in ["login", *(f"gpu{n}" for n in range(count))]
        ]
        names = job.directory / "hosts"
        names.write_text("".join(f"{host['rail0'].address} {host.name}\n" for host in self.hosts))
        self.login.run("mount", "--bind", names, "/etc/hosts")
        self.exporters = [
            serve(
                f"--state-dir={job.directory / host.name}", "--web.listen-address=:10168", on=host
            )
            for host in self.hosts
        ]
        self.options = ["--job", "test", "--hosts", f"gpu[0-{count - 1}]"]

    def spawn(self, each, **settings):
        return [
            self.job.rank(host, state_dir=self.job.directory / host.name, **settings)
            for host in self.hosts
            for _ in range(each)
        ]

    def ask(self, command, *more):
        # A proxy would be another host, and this one leads nowhere.
        env = {"http_proxy": "http://127.0.0.1:9", "ALL_PROXY": "http://127.0.0.1:9"}
        return railscope(command, *self.options, *more, host=self.login, env=env)

    def why(self, *more):
        done = self.ask("why", "--json", *more)
        assert done.stdout, done.stderr
        return as_objects(done.stdout)


def test_a_hang_is_found_from_a_login_node_and_can_be_saved(job, network, serve):
    site = Site(job, network, serve, 3)
    ranks = site.spawn(2, stuck_after="300ms")
    job.rank(site.hosts[0], job_id="other", state_dir=job.directory / "gpu0")
    report = site.why()
    assert (report.verdict, ranks_of(report.processes)) == ("healthy", [0, 1, 2, 3, 4, 5])

    running_ring(ranks)
    ranks[3].suspend()
    wait_stuck(ranks[:3] + ranks[4:])
    until(lambda: site.why().processes[3].presence == "stopped", "the rank to count as stopped")
    saved = job.directory / "hang.evidence"
    assert culprits(site.why("--save", saved)) == [("stopped", [3])]
    top = site.ask("top")
    assert top.returncode == 1 and top.stdout.startswith("Railscope on 3 hosts")
    assert re.search(
        r"PROBLEMS\n +gpu1 +1 (running|stopped), 1 .*1 stopped_processes", top.stdout
    ), top.stdout
    assert "gpu2/rank4" in top.stdout and "other" not in top.stdout

    ranks[3].resume()
    later = why(saved)
    assert culprits(later) == [("stopped", [3])] and later.findings[0].confidence == "high"
    before, again = saved.read_bytes(), site.ask("why", "--save", saved)
    assert again.returncode == 2 and "overwrites nothing" in again.stderr
    assert saved.read_bytes() == before

    saved.write_bytes(before[:-20])
    assert "is cut off or damaged" in why(saved).text


def test_a_host_that_does_not_answer_is_evidence(job, network, serve):
    site = Site(job, network, serve, 3)
    ranks = site.spawn(1, stuck_after="300ms")
    running_ring(ranks)
    site.exporters[2].stop()
    done = site.ask("why")
    assert done.returncode == 2 and "1 host of 3 gave no evidence" in done.stdout
    assert "No evidence from gpu2: Connection refused" in done.stdout

    site.hosts[2].isolate()
    wait_stuck(ranks[:1], reason="peer_silent")
    wait_stuck(ranks[:2])
    saved = job.directory / "saved"
    for report in (site.why("--timeout", "2s", "--save", saved), why(saved)):
        assert culprits(report) == [("silent", [2])] and report.findings[0].confidence == "medium"
        assert [host.host for host in report.silent_hosts] == ["gpu2"]
        assert [bool(end.latest) for end in report.findings[0].nic_counters.ends] == [True, False]
    assert "NO EVIDENCE" in site.ask("top", "--timeout", "1s").stdout


@pytest.mark.no_sanitizer
def test_prometheus_finds_the_hosts_and_no_other_is_asked(job, serve):
    directories = [job.directory / name for name in "abc"]
    exporters = [serve(f"--state-dir={directory}") for directory in directories]
    name = 'the "big" run'
    a, b = (job.rank(job_id=name, state_dir=each, stuck_after="300ms") for each in directories[:2])
    job.rank(job_id="other", state_dir=directories[2])
    link(a, b).rx.stream(1)
    wait_stuck([b])

    with Prometheus(job.directory, [target(each) for each in exporters]) as prometheus:
        prometheus.wait_query("count(railscope_process_info) == 3")
        exporters[2].stop()
        url = f"http://{prometheus.address}"
        report = why("--job", name, "--prometheus", url)
        assert (culprits(report), report.silent_hosts) == ([("not_sending", [0])], [])
        for options, cause in (
            (["--job", "absent", "--prometheus", url], "has seen no process of job 'absent'"),
            (["--job", name, "--prometheus", f"{url}/graph/x"], "takes its base URL"),
            (["--prometheus", url], "give --job too"),
            (["--hosts", "127.0.0.1", "--port", url.split(":")[-1]], "no route /evidence"),
        ):
            done = railscope("why", *options)
            assert done.returncode == 2 and cause in done.stderr, done.stderr


@pytest.mark.parametrize("hosts", ["localhost/x", "user@localhost", "gpu[3-1]", "localhost#"])
def test_nothing_but_a_host_reaches_a_url(network, hosts):
    done = railscope("why", "--hosts", hosts, host=network.host())
    assert done.returncode == 2 and "No evidence from localhost/" not in done.stderr
    assert "No evidence from user" not in done.stderr


REDIRECTOR = """
import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        print(self.path, flush=True)
        self.send_response(302)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.mark.no_sanitizer
def test_a_redirect_is_not_followed():
    with subprocess.Popen(
        [sys.executable, "-c", REDIRECTOR], stdout=subprocess.PIPE, text=True
    ) as server:
        port = server.stdout.readline().strip()
        done = railscope("why", "--job", "a b&c", "--hosts", "127.0.0.1", "--port", port)
        server.kill()
        assert server.stdout.read() == "/evidence?job=a%20b%26c\n"
    assert done.returncode == 2 and "HTTP status 302" in done.stderr


@pytest.mark.no_sanitizer
def test_exporters_can_be_asked_over_tls(job, serve):
    key, certificate = job.directory / "key", job.directory / "certificate"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=gpu"
    more = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *more], check=True, capture_output=True)
    exporter = serve(f"--web.tls-cert={certificate}", f"--web.tls-key={key}")
    job.spawn(1, rails="lo")

    assert why(*at(exporter), "--https", "--ca-file", certificate).verdict == "healthy"
    assert "certificate" in railscope("why", *at(exporter), "--https").stderr


def test_evidence_outlives_the_state_directory_and_the_exporter(job, serve):
    store = f"--evidence-dir={job.directory / 'store'}"
    first = serve(store)
    a, b = job.spawn(2, rails="lo", stuck_after="300ms")
    running_ring([a, b])
    a.suspend()
    wait_stuck([b])
    first.scrape_when(lambda scrape: scrape.states()["0"] == "stopped", "rank 0 to be stopped")
    until(lambda: culprits(why(*at(first))) == [("stopped", [0])], "the verdict")
    for rank in (b, a):
        rank.kill()
    survivor = job.rank(job_id="next", rails="lo")
    first.stop()
    survivor.kill()
    shutil.rmtree(job.state_dir)

    second = serve(store)
    report = why("--job", "test", *at(second))
    assert culprits(report) == [("stopped", [0])] and "was frozen from" in report.text
    assert culprits(why("--job", "test", job.directory / "store")) == [("stopped", [0])]
    # It was running when its host went down.
    assert [process.presence for process in why("--job", "next", *at(second)).processes] == [
        "unknown"
    ]


def test_an_end_is_kept_although_an_epilog_has_removed_the_state_file(job, serve):
    exporter = serve(f"--evidence-dir={job.directory / 'store'}")
    (rank,) = job.spawn(1, rails="lo")
    assert why(*at(exporter)).verdict == "healthy"
    shutil.rmtree(job.state_dir)
    rank.kill()
    assert [process.presence for process in why(*at(exporter)).processes] == ["killed"]
    assert ".state" not in subprocess.getoutput(f"ls -l /proc/{exporter.process.pid}/fd")


def ended(directory, process, days_ago, **header):
    then = time.time_ns() - int(days_ago * 86400 * SECOND)
    return Forged(directory, process, started=then, heartbeat=then, exited=then, **header).release()


def test_the_store_keeps_a_week_within_its_size_and_fairly(job, serve):
    store = job.directory / "store"

    def stored():
        return sorted(int(path.stem, 16) for path in store.glob("*.evidence"))

    ended(job.state_dir, 1, 7.1)
    others = ended(job.state_dir, 2, 6.9)
    if not os.geteuid():
        os.chown(others.path, 54321, 54321)
    for number in range(3, 11):
        ended(job.state_dir, number, 1 / number)
    exporter = serve(f"--evidence-dir={store}")
    until(lambda: not list(job.state_dir.iterdir()), "the state files to be removed")
    assert stored() == list(range(2, 11))
    assert exporter.scrape().one("exporter_evidence_bytes").value == 9 * 4 * KiB
    exporter.stop()

    (store / "stray").write_text("kept")
    serve(f"--evidence-dir={store}", "--evidence-size=16K").stop()
    assert stored() == [7 if os.geteuid() else 2, 8, 9, 10]
    serve(f"--evidence-dir={store}", "--keep-evidence=2.5h").stop()
    assert stored() == [10] and (store / "stray").exists()


@pytest.mark.no_sanitizer
def test_a_flooded_exporter_says_that_it_leaves_ended_processes_out(job, serve):
    ended(job.state_dir, 1, 0.002, job_id="earlier")
    for number in range(2, 40):
        ended(job.state_dir, number, 0.001)
    exporter = serve("--max-cpu=1")

    def refusal():
        for _ in range(20):
            get(f"{exporter.url}/evidence?job=forged")
        return railscope("why", "--job", "earlier", *at(exporter)).stderr

    assert "flooded with requests" in until(refusal, "the exporter to be busy")


def test_a_store_that_cannot_be_written_costs_one_warning(job, serve, forge):
    forge(self={"rank": 0})
    exporter = serve("--evidence-dir=/dev/null/store")
    assert exporter.scrape().one("exporter_evidence_failures_total").value >= 1
    report = why(*at(exporter))
    assert report.verdict == "healthy", report.text
    assert exporter.log().count("--evidence-dir") == 1


def test_a_rank_never_takes_more_than_16_kib_and_keeps_its_oldest_wait(job, serve, forge):
    def noise(size):
        return bytes(byte % 94 + 33 for byte in os.urandom(size))

    paths = [{"rail": noise(23), "peer_rail": noise(23), "result": "PROBE_OK"}]
    waits = [
        stuck_wait(
            2 + i,
            20 + i,
            noise(63),
            conn=i,
            path_count=8,
            paths=[paths[0] | {"rail": noise(23)} for _ in range(8)],
        )
        for i in range(128)
    ]
    ahead = time.time_ns() + 200 * SECOND
    forge(heartbeat=ahead).survey(waits).set(surveys=[{"time": ahead}])
    exporter = serve()
    assert 8 * KiB < len(get(f"{exporter.url}/evidence")) < 17 * KiB
    report = why("--all", *at(exporter))
    assert report.findings and "younger waits" in report.text, report.text
    assert report.findings[0].waits[0].age_seconds == 147


def test_the_culprit_is_found_among_many_hosts(job, network):
    host = network.host()
    with serving(host, BUILD / "tests/fleet-write", job.directory / "hosts", 24, 77) as hosts:
        report = as_objects(
            railscope("why", "--json", "--hosts", hosts, "--timeout=50s", host=host).stdout
        )
        top = json.loads(
            railscope("top", "--json", "--hosts", hosts, "--timeout=50s", host=host).stdout
        )
    assert culprits(report) == [("not_entered", [77])] and len(report.findings[0].holds_up) == 191
    assert re.fullmatch(
        r"rank 77 \(gpu9, pid \d+\) has not entered all-reduce 1041 on communicator 0x\w+; "
        r"the other 23 have waited for 1m34s",
        report.summary,
    )
    assert (len(top["hosts"]), top["problems"]["stuck_collectives"]) == (24, 191)
